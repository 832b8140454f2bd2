//! Puts a refused file access before a person, and has the run take the answer.

use std::sync::atomic::{AtomicBool, Ordering::SeqCst};
use std::sync::mpsc::RecvTimeoutError;
use std::sync::{Arc, Condvar, Mutex, PoisonError};
use std::time::{Duration, Instant};

use stockade_fs::{TaskQueue, lock};
use stockade_jail::{Call, GrantRequester, HeldCall, Purpose};
use stockade_policy::{Denial, Operation, Policy, Settings, Source};

use crate::Grant;
use crate::ask::{Asker, Reply};
use crate::denials::relevance::{self, Relevance};
use crate::state::live_runs;
use crate::state::remembered::Repository;

/// What a program does with one file takes several calls, which one answer should cover.
const ONCE_LASTS: Duration = Duration::from_millis(500);

/// How soon it is noticed that a call no longer waits.
const CHECK_EVERY: Duration = Duration::from_millis(20);

/// What the broker's threads and the supervisor share of one run's grants.
pub struct RunGrants {
    policy: Mutex<Arc<Policy>>,
    state: Mutex<State>,
    followed: Condvar,
    asker: Arc<dyn Asker>,
    /// Whether reads are asked about.
    asks: bool,
    repository: Repository,
    /// Under basic isolation, the broker's threads can't open the state folder.
    pub tasks: TaskQueue,
}

#[derive(Default)]
struct State {
    /// What has been allowed once, and when that ends. The time starts when the run has taken it.
    once: Vec<(Grant, Option<Instant>)>,
    /// How many answers there have been, and how many of them the run has taken.
    answered: u64,
    taken: u64,
    is_over: bool,
}

impl RunGrants {
    pub fn new(context: &super::prepared::RunContext) -> std::io::Result<Self> {
        Ok(Self {
            policy: Mutex::new(Arc::new(context.policy.clone())),
            state: Mutex::default(),
            followed: Condvar::new(),
            asker: context.sandbox.asker.clone(),
            asks: context.sandbox.asks,
            repository: context.repository.clone(),
            tasks: TaskQueue::new()?,
        })
    }

    /// The policy in force.
    pub fn policy(&self) -> Arc<Policy> {
        lock(&self.policy).clone()
    }

    /// When the next grant that was given once ends.
    pub fn next_lapse(&self) -> Option<Instant> {
        lock(&self.state).once.iter().filter_map(|it| it.1).min()
    }

    /// Has `follow` give the run its settings, among them what holds once. It gives the new policy.
    pub fn take<E>(&self, follow: impl FnOnce(Settings) -> Result<Policy, E>) -> Result<(), E> {
        let mut once = Settings { source: Source::Approval, ..Settings::default() };
        let (answered, given) = {
            let state = &mut *lock(&self.state);
            state.once.retain(|it| it.1.is_none_or(|end| end > Instant::now()));
            state.once.iter().for_each(|it| it.0.add_to(&mut once));
            (state.answered, state.once.len())
        };
        *lock(&self.policy) = Arc::new(follow(once)?);
        let state = &mut *lock(&self.state);
        for (_, end) in &mut state.once[..given] {
            end.get_or_insert(Instant::now() + ONCE_LASTS);
        }
        state.taken = answered;
        self.followed.notify_all();
        Ok(())
    }

    /// Call it once the supervisor will take no more answers.
    pub fn close(&self) {
        self.tasks.close();
        lock(&self.state).is_over = true;
        self.followed.notify_all();
    }

    /// Returns once the supervisor has taken the answers so far.
    fn announce(&self) {
        let turn = {
            let mut state = lock(&self.state);
            state.answered += 1;
            state.answered
        };
        // A run that is not listening yet looks when it begins to.
        let _ = live_runs::tell(&self.policy().places.state, Some(&self.repository));
        let is_pending = |state: &mut State| state.taken < turn && !state.is_over;
        drop(
            self.followed
                .wait_while(lock(&self.state), is_pending)
                .unwrap_or_else(PoisonError::into_inner),
        );
    }

    /// Whether the run has the denial's grant now.
    fn ask(&self, denial: &Denial, operation: Operation, is_waiting: &AtomicBool) -> bool {
        let grant = denial.grant.as_deref().filter(|_| self.asker.is_asking(operation));
        let Some(Ok(grant)) = grant.map(Grant::new) else { return false };
        match self.asker.ask(denial, &|| is_waiting.load(SeqCst)) {
            Reply::No => return false,
            Reply::Once => lock(&self.state).once.push((grant, None)),
            Reply::ForRun | Reply::Remembered => {}
        }
        self.announce();
        true
    }
}

impl GrantRequester for RunGrants {
    fn request(self: Arc<Self>, call: &Call, denial: &Denial, held: &dyn HeldCall) -> bool {
        let operation = match call.purpose {
            Purpose::Look | Purpose::Read if self.asks => Operation::Read,
            Purpose::Look | Purpose::Read => return false,
            _ => Operation::Write,
        };
        if !denial.may_be_offered() || relevance::of(&self.policy(), denial) == Relevance::Routine {
            return false;
        }
        held.begin_wait();
        let (own, is_waiting) = (self.clone(), Arc::new(AtomicBool::new(true)));
        let (denial, flag) = (self.policy().places.respell(denial.clone()), is_waiting.clone());
        let Some(answer) = self.tasks.submit(move || own.ask(&denial, operation, &flag)) else {
            return false;
        };
        loop {
            match answer.recv_timeout(CHECK_EVERY) {
                Err(RecvTimeoutError::Timeout) => is_waiting.store(held.is_waiting(), SeqCst),
                answered => return answered == Ok(true),
            }
        }
    }
}
