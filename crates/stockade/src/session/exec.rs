//! Runs an approved command in the session's sandbox.

use std::sync::Arc;
use std::time::Duration;

use super::approval::Permit;
use super::{Notice, Session};
use crate::command::Input;
use crate::run::{self, Prepared, RunKind};
use crate::shell::ShellCall;
use crate::threads::interrupt;
use crate::{Command, Error, Job, Report};

/// Gives the threads that deliver a result the cores, before clearing up takes them.
const CLEANUP_DELAY: Duration = Duration::from_millis(1);

impl Session {
    /// Runs a command to its end, and passes its events on from this thread.
    pub(super) fn exec(&self, command: Command, permit: Permit) -> Result<Report, Error> {
        let job = self.start(command, RunKind::Call, permit)?;
        while let Some(observer) = &self.observer
            && let Some(event) = job.next_event()
        {
            observer(Notice::Event { session: self.id(), event: &event, is_awaited: true });
        }
        let report = job.wait()?;
        for left in self.jobs().iter().filter(|it| report.job.as_deref() == Some(it.id())) {
            self.relay_events(left)?;
        }
        Ok(report)
    }

    /// Starts a job. With no observer, its events are left for whoever holds it.
    pub(super) fn spawn(&self, mut command: Command, permit: Permit) -> Result<Job, Error> {
        if matches!(command.stdin, Input::Empty) {
            command.stdin = Input::Open;
        }
        let job = self.start(command, RunKind::Job, permit)?;
        self.relay_events(&job).map(|()| job)
    }

    fn relay_events(&self, job: &Job) -> Result<(), Error> {
        let Some(observer) = self.observer.clone() else { return Ok(()) };
        let (followed, session) = (job.clone(), self.id().to_owned());
        let relay = move || {
            while let Some(event) = followed.next_event() {
                observer(Notice::Event { session: &session, event: &event, is_awaited: false });
            }
        };
        interrupt::spawn(relay).map(drop).inspect_err(|_| job.stop())
    }

    fn shell_call(&self, command: &Command, kind: RunKind) -> Option<ShellCall> {
        let (name, state) = (command.shell.clone()?, self.inner.state.clone());
        let save = move |change| state.shells.change(&name, change);
        Some(ShellCall {
            state: command.shell_state.clone().unwrap_or_default(),
            save: (kind == RunKind::Call).then(|| Arc::new(save) as _),
            new_bash: self.inner.state.shells.new_bash.clone(),
            is_wider: command.is_wider_than(self),
            has_room: self.inner.state.jobs.has_room_for_leftovers(),
        })
    }

    fn start(&self, mut command: Command, kind: RunKind, permit: Permit) -> Result<Job, Error> {
        let (state, cancel) = (&self.inner.state, run::new_cancel()?);
        command.mode.take_if(|mode| *mode == state.mode);
        // As for the file tools, the host's current folder has no bearing.
        command.cwd = Some(state.workspace.join(command.cwd.unwrap_or_default()));

        let running = self.inner.questions.commands.begin(command.text(), None);
        let (job, mut execution, resources) = state.exclusive(|prewarm| {
            if kind == RunKind::Job {
                state.jobs.check_room()?;
            }
            let shell = || self.shell_call(&command, kind);
            let prepare = || Ok(Prepared { shell: shell(), ..prewarm.take(&command)?.prepared });
            let mut execution = run::launch(&command, kind, prepare)?;
            let news = command.shell.iter().flat_map(|_| state.shells.take_warnings());
            execution.context.policy.warnings.extend(news);
            let events = execution.events(state.timeline.as_deref(), kind == RunKind::Job);
            let job = Job::new(&mut execution, events, cancel.clone());
            state.jobs.add(job.clone());
            Ok((job, execution, prewarm.resources.clone()))
        })?;
        let cancelled = job.clone();
        permit.on_cancel(move || cancelled.cancel());

        let (shared, own) = (state.clone(), job.clone());
        let supervise = move || {
            let result = running.warn(execution.wait(Some(&cancel), Some(own.events())));
            drop(running);
            // It is there before the call's report names it.
            let (mut last, mut result) = (own, result);
            if result.iter().any(|report| report.job.is_some()) {
                let events = execution.events(shared.timeline.as_deref(), true);
                let left = Job::new(&mut execution, events, cancel.clone());
                shared.jobs.finish(&last, result, Some(left.clone()));
                let state = shared.clone();
                drop(interrupt::spawn(move || drop(state.exclusive(|it| it.replenish()))));
                result = execution.wait(Some(&cancel), Some(left.events()));
                if let Ok(report) = &result {
                    shared.shells.note_end(left.command(), report);
                }
                last = left;
            }
            shared.keep_ended(execution);
            shared.jobs.finish(&last, result, None);
            std::thread::sleep(CLEANUP_DELAY);
            drop((resources, cancel));
            // If it can't be built now, the next command reports why.
            let _ = shared.exclusive(|prewarm| prewarm.replenish());
        };
        let thread = std::thread::Builder::new().name("stockade-job".into()).spawn(supervise);
        thread
            .map_err(Error::io("start a thread"))
            .inspect_err(|error| state.jobs.finish(&job, Err(error.clone()), None))?;

        // Only a background job's input stays open.
        let typed = match command.stdin {
            Input::Open => None,
            Input::Bytes(bytes) => Some(bytes),
            Input::Empty | Input::Inherited => Some([].into()),
        };
        if let Some(typed) = typed.filter(|_| command.tty.is_some()) {
            let job = job.clone();
            interrupt::spawn(move || drop(job.type_and_end(&typed)))?;
        }
        Ok(job)
    }
}
