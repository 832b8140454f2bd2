//! One session's approvals: its policy, what it remembers, and the permits that it gives out.

use std::collections::HashMap;
use std::sync::atomic::{AtomicBool, AtomicU64, Ordering};
use std::sync::{Arc, Condvar, Mutex, MutexGuard};
use std::time::Duration;

use stockade_fs::lock;

use super::bounded_map::{BOUND, BoundedMap};
use super::pending::{Outcome, Pending, Question};
use super::rules::{Ruling, judge};
use super::{Approval, Permit};
use super::{ApprovalPolicy, CommandRule, Need, ToolCall};
use crate::audit::{AuditedCall, Trail};
use crate::session::store::{SessionRecord, Store};
use crate::threads::interrupt::Interrupt;
use crate::{
    ApprovalDecision, ApprovalRequest, AuditEntry, AuditEvent, Decider, Error, ErrorCode,
    ReviewedCall,
};

/// No two sessions share a generation, so an approval is good only where it was given.
static GENERATIONS: AtomicU64 = AtomicU64::new(0);

/// What approvals need of their session. All are called with their state locked.
pub trait Enforcer: Send + Sync {
    /// Puts a policy into effect.
    fn apply(&self, policy: ApprovalPolicy) -> Result<(), Error>;
    /// Cancels everything that runs.
    fn abort(&self);
    /// A call runs without asking, until the approval policy has another revision.
    fn approved_for_session(&self, _: &ReviewedCall, _revision: u64) {}
}

/// Is told of a call's request, on the thread that waits for its answer.
pub trait Notifier {
    /// Shows a request to whoever can answer it.
    fn asked(&self, request: &ApprovalRequest);
    /// Says that it is no longer pending.
    fn resolved(&self, request: &ApprovalRequest, outcome: &Outcome);
}

#[derive(Clone, Copy, Debug)]
pub struct ReviewLimits {
    pub timeout: Duration,
    pub script_characters: usize,
}

impl Default for ReviewLimits {
    fn default() -> Self {
        Self { timeout: Duration::from_secs(120), script_characters: 4000 }
    }
}

pub struct Approvals {
    pub(super) session: String,
    pub(super) workspace: String,
    pub(super) store: Arc<dyn Store>,
    pub trail: Trail,
    pub(super) enforcer: Arc<dyn Enforcer>,
    rules: Vec<CommandRule>,
    pub(super) limits: ReviewLimits,
    pub(super) state: Mutex<State>,
    pub(super) settled: Condvar,
}

#[derive(Default)]
pub(super) struct State {
    policy: ApprovalPolicy,
    /// The store's count of policy settings, when last seen.
    pub(super) revision: Option<u64>,
    pub(super) generation: u64,
    /// Shared with the permits that were given since the last abort.
    is_aborted: Arc<AtomicBool>,
    pub(super) is_closed: bool,
    /// Digests, with the decision that says whether one use spends them.
    pub(super) remembered: BoundedMap<ApprovalDecision>,
    /// The digest of each call that `authorize` approved, by its id.
    authorized: BoundedMap<(String, AuditedCall)>,
    pub(super) pending: HashMap<String, Pending>,
}

impl State {
    fn revoke(&mut self) {
        self.generation = GENERATIONS.fetch_add(1, Ordering::Relaxed);
        self.authorized = BoundedMap::default();
    }

    fn abort(&mut self) {
        self.revoke();
        std::mem::take(&mut self.is_aborted).store(true, Ordering::SeqCst);
    }

    fn recalls(&mut self, digest: &str) -> bool {
        self.remembered.get(digest) == Some(&ApprovalDecision::Session)
            || self.remembered.take(digest).is_some()
    }
}

fn not_approved(message: impl ToString) -> Error {
    Error::new(ErrorCode::NotApproved, message)
}

