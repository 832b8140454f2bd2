//! A session's commands: those that run, and the background jobs that have lately ended.

mod job;

use std::sync::Mutex;

use stockade_fs::lock;

pub use self::job::Job;
use crate::{Error, ErrorCode, Report};

/// With so many running, no job is started. Each has limits of its own, which jobs would multiply.
const MAX_RUNNING: usize = 64;
/// A call can't be refused for what it may leave running, so that has more room.
const MAX_WITH_LEFTOVERS: usize = 4 * MAX_RUNNING;
/// So many are kept after their end, for late polls.
const MAX_ENDED: usize = 64;

/// Oldest first.
#[derive(Default)]
pub struct Jobs(Mutex<Vec<Job>>);

impl Jobs {
    /// Fails if no more background jobs may start.
    pub fn check_room(&self) -> Result<(), Error> {
        if self.running().len() < MAX_RUNNING {
            return Ok(());
        }
        let cause = format!("{MAX_RUNNING} commands are running in this session; stop one");
        Err(Error::new(ErrorCode::Busy, cause))
    }

    /// Whether what a shell's call leaves running may become a job.
    pub fn has_room_for_leftovers(&self) -> bool {
        self.running().len() < MAX_WITH_LEFTOVERS
    }

    pub fn add(&self, job: Job) {
        lock(&self.0).push(job);
    }

    /// `left` is the job that its processes have become.
    pub fn finish(&self, job: &Job, result: Result<Report, Error>, left: Option<Job>) {
        let mut jobs = lock(&self.0);
        jobs.extend(left);
        job.finish(result);
        jobs.retain(|other| other.is_background() || other.id() != job.id());
        let is_ended = |job: &Job| job.is_background() && !job.is_running();
        let excess = jobs.iter().filter(|job| is_ended(job)).count().saturating_sub(MAX_ENDED);
        jobs.extract_if(.., |other| is_ended(other) && other.id() != job.id())
            .take(excess)
            .for_each(drop);
    }

    pub fn running(&self) -> Vec<Job> {
        lock(&self.0).iter().filter(|job| job.is_running()).cloned().collect()
    }

    pub fn background(&self) -> Vec<Job> {
        lock(&self.0).iter().filter(|job| job.is_background()).cloned().collect()
    }

    /// Starts ending one running command.
    pub fn cancel(&self, run: &str) -> Result<(), Error> {
        let message = || format!("no run {run:?} is in progress in this session");
        let job = self.running().into_iter().find(|job| job.id() == run);
        job.map(|job| job.cancel()).ok_or_else(|| Error::new(ErrorCode::NotFound, message()))
    }

    pub fn cancel_all(&self) {
        self.running().iter().for_each(Job::cancel);
    }

    /// Ends them all at once, and waits for each.
    pub fn stop_all(&self) {
        self.cancel_all();
        // A call that is ending may yet leave a job.
        while let Some(job) = self.running().first() {
            job.stop();
        }
    }
}
