//! Threads and locks.

pub mod interrupt;
mod poller;

use std::sync::{Mutex, MutexGuard, PoisonError};

pub use self::poller::Poller;

/// Outlasts a panic in an embedder's callback.
pub fn lock<T>(mutex: &Mutex<T>) -> MutexGuard<'_, T> {
    mutex.lock().unwrap_or_else(PoisonError::into_inner)
}
