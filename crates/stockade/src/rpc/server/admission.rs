//! Starts requests no faster than the client reads their replies.
//!
//! A request needs one of a few slots to start, and keeps it until the client has been sent its
//! reply or its first notification. The others wait here in order, without a thread or a result.

use std::cell::RefCell;
use std::collections::VecDeque;
use std::sync::{Arc, Condvar, Mutex, PoisonError};
use std::time::Duration;

use stockade_fs::lock;

const SLOTS: usize = 4;
/// Requests that take longer than this lose their slots, as long as the client reads.
const SLOT_TIMEOUT: Duration = Duration::from_millis(250);
const STALL_TIMEOUT: Duration = Duration::from_secs(2);
/// No more is read while the waiting requests take this much memory.
const MAX_WAITING_BYTES: usize = 32 << 20;

thread_local! {
    static HELD: RefCell<Option<Slot>> = const { RefCell::new(None) };
}

/// The slots that are taken, each by a number that is never used again.
#[derive(Default)]
struct Slots {
    taken: Mutex<(Vec<u64>, u64)>,
    freed: Condvar,
}

/// Leave to start. Dropping it lets the next request start.
pub struct Slot(Arc<Slots>, u64);

pub struct Admission<T> {
    slots: Arc<Slots>,
    waiting: Mutex<Waiting<T>>,
    shortened: Condvar,
}

struct Waiting<T> {
    /// Each with its size.
    tasks: VecDeque<(T, usize)>,
    bytes: usize,
    /// Whether a thread is calling [`Admission::next`].
    is_served: bool,
}

pub enum Arrival<T> {
    Admitted(T, Slot),
    /// It is the first to wait, so a thread must now call [`Admission::next`] until that gives none.
    First,
    Queued,
}

impl<T> Admission<T> {
    pub fn new() -> Self {
        let waiting = Mutex::new(Waiting { tasks: VecDeque::new(), bytes: 0, is_served: false });
        Self { slots: Arc::default(), waiting, shortened: Condvar::new() }
    }

    pub fn arrive(&self, task: T, bytes: impl FnOnce(&T) -> usize) -> Arrival<T> {
        let mut waiting = lock(&self.waiting);
        if !waiting.is_served
            && let Some(slot) = self.slots.take(Duration::ZERO)
        {
            return Arrival::Admitted(task, slot);
        }
        let bytes = size_of::<T>() + bytes(&task);
        waiting.tasks.push_back((task, bytes));
        waiting.bytes += bytes;
        if std::mem::replace(&mut waiting.is_served, true) {
            Arrival::Queued
        } else {
            Arrival::First
        }
    }

    /// Waits until the oldest task may start. `flush` must return only once the client reads.
    pub fn next(&self, flush: impl Fn()) -> Option<(T, Slot)> {
        let mut waiting = lock(&self.waiting);
        if waiting.tasks.is_empty() {
            waiting.is_served = false;
            self.shortened.notify_all();
            return None;
        }
        drop(waiting);
        let slot = self.slot(flush);
        let mut waiting = lock(&self.waiting);
        let (task, bytes) = waiting.tasks.pop_front()?;
        waiting.bytes -= bytes;
        self.shortened.notify_all();
        Some((task, slot))
    }

    fn slot(&self, flush: impl Fn()) -> Slot {
        loop {
            if let Some(slot) = self.slots.take(SLOT_TIMEOUT) {
                return slot;
            }
            flush();
            lock(&self.slots.taken).0.clear();
        }
    }

    pub fn for_each_waiting(&self, change: impl FnMut(&mut T)) {
        lock(&self.waiting).tasks.iter_mut().map(|(task, _)| task).for_each(change);
    }

    pub fn wait_for_room(&self) {
        drop(self.shortened.wait_while(lock(&self.waiting), |it| it.bytes > MAX_WAITING_BYTES));
    }

    /// Waits until every request has started, and the quick ones have had time to end. It gives up
    /// when none starts any more, since the client may have stopped reading for good.
    pub fn drain(&self) {
        let mut waiting = lock(&self.waiting);
        while waiting.is_served {
            let waited = self.shortened.wait_timeout(waiting, STALL_TIMEOUT);
            let (again, wait) = waited.unwrap_or_else(PoisonError::into_inner);
            if wait.timed_out() {
                return;
            }
            waiting = again;
        }
        drop(waiting);
        let taken = lock(&self.slots.taken);
        drop(self.slots.freed.wait_timeout_while(taken, SLOT_TIMEOUT, |it| !it.0.is_empty()));
    }
}

impl Slots {
    fn take(self: &Arc<Self>, wait: Duration) -> Option<Slot> {
        let waited =
            self.freed.wait_timeout_while(lock(&self.taken), wait, |it| it.0.len() == SLOTS);
        let (taken, last) = &mut *waited.unwrap_or_else(PoisonError::into_inner).0;
        (taken.len() < SLOTS).then(|| {
            *last += 1;
            taken.push(*last);
            Slot(self.clone(), *last)
        })
    }
}

impl Slot {
    /// Keeps it until this thread calls [`release`].
    pub fn hold(self) {
        HELD.set(Some(self));
    }
}

impl Drop for Slot {
    fn drop(&mut self) {
        lock(&self.0.taken).0.retain(|number| *number != self.1);
        self.0.freed.notify_all();
    }
}

/// Gives up this thread's slot, if it has one.
pub fn release() {
    HELD.take();
}
