//! Uploads and downloads.

use std::path::PathBuf;

use schemars::JsonSchema;
use serde::{Deserialize, Serialize};

/// Where uploaded content goes.
#[derive(Clone, Debug)]
#[must_use]
pub struct Upload {
    pub(crate) path: PathBuf,
    pub(crate) archive: bool,
    pub(crate) mode: Option<u32>,
}

impl Upload {
    /// It replaces or creates this file in one step, as a [`WriteFile`](crate::WriteFile) does.
    pub fn file(path: impl Into<PathBuf>) -> Self {
        Self { path: path.into(), archive: false, mode: None }
    }

    /// It is a tar archive, and is unpacked into this folder: all of it, or nothing.
    pub fn archive(folder: impl Into<PathBuf>) -> Self {
        Self { archive: true, ..Self::file(folder) }
    }

    /// Gives the file, or the folder if it is new, these permission bits.
    pub fn mode(self, mode: u32) -> Self {
        Self { mode: Some(mode), ..self }
    }
}

/// What an upload has written.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize, JsonSchema)]
#[non_exhaustive]
pub struct Uploaded {
    /// How many files and symlinks.
    pub files: usize,
    /// Their size in all.
    pub bytes: u64,
}

/// What to download.
#[derive(Clone, Debug)]
#[must_use]
pub struct Download {
    pub(crate) path: PathBuf,
    pub(crate) archive: bool,
    pub(crate) exclude: Vec<String>,
}

impl Download {
    /// The bytes of a file.
    pub fn file(path: impl Into<PathBuf>) -> Self {
        Self { path: path.into(), archive: false, exclude: Vec::new() }
    }

    /// What is in a folder, as a tar archive. Symlinks are not followed.
    pub fn archive(folder: impl Into<PathBuf>) -> Self {
        Self { archive: true, ..Self::file(folder) }
    }

    /// Leaves out of an archive the files and folders that this pattern of a [`Glob`](crate::Glob)
    /// matches.
    pub fn exclude(mut self, pattern: impl Into<String>) -> Self {
        self.exclude.push(pattern.into());
        self
    }
}

/// What a download has read.
#[derive(Clone, Debug, PartialEq, Eq)]
#[non_exhaustive]
pub struct Downloaded {
    /// In bytes.
    pub size: u64,
    /// What an archive lacks because it is hidden, unreadable or a special file.
    pub skipped: Vec<String>,
}