impl Approvals {
    /// Holds the session in the store, and takes over the requests that a restart left pending.
    pub fn open(
        record: &SessionRecord,
        store: Arc<dyn Store>,
        trail: Trail,
        enforcer: Arc<dyn Enforcer>,
        rules: Vec<CommandRule>,
        limits: ReviewLimits,
    ) -> Result<Arc<Self>, Error> {
        let left = store.hold(record)?.into_iter().filter(|it| it.denial.is_none());
        let pending = left.map(|it| (it.id.clone(), Pending::new(it, limits.timeout, false)));
        let approvals = Self {
            session: record.id.clone(),
            workspace: record.workspace.to_string_lossy().into(),
            state: Mutex::new(State { pending: pending.collect(), ..State::default() }),
            settled: Condvar::new(),
            store,
            trail: trail.of_session(&record.id, None),
            enforcer,
            rules,
            limits,
        };
        let approval = Some(approvals.policy()?);
        approvals.trail.note(AuditEntry { approval, ..AuditEntry::new(AuditEvent::Open) });
        Ok(Arc::new(approvals))
    }

    /// The state, after catching up with what other processes did.
    pub(super) fn current(&self) -> Result<MutexGuard<'_, State>, Error> {
        let mut state = lock(&self.state);
        if state.is_closed {
            return Err(Error::new(
                ErrorCode::Closed,
                format!("session {} is closed", self.session),
            ));
        }
        let record = crate::session::store::find(&*self.store, &self.session)?;
        if state.revision != Some(record.revision) {
            state.revoke();
            state.remembered = BoundedMap::default();
            self.enforcer.apply(record.approval)?;
            (state.policy, state.revision) = (record.approval, Some(record.revision));
        }
        // Setting the policy clears answers in the store, so these were given after it.
        self.collect_answers(&mut state)?;
        Ok(state)
    }

    pub fn policy(&self) -> Result<ApprovalPolicy, Error> {
        Ok(self.current()?.policy)
    }

    pub fn set_policy(&self, policy: ApprovalPolicy) -> Result<(), Error> {
        self.policy()?;
        self.store.set_approval(&self.session, policy)?;
        self.trail.note(AuditEntry::of_approval(policy, Decider::Client));
        self.policy().map(drop)
    }

    /// Approves a call, after asking if need be. Nobody is asked if `precheck` fails.
    pub fn approve(
        &self,
        call: &ToolCall<'_>,
        precheck: &dyn Fn() -> Result<(), Error>,
        notifier: &dyn Notifier,
        interrupt: &Interrupt,
    ) -> Result<Approval, Error> {
        let (policy, generation) = self.current().map(|state| (state.policy, state.generation))?;
        let audited = AuditedCall::new(&self.trail);
        let why = match self.decide_unasked((call, &audited), policy) {
            Ruling::Run => return Ok(Approval { generation, call: audited }),
            Ruling::Refuse(why) => return Err(Error::new(ErrorCode::Denied, why)),
            Ruling::Ask(why) => why,
        };
        let question = Question { id: None, call, audited: &audited, why };
        precheck().inspect_err(|error| question.note_failure(&self.trail, error))?;
        match self.ask(&[question], notifier, interrupt)? {
            (request, Outcome::Answered(answer, generation)) if answer.approves(&request.id) => {
                Ok(Approval { generation, call: audited })
            }
            (_, outcome) => Err(not_approved(outcome.describe(self.limits.timeout))),
        }
    }

    /// Decides by policy, by rule or from memory, and writes that in the audit trail.
    fn decide_unasked(
        &self,
        (call, audited): (&ToolCall<'_>, &AuditedCall),
        policy: ApprovalPolicy,
    ) -> Ruling {
        let entry = || call.audit_entry(&self.trail);
        let by = match judge(call, policy, &self.rules) {
            Ruling::Refuse(why) => {
                audited.begin(entry().decided(false, Decider::Rule).because(&why));
                return Ruling::Refuse(why);
            }
            Ruling::Ask(why) => {
                let digest = call.digest(&self.session);
                if !lock(&self.state).recalls(&digest) {
                    return Ruling::Ask(why);
                }
                Decider::Remembered
            }
            Ruling::Run if policy == ApprovalPolicy::On && call.need == Need::Acts => Decider::Rule,
            Ruling::Run => Decider::Policy,
        };
        audited.begin(entry().decided(true, by));
        Ruling::Run
    }

    /// Reviews a batch in one request, and gives the ids that [`Self::claim`] will honour.
    pub fn authorize(
        &self,
        calls: &[(&str, ToolCall<'_>)],
        notifier: &dyn Notifier,
        interrupt: &Interrupt,
    ) -> Result<Vec<String>, Error> {
        if calls.len() > BOUND {
            return Err(Error::new(
                ErrorCode::TooLarge,
                format!("a batch holds at most {BOUND} calls"),
            ));
        }
        let repeats = |&at: &usize| calls[..at].iter().any(|(id, _)| *id == calls[at].0);
        if let Some(at) = (0..calls.len()).find(repeats) {
            return Err(Error::invalid(format!("two calls have the id {:?}", calls[at].0)));
        }
        let (policy, generation) = self.current().map(|state| (state.policy, state.generation))?;
        let audited = Vec::from_iter(calls.iter().map(|_| AuditedCall::new(&self.trail)));
        // For each call, the generation in which it was approved.
        let (mut passed, mut questions) = (HashMap::new(), Vec::new());
        for ((id, call), audited) in calls.iter().zip(&audited) {
            lock(&self.state).authorized.take(id);
            match self.decide_unasked((call, audited), policy) {
                Ruling::Refuse(_) => {}
                Ruling::Ask(why) => questions.push(Question { id: Some(id), call, audited, why }),
                Ruling::Run => drop(passed.insert(*id, generation)),
            }
        }
        if !questions.is_empty()
            && let (_, Outcome::Answered(answer, generation)) =
                self.ask(&questions, notifier, interrupt)?
        {
            let approved = questions.iter().flat_map(|it| it.id).filter(|id| answer.approves(id));
            passed.extend(approved.map(|id| (id, generation)));
        }
        let (mut state, mut ids) = (self.current()?, Vec::new());
        for ((id, call), audited) in calls.iter().zip(&audited) {
            if passed.get(id) == Some(&state.generation) {
                let digest = call.digest(&self.session);
                state.authorized.insert(id.to_string(), (digest, audited.clone()));
                ids.push(id.to_string());
            }
        }
        Ok(ids)
    }

    /// Spends what [`Self::authorize`] granted.
    pub fn claim(&self, id: &str, call: &ToolCall<'_>) -> Result<Approval, Error> {
        let digest = call.digest(&self.session);
        let mut state = self.current()?;
        let why = match state.authorized.get(id).cloned() {
            Some((reviewed, audited)) if reviewed == digest => {
                state.authorized.take(id);
                return Ok(Approval { generation: state.generation, call: audited });
            }
            Some(_) => format!("call {id:?} was approved with other arguments"),
            None => format!(
                "call {id:?} is unknown, denied, revoked or used already; authorize it again"
            ),
        };
        let entry = call.audit_entry(&self.trail).decided(false, Decider::Policy).because(&why);
        AuditedCall::new(&self.trail).begin(entry);
        Err(not_approved(why))
    }

    /// Spends an approval. It doesn't look at the store: call [`Self::policy`] first if the approval
    /// has been kept.
    pub fn spend(&self, approval: Approval, interrupt: &Arc<Interrupt>) -> Result<Permit, Error> {
        let state = lock(&self.state);
        if state.generation != approval.generation {
            return Err(not_approved("the approval was revoked, or is another session's"));
        }
        Ok(Permit { is_aborted: state.is_aborted.clone(), interrupt: interrupt.clone() })
    }

    /// Denies what is pending, revokes what has not started, and cancels what runs.
    pub fn abort(&self) {
        self.abort_locked(&mut lock(&self.state));
    }

    pub(super) fn abort_locked(&self, state: &mut State) {
        state.abort();
        self.end_pending(state, Outcome::Aborted, true);
        self.enforcer.abort();
    }

    /// Approves no more. Unless they are withdrawn, pending requests stay in the store for a restart.
    pub fn close(&self, withdraw: bool) {
        let mut state = lock(&self.state);
        if !std::mem::replace(&mut state.is_closed, true) {
            state.abort();
            self.end_pending(&mut state, Outcome::Closed, withdraw);
            self.trail.note(AuditEntry::new(AuditEvent::Close));
            // If this fails, the session counts as live until the process ends.
            let _ = self.store.release(&self.session);
        }
    }
}

impl Drop for Approvals {
    fn drop(&mut self) {
        self.close(false);
    }
}
