//! Every session in a store, whichever process holds it.

use std::path::{Path, PathBuf};
use std::sync::Arc;

use serde::{Deserialize, Serialize};

use super::approval::reason_under;
use super::listed::ListedRun;
use super::{Listener, questions, store, stored_place};
use crate::audit::Trail;
use crate::config::Config;
use crate::state::live_status::LiveStatus;
use crate::{
    Answer, ApprovalPolicy, ApprovalRequest, ApprovalStatus, AuditEntry, Decider, Denial, Error,
    ErrorCode, Sandbox, SqliteStore, Store,
};

/// What [`Sessions::list`] has found.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
#[non_exhaustive]
pub enum SessionKind {
    /// A [`Session`](crate::Session). Only this kind has an approval policy, or is listed once it
    /// has ended.
    Session,
    /// A [wrapped agent](Sandbox::agent).
    Agent,
    /// A [named session](Sandbox::session).
    Named,
    /// Another run, which has asked a question.
    Run,
}

/// One session, as seen from any process.
#[derive(Clone, Debug, Serialize)]
#[non_exhaustive]
pub struct SessionSummary {
    /// Its id.
    pub session: String,
    /// What it is.
    pub kind: SessionKind,
    /// The name of an agent or of a named session.
    pub name: Option<String>,
    /// Its workspace.
    pub workspace: String,
    /// The fork that a `Session` works in.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub fork: Option<String>,
    /// Its approval policy.
    #[serde(flatten)]
    pub status: ApprovalStatus,
    /// Whether a running process holds it.
    pub live: bool,
    /// How many of its requests have no answer.
    pub pending: usize,
    /// When it was first opened, in milliseconds since 1970.
    pub created_ms: u64,
    /// What it has been refused and not granted since, the latest first. A `Session` has its own
    /// in its reports instead.
    pub denials: Vec<Denial>,
}

/// Lists sessions, sets their policies and answers their requests, from outside.
#[derive(Clone)]
pub struct Sessions {
    pub(super) store: Arc<dyn Store>,
    /// `None` for a store that is elsewhere.
    pub(super) state: Option<PathBuf>,
    /// Who the audit trail says has answered.
    by: Decider,
}

/// The ids of the sessions and the listed runs that are live.
pub(super) fn live(store: &dyn Store, state: Option<&Path>) -> Result<Vec<String>, Error> {
    let runs = state.into_iter().flat_map(ListedRun::live).map(|(run, _)| run.id);
    Ok(store.live()?.into_iter().chain(runs).collect())
}

impl Sessions {
    /// Those in this sandbox's state folder, of every workspace.
    pub fn open(sandbox: &Sandbox) -> Result<Self, Error> {
        let state = crate::state::folder(sandbox)?;
        Ok(Self::in_folder(SqliteStore::open(&state)?, state, Decider::Terminal))
    }

    pub(crate) fn in_folder(store: Arc<SqliteStore>, state: PathBuf, by: Decider) -> Self {
        Self { store, state: Some(state), by }
    }

    /// Those in another store. An answer `always` is remembered in the default state folder.
    pub fn in_store(store: Arc<dyn Store>) -> Self {
        Self { store, state: None, by: Decider::Terminal }
    }

    /// Of a session in another store, that is in the default state folder.
    fn note(&self, session: &str, workspace: &Path, entry: AuditEntry) {
        if let Some(state) =
            self.state.clone().or_else(|| crate::state::folder(&Sandbox::new()).ok())
        {
            Trail::new(&state, workspace).of_session(session, None).note(entry);
        }
    }

    /// All of them, oldest first.
    pub fn list(&self) -> Result<Vec<SessionSummary>, Error> {
        let (live, pending) = (self.store.live()?, self.pending()?);
        let count = |id: &str| pending.iter().filter(|request| request.session == id).count();
        let sessions = self.store.sessions()?.into_iter().map(|record| SessionSummary {
            kind: SessionKind::Session,
            name: None,
            fork: stored_place::fork_of(&record),
            workspace: record.workspace.to_string_lossy().into(),
            status: record.approval.into(),
            live: live.contains(&record.id),
            pending: count(&record.id),
            created_ms: record.created_ms,
            denials: Vec::new(),
            session: record.id,
        });
        let runs = self.state.iter().flat_map(|state| ListedRun::live(state));
        let runs = runs.map(|(run, about)| SessionSummary {
            kind: about.kind,
            name: about.name,
            fork: None,
            denials: run.denials(&about.workspace),
            workspace: about.workspace,
            status: ApprovalPolicy::Allow.into(),
            live: true,
            pending: count(&run.id),
            created_ms: about.created_ms,
            session: run.id,
        });
        let mut all = Vec::from_iter(sessions.chain(runs));
        all.sort_by_key(|it| it.created_ms);
        Ok(all)
    }

