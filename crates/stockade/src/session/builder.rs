//! Opens a new session, or resumes one.

use std::sync::Arc;
use std::time::Duration;

use stockade_policy::{Places, Settings, latest};

use super::engine::{Approver, Engine, Observer};
use super::{Parts, Session, Sessions};
use crate::approval::{Desk, Limits};
use crate::resolve::Request;
use crate::runtime::Runtime;
use crate::timeline::Scribe;
use crate::{
    Answer, ApprovalPolicy, ApprovalRequest, Error, Event, Sandbox, SessionRecord, Store, store,
};

/// The options of a [`Session`].
#[derive(Clone)]
#[must_use]
pub struct SessionBuilder {
    pub(crate) sandbox: Sandbox,
    /// A policy file as JSON.
    pub(crate) policy: Option<String>,
    pub(crate) observer: Option<Arc<dyn Observer>>,
    /// For a new session that is given no approval policy, ahead of the policy files'.
    pub(crate) default_approval: Option<ApprovalPolicy>,
    pub(crate) approval: Option<ApprovalPolicy>,
    fallback_approval: ApprovalPolicy,
    resume: Option<String>,
    store: Option<Arc<dyn Store>>,
    approver: Option<Arc<Approver>>,
    limits: Limits,
}

impl SessionBuilder {
    pub(super) fn new(sandbox: Sandbox) -> Self {
        Self {
            sandbox,
            policy: None,
            observer: None,
            default_approval: None,
            approval: None,
            fallback_approval: ApprovalPolicy::default(),
            resume: None,
            store: None,
            approver: None,
            limits: Limits::default(),
        }
    }

    /// Takes up an earlier session, with its workspace, its approval policy and its pending
    /// requests. Its sandbox is new, and nothing that was approved is remembered.
    pub fn resume(self, id: impl Into<String>) -> Self {
        Self { resume: Some(id.into()), ..self }
    }

    /// The approval policy. The default is a resumed session's own, else the policy files', else `on`.
    pub fn approval(self, policy: ApprovalPolicy) -> Self {
        Self { approval: Some(policy), ..self }
    }

    /// The approval policy where nothing else gives one, in place of `on`.
    #[doc(hidden)]
    pub fn fallback_approval(self, policy: ApprovalPolicy) -> Self {
        Self { fallback_approval: policy, ..self }
    }

    /// Called with each request, on a thread of its own, so it may wait for a person. `None` leaves
    /// the answer to [`Session::respond`] or `stockade approve`. The first answer counts.
    pub fn approver(
        self,
        approver: impl Fn(&ApprovalRequest) -> Option<Answer> + Send + Sync + 'static,
    ) -> Self {
        Self { approver: Some(Arc::new(approver)), ..self }
    }

    /// Called with every command's events, in order. A slow sink never holds a command up.
    pub fn on_event(self, sink: impl Fn(&Event) + Send + Sync + 'static) -> Self {
        Self { observer: Some(Arc::new(sink)), ..self }
    }

    /// How long a request waits before it counts as denied. The default is 120 s.
    pub fn approval_timeout(self, timeout: Duration) -> Self {
        Self { limits: Limits { timeout, ..self.limits }, ..self }
    }

    /// The longest script that a person is asked to review. The default is 4,000 characters.
    pub fn review_limit(self, characters: usize) -> Self {
        Self { limits: Limits { script_characters: characters, ..self.limits }, ..self }
    }

    /// Keeps the session here instead of in the state folder. The `stockade` binary then can't see it.
    pub fn store(self, store: Arc<dyn Store>) -> Self {
        Self { store: Some(store), ..self }
    }

    /// Sets up the sandbox.
    pub fn open(self) -> Result<Session, Error> {
        let Self { mut sandbox, approval, .. } = self;
        let store = |sandbox: &Sandbox| match &self.store {
            Some(store) => Ok(store.clone()),
            None => Sessions::open(sandbox).map(|sessions| sessions.store),
        };
        let earlier = self.resume.map(|id| store::find(&*store(&sandbox)?, &id)).transpose()?;
        if let Some(earlier) = &earlier {
            sandbox.workspace.get_or_insert_with(|| earlier.workspace.clone());
        }
        // This refuses a state folder in the workspace, before a new session makes a store there.
        let Places { workspace, state, .. } = Request::locate(&sandbox)?.places;
        if let Some(SessionRecord { id, workspace: own, .. }) = &earlier
            && *own != workspace
        {
            return Err(Error::invalid(format!(
                "session {id} belongs to {own:?}, not to {workspace:?}"
            )));
        }
        let store = store(&sandbox)?;
        let policy = self.policy.or_else(|| earlier.as_ref()?.policy.clone());
        let own = policy.as_deref().map(|json| Settings::from_json(&workspace, json));
        sandbox.session_policy = own.transpose().map_err(Error::invalid)?;
        let asked = approval.or(sandbox.session_policy.as_ref().and_then(|it| it.approval));
        let runtime = Runtime::open(sandbox)?;

        let layers = runtime.settings();
        let rules = layers.iter().flat_map(|layer| layer.rules.clone()).collect();
        let record = match earlier {
            Some(earlier) => {
                approval.map(|approval| store.set_approval(&earlier.id, approval)).transpose()?;
                SessionRecord { policy, ..earlier }
            }
            None => SessionRecord {
                id: crate::run::id::new(),
                approval: asked
                    .or(self.default_approval)
                    .or(latest(layers, |it| it.approval))
                    .unwrap_or(self.fallback_approval),
                revision: 0,
                created_ms: store::now_ms(),
                workspace,
                policy,
            },
        };
        let engine = Arc::new(Engine {
            session: record.id.clone(),
            observer: self.observer,
            approver: self.approver,
            desk: Default::default(),
            running: Default::default(),
            runtime,
        });
        if self.store.is_none() {
            let obeying = Arc::downgrade(&engine);
            let scribe =
                Scribe::of_session(&state, &record.id, move |it| obeying.upgrade()?.obey(it))?;
            engine.runtime.scribe.get_or_init(|| scribe);
        }
        let desk = Desk::open(&record, store, engine.clone(), rules, self.limits)?;
        engine.desk.get_or_init(|| Arc::downgrade(&desk));
        Ok(Session(Arc::new(Parts { desk, engine }), None))
    }
}
