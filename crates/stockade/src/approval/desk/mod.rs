//! One session's approvals: its policy, what it remembers, and the permits that it gives out.

mod asking;
mod watch;

use std::collections::HashMap;
use std::sync::atomic::{AtomicU64, Ordering};
use std::sync::{Arc, Condvar, Mutex, MutexGuard};
use std::time::Duration;

use self::asking::{Outcome, Pending};
use super::memory::{BOUND, Memory};
use super::rules::{Ruling, judge};
use super::{ApprovalDecision, ApprovalPolicy, ApprovalRequest, Call, CommandRule};
use crate::interrupt::Interrupt;
use crate::lock::lock;
use crate::store::{SessionRecord, Store};
use crate::{Error, ErrorCode};

/// No two desks share a generation, so a permit is good only where it was given.
static GENERATIONS: AtomicU64 = AtomicU64::new(0);

/// What a desk needs of its session. `apply` and `abort` are called with the desk locked.
pub trait Owner: Send + Sync {
    /// Puts a policy into effect.
    fn apply(&self, policy: ApprovalPolicy) -> Result<(), Error>;
    /// Cancels everything that runs.
    fn abort(&self);
    /// Whether anything runs that a change of policy would bear on.
    fn is_busy(&self) -> bool;
    /// Shows a request to whoever can answer it.
    fn ask(&self, request: &ApprovalRequest);
    /// Says that a request is no longer pending. There is no decision if nobody gave one.
    fn settled(&self, request: &ApprovalRequest, decision: Option<ApprovalDecision>);
}

#[derive(Clone, Copy, Debug)]
pub struct Limits {
    pub timeout: Duration,
    pub script_characters: usize,
}

impl Default for Limits {
    fn default() -> Self {
        Self { timeout: Duration::from_secs(120), script_characters: 4000 }
    }
}

/// Leave to run one call, until the desk revokes it.
#[derive(Debug)]
pub struct Permit {
    generation: u64,
}

pub struct Desk {
    session: String,
    workspace: String,
    store: Arc<dyn Store>,
    owner: Arc<dyn Owner>,
    rules: Vec<CommandRule>,
    limits: Limits,
    state: Mutex<State>,
    settled: Condvar,
}

#[derive(Default)]
struct State {
    policy: ApprovalPolicy,
    /// The store's count of policy settings, when last seen.
    revision: Option<u64>,
    generation: u64,
    aborts: u64,
    is_closed: bool,
    /// Digests, with the decision that says whether one use spends them.
    remembered: Memory<ApprovalDecision>,
    /// The digest of each call that `authorize` approved, by its id.
    authorized: Memory<String>,
    pending: HashMap<String, Pending>,
}

impl State {
    fn revoke(&mut self) {
        self.generation = GENERATIONS.fetch_add(1, Ordering::Relaxed);
        self.authorized = Memory::default();
    }

    fn recalls(&mut self, digest: &str) -> bool {
        self.remembered.get(digest) == Some(&ApprovalDecision::Session)
            || self.remembered.take(digest).is_some()
    }
}

fn not_approved(message: impl ToString) -> Error {
    Error::new(ErrorCode::NotApproved, message)
}

impl Desk {
    /// Holds the session in the store, and takes over the requests that a restart left pending.
    pub fn open(
        record: &SessionRecord,
        store: Arc<dyn Store>,
        owner: Arc<dyn Owner>,
        rules: Vec<CommandRule>,
        limits: Limits,
    ) -> Result<Arc<Self>, Error> {
        let left = store.hold(record)?.into_iter();
        let pending = left.map(|it| (it.id.clone(), Pending::new(it, limits.timeout, false)));
        let desk = Self {
            session: record.id.clone(),
            workspace: record.workspace.to_string_lossy().into(),
            state: Mutex::new(State { pending: pending.collect(), ..State::default() }),
            settled: Condvar::new(),
            store,
            owner,
            rules,
            limits,
        };
        desk.policy()?;
        let desk = Arc::new(desk);
        watch::WATCHED.add(&desk)?;
        Ok(desk)
    }

    /// The state, after catching up with what other processes did.
    fn current(&self) -> Result<MutexGuard<'_, State>, Error> {
        let mut state = lock(&self.state);
        if state.is_closed {
            return Err(Error::new(
                ErrorCode::Closed,
                format!("session {} is closed", self.session),
            ));
        }
        let record = crate::store::find(&*self.store, &self.session)?;
        if state.revision != Some(record.revision) {
            state.revoke();
            state.remembered = Memory::default();
            self.owner.apply(record.approval)?;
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
        self.policy().map(drop)
    }

