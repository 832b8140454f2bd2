//! Changes the remembered grants, with a person's approval.

use super::{Reviewable, Tool};
use crate::audit::AuditedCall;
use crate::session::approval::{Field, Need, Permit, ToolCall};
use crate::timeline::Activity;
use crate::{Allow, Error, GrantChange, RememberedGrant, Session};

impl Reviewable for Allow {
    fn describe(&self, _: &Session) -> Result<ToolCall<'_>, Error> {
        Ok(ToolCall {
            name: self.method(),
            fields: vec![
                ("grant", Field::Words(self.grant.words().map(str::as_bytes).collect())),
                ("scope", Field::Plain(serde_json::json!(self.scope))),
            ],
            need: Need::Widens,
            mode: None,
            purpose: match self.removes {
                true => "take back a remembered grant",
                false => "grant access for good, to other runs too",
            },
        })
    }

    fn precheck(&self, session: &Session) -> Result<(), Error> {
        if self.removes { Ok(()) } else { self.grant.check(session.workspace()) }
    }
}

impl Tool for Allow {
    type Output = GrantChange;

    fn execute(self, session: &Session, _: Permit) -> Result<GrantChange, Error> {
        let origin = (Some(session.id()), AuditedCall::current_decider());
        if self.removes {
            return session.sandbox()?.forget_for(&self.grant, self.scope, origin);
        }
        let change = session.sandbox()?.remember_for(&self.grant, self.scope, origin)?;
        session.inner.state.note(Activity::of_grant(self.grant.words().map(Into::into).collect()));
        Ok(change)
    }
}

impl Session {
    /// The remembered grants that apply in its workspace.
    pub fn remembered(&self) -> Result<Vec<RememberedGrant>, Error> {
        self.sandbox()?.remembered()
    }
}
