//! The crate's error.

use std::io;
use std::path::{Path, PathBuf};

/// Why a file could not be used.
#[derive(Debug, thiserror::Error)]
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
    /// A file in the state folder is damaged, or in a later format.
    #[error("cannot read {0:?}: it is damaged or from a newer Stockade; upgrade, or move it away")]
    Format(PathBuf),
}

/// A result with this crate's [`Error`].
pub type Result<T> = std::result::Result<T, Error>;

/// Names the step and the path of a failed system call.
pub trait Context<T> {
    /// `step` completes "cannot …".
    fn doing(self, step: &'static str, path: &Path) -> Result<T>;
}

impl<T, E: Into<io::Error>> Context<T> for std::result::Result<T, E> {
    fn doing(self, step: &'static str, path: &Path) -> Result<T> {
        self.map_err(|source| Error::Io { step, path: path.into(), source: source.into() })
    }
}

impl Error {
    /// Whether the disk had no room.
    pub fn is_disk_full(&self) -> bool {
        matches!(self, Self::Io { source, .. } if source.kind() == io::ErrorKind::StorageFull)
    }
}
