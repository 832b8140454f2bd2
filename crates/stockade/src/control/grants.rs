//! Gives and takes back grants, and knows which are in effect.

use std::cell::OnceCell;
use std::path::Path;

use stockade_policy::Policy;

use super::ControlClient;
use crate::audit::Trail;
use crate::config::Config;
use crate::session::listed::{ListedRun, is_among};
use crate::session::store::ControlCommand;
use crate::state::live_status::LiveStatus;
use crate::timeline::Activity;
use crate::{
    ApprovalPolicy, AuditEntry, Decider, Denial, Error, ErrorCode, Grant, GrantChange, GrantScope,
    Operation, RememberedGrant, Sandbox, Store,
};

/// What the next command of a session or a workspace would have.
pub(super) struct GrantsInEffect {
    /// With the session's own grants.
    sandbox: Sandbox,
    own: Vec<Grant>,
    remembered: OnceCell<Vec<RememberedGrant>>,
    policy: OnceCell<Option<Policy>>,
}

impl GrantsInEffect {
    pub fn is_remembered(&self, words: &[String]) -> bool {
        let remembered =
            self.remembered.get_or_init(|| self.sandbox.remembered().unwrap_or_default());
        Grant::new(words).is_ok_and(|grant| is_among(&grant, remembered))
    }

    pub fn is_own(&self, words: &[String]) -> bool {
        self.own.iter().any(|grant| grant.words().eq(words))
    }

    /// A host may also be covered by a pattern, a preset or a policy file.
    pub fn covers(&self, denial: &Denial) -> bool {
        let Some(words) = &denial.grant else { return false };
        let resolve = || Config::load(&self.sandbox).and_then(|config| config.resolve()).ok();
        let decide = || match (denial.operation, words.first()?.as_str()) {
            (Operation::Connect, "--allow-host" | "--allow-port") => {
                let policy = self.policy.get_or_init(resolve).as_ref()?;
                Some(policy.decide_connect(&denial.target.parse().ok()?))
            }
            (Operation::Request, "--allow-request") => {
                self.policy.get_or_init(resolve).as_ref()?.decide_request(&denial.target).ok()
            }
            _ => None,
        };
        self.is_own(words) || self.is_remembered(words) || decide().is_some_and(|it| it.allowed)
    }
}

impl ControlClient {
    /// What a session or a listed run has been granted until it ends.
    pub fn session_grants(&self, session: &str) -> Vec<Vec<String>> {
        let words = |grant: Grant| grant.words().map(String::from).collect();
        let of_run = ListedRun::find(&self.state, session).map(|(run, _)| run.grants());
        let statuses = LiveStatus::all(&self.state).into_iter().filter(|it| it.owner == session);
        statuses.flat_map(|it| it.grants).chain(of_run.into_iter().flatten().map(words)).collect()
    }

    /// The calls that a session runs without asking, since each was allowed for the session.
    pub fn approved_calls(&self, session: &str) -> Result<Vec<String>, Error> {
        let revision = self.store.session(session)?.map(|record| record.revision);
        let statuses = LiveStatus::all(&self.state).into_iter().filter(|it| it.owner == session);
        let calls = statuses.flat_map(|it| it.approved).filter(|it| Some(it.0) == revision);
        Ok(calls.map(|(_, call)| call).collect())
    }

    pub(super) fn grants_in_effect(
        &self,
        workspace: &str,
        session: Option<&str>,
    ) -> GrantsInEffect {
        let own = session.into_iter().flat_map(|id| self.session_grants(id));
        let own = Vec::from_iter(own.filter_map(|words| Grant::new(&words).ok()));
        let mut sandbox = own.iter().fold(self.sandbox_in(workspace), Sandbox::grant);
        let record = session.and_then(|id| self.store.session(id).ok()?);
        if record.is_some_and(|it| it.approval == ApprovalPolicy::Network) {
            sandbox = sandbox.allow_host("*");
        }
        GrantsInEffect { sandbox, own, remembered: OnceCell::new(), policy: OnceCell::new() }
    }

    /// Remembers a denial's grant for a workspace's repository. `session` is where it was refused.
    pub fn remember(
        &self,
        workspace: &str,
        session: Option<&str>,
        grant: &[String],
    ) -> Result<GrantChange, Error> {
        let parsed = Grant::new(grant)?;
        parsed.check(workspace.as_ref())?;
        let (sandbox, scope) = (self.sandbox_in(workspace), GrantScope::Repository);
        let change = sandbox.remember_for(&parsed, scope, (session, Decider::Console))?;
        let activity = Activity::of_grant(grant.into());
        match session.and_then(|id| ListedRun::find(&self.state, id)) {
            Some((run, _)) => run.note(&activity),
            // The grant holds, whatever becomes of the note.
            None => drop(self.database.add(session.unwrap_or(workspace), activity)),
        }
        Ok(change)
    }

    /// Takes back a remembered grant that applies in a workspace.
    pub fn forget(&self, workspace: &str, saved: &RememberedGrant) -> Result<GrantChange, Error> {
        let targets = Vec::from_iter(Some(&saved.target).filter(|it| !it.is_empty()));
        let grant = Grant::of_kind(&saved.kind, &targets)?;
        self.sandbox_in(workspace).forget_for(&grant, saved.scope, (None, Decider::Console))
    }

    /// The remembered grants that apply in a workspace.
    pub fn remembered(&self, workspace: &str) -> Result<Vec<RememberedGrant>, Error> {
        self.sandbox_in(workspace).remembered()
    }

    /// Widens a live session or a listed run by a denial's grant. Nobody is asked: this call is the approval.
    pub fn grant(&self, session: &str, grant: &[String]) -> Result<(), Error> {
        let parsed = Grant::new(grant)?;
        let note = |workspace: &Path| {
            let entry = AuditEntry::of_grant(grant.into(), None, Decider::Console);
            Trail::new(&self.state, workspace).of_session(session, None).note(entry);
        };
        if let Some((run, about)) = ListedRun::find(&self.state, session) {
            run.grant(&self.sandbox_in(&about.workspace), &parsed)?;
            note(about.workspace.as_ref());
            return Ok(());
        }
        let is_live = || Ok(self.store.live()?.iter().any(|it| it == session));
        if is_live()? && self.store.send(session, &ControlCommand::Grant(grant.into()), is_live)? {
            note(&crate::session::store::find(&*self.store, session)?.workspace);
            return Ok(());
        }
        Err(Error::new(ErrorCode::Closed, format!("session {session:?} is not live")))
    }
}
