//! Why a run could not be recorded, found or undone.

use std::path::PathBuf;

/// Why a run could not be recorded, found or undone.
#[derive(Debug, thiserror::Error)]
pub enum Error {
    /// A file could not be used.
    #[error(transparent)]
    Files(#[from] stockade_fs::Error),
    /// Nothing has been kept.
    #[error(
        "no run of this workspace is kept; one is kept when a session or `run --record` changes something"
    )]
    NoRuns,
    /// No kept run has this id.
    #[error("no kept run has the id {0:?}; `stockade log` lists them")]
    UnknownRun(String),
    /// The start of an id fits several runs.
    #[error("several kept runs start with {0:?}; give more of the id")]
    AmbiguousRun(String),
    /// A file of a run can't be shown, for this reason.
    #[error("{0:?} is not shown: {1}")]
    NotShown(String, &'static str),
    /// These paths changed after the run, or undo would destroy content that is not stored.
    #[error(
        "nothing was undone, because these changed after that run or could not be stored: {}; `stockade undo --force` reverts them too",
        listed(.0)
    )]
    Conflicts(Vec<PathBuf>),
}

/// A result with this crate's [`Error`].
pub type Result<T> = std::result::Result<T, Error>;

fn listed(paths: &[PathBuf]) -> String {
    const MOST: usize = 50;
    let mut names: Vec<_> = paths.iter().take(MOST).map(|path| format!("{path:?}")).collect();
    names.extend((paths.len() > MOST).then(|| format!("and {} more", paths.len() - MOST)));
    names.join(", ")
}
