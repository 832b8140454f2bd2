//! Opens a new session, or resumes one.

use std::sync::Arc;
use std::time::Duration;

use stockade_policy::{Places, Settings, latest};

use super::approval::{Approvals, ReviewLimits};
use super::control::SessionControl;
use super::forget::forget;
use super::observer::{Approver, Notice, Observer};
use super::questions::{AskOptions, Questions, SessionOwner};
use super::state::SessionState;
use super::store::{self, Mailbox};
use super::stored_place;
use super::{Inner, Session, Sessions};
use crate::config::Config;
use crate::run::at_best_level;
use crate::state::id;
use crate::timeline::Writer;
use crate::{
    Answer, ApprovalPolicy, ApprovalRequest, Error, Event, ForkUsed, Sandbox, SessionRecord, Store,
};

/// The options of a [`Session`].
#[derive(Clone)]
#[must_use]
pub struct SessionBuilder {
    pub(crate) sandbox: Sandbox,
    /// A policy file as JSON.
    pub(crate) policy: Option<String>,
    pub(crate) observer: Option<Observer>,
    /// For a new session that is given no approval policy, ahead of the policy files'.
    pub(crate) default_approval: Option<ApprovalPolicy>,
    pub(crate) approval: Option<ApprovalPolicy>,
    fallback_approval: ApprovalPolicy,
    pub(crate) listens: bool,
    /// Refuses to resume a session of the real tree.
    pub(crate) needs_fork: bool,
    resume: Option<String>,
    store: Option<Arc<dyn Store>>,
    approver: Option<Approver>,
    limits: ReviewLimits,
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
            listens: false,
            needs_fork: false,
            resume: None,
            store: None,
            approver: None,
            limits: ReviewLimits::default(),
        }
    }

    /// Takes up an earlier session, with its workspace, its fork, its approval policy and its
    /// pending requests. Its sandbox is new, and nothing that was approved is remembered.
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

    /// Has a refused connection or write wait, and gives the [approver](Self::approver) the
    /// question, as a request with a [`denial`](ApprovalRequest::denial). [`Sandbox::ask`] does so
    /// for reads too. With neither, the approver never gets a question.
    pub fn listen(self) -> Self {
        Self { listens: true, ..self }
    }

    /// Called with every command's events, in order. A slow sink never holds a command up.
    pub fn on_event(self, sink: impl Fn(&Event) + Send + Sync + 'static) -> Self {
        let observer = move |notice: Notice<'_>| {
            if let Notice::Event { event, .. } = notice {
                sink(event);
            }
        };
        Self { observer: Some(Arc::new(observer)), ..self }
    }

    /// How long a request waits before it counts as denied. The default is 120 s.
    pub fn approval_timeout(self, timeout: Duration) -> Self {
        Self { limits: ReviewLimits { timeout, ..self.limits }, ..self }
    }

    /// The longest script that a person is asked to review. The default is 4,000 characters.
    pub fn review_limit(self, characters: usize) -> Self {
        Self { limits: ReviewLimits { script_characters: characters, ..self.limits }, ..self }
    }

    /// Keeps the session here instead of in the state folder. The `stockade` binary then can't see it.
    pub fn store(self, store: Arc<dyn Store>) -> Self {
        Self { store: Some(store), ..self }
    }

    /// Forgets a session of its store that is not open.
    pub(crate) fn forget(&self, id: &str) -> Result<(), Error> {
        let store = Self::store_of(&self.store, &self.sandbox)?;
        forget(&*store, &crate::state::folder(&self.sandbox)?, id)
    }

    fn store_of(own: &Option<Arc<dyn Store>>, sandbox: &Sandbox) -> Result<Arc<dyn Store>, Error> {
        match own {
            Some(store) => Ok(store.clone()),
            None => Sessions::open(sandbox).map(|sessions| sessions.store),
        }
    }

    /// Sets up the sandbox.
    pub fn open(self) -> Result<Session, Error> {
        let Self { mut sandbox, approval, .. } = self;
        let store = |sandbox: &Sandbox| Self::store_of(&self.store, sandbox);
        let earlier = self.resume.map(|id| store::find(&*store(&sandbox)?, &id)).transpose()?;
        if let Some(earlier) = &earlier {
            sandbox.workspace.get_or_insert_with(|| earlier.workspace.clone());
        }
        // This refuses a state folder in the workspace, before a new session makes a store there.
        let Places { workspace, state: folder, .. } = Config::locate(&sandbox)?.places;
        if let Some(SessionRecord { id, workspace: own, .. }) = &earlier
            && *own != workspace
        {
            return Err(Error::invalid(format!(
                "session {id} belongs to {own:?}, not to {workspace:?}"
            )));
        }
        let store = store(&sandbox)?;
        let earlier = earlier.map(|it| stored_place::take_fork(it, &mut sandbox)).transpose()?;
        if self.needs_fork
            && sandbox.fork.is_none()
            && let Some(SessionRecord { id, .. }) = &earlier
        {
            return Err(Error::invalid(format!(
                "session {id} works in the real tree; resume it on a server without --fork"
            )));
        }
        let policy = self.policy.or_else(|| earlier.as_ref()?.policy.clone());
        let own = policy.as_deref().map(|json| Settings::from_json(&workspace, json));
        sandbox.session_policy = own.transpose().map_err(Error::invalid)?;
        stored_place::apply(earlier.as_ref(), &mut sandbox)?;
        let asked = approval.or(sandbox.session_policy.as_ref().and_then(|it| it.approval));
        let id = earlier.as_ref().map_or_else(id::new, |earlier| earlier.id.clone());
        // Other processes can see and steer only a session that is in the state folder.
        let state_folder = self.store.is_none().then_some(&*folder);
        let timeline = state_folder.map(|state| Writer::of_session(state, &id)).transpose()?;
        let owner =
            SessionOwner::new(id.clone(), store.clone(), state_folder.is_some(), self.listens);
        let questions = Questions::new(owner, AskOptions::of(&sandbox));
        sandbox.asker = questions.clone();
        let trail = crate::audit::Trail::new(&folder, &workspace);
        let state =
            Arc::new(at_best_level(|| SessionState::open(&id, sandbox.clone(), timeline.clone()))?);
        let policy = stored_place::add_to(policy, &state, &sandbox)?;
        let layers = &state.layers;
        let rules = layers.iter().flat_map(|layer| layer.rules.clone()).collect();
        let trail = trail.hiding(layers);
        let record = match earlier {
            Some(earlier) => {
                approval.map(|approval| store.set_approval(&earlier.id, approval)).transpose()?;
                SessionRecord { policy, ..earlier }
            }
            None => SessionRecord {
                id,
                approval: asked
                    .or(self.default_approval)
                    .or(latest(layers, |it| it.approval))
                    .unwrap_or(self.fallback_approval),
                revision: 0,
                created_ms: id::now_ms(),
                workspace,
                policy,
            },
        };
        let approvals = Approvals::open(&record, store, trail, state.clone(), rules, self.limits)?;
        approvals.trail.note_options(&sandbox);
        state.change_status(|it| it.inherited = approvals.inherited());
        let control =
            Arc::new(SessionControl { approvals: approvals.clone(), state: state.clone() });
        let _mailbox = Mailbox::open(state_folder, &record.id, control)?;
        let (id, approver) = (record.id, self.approver);
        let copy = Some(&state.workspace_at).filter(|path| **path != state.placed_at);
        let copy = copy.map(|path| path.to_string_lossy().into());
        let inner = Arc::new(Inner {
            id,
            fork: sandbox.fork.map(|name| ForkUsed { name, copy }),
            approvals,
            approver,
            state,
            questions,
            state_folder: folder,
            reviewed_shells: Default::default(),
            _mailbox,
        });
        inner.questions.owner.serve(&inner, self.observer.clone(), sandbox.asks)?;
        Ok(Session { inner, observer: self.observer })
    }
}
