//! The crate's error.

use std::path::PathBuf;

/// Why the workspace could not be surveyed or guarded.
#[derive(Debug, thiserror::Error)]
#[non_exhaustive]
pub enum Error {
    /// A file could not be used.
    #[error(transparent)]
    Files(#[from] stockade_fs::Error),
    /// A deny pattern is not a glob.
    #[error("cannot use the deny pattern {pattern:?}: {reason}")]
    Glob {
        /// As the user wrote it.
        pattern: String,
        /// What is wrong with it.
        reason: String,
    },
    /// A repository's config can't be read as git would read it.
    #[error(
        "cannot check the git config {0:?}: it has a NUL, a setting before any section, or more \
         than 4 MiB or 20,000 settings; mend it, or accept it unchecked with --allow-read"
    )]
    Uncheckable(PathBuf),
    /// A repository's config includes too many files.
    #[error(
        "cannot check the git config {0:?}: it includes over {1} files; join some, or accept the \
         rest unchecked with --allow-read"
    )]
    Includes(PathBuf, usize),
    /// Nothing in quarantine came from this path.
    #[error("nothing from {0:?} is in quarantine")]
    NotQuarantined(PathBuf),
    /// Restoring would overwrite a file.
    #[error("cannot restore {0:?}: another file is there now; move it away first")]
    Occupied(PathBuf),
}

/// A result with this crate's [`Error`].
pub type Result<T> = std::result::Result<T, Error>;
