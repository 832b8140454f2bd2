//! The lock by which the brokers of all runs let one write be made alone.

use std::os::fd::OwnedFd;
use std::time::{Duration, Instant};

use rustix::fs::{self, FlockOperation, Mode, OFlags};
use rustix::io::{Errno, Result};

use super::Broker;

/// How long a write waits to be made alone. Another Stockade may be stopped while it has the lock.
const ALONE_WITHIN: Duration = Duration::from_secs(30);

/// One thread's hold on it. It is taken only with a judge.
#[derive(Default)]
pub struct WriteLock(std::cell::OnceCell<Result<OwnedFd>>);

impl WriteLock {
    pub fn shared<L, T>(&self, broker: &Broker<L>, work: impl FnOnce() -> Result<T>) -> Result<T> {
        self.holding(broker, |folder| fs::flock(folder, FlockOperation::LockShared), work)
    }

    pub fn alone<L, T>(&self, broker: &Broker<L>, work: impl FnOnce() -> Result<T>) -> Result<T> {
        let started = Instant::now();
        let take = |folder: &OwnedFd| loop {
            match fs::flock(folder, FlockOperation::NonBlockingLockExclusive) {
                Err(Errno::WOULDBLOCK) if started.elapsed() > ALONE_WITHIN => {
                    break Err(Errno::BUSY);
                }
                Err(Errno::WOULDBLOCK) => std::thread::sleep(Duration::from_micros(20)),
                taken => break taken,
            }
        };
        self.holding(broker, take, work)
    }

    fn holding<L, T>(
        &self,
        broker: &Broker<L>,
        take: impl FnOnce(&OwnedFd) -> Result<()>,
        work: impl FnOnce() -> Result<T>,
    ) -> Result<T> {
        let Some(judge) = &broker.judge else { return work() };
        let flags = OFlags::DIRECTORY | OFlags::CLOEXEC;
        let folder = self.0.get_or_init(|| fs::open(judge.lock_folder(), flags, Mode::empty()));
        let folder = folder.as_ref().map_err(|errno| *errno)?;
        take(folder)?;
        let result = work();
        let _ = fs::flock(folder, FlockOperation::Unlock);
        result
    }
}
