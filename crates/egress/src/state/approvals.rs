//! Asks a person about a refused connection or request, and keeps the grants that they give.

use std::sync::atomic::{AtomicBool, Ordering::Relaxed};
use std::sync::{Arc, Weak};
use std::time::Duration;

use stockade_fs::lock;
use stockade_policy::Denial;
use stockade_policy::network::{Endpoint, Mirror, Network};

use super::{Connection, SharedState};

/// How long a `connect` call that was let through may take to reach the proxy.
const ARRIVAL_TIME: Duration = Duration::from_secs(5);

/// Whoever puts a refusal before a person.
pub trait Asker: Send + Sync {
    /// Whether anyone would be asked now. It is quick.
    fn is_asking(&self) -> bool;

    /// Waits for the answer, on a thread of its own. `is_waiting` turns false once the client is gone.
    fn ask(&self, denial: &Denial, is_waiting: &dyn Fn() -> bool) -> Reply;
}

/// What a person said.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Reply {
    /// The rules decide, as they are by now.
    AsTheRulesSay,
    /// The grant holds until the last connection that uses it has closed, or for one request.
    Once,
    /// The grant holds for as long as this egress.
    ForRun,
}

type Grant = Vec<String>;

#[derive(Default)]
pub struct Approvals {
    /// None until the first rules are set.
    pub policy: Option<Network>,
    for_run: Vec<Grant>,
    once: Vec<(Grant, Weak<OnceGrant>)>,
    /// The calls that were let through by such a grant, until their connections are accepted.
    expected: Vec<(Endpoint, Arc<Arrival>)>,
}

/// Takes its grant back when it is dropped, which must not be under the lock of [`Approvals`].
pub struct OnceGrant(Weak<SharedState>);

struct Arrival(Vec<Arc<OnceGrant>>);

impl Drop for OnceGrant {
    fn drop(&mut self) {
        let Some(shared) = self.0.upgrade() else { return };
        let mut approvals = lock(&shared.approvals);
        approvals.once.retain(|(_, users)| users.strong_count() > 0);
        shared.apply(&approvals);
    }
}

impl Approvals {
    pub fn rules<'a>(&self, mirrors: impl Fn() -> &'a [Mirror]) -> Network {
        let mut rules = self.policy.clone().unwrap_or_default();
        for grant in self.for_run.iter().chain(self.once.iter().map(|(grant, _)| grant)) {
            rules.approve(grant, mirrors());
        }
        rules
    }
}

/// Whoever waits for an answer.
pub struct Waiter<IsWaiting, OnWait> {
    /// Turns false once they are gone.
    pub is_waiting: IsWaiting,
    /// Is called if a person is asked.
    pub on_wait: OnWait,
}

/// Tells the asker's thread that nobody waits any more, however the wait ends.
struct Waiting(Arc<AtomicBool>);

impl Drop for Waiting {
    fn drop(&mut self) {
        self.0.store(false, Relaxed);
    }
}

impl SharedState {
    pub fn has_once_grants(&self) -> bool {
        !lock(&self.approvals).once.is_empty()
    }

    /// If `target` is refused and anyone is there, waits for their answer and applies it. Nothing is
    /// looked up meanwhile. The caller keeps what is returned for as long as its connection.
    pub async fn ask_about(
        self: &Arc<Self>,
        target: &Endpoint,
        waiter: Waiter<impl Fn() -> bool + Send + 'static, impl FnOnce()>,
    ) -> Option<Vec<Arc<OnceGrant>>> {
        let held = self.once_grants_for(target);
        let Some(denial) = self.refusal(target) else {
            return Some(held).filter(|held| !held.is_empty());
        };
        let grant = denial.grant.clone()?;
        if self.ask(denial, waiter).await != Reply::Once {
            return None;
        }
        let mut approvals = lock(&self.approvals);
        let same = approvals.once.iter().filter(|(known, _)| *known == grant);
        if let Some(held) = same.into_iter().find_map(|(_, users)| users.upgrade()) {
            return Some(vec![held]);
        }
        let held = Arc::new(OnceGrant(Arc::downgrade(self)));
        approvals.once.push((grant, Arc::downgrade(&held)));
        self.apply(&approvals);
        Some(vec![held])
    }

