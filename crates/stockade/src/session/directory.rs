//! Every session in a store, whichever process holds it.

use std::sync::Arc;

use serde::Serialize;

use super::store;
use crate::config::Config;
use crate::{
    Answer, ApprovalPolicy, ApprovalRequest, ApprovalStatus, Error, ErrorCode, Sandbox,
    SqliteStore, Store,
};

/// One session, as seen from any process.
#[derive(Clone, Debug, Serialize)]
#[non_exhaustive]
pub struct SessionSummary {
    /// Its id.
    pub session: String,
    /// Its workspace.
    pub workspace: String,
    /// Its approval policy.
    #[serde(flatten)]
    pub status: ApprovalStatus,
    /// Whether a running process holds it.
    pub live: bool,
    /// How many of its requests have no answer.
    pub pending: usize,
    /// When it was first opened, in milliseconds since 1970.
    pub created_ms: u64,
}

/// Lists sessions, sets their policies and answers their requests, from outside.
#[derive(Clone)]
pub struct Sessions {
    pub(super) store: Arc<dyn Store>,
}

impl Sessions {
    /// Those in this sandbox's state folder, of every workspace.
    pub fn open(sandbox: &Sandbox) -> Result<Self, Error> {
        Ok(Self::in_store(SqliteStore::open(crate::state::folder(sandbox)?)?))
    }

    /// Those in another store.
    pub fn in_store(store: Arc<dyn Store>) -> Self {
        Self { store }
    }

    /// All of them, oldest first.
    pub fn list(&self) -> Result<Vec<SessionSummary>, Error> {
        let (live, pending) = (self.store.live()?, self.pending()?);
        let summaries = self.store.sessions()?.into_iter().map(|record| SessionSummary {
            workspace: record.workspace.to_string_lossy().into(),
            status: record.approval.into(),
            live: live.contains(&record.id),
            pending: pending.iter().filter(|request| request.session == record.id).count(),
            created_ms: record.created_ms,
            session: record.id,
        });
        Ok(summaries.collect())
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
        Ok(store::find(&*self.store, session)?.approval.into())
    }

    /// Sets a session's approval policy, and makes it forget all that was approved.
    pub fn set_approval(
        &self,
        session: &str,
        policy: ApprovalPolicy,
    ) -> Result<ApprovalStatus, Error> {
        store::find(&*self.store, session)?;
        self.store.set_approval(session, policy).map(|()| policy.into())
    }

    /// The requests without an answer, oldest first. Those of a session that isn't live are among them.
    pub fn pending(&self) -> Result<Vec<ApprovalRequest>, Error> {
        self.store.requests()
    }

    /// Answers a request. One whose session isn't live can only be denied.
    pub fn respond(&self, request: &str, answer: impl Into<Answer>) -> Result<(), Error> {
        let (answer, pending) = (answer.into(), self.pending()?);
        let found = pending
            .iter()
            .find(|it| it.id == request)
            .ok_or_else(|| store::not_pending(request))?;
        if self.store.live()?.contains(&found.session) {
            store::answer(&*self.store, found, &answer)
        } else if answer.decision.approves() {
            let message =
                format!("session {} is not live; resume it before approving", found.session);
            Err(Error::new(ErrorCode::Closed, message))
        } else {
            self.store.remove_request(request)
        }
    }
}