    /// Gives a permit, after asking if need be. Nobody is asked if `vet` fails.
    pub fn approve(
        &self,
        call: &Call<'_>,
        vet: &dyn Fn() -> Result<(), Error>,
        asked: &dyn Fn(&ApprovalRequest),
        interrupt: &Interrupt,
    ) -> Result<Permit, Error> {
        let (policy, generation) = self.current().map(|state| (state.policy, state.generation))?;
        let why = match judge(call, policy, &self.rules) {
            Ruling::Run => return Ok(Permit { generation }),
            Ruling::Refuse(why) => return Err(Error::new(ErrorCode::Denied, why)),
            Ruling::Ask(why) => why,
        };
        let digest = call.digest(&self.session);
        if lock(&self.state).recalls(&digest) {
            return Ok(Permit { generation });
        }
        vet()?;
        match self.ask(&[(None, call, why)], asked, interrupt)? {
            (request, Outcome::Answered(answer, generation)) if answer.approves(&request.id) => {
                Ok(Permit { generation })
            }
            (_, outcome) => Err(not_approved(outcome.describe(self.limits.timeout))),
        }
    }

    /// Reviews a batch in one request, and gives the ids that [`Self::claim`] will honour.
    pub fn authorize(
        &self,
        calls: &[(&str, Call<'_>)],
        asked: &dyn Fn(&ApprovalRequest),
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
        let (mut passed, mut questions) = (Vec::new(), Vec::new());
        for (id, call) in calls {
            let (ruling, digest) = (judge(call, policy, &self.rules), call.digest(&self.session));
            let mut state = lock(&self.state);
            state.authorized.take(id);
            match ruling {
                Ruling::Refuse(_) => {}
                Ruling::Ask(why) if !state.recalls(&digest) => {
                    questions.push((Some(*id), call, why))
                }
                _ => passed.push((id.to_string(), digest, generation)),
            }
        }
        if !questions.is_empty()
            && let (request, Outcome::Answered(answer, generation)) =
                self.ask(&questions, asked, interrupt)?
        {
            let approved = request.calls.into_iter().filter(|call| answer.approves(&call.id));
            passed.extend(approved.map(|call| (call.id, call.digest, generation)));
        }
        let mut state = self.current()?;
        passed.retain(|(_, _, generation)| *generation == state.generation);
        passed.sort_by_cached_key(|(id, ..)| calls.iter().position(|(given, _)| given == id));
        let grant = |(id, digest, _): (String, String, u64)| {
            state.authorized.insert(id.clone(), digest);
            id
        };
        Ok(passed.into_iter().map(grant).collect())
    }

    /// Spends what [`Self::authorize`] granted.
    pub fn claim(&self, id: &str, call: &Call<'_>) -> Result<Permit, Error> {
        let digest = call.digest(&self.session);
        let mut state = self.current()?;
        match state.authorized.get(id) {
            Some(reviewed) if *reviewed == digest => {
                state.authorized.take(id);
                Ok(Permit { generation: state.generation })
            }
            Some(_) => Err(not_approved(format!("call {id:?} was approved with other arguments"))),
            None => Err(not_approved(format!(
                "call {id:?} is unknown, denied, revoked or used already; authorize it again"
            ))),
        }
    }

    /// Spends a permit on `launch`. If the session was aborted meanwhile, `undo` gets the result.
    /// It doesn't look at the store: call [`Self::policy`] first if the permit has been kept.
    pub fn redeem<T>(
        &self,
        permit: Permit,
        launch: impl FnOnce() -> Result<T, Error>,
        undo: impl FnOnce(&T),
    ) -> Result<T, Error> {
        let aborts = {
            let state = lock(&self.state);
            if state.generation != permit.generation {
                return Err(not_approved("the approval was revoked, or is another session's"));
            }
            state.aborts
        };
        let launched = launch()?;
        if lock(&self.state).aborts != aborts {
            undo(&launched);
        }
        Ok(launched)
    }

    /// Denies what is pending, revokes what has not started, and cancels what runs.
    pub fn abort(&self) {
        self.abort_locked(&mut lock(&self.state));
    }

    fn abort_locked(&self, state: &mut State) {
        state.revoke();
        state.aborts += 1;
        self.end_pending(state, Outcome::Aborted, true);
        self.owner.abort();
    }

    /// Ends the desk. Unless they are withdrawn, pending requests stay in the store for a restart.
    pub fn close(&self, withdraw: bool) {
        let mut state = lock(&self.state);
        if !std::mem::replace(&mut state.is_closed, true) {
            state.revoke();
            state.aborts += 1;
            self.end_pending(&mut state, Outcome::Closed, withdraw);
            // If this fails, the session counts as live until the process ends.
            let _ = self.store.release(&self.session);
        }
    }
}

impl Drop for Desk {
    fn drop(&mut self) {
        self.close(false);
    }
}
