//! What the broker tells of a call that may have been refused.

use std::path::PathBuf;

use stockade_policy::Denial;

/// What a call wants of a path.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Purpose {
    /// To know whether it is there.
    Look,
    /// To read, list or run it.
    Read,
    /// To change it, creating it if need be.
    Write,
    /// To make it, if it isn't there.
    Create,
    /// To remove, rename or replace it.
    Remove,
}

/// One path in one system call.
pub struct Call {
    /// Absolute, as the command spelled it.
    pub path: PathBuf,
    /// What the call wants of it.
    pub purpose: Purpose,
    /// Whether it makes a file whose name must be new, as a temporary file's is.
    pub is_exclusive: bool,
    /// The folder that stands for `/` in the command's view of the path, if it has one.
    #[cfg(target_os = "linux")]
    pub(crate) root: Option<PathBuf>,
}

/// Is told of each call, on the broker's threads, while the command waits.
pub trait PathObserver: Send + Sync {
    /// The denial, if the policy refuses this call and the host would not have.
    fn denial(&self, call: &Call) -> Option<Denial>;

    /// Takes a denial that stands.
    fn note(&self, denial: Denial);
}

#[cfg(not(target_os = "linux"))]
impl Call {
    /// Whether the command has anything at this path. With no mounts, it has the host's.
    pub fn finds(&self, path: &std::path::Path) -> bool {
        path.exists()
    }
}