    /// Waits for the answer, if anyone is there, and applies one that is for the whole run.
    pub(super) async fn ask(
        self: &Arc<Self>,
        denial: Denial,
        Waiter { is_waiting, on_wait }: Waiter<impl Fn() -> bool + Send + 'static, impl FnOnce()>,
    ) -> Reply {
        let is_asking = || self.callbacks.asker.as_ref().is_some_and(|asker| asker.is_asking());
        let Some(grant) = denial.grant.clone().filter(|_| is_asking()) else {
            return Reply::AsTheRulesSay;
        };
        on_wait();
        let waiting = Waiting(Arc::new(AtomicBool::new(true)));
        let (shared, is_polled) = (Arc::clone(self), Arc::clone(&waiting.0));
        let asked = tokio::task::spawn_blocking(move || {
            let is_waiting = || is_polled.load(Relaxed) && is_waiting();
            shared.callbacks.asker.as_ref().map(|asker| asker.ask(&denial, &is_waiting))
        });
        let reply = asked.await.ok().flatten().unwrap_or(Reply::AsTheRulesSay);
        let mut approvals = lock(&self.approvals);
        if reply == Reply::ForRun && !approvals.for_run.contains(&grant) {
            approvals.for_run.push(grant);
            self.apply(&approvals);
        }
        reply
    }

    fn once_grants_for(&self, target: &Endpoint) -> Vec<Arc<OnceGrant>> {
        let covers = |grant: &Grant| {
            let mut rules = Network::default();
            rules.approve(grant, self.mirrors());
            rules.connect(target).allowed
        };
        let approvals = lock(&self.approvals);
        let covering = approvals.once.iter().filter(|(grant, _)| covers(grant));
        covering.filter_map(|(_, users)| users.upgrade()).collect()
    }

    /// Keeps `held` from now until a connection to `target` has arrived, or the future has ended.
    pub fn expect(
        &self,
        target: Endpoint,
        held: Vec<Arc<OnceGrant>>,
    ) -> impl Future<Output = ()> + use<'_> {
        let arrival = Arc::new(Arrival(held));
        let own = Arc::downgrade(&arrival);
        lock(&self.approvals).expected.push((target, arrival));
        async move {
            tokio::time::sleep(ARRIVAL_TIME).await;
            self.take_expected(|(_, arrival)| Arc::as_ptr(arrival) == own.as_ptr());
        }
    }

    /// Hands what was kept for a connection to `target` over to `conn`.
    pub fn arrived(&self, conn: &Connection, target: &Endpoint) {
        let is_same = |to: &Endpoint| {
            to == target
                || to.port == target.port && to.host.is_localhost() && target.host.is_localhost()
        };
        if let Some(arrival) = self.take_expected(|(to, _)| is_same(to)) {
            lock(&conn.once).extend(arrival.0.iter().cloned());
        }
    }

    fn take_expected(
        &self,
        is_it: impl Fn(&(Endpoint, Arc<Arrival>)) -> bool,
    ) -> Option<Arc<Arrival>> {
        let expected = &mut lock(&self.approvals).expected;
        Some(expected.remove(expected.iter().position(is_it)?).1)
    }
}

impl Connection {
    pub(super) fn waiter(&self) -> Waiter<impl Fn() -> bool + Send + use<>, impl FnOnce()> {
        let is_gone = Arc::clone(&self.is_gone);
        Waiter { is_waiting: move || !is_gone.load(Relaxed), on_wait: || self.asking.notify_one() }
    }

    /// Gives a person the chance to allow `target`. It must still be checked afterwards.
    pub async fn ask_about(&self, target: &Endpoint) {
        let held = Box::pin(self.shared.ask_about(target, self.waiter())).await;
        let mut kept = lock(&self.once);
        for grant in held.into_iter().flatten() {
            if !kept.iter().any(|known| Arc::ptr_eq(known, &grant)) {
                kept.push(grant);
            }
        }
    }
}
