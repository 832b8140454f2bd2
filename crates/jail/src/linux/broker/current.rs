//! The broker that answers from now on. A change of policy puts another in its place, so that each
//! call sees one policy.

use std::sync::{Arc, Condvar, Mutex, PoisonError};
use std::time::{Duration, Instant};

use stockade_fs::lock;

use super::Broker;

/// A call that takes longer is waiting for something else, and has been judged already.
const DRAIN_WITHIN: Duration = Duration::from_secs(2);

pub struct Current<L> {
    /// The broker, and whether calls are held back.
    state: Mutex<(Arc<Broker<L>>, bool)>,
    resumed: Condvar,
}

/// Holds back every call until it is dropped. They then go to `broker`.
pub struct Paused<'a, L> {
    current: &'a Current<L>,
    pub broker: Arc<Broker<L>>,
}

impl<L> Current<L> {
    pub fn new(broker: Broker<L>) -> Self {
        Self { state: Mutex::new((Arc::new(broker), false)), resumed: Condvar::new() }
    }

    /// For a call of the command's.
    pub fn get(&self) -> Arc<Broker<L>> {
        let resumed = self.resumed.wait_while(lock(&self.state), |state| state.1);
        resumed.unwrap_or_else(PoisonError::into_inner).0.clone()
    }

    /// For work that init waits for, which a change of policy in turn waits for.
    pub fn get_even_if_paused(&self) -> Arc<Broker<L>> {
        lock(&self.state).0.clone()
    }

    /// Waits for the calls that are being answered. They may need `meanwhile` to be called.
    pub fn pause(&self, mut meanwhile: impl FnMut()) -> Paused<'_, L> {
        let (broker, began) = (self.get(), Instant::now());
        lock(&self.state).1 = true;
        while Arc::strong_count(&broker) > 2 && began.elapsed() < DRAIN_WITHIN {
            meanwhile();
            std::thread::sleep(Duration::from_micros(100));
        }
        Paused { current: self, broker }
    }
}

impl<L> Drop for Paused<'_, L> {
    fn drop(&mut self) {
        *lock(&self.current.state) = (self.broker.clone(), false);
        self.current.resumed.notify_all();
    }
}
