//! Work that the broker's threads lack the rights for, and leave to the supervisor's.

use std::io::{PipeReader, PipeWriter, Read, Write};
use std::os::fd::{AsFd, BorrowedFd};
use std::sync::{Mutex, mpsc};
use std::time::Duration;

use stockade_fs::{Context, lock};

use crate::{Result, Scope};

/// Longer than any task is allowed, for a supervisor that has stopped listening.
const TIMEOUT: Duration = Duration::from_secs(25);

type Task = Box<dyn FnOnce() + Send>;

pub(crate) struct TaskQueue {
    /// `None` once the supervisor takes no more.
    waiting: Mutex<Option<Vec<Task>>>,
    pipe: (PipeReader, PipeWriter),
}

impl TaskQueue {
    pub fn new(scope: &Scope) -> Result<Self> {
        let pipe = std::io::pipe().doing("guard", &scope.workspace)?;
        rustix::io::ioctl_fionbio(&pipe.0, true).doing("guard", &scope.workspace)?;
        Ok(Self { waiting: Mutex::new(Some(Vec::new())), pipe })
    }

    /// Waits for the result, unless the run is ending.
    pub fn run<T: Send + 'static>(&self, work: impl FnOnce() -> T + Send + 'static) -> Option<T> {
        let (tell, told) = mpsc::channel();
        lock(&self.waiting).as_mut()?.push(Box::new(move || drop(tell.send(work()))));
        (&self.pipe.1).write_all(&[0]).ok()?;
        told.recv_timeout(TIMEOUT).ok()
    }

    /// Readable when [`Self::start_waiting`] has work.
    pub fn poll_fd(&self) -> BorrowedFd<'_> {
        self.pipe.0.as_fd()
    }

    /// Gives each task a thread, so that the supervisor goes on keeping time.
    pub fn start_waiting(&self) {
        let _ = (&self.pipe.0).read(&mut [0; 64]);
        for task in lock(&self.waiting).as_mut().map(std::mem::take).unwrap_or_default() {
            drop(std::thread::Builder::new().spawn(task));
        }
    }

    /// Fails those that wait, and all later ones.
    pub fn close(&self) {
        *lock(&self.waiting) = None;
    }
}
