//! The broker that answers from now on. A change of policy puts another in its place, so that each
//! call sees one policy.

use std::sync::{Arc, Condvar, Mutex, PoisonError};
use std::time::{Duration, Instant};

use stockade_fs::lock;

use super::Broker;

/// A call that takes longer is waiting for something else, and has been judged already.
const DRAIN_WITHIN: Duration = Duration::from_secs(2);

pub struct Current<L> {
    /// `None` while calls are held back.
    broker: Mutex<Option<Arc<Broker<L>>>>,
    resumed: Condvar,
}

/// Holds back every call until it is dropped. They then go to `broker`.
pub struct Paused<'a, L> {
    current: &'a Current<L>,
    pub broker: Arc<Broker<L>>,
}

impl<L> Current<L> {
    pub fn new(broker: Broker<L>) -> Self {
        Self { broker: Mutex::new(Some(Arc::new(broker))), resumed: Condvar::new() }
    }

    pub fn get(&self) -> Arc<Broker<L>> {
        let mut broker = lock(&self.broker);
        loop {
            match &*broker {
                Some(broker) => return broker.clone(),
                None => broker = self.resumed.wait(broker).unwrap_or_else(PoisonError::into_inner),
            }
        }
    }

    /// Waits for the calls that are being answered. They may need `meanwhile` to be called.
    pub fn pause(&self, mut meanwhile: impl FnMut()) -> Paused<'_, L> {
        let (broker, began) = (self.get(), Instant::now());
        *lock(&self.broker) = None;
        while Arc::strong_count(&broker) > 1 && began.elapsed() < DRAIN_WITHIN {
            meanwhile();
            std::thread::sleep(Duration::from_micros(100));
        }
        Paused { current: self, broker }
    }
}

impl<L> Drop for Paused<'_, L> {
    fn drop(&mut self) {
        *lock(&self.current.broker) = Some(self.broker.clone());
        self.current.resumed.notify_all();
    }
}
