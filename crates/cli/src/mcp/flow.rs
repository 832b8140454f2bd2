//! Starts calls no faster than the client reads their results.

use std::sync::Arc;
use std::time::Duration;

use tokio::sync::{Mutex, MutexGuard, Notify, OwnedSemaphorePermit, Semaphore, watch};

const SLOTS: usize = 4;
/// A call that takes longer than this lets the next one start.
const SLOT_TIMEOUT: Duration = Duration::from_millis(250);
/// No more is read while the waiting calls and the unsent messages take this much memory.
const MAX_HELD_BYTES: usize = 32 << 20;
/// What a task for either takes, beside a call's arguments.
const TASK_BYTES: usize = 8 << 10;

pub struct Flow {
    slots: Arc<Semaphore>,
    /// Held while a message is written. Those who wait for it get it in order.
    output: Mutex<()>,
    held_bytes: watch::Sender<usize>,
}

/// Counts toward the limit on memory until it is dropped.
pub struct Held(watch::Sender<usize>, usize);

/// Leave to start, which ends when this is dropped.
pub struct Slot(OwnedSemaphorePermit);

impl Flow {
    pub fn new() -> Arc<Self> {
        let slots = Arc::new(Semaphore::new(SLOTS));
        Arc::new(Self { slots, output: Mutex::default(), held_bytes: watch::Sender::new(0) })
    }

    pub fn hold(&self, bytes: usize) -> Held {
        self.held_bytes.send_modify(|held| *held += TASK_BYTES + bytes);
        Held(self.held_bytes.clone(), TASK_BYTES + bytes)
    }

    pub async fn wait_for_room(&self) {
        drop(self.held_bytes.subscribe().wait_for(|held| *held <= MAX_HELD_BYTES).await);
    }

    pub async fn output(&self) -> MutexGuard<'_, ()> {
        self.output.lock().await
    }

    /// Waits for a slot, and then until the client has taken what was sent.
    pub async fn admit(&self, bytes: usize) -> Slot {
        let _held = self.hold(bytes);
        let permit = self.slots.clone().acquire_owned().await.expect("it is never closed");
        drop(self.output().await);
        Slot(permit)
    }
}

impl Slot {
    /// Keeps it until the call has begun to wait for a command or a person, or has taken long.
    pub async fn keep_until(self, begun: &Notify) {
        let Self(_permit) = self;
        let _ = tokio::time::timeout(SLOT_TIMEOUT, begun.notified()).await;
    }
}

impl Drop for Held {
    fn drop(&mut self) {
        self.0.send_modify(|held| *held -= self.1);
    }
}
