//! Puts a write before the judge.

use std::path::Path;

use rustix::io::{Errno, Result};

use super::{Broker, Caller, errno};
use crate::{Change, Verdict, Write};

/// Has the worker answer the call again, while it holds back every other write.
pub const AGAIN_ALONE: Errno = Errno::DEADLK;

impl<L> Broker<L> {
    /// Gives [`Verdict::Allow`], [`Verdict::Done`] or [`Verdict::Stage`].
    pub(super) fn verdict(
        &self,
        caller: &Caller,
        path: &Path,
        change: Change<'_>,
    ) -> Result<Verdict> {
        let write = Write { path, change, thread: caller.thread, is_alone: caller.is_alone };
        if !self.admits(&write) {
            return Err(Errno::ACCESS);
        }
        let Some(judge) = self.judge.as_ref().filter(|judge| judge.concerns(&write)) else {
            return Ok(Verdict::Allow);
        };
        caller.may_take_long();
        match judge.judge(&write) {
            Verdict::Fail(error) => Err(errno(error)),
            Verdict::Alone => Err(AGAIN_ALONE),
            verdict => Ok(verdict),
        }
    }

    pub(super) fn admits(&self, write: &Write<'_>) -> bool {
        self.secrets.as_ref().is_none_or(|secrets| secrets.admits(write))
    }

    /// Whether the broker has to make the call, because the judge has not dealt with it.
    pub fn permit(&self, caller: &Caller, path: &Path, change: Change<'_>) -> Result<bool> {
        Ok(matches!(self.verdict(caller, path, change)?, Verdict::Allow))
    }
}