    /// Until the result is dropped, a refused connection or write waits for an answer: in one
    /// session, or in all runs and sessions. Take the questions from [`pending`](Self::pending).
    pub fn listen(&self, session: Option<&str>) -> Result<Listener, Error> {
        let elsewhere = || Error::invalid("a session in another store listens for itself");
        Listener::new(self.state.as_deref().ok_or_else(elsewhere)?, session)
    }

    fn find(&self, id: &str) -> Result<crate::SessionRecord, Error> {
        store::find(&*self.store, id).map_err(|error| {
            match self.state.as_deref().and_then(|state| ListedRun::find(state, id)) {
                Some(_) => Error::invalid(format!("{id} is a run, which has no approval policy")),
                None => error,
            }
        })
    }

    /// The session that a person means who names none: the one that is live in this sandbox's
    /// workspace or, from a folder that is no workspace, the only live one.
    pub fn current(&self, sandbox: &Sandbox) -> Result<String, Error> {
        let here = Config::locate(sandbox).map(|config| config.places.workspace);
        let here = if sandbox.workspace.is_some() { Some(here?) } else { here.ok() };
        let live = self.store.live()?.into_iter().map(|id| store::find(&*self.store, &id));
        let mut live = live.collect::<Result<Vec<_>, _>>()?;
        live.retain(|it| here.as_ref().is_none_or(|here| *here == it.workspace));
        let place = here.map(|here| format!(" in {here:?}")).unwrap_or_default();
        let advice = "name one with --session; `stockade sessions --all` lists them";
        match &live[..] {
            [only] => Ok(only.id.clone()),
            [] => {
                Err(Error::new(ErrorCode::NotFound, format!("no session is live{place}; {advice}")))
            }
            _ => Err(Error::invalid(format!("{} sessions are live{place}; {advice}", live.len()))),
        }
    }

    /// A session's approval policy.
    pub fn approval(&self, session: &str) -> Result<ApprovalStatus, Error> {
        Ok(self.find(session)?.approval.into())
    }

    /// Sets a session's approval policy, and makes it forget all that was approved.
    pub fn set_approval(
        &self,
        session: &str,
        policy: ApprovalPolicy,
    ) -> Result<ApprovalStatus, Error> {
        let workspace = self.find(session)?.workspace;
        self.store.set_approval(session, policy)?;
        self.note(session, &workspace, AuditEntry::of_approval(policy, self.by));
        Ok(policy.into())
    }

    /// The requests without an answer, oldest first. Those of a session that isn't live are among them.
    pub fn pending(&self) -> Result<Vec<ApprovalRequest>, Error> {
        let mut pending = questions::unanswered(&*self.store, self.state.as_deref())?;
        for request in &mut pending {
            if let Some(session) = self.store.session(&request.session)? {
                request.reason = reason_under(session.approval, &request.reason);
            }
        }
        Ok(pending)
    }

    /// The ids of those of these requests that nothing waits for: a question whose command has gone
    /// on, or a call that a restart left behind. A yes covers the next attempt.
    pub fn unawaited<'a>(&self, requests: &'a [ApprovalRequest]) -> Vec<&'a str> {
        let Some(statuses) = self.state.as_deref().map(LiveStatus::all) else { return Vec::new() };
        let is_unawaited = |request: &&ApprovalRequest| match request.denial {
            Some(_) => !statuses.iter().any(|it| it.awaited.contains(&request.id)),
            None => statuses.iter().any(|it| it.inherited.contains(&request.id)),
        };
        requests.iter().filter(is_unawaited).map(|request| &*request.id).collect()
    }

    /// Answers a request. One whose session isn't live can only be denied, unless it is a
    /// question: that answer is remembered, or covers the next attempt.
    pub fn respond(&self, request: &str, answer: impl Into<Answer>) -> Result<(), Error> {
        let (answer, pending) = (Answer { by: Some(self.by), ..answer.into() }, self.pending()?);
        let found = pending
            .iter()
            .find(|it| it.id == request)
            .ok_or_else(|| store::not_pending(request))?;
        if found.denial.is_some() {
            questions::answer(&*self.store, self.state.as_deref(), found, &answer)
        } else if self.store.live()?.contains(&found.session) {
            store::answer(&*self.store, found, &answer)
        } else if answer.decision.approves() {
            let message =
                format!("session {} is not live; resume it before approving", found.session);
            Err(Error::new(ErrorCode::Closed, message))
        } else {
            self.store.remove_request(request)?;
            self.note(&found.session, found.workspace.as_ref(), answer.audit_entry(found));
            Ok(())
        }
    }
}
