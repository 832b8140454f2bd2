//! What the file tools that change files take and give.

use std::path::PathBuf;

use schemars::JsonSchema;
use serde::{Deserialize, Serialize};

/// Replaces or creates a file in one step. It keeps its mode, and missing folders are made.
#[derive(Clone, Debug)]
#[must_use]
pub struct WriteFile {
    pub(crate) path: PathBuf,
    pub(crate) content: Vec<u8>,
    pub(crate) mode: Option<u32>,
    pub(crate) overwrite: bool,
}

impl WriteFile {
    /// A relative path starts at the workspace. The content is at most 50 MiB.
    pub fn new(path: impl Into<PathBuf>, content: impl Into<Vec<u8>>) -> Self {
        Self { path: path.into(), content: content.into(), mode: None, overwrite: true }
    }

    /// Gives it these permission bits, such as `0o755`.
    pub fn mode(self, mode: u32) -> Self {
        Self { mode: Some(mode), ..self }
    }

    /// With `false`, fails if the file exists.
    pub fn overwrite(self, overwrite: bool) -> Self {
        Self { overwrite, ..self }
    }
}

/// Makes a folder and those above it, unless it exists.
#[derive(Clone, Debug)]
#[must_use]
pub struct MakeFolder {
    pub(crate) path: PathBuf,
    pub(crate) mode: Option<u32>,
}

impl MakeFolder {
    /// A relative path starts at the workspace.
    pub fn new(path: impl Into<PathBuf>) -> Self {
        Self { path: path.into(), mode: None }
    }

    /// Gives it these permission bits, if it is new.
    pub fn mode(self, mode: u32) -> Self {
        Self { mode: Some(mode), ..self }
    }
}

/// Replaces exact text in a file, in one step. Its output is the number of replacements.
#[derive(Clone, Debug)]
#[must_use]
pub struct EditFile {
    pub(crate) path: PathBuf,
    pub(crate) old: String,
    pub(crate) new: String,
    pub(crate) all: bool,
}

impl EditFile {
    /// `old` must occur exactly once.
    pub fn new(path: impl Into<PathBuf>, old: impl Into<String>, new: impl Into<String>) -> Self {
        Self { path: path.into(), old: old.into(), new: new.into(), all: false }
    }

    /// Replaces every occurrence instead. There must still be one.
    pub fn all(self) -> Self {
        Self { all: true, ..self }
    }
}

/// Moves a file, a symlink or a folder. Missing folders above its new path are made.
#[derive(Clone, Debug)]
#[must_use]
pub struct MovePath {
    pub(crate) path: PathBuf,
    pub(crate) to: PathBuf,
    pub(crate) overwrite: bool,
}

impl MovePath {
    /// `to` is its new path, which must be free.
    pub fn new(path: impl Into<PathBuf>, to: impl Into<PathBuf>) -> Self {
        Self { path: path.into(), to: to.into(), overwrite: false }
    }

    /// With `true`, it replaces a file or a symlink at the new path.
    pub fn overwrite(self, overwrite: bool) -> Self {
        Self { overwrite, ..self }
    }
}

/// Removes a file, a symlink or an empty folder.
#[derive(Clone, Debug)]
#[must_use]
pub struct RemovePath {
    pub(crate) path: PathBuf,
    pub(crate) recursive: bool,
}

impl RemovePath {
    /// A relative path starts at the workspace.
    pub fn new(path: impl Into<PathBuf>) -> Self {
        Self { path: path.into(), recursive: false }
    }

    /// With `true`, it also removes a folder with all that is in it.
    pub fn recursive(self, recursive: bool) -> Self {
        Self { recursive, ..self }
    }
}

/// Applies a unified diff, or a patch in the format of `apply_patch`: all of it, or nothing.
#[derive(Clone, Debug)]
#[must_use]
pub struct Patch {
    pub(crate) patch: Vec<u8>,
    pub(crate) path: Option<PathBuf>,
}

impl Patch {
    /// Its relative paths start at the workspace. It is at most 50 MiB.
    pub fn new(patch: impl Into<Vec<u8>>) -> Self {
        Self { patch: patch.into(), path: None }
    }

    /// They start at this folder instead.
    pub fn path(self, folder: impl Into<PathBuf>) -> Self {
        Self { path: Some(folder.into()), ..self }
    }
}

/// What a patch has done.
#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize, JsonSchema)]
#[non_exhaustive]
pub struct Patched {
    /// In the patch's order.
    pub files: Vec<PatchedFile>,
}

/// One file of a patch.
#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize, JsonSchema)]
#[non_exhaustive]
pub struct PatchedFile {
    /// From the workspace, if it lies in it.
    pub path: String,
    /// What was done.
    pub kind: PatchKind,
    /// Where a moved file was.
    pub from: Option<String>,
}

/// What a patch has done to a file.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize, JsonSchema)]
#[serde(rename_all = "snake_case")]
#[non_exhaustive]
pub enum PatchKind {
    /// It is new.
    Created,
    /// Its content or its mode has changed.
    Modified,
    /// It is gone.
    Deleted,
    /// It has a new path, and maybe new content.
    Moved,
}
