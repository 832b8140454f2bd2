//! The calls that a session offers.

mod exec;
pub mod files;
mod git;
mod grant;
mod remember;
mod undo;

pub use git::NARROW_GIT_OUTPUT;

use crate::session::approval::Permit;
use crate::session::approval::ToolCall;
use crate::session::shells::ShellStates;
use crate::{Error, Session};

/// A call that a person can review. Only Stockade's own types implement it.
pub trait Reviewable: Send + Sync {
    /// Checks the arguments, and lists them.
    #[doc(hidden)]
    fn describe(&self, session: &Session) -> Result<ToolCall<'_>, Error>;

    /// Fails if it would be refused anyway, so that nobody is asked in vain.
    #[doc(hidden)]
    fn precheck(&self, _: &Session) -> Result<(), Error> {
        Ok(())
    }
}

/// A call that a session runs once it is approved.
pub trait Tool: Reviewable + 'static {
    /// What running it gives.
    type Output: Send + 'static;

    /// Fixes what it takes over from its shell, and tells whether that changes its meaning.
    #[doc(hidden)]
    fn pin(&mut self, _: &Session, _: &ShellStates) -> bool {
        false
    }

    #[doc(hidden)]
    fn execute(self, session: &Session, permit: Permit) -> Result<Self::Output, Error>;
}
