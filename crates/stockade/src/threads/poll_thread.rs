//! One thread that polls every living value of a kind, and ends once there has been none for a while.

use std::sync::{Arc, Condvar, Mutex, PoisonError, Weak};
use std::time::Duration;

use stockade_fs::lock;

use super::interrupt;
use crate::Error;

/// A process that runs one command after another needn't start a thread for each.
const LINGER: Duration = Duration::from_secs(60);

pub struct PollThread<T> {
    /// `None` while there is no thread.
    members: Mutex<Option<Vec<Weak<T>>>>,
    added: Condvar,
    interval: Duration,
    poll: fn(&[Arc<T>]),
}

impl<T: Send + Sync> PollThread<T> {
    pub const fn new(interval: Duration, poll: fn(&[Arc<T>])) -> Self {
        Self { members: Mutex::new(None), added: Condvar::new(), interval, poll }
    }

    pub fn add(&'static self, member: &Arc<T>) -> Result<(), Error> {
        let mut members = lock(&self.members);
        if members.is_none() {
            interrupt::spawn(|| self.run())?;
        }
        members.get_or_insert_default().push(Arc::downgrade(member));
        self.added.notify_one();
        Ok(())
    }

    fn run(&self) {
        loop {
            std::thread::sleep(self.interval);
            let mut members = lock(&self.members);
            members.iter_mut().for_each(|all| all.retain(|member| member.strong_count() > 0));
            let is_empty =
                |members: &mut Option<Vec<_>>| members.as_ref().is_none_or(Vec::is_empty);
            if is_empty(&mut members) {
                let waited = self.added.wait_timeout_while(members, LINGER, is_empty);
                let (mut members, wait) = waited.unwrap_or_else(PoisonError::into_inner);
                if wait.timed_out() {
                    *members = None;
                    return;
                }
                continue;
            }
            let living: Vec<_> = members.iter().flatten().filter_map(Weak::upgrade).collect();
            drop(members);
            (self.poll)(&living);
        }
    }
}
