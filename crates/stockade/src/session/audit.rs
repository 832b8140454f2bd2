//! Puts a session's calls in the audit trail, and reads the trail.

use std::any::Any;
use std::sync::Arc;

use serde_json::Value;

use super::approval::Approval;
use super::listed::ListedRun;
use super::{Job, Session};
use crate::audit::{AuditedCall, Trail};
use crate::state::WorkspaceState;
use crate::threads::interrupt::Interrupt;
use crate::{AuditEntries, AuditEntry, AuditEvent, Error, ErrorCode, Sandbox, Tool};

impl Session {
    /// Its part of the [audit trail](Sandbox::audit), from before it was resumed too.
    pub fn audit(&self) -> Result<AuditEntries, Error> {
        let Trail { state, workspace, .. } = &self.inner.approvals.trail;
        AuditEntries::open(&WorkspaceState::at(state, workspace).folder, vec![self.id().into()], 0)
    }

    /// Runs an approved call, whose decision is in the trail, and adds its result.
    pub(super) fn carry_out<T: Tool>(
        &self,
        tool: T,
        approval: Approval,
        interrupt: &Arc<Interrupt>,
    ) -> Result<T::Output, Error> {
        let call = approval.call.clone();
        let permit = self.inner.approvals.spend(approval, interrupt);
        let mut outcome = permit.and_then(|permit| call.during(|| tool.execute(self, permit)));
        match outcome.as_mut().map(|output| output as &mut dyn Any) {
            // Its result is written when it ends.
            Ok(output) if output.is::<Job>() => {}
            Ok(output) => call.end(Ok(output.downcast_mut())),
            Err(error) => call.end(Err(error)),
        }
        outcome
    }

    /// Makes a call that is no [`Tool`], since it needs no approval, and adds it to the trail.
    pub(crate) fn audited<T>(
        &self,
        tool: &str,
        arguments: Value,
        work: impl FnOnce() -> Result<T, Error>,
    ) -> Result<T, Error> {
        if AuditedCall::current().is_some() {
            return work();
        }
        let call = AuditedCall::new(&self.inner.approvals.trail);
        let outcome = call.during(work);
        call.begin(AuditEntry::of_call(tool, arguments).with_outcome(outcome.as_ref().err()));
        outcome
    }
}

impl Sandbox {
    /// The audit trail of its workspace, or of one session in any workspace. `session` is an id, or
    /// the name of one of this workspace's named sessions.
    pub fn audit(&self, session: Option<&str>) -> Result<AuditEntries, Error> {
        self.audit_from(session, 0)
    }

    pub(crate) fn audit_from(
        &self,
        session: Option<&str>,
        cursor: u64,
    ) -> Result<AuditEntries, Error> {
        let own = |it: &Trail| WorkspaceState::at(&it.state, &it.workspace);
        let Some(session) = session else {
            return AuditEntries::open(&own(&Trail::of(self)?).folder, Vec::new(), cursor);
        };
        let here = Trail::of(self).ok();
        let named = here.as_ref().map(|it| ListedRun::named(&it.state, &it.workspace, session).id);
        let ids = Vec::from_iter(named.into_iter().chain([session.into()]));
        // The store may have forgotten the session, so only the trails can say where it was.
        for state in here.iter().map(own).chain(WorkspaceState::all(&crate::state::folder(self)?)) {
            let open = |cursor| AuditEntries::open(&state.folder, ids.clone(), cursor);
            if open(0)?.any(|entry| entry.is_ok_and(|it| it.event != AuditEvent::Gap)) {
                return open(cursor);
            }
        }
        let message = format!(
            "no audit trail has a session {session:?}, or its entries have been dropped; \
             `stockade sessions --all` lists the sessions"
        );
        Err(Error::new(ErrorCode::NotFound, message))
    }
}
