//! What a session does when another process steers it.

use std::sync::Arc;

use super::approval::Approvals;
use super::state::SessionState;
use super::store::{ControlCommand, Recipient};
use crate::{Error, ErrorCode, Grant};

pub struct SessionControl {
    pub approvals: Arc<Approvals>,
    pub state: Arc<SessionState>,
}

impl Recipient for SessionControl {
    /// An idle session catches up at its next call, which also reports a failure.
    fn refresh(&self) {
        if !self.state.jobs.running().is_empty() || self.approvals.awaits(None) {
            let _ = self.approvals.policy();
        }
    }

    /// Another process that holds the session may have the run, or still have the session open.
    fn handle(&self, command: &ControlCommand) -> Option<Result<(), Error>> {
        match command {
            ControlCommand::Stop(run) => self.state.jobs.cancel(run).ok().map(Ok),
            ControlCommand::Grant(words) => {
                let granted = Grant::new(words).and_then(|grant| {
                    grant.check(&self.state.workspace)?;
                    grant.apply(&self.state)
                });
                let is_closed = granted.as_ref().is_err_and(|it| it.code == ErrorCode::Closed);
                (!is_closed).then_some(granted)
            }
        }
    }
}
