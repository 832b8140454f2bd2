//! Why Stockade failed or refused.

use std::io;

use schemars::JsonSchema;
use serde::{Deserialize, Serialize};

use crate::Denial;

/// The kind of an [`Error`]. Its JSON form is stable.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize, JsonSchema)]
#[serde(rename_all = "snake_case")]
#[non_exhaustive]
pub enum ErrorCode {
    /// An option, a path or a policy file is malformed or unsuitable.
    InvalidInput,
    /// The confinement could not be set up, so the command did not run.
    CannotConfine,
    /// What was named does not exist.
    NotFound,
    /// Work would be lost: somebody else changed a file too, an undo can't put one back, or a fork
    /// was never applied.
    Conflict,
    /// Reading or writing one of Stockade's own files failed.
    Io,
    /// The policy or a rule forbids it.
    Denied,
    /// It needed approval, and did not get it.
    NotApproved,
    /// It is over a stated limit.
    TooLarge,
    /// Too much is in progress. It may work later.
    Busy,
    /// The session has been closed, or the link to it is lost.
    Closed,
}

/// A failure of Stockade itself. A command that fails gives a [`Report`](crate::Report) instead.
#[derive(Clone, Debug, Serialize, thiserror::Error)]
#[error("{message}")]
#[non_exhaustive]
pub struct Error {
    /// Its kind.
    pub code: ErrorCode,
    /// One line that names the cause and, where there is one, the remedy.
    pub message: String,
    /// What a file tool was refused, with its grant.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub denial: Option<Box<Denial>>,
}

impl Error {
    /// An error with this code and message.
    pub fn new(code: ErrorCode, message: impl ToString) -> Self {
        let message = message.to_string();
        #[cfg(unix)]
        let message = stockade_fs::overlay::with_origin_paths(message);
        Self { code, message, denial: None }
    }

    pub(crate) fn invalid(cause: impl ToString) -> Self {
        Self::new(ErrorCode::InvalidInput, cause)
    }

    pub(crate) fn confining(cause: impl ToString) -> Self {
        Self::new(ErrorCode::CannotConfine, cause)
    }

    #[cfg(unix)]
    pub(crate) fn guarding(cause: impl Into<stockade_guard::Error>) -> Self {
        use stockade_guard::Error::{Glob, NotQuarantined, Occupied};
        let cause = cause.into();
        let code = match cause {
            Glob { .. } | Occupied(_) => ErrorCode::InvalidInput,
            NotQuarantined(_) => ErrorCode::NotFound,
            _ => ErrorCode::Io,
        };
        Self::new(code, cause)
    }

    #[cfg(unix)]
    pub(crate) fn history(cause: stockade_history::Error) -> Self {
        use stockade_history::Error::*;

        let code = match cause {
            Files(_) | Stopped(_) => ErrorCode::Io,
            NoRuns | AllUndone | UnknownRun(_) | Unchanged(_) => ErrorCode::NotFound,
            UnknownCheckpoint(_) | LostCheckpoint(_) => ErrorCode::NotFound,
            NotShown(..) => ErrorCode::Denied,
            AmbiguousRun(_) | BadName(_) => ErrorCode::InvalidInput,
            Conflicts(_) | Incomplete(_) | Unapplied(_) | ForkConflicts(_) => ErrorCode::Conflict,
            BadForkName(_) | ForkExists(_) | NeedsMount(_) => ErrorCode::InvalidInput,
            UnknownFork(_) => ErrorCode::NotFound,
            ForkInUse(_) => ErrorCode::Busy,
        };
        Self::new(code, cause)
    }

    #[cfg(unix)]
    pub(crate) fn unrecordable(cause: stockade_history::Error) -> Self {
        Self::new(
            ErrorCode::Io,
            format!("the command was not run, since it could not be undone: {cause}"),
        )
    }

    /// For `map_err`: completes "cannot …".
    pub(crate) fn io<E: Into<io::Error>>(step: &str) -> impl FnOnce(E) -> Self {
        move |cause| Self::new(ErrorCode::Io, format!("cannot {step}: {}", cause.into()))
    }
}
