//! The only way from an approval to the sandbox.

use std::sync::Arc;
use std::sync::atomic::{AtomicUsize, Ordering};

use super::{Notice, Observer, Session};
use crate::approval::Permit;
use crate::interrupt::{self, Interrupt};
use crate::runtime::Runtime;
use crate::tools::files::{Files, Footing};
use crate::{Command, Error, Job, Report};

/// Spends a permit on one action.
pub struct Launch<'a> {
    session: &'a Session,
    permit: Permit,
    interrupt: &'a Interrupt,
}

/// Counts as one of the session's running commands until it is dropped.
struct Running(Arc<AtomicUsize>);

impl Drop for Running {
    fn drop(&mut self) {
        self.0.fetch_sub(1, Ordering::Relaxed);
    }
}

impl<'a> Launch<'a> {
    pub(super) fn new(session: &'a Session, permit: Permit, interrupt: &'a Interrupt) -> Self {
        Self { session, permit, interrupt }
    }

    pub(crate) fn session(&self) -> &'a Session {
        self.session
    }

    pub(crate) fn directly<T>(
        self,
        work: impl FnOnce(&Runtime) -> Result<T, Error>,
    ) -> Result<T, Error> {
        let parts = &self.session.0;
        parts.desk.redeem(self.permit, || work(&parts.engine.runtime), |_| ())
    }

    /// One at a time, so that two edits of a file don't lose one another.
    pub(crate) fn writing<T>(
        self,
        work: impl Fn(&Files<'_>, &mut Footing) -> Result<T, Error>,
    ) -> Result<T, Error> {
        let session = self.session;
        self.directly(|_| session.reading(work))
    }

    /// Runs a command to its end, and passes its events on from this thread.
    pub(crate) fn foreground(self, command: &Command) -> Result<Report, Error> {
        let (session, engine) = (self.session, &self.session.0.engine);
        let (job, _running) = self.start(command, false)?;
        while (engine.observer.is_some() || session.1.is_some())
            && let Some(event) = job.next_event()
        {
            engine.observer.iter().for_each(|it| it.event(&engine.session, &event, true));
            session.tell(Notice::Event(&event));
        }
        job.wait()
    }

    pub(crate) fn background(self, command: &Command) -> Result<Job, Error> {
        let engine = &self.session.0.engine;
        let (job, running) = self.start(command, true)?;
        let (followed, session, observer) =
            (job.clone(), engine.session.clone(), engine.observer.clone());
        let follow = move || {
            relay(&followed, &session, observer.as_deref());
            drop((followed.wait(), running));
        };
        interrupt::spawn(follow).inspect_err(|_| job.stop())?;
        Ok(job)
    }

    fn start(self, command: &Command, background: bool) -> Result<(Job, Running), Error> {
        let (desk, engine) = (&self.session.0.desk, &self.session.0.engine);
        let job =
            desk.redeem(self.permit, || engine.runtime.start(command, background), Job::cancel)?;
        let stopped = job.clone();
        self.interrupt.on_raise(move || stopped.cancel());
        engine.running.fetch_add(1, Ordering::Relaxed);
        Ok((job, Running(engine.running.clone())))
    }
}

/// With no observer, the events are left for whoever holds the job.
fn relay(job: &Job, session: &str, observer: Option<&dyn Observer>) {
    while let Some(observer) = observer
        && let Some(event) = job.next_event()
    {
        observer.event(session, &event, false);
    }
}
