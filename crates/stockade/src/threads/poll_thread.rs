//! One thread that polls every living value of a kind, and ends when there is none.

use std::sync::{Arc, Mutex, Weak};
use std::time::Duration;

use stockade_fs::lock;

use super::interrupt;
use crate::Error;

pub struct PollThread<T> {
    /// The thread runs while this isn't empty.
    members: Mutex<Vec<Weak<T>>>,
    interval: Duration,
    poll: fn(&[Arc<T>]),
}

impl<T: Send + Sync> PollThread<T> {
    pub const fn new(interval: Duration, poll: fn(&[Arc<T>])) -> Self {
        Self { members: Mutex::new(Vec::new()), interval, poll }
    }

    pub fn add(&'static self, member: &Arc<T>) -> Result<(), Error> {
        let mut members = lock(&self.members);
        if members.is_empty() {
            interrupt::spawn(|| self.run())?;
        }
        members.push(Arc::downgrade(member));
        Ok(())
    }

    fn run(&self) {
        loop {
            std::thread::sleep(self.interval);
            let mut members = lock(&self.members);
            members.retain(|member| member.strong_count() > 0);
            if members.is_empty() {
                return;
            }
            let living: Vec<_> = members.iter().filter_map(Weak::upgrade).collect();
            drop(members);
            (self.poll)(&living);
        }
    }
}
