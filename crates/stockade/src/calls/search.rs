//! Searches for lines and for names, and what they find.

use std::path::PathBuf;

use schemars::JsonSchema;
use serde::{Deserialize, Serialize};

/// A search for lines. Like ripgrep it passes over ignored files, dotfiles, binary files and symlinks.
#[derive(Clone, Debug, Default)]
#[must_use]
pub struct Search {
    pub(crate) pattern: String,
    pub(crate) path: Option<PathBuf>,
    pub(crate) glob: Option<String>,
    pub(crate) limit: Option<usize>,
    pub(crate) literal: bool,
    pub(crate) ignore_case: bool,
    pub(crate) context: usize,
    pub(crate) files_only: bool,
    pub(crate) dotfiles: bool,
    pub(crate) ignored: bool,
}

impl Search {
    /// `pattern` is a regular expression in ripgrep's syntax, which matches within a line.
    pub fn new(pattern: impl Into<String>) -> Self {
        Self { pattern: pattern.into(), ..Self::default() }
    }

    /// Searches this folder or file instead of the workspace.
    pub fn path(self, path: impl Into<PathBuf>) -> Self {
        Self { path: Some(path.into()), ..self }
    }

    /// Searches only the files that a [`Glob`] with this pattern finds.
    pub fn glob(self, pattern: impl Into<String>) -> Self {
        Self { glob: Some(pattern.into()), ..self }
    }

    /// Gives at most this many matches, instead of 1,000.
    pub fn limit(self, matches: usize) -> Self {
        Self { limit: Some(matches), ..self }
    }

    /// Takes the pattern as plain text.
    pub fn literal(self, literal: bool) -> Self {
        Self { literal, ..self }
    }

    /// Matches letters in either case.
    pub fn ignore_case(self, ignore_case: bool) -> Self {
        Self { ignore_case, ..self }
    }

    /// Also gives this many lines before and after each match, up to 100.
    pub fn context(self, lines: usize) -> Self {
        Self { context: lines, ..self }
    }

    /// Gives only the first match of each file.
    pub fn files_only(self, files_only: bool) -> Self {
        Self { files_only, ..self }
    }

    /// Also searches the files and folders whose names start with a dot, except `.git`.
    pub fn dotfiles(self, dotfiles: bool) -> Self {
        Self { dotfiles, ..self }
    }

    /// Also searches what ignore files exclude.
    pub fn ignored(self, ignored: bool) -> Self {
        Self { ignored, ..self }
    }
}

/// A search for files by name. It passes over ignored files, dotfiles and symlinks.
#[derive(Clone, Debug, Default)]
#[must_use]
pub struct Glob {
    pub(crate) pattern: String,
    pub(crate) path: Option<PathBuf>,
    pub(crate) limit: Option<usize>,
    pub(crate) dotfiles: bool,
    pub(crate) ignored: bool,
}

impl Glob {
    /// A pattern without `/` matches a name at any depth. One that spells a leading dot finds dotfiles.
    pub fn new(pattern: impl Into<String>) -> Self {
        Self { pattern: pattern.into(), ..Self::default() }
    }

    /// Starts at this folder instead of the workspace.
    pub fn path(self, path: impl Into<PathBuf>) -> Self {
        Self { path: Some(path.into()), ..self }
    }

    /// Gives at most this many paths, instead of 1,000.
    pub fn limit(self, paths: usize) -> Self {
        Self { limit: Some(paths), ..self }
    }

    /// Also looks at the files and folders whose names start with a dot, except `.git`.
    pub fn dotfiles(self, dotfiles: bool) -> Self {
        Self { dotfiles, ..self }
    }

    /// Also finds what ignore files exclude.
    pub fn ignored(self, ignored: bool) -> Self {
        Self { ignored, ..self }
    }
}

/// A line that matches.
#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize, JsonSchema)]
#[non_exhaustive]
pub struct Match {
    /// From the workspace, if it lies in it.
    pub path: String,
    /// Its number, from 1.
    pub line: u64,
    /// Without its end. A long line is cut to 2,000 bytes around the match, with `…` for the rest.
    pub text: String,
    /// The lines just before it, less those that an earlier match has.
    pub before: Vec<String>,
    /// The lines just after it, up to the next match.
    pub after: Vec<String>,
}

/// What a search has found.
#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize, JsonSchema)]
#[non_exhaustive]
pub struct Matches {
    /// By path, then by line.
    pub matches: Vec<Match>,
    /// Whether a limit left out more.
    pub truncated: bool,
}

/// What a glob has found.
#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize, JsonSchema)]
#[non_exhaustive]
pub struct Paths {
    /// Sorted. Each is from the workspace, if it lies in it.
    pub paths: Vec<String>,
    /// Whether a limit left out more.
    pub truncated: bool,
}
