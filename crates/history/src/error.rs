//! Why a run could not be recorded, found or undone.

use std::path::PathBuf;

use crate::LeftOut;

/// Why a run could not be recorded, found or undone.
#[derive(Debug, thiserror::Error)]
pub enum Error {
    /// A file could not be used.
    #[error(transparent)]
    Files(#[from] stockade_fs::Error),
    /// Nothing has been kept.
    #[error("no run of this workspace is kept; one is kept when it changes something")]
    NoRuns,
    /// Every kept run has been undone.
    #[error("every kept run has been undone; to bring one back, give the id of its undo")]
    AllUndone,
    /// No kept run has this id.
    #[error("no kept run has the id {0:?}; `stockade log` lists them")]
    UnknownRun(String),
    /// No checkpoint has this name, and no run this id.
    #[error(
        "there is no checkpoint or kept run {0:?}; `stockade checkpoint` and `stockade log` list them"
    )]
    UnknownCheckpoint(String),
    /// The start of an id fits several runs.
    #[error("several kept runs start with {0:?}; give more of the id")]
    AmbiguousRun(String),
    /// It is empty, too long, or not plain text.
    #[error("{0:?} can't name a checkpoint; use 1 to 100 characters on one line")]
    BadName(String),
    /// A run after this checkpoint has been dropped.
    #[error(
        "runs since the checkpoint {0:?} were dropped to keep the history within its size; undo the later ones by id"
    )]
    LostCheckpoint(String),
    /// The runs changed nothing at or below this path.
    #[error(
        "nothing was undone, because {0:?} is not among the changes; `stockade show` lists them"
    )]
    Unchanged(PathBuf),
    /// A file of a run can't be shown, for this reason.
    #[error("{0:?} is not shown: {1}")]
    NotShown(String, &'static str),
    /// Somebody else has changed these paths too.
    #[error(
        "nothing was undone, because these were changed by somebody else too: {}; `stockade undo --partial` undoes the rest, and `--force` reverts them as well",
        listed(.0.iter().map(|path| format!("{path:?}")))
    )]
    Conflicts(Vec<PathBuf>),
    /// These can't be put back as they were.
    #[error(
        "nothing was undone, because these can't be put back: {}; `stockade undo --partial` undoes the rest",
        listed(.0.iter().map(|it| format!("{:?} ({})", it.path, it.reason.describe())))
    )]
    Incomplete(Vec<LeftOut>),
    /// An undo failed after its first change.
    #[error("{0}; the undo stopped there, and the next one goes on")]
    Stopped(stockade_fs::Error),
    /// It could not be a folder's and a branch's name.
    #[error(
        "{0:?} can't name a fork; use up to 64 letters, digits, `.`, `_` and `-`, as a git branch could"
    )]
    BadForkName(String),
    /// No fork has this name.
    #[error("this workspace has no fork {0:?}; `stockade fork list` lists them")]
    UnknownFork(String),
    /// A fork has this name already.
    #[error("there is a fork {0:?} already; drop it, or use another name")]
    ForkExists(String),
    /// A command or a session has this fork open.
    #[error("the fork {0:?} is in use; end its commands and sessions first")]
    ForkInUse(String),
    /// This fork has work that the real tree has not been given.
    #[error(
        "the fork {0:?} has work that was never applied; `stockade fork diff {0}` shows it, and `--force` discards it"
    )]
    Unapplied(String),
    /// This fork is an overlay, and its commands can have no mount.
    #[error(
        "the fork {0:?} needs full isolation, under which it was made; `--fork NEW --fork-from {0}` makes a copy that doesn't"
    )]
    NeedsMount(String),
    /// The real tree and a fork have both changed these paths.
    #[error(
        "nothing was applied, because of conflicts in {}; `--markers` applies the rest, and marks the lines that both changed",
        listed(.0.iter().map(|(path, what)| format!("{path:?} ({what})")))
    )]
    ForkConflicts(Vec<(PathBuf, &'static str)>),
}

/// A result with this crate's [`Error`].
pub type Result<T> = std::result::Result<T, Error>;

fn listed(items: impl ExactSizeIterator<Item = String>) -> String {
    const MAX_LISTED: usize = 50;
    let more = items.len().checked_sub(MAX_LISTED + 1).map(|more| format!("and {} more", more + 1));
    items.take(MAX_LISTED).chain(more).collect::<Vec<_>>().join(", ")
}
