//! Advisory locks on files in the state folder.

use std::fs::{File, TryLockError};
use std::io;
use std::ops::Deref;
use std::path::Path;
use std::time::{Duration, Instant};

use crate::{Context, Result};

const RUNNING: &str = "running";

/// A lock that lasts until it is dropped.
#[derive(Debug)]
pub struct FileLock(File);

impl FileLock {
    /// Waits until nobody has it exclusively.
    pub fn shared(file: File) -> io::Result<Self> {
        file.lock_shared().map(|()| Self(file))
    }

    /// Waits until nobody has it.
    pub fn exclusive(file: File) -> io::Result<Self> {
        file.lock().map(|()| Self(file))
    }

    /// Gives `None` if others have it throughout the `timeout`.
    pub fn exclusive_within(file: File, timeout: Duration) -> io::Result<Option<Self>> {
        let started = Instant::now();
        while started.elapsed() < timeout {
            match Self::try_exclusive(file.try_clone()?)? {
                None => std::thread::sleep(Duration::from_micros(20)),
                taken => return Ok(taken),
            }
        }
        Ok(None)
    }

    /// Gives `None` if somebody else has it.
    pub fn try_exclusive(file: File) -> io::Result<Option<Self>> {
        match file.try_lock() {
            Err(TryLockError::WouldBlock) => Ok(None),
            tried => Ok(Some(tried.map(|()| Self(file))?)),
        }
    }
}

impl Deref for FileLock {
    type Target = File;

    fn deref(&self) -> &File {
        &self.0
    }
}

impl Drop for FileLock {
    fn drop(&mut self) {
        // Closing is not enough: a process cloned meanwhile shares the lock.
        drop(self.0.unlock());
    }
}

/// Shows that a run is in progress in a workspace, until it is dropped.
#[derive(Debug)]
pub struct RunLock {
    _lock: FileLock,
}

impl RunLock {
    /// `state` is the workspace's state folder.
    pub fn acquire(state: &Path) -> Result<Self> {
        let file = crate::state::open_to_append(&state.join(RUNNING))?;
        Ok(Self { _lock: FileLock::shared(file).doing("lock", state)? })
    }

    /// Whether any command that can write is running.
    pub fn is_any(state: &Path) -> bool {
        matches!(File::open(state.join(RUNNING)).and_then(FileLock::try_exclusive), Ok(None))
    }
}
