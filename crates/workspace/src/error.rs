//! The crate's error.

use std::io;
use std::path::{Path, PathBuf};

/// Why the workspace could not be surveyed or guarded.
#[derive(Debug, thiserror::Error)]
#[non_exhaustive]
pub enum Error {
    /// A system call failed.
    #[error("cannot {step} {path:?}: {source}")]
    Io {
        /// What was being done.
        step: &'static str,
        /// To what.
        path: PathBuf,
        /// The errno.
        source: io::Error,
    },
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
    Doubtful(PathBuf),
    /// A repository's config includes too many files.
    #[error(
        "cannot check the git config {0:?}: it includes over {1} files; join some, or accept the \
         rest unchecked with --allow-read"
    )]
    Includes(PathBuf, usize),
    /// A file in the state folder is damaged, or in a later format.
    #[error("cannot read {0:?}: it is damaged or from a newer Stockade; upgrade, or move it away")]
    Format(PathBuf),
    /// Nothing in quarantine came from this path.
    #[error("nothing from {0:?} is in quarantine")]
    NotQuarantined(PathBuf),
    /// Restoring would overwrite a file.
    #[error("cannot restore {0:?}: another file is there now; move it away first")]
    Occupied(PathBuf),
}

/// A result with this crate's [`Error`].
pub type Result<T> = std::result::Result<T, Error>;

/// Names the step and the path of a failed system call.
pub(crate) trait Context<T> {
    fn doing(self, step: &'static str, path: &Path) -> Result<T>;
}

impl<T, E: Into<io::Error>> Context<T> for std::result::Result<T, E> {
    fn doing(self, step: &'static str, path: &Path) -> Result<T> {
        self.map_err(|source| Error::Io { step, path: path.into(), source: source.into() })
    }
}
