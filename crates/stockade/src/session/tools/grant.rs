//! Widens a session's sandbox, with a person's approval.

use super::{Reviewable, Tool};
use crate::audit::AuditedCall;
use crate::session::approval::{Field, Need, Permit, ToolCall};
use crate::session::state::SessionState;
use crate::state::live_runs;
use crate::timeline::Activity;
use crate::{AuditEntry, Error, Grant, Session};

impl Grant {
    /// Only once a person has approved it.
    pub(in crate::session) fn apply(self, state: &SessionState) -> Result<(), Error> {
        let words = Vec::from_iter(self.words().map(String::from));
        let config =
            state.exclusive(|it| it.configure(|given| self.add_to(&mut given.settings)))?;
        state.change_status(|it| it.grants.push(words.clone()));
        state.note(Activity::of_grant(words));
        // The commands that are running read their settings again, and find it there.
        let _ = live_runs::tell(&config.places.state, Some(&config.repository));
        Ok(())
    }
}

impl Reviewable for Grant {
    fn describe(&self, _: &Session) -> Result<ToolCall<'_>, Error> {
        Ok(ToolCall {
            name: "session.grant",
            fields: vec![("grant", Field::Words(self.words().map(str::as_bytes).collect()))],
            need: Need::Widens,
            mode: None,
            purpose: "grant access for the rest of the session",
        })
    }

    fn precheck(&self, session: &Session) -> Result<(), Error> {
        self.check(session.workspace())
    }
}

impl Tool for Grant {
    type Output = ();

    fn execute(self, session: &Session, _: Permit) -> Result<(), Error> {
        let words = self.words().map(Into::into).collect();
        self.apply(&session.inner.state)?;
        let entry = AuditEntry::of_grant(words, None, AuditedCall::current_decider());
        session.inner.approvals.trail.note(entry);
        Ok(())
    }
}
