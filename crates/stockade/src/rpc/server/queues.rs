//! Keeps requests that may block in order, without holding up those for other jobs.

use std::collections::HashMap;
use std::ops::Range;
use std::sync::{Condvar, Mutex};

use stockade_fs::lock;

/// For each job, the numbers of the turns that have not ended.
#[derive(Default)]
pub struct Queues {
    turns: Mutex<HashMap<String, Range<u64>>>,
    moved: Condvar,
}

/// A place in a queue. Dropping it lets the next one go.
pub struct Turn<'a> {
    queues: &'a Queues,
    job: String,
    number: u64,
}

impl Queues {
    pub fn join(&self, job: &str) -> Turn<'_> {
        let mut turns = lock(&self.turns);
        let open = turns.entry(job.into()).or_default();
        open.end += 1;
        Turn { queues: self, job: job.into(), number: open.end - 1 }
    }
}

impl Turn<'_> {
    pub fn wait(&self) {
        let turns = lock(&self.queues.turns);
        drop(self.queues.moved.wait_while(turns, |turns| turns[&self.job].start < self.number));
    }
}

impl Drop for Turn<'_> {
    fn drop(&mut self) {
        let mut turns = lock(&self.queues.turns);
        if let Some(open) = turns.remove(&self.job).filter(|open| open.start + 1 < open.end) {
            turns.insert(self.job.clone(), open.start + 1..open.end);
        }
        self.queues.moved.notify_all();
    }
}
