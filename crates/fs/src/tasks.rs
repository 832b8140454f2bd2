//! Work that the broker's threads lack the rights for, and leave to the supervisor's.

use std::io::{self, PipeReader, PipeWriter, Read, Write};
use std::os::fd::{AsFd, BorrowedFd};
use std::sync::{Mutex, mpsc};
use std::time::Duration;

use crate::lock;

/// Longer than any task is allowed, for a supervisor that has stopped listening.
const TIMEOUT: Duration = Duration::from_secs(25);

type Task = Box<dyn FnOnce() + Send>;

/// Tasks that wait for a thread to start them.
pub struct TaskQueue {
    /// `None` once the supervisor takes no more.
    waiting: Mutex<Option<Vec<Task>>>,
    pipe: (PipeReader, PipeWriter),
}

impl TaskQueue {
    /// An empty queue.
    pub fn new() -> io::Result<Self> {
        let pipe = io::pipe()?;
        rustix::io::ioctl_fionbio(&pipe.0, true)?;
        Ok(Self { waiting: Mutex::new(Some(Vec::new())), pipe })
    }

    /// Gives where the result will arrive, unless the run is ending.
    pub fn submit<T: Send + 'static>(
        &self,
        work: impl FnOnce() -> T + Send + 'static,
    ) -> Option<mpsc::Receiver<T>> {
        let (tell, told) = mpsc::channel();
        lock(&self.waiting).as_mut()?.push(Box::new(move || drop(tell.send(work()))));
        (&self.pipe.1).write_all(&[0]).ok().map(|()| told)
    }

    /// The same, and waits for the result.
    pub fn run<T: Send + 'static>(&self, work: impl FnOnce() -> T + Send + 'static) -> Option<T> {
        self.submit(work)?.recv_timeout(TIMEOUT).ok()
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
