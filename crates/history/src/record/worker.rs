//! The thread that takes results when files are closed, and ends a step when the writing pauses.
//! It starts with a run's first change.

use std::io::{PipeReader, PipeWriter, Read, Write};
use std::os::fd::AsFd;
use std::sync::Arc;
use std::thread::JoinHandle;
use std::time::Duration;

use rustix::event::{PollFd, PollFlags, poll};
use stockade_fs::watch::Watcher;

use super::{RecorderState, RunRecorder};
use crate::store::Journal;

/// A step ends when nothing has been written for this long.
const PAUSE: Duration = Duration::from_secs(1);

/// The same within an agent's tool call, whose end its hook will tell. It is also how long after
/// the last call a step ends if an open file is written without a pause.
const LONG_PAUSE: Duration = Duration::from_secs(30);

/// Each step copies the open files. So one that has only written to those lasts a second for each
/// of so many of their bytes, or a server's log would fill the history.
const OPEN_BYTES_A_SECOND: u64 = 10_000;

/// A burst of calls is over after this long.
const QUIET: Duration = Duration::from_millis(5);

/// How soon another process's request to end the step is seen.
const TICK: Duration = Duration::from_millis(100);

/// The longest that the events of a file which is written without a break pile up.
const MAX_REST: Duration = Duration::from_millis(20);

/// So many files are probed before the broker gets its turn again.
const PROBED_AT_ONCE: usize = 32;

pub(super) struct Worker {
    thread: JoinHandle<()>,
    wake_pipe: PipeWriter,
    /// It would not look again for a while.
    is_asleep: bool,
}

impl RunRecorder {
    /// With no thread, the run is one step, and its results are taken at its end.
    pub(super) fn wake_worker(&self, state: &mut RecorderState) {
        match &mut state.worker {
            Some(worker) if worker.is_asleep => {
                worker.is_asleep = false;
                drop(worker.wake_pipe.write(&[0]));
            }
            Some(_) => {}
            None => {
                let Some((shared, (reader, wake_pipe))) =
                    self.weak_self.upgrade().zip(std::io::pipe().ok())
                else {
                    return;
                };
                let watcher = state.open.watcher.take().or_else(|| Watcher::new().map(Arc::new));
                state.open.watcher.clone_from(&watcher);
                let thread = std::thread::Builder::new().name("stockade-record".into());
                let thread = thread.spawn(move || shared.watch(&reader, watcher.as_deref()));
                state.worker =
                    thread.ok().map(|thread| Worker { thread, wake_pipe, is_asleep: false });
            }
        }
    }

    pub(super) fn stop_worker(&self) {
        let worker = self.state().worker.take();
        if let Some(Worker { thread, mut wake_pipe, .. }) = worker {
            drop(wake_pipe.write(&[0]));
            drop(thread.join());
        }
    }

    fn watch(&self, mut wake_pipe: &PipeReader, watcher: Option<&Watcher>) {
        let mut rest = Duration::ZERO;
        loop {
            let mut state = self.state();
            if state.worker.is_none() {
                return;
            }
            let timeout = self.process_events(&mut state);
            if let Some(worker) = &mut state.worker {
                worker.is_asleep = timeout.is_none_or(|it| it > QUIET);
            }
            let is_due = std::mem::take(&mut state.is_collection_due);
            drop(state);
            if is_due {
                let warnings = self.config.store.collect(&self.config.limits).unwrap_or_default();
                self.state().warnings.extend(warnings);
            }
            let wait = |fds: &mut [PollFd<'_>], time: Option<Duration>| {
                poll(fds, time.and_then(|time| time.try_into().ok()).as_ref()).unwrap_or(0)
            };
            let fds = [Some(wake_pipe.as_fd()), watcher.map(Watcher::as_fd)].into_iter().flatten();
            let mut fds = Vec::from_iter(fds.map(|fd| PollFd::from_borrowed_fd(fd, PollFlags::IN)));
            let started = std::time::Instant::now();
            if rest.is_zero() || wait(&mut fds[..1], Some(rest)) == 0 {
                wait(&mut fds, timeout);
            }
            let is_busy = fds.get(1).is_some_and(|it| !it.revents().is_empty())
                && started.elapsed() < rest + Duration::from_millis(1);
            rest = if is_busy {
                (rest * 2 + Duration::from_micros(50)).min(MAX_REST)
            } else {
                Duration::ZERO
            };
            if !fds[0].revents().is_empty() {
                drop(wake_pipe.read(&mut [0; 64]));
            }
        }
    }

    /// Gives the time after which to be called again.
    fn process_events(&self, state: &mut RecorderState) -> Option<Duration> {
        let RecorderState { step, open, last_call, .. } = state;
        let is_quiet = last_call.is_none_or(|last| last.elapsed() >= QUIET);
        open.drain(step);
        if is_quiet {
            open.probe(step, PROBED_AT_ONCE);
        }
        if step.journal.exists() {
            step.journal.flush();
        }
        let request = Journal::end_request(&step.journal.location.journal);
        let is_requested = request.exists();
        if is_requested || self.config.limits.steps_at_pauses && state.has_paused() {
            self.end_step(state);
        }
        if is_requested {
            drop(std::fs::remove_file(request));
        }
        if state.open.has_unprobed() && is_quiet {
            return Some(Duration::ZERO);
        }
        let is_soon = !is_quiet
            || state.open.has_unconfirmed()
                && state.open.last_write.is_some_and(|it| it.elapsed() < TICK);
        state.open.probe_again();
        match is_soon {
            true => Some(QUIET),
            false => (state.is_dirty() || !state.open.is_empty()).then_some(TICK),
        }
    }
}

impl RecorderState {
    fn has_paused(&self) -> bool {
        let pause = if self.call.is_some() { LONG_PAUSE } else { PAUSE };
        let is_still = self.open.last_write.is_none_or(|last| last.elapsed() >= pause);
        match self.last_call.map(|last| last.elapsed()) {
            Some(since) => since >= LONG_PAUSE || since >= pause && is_still,
            None => {
                self.is_dirty()
                    && is_still
                    && self.began.elapsed().as_secs()
                        >= self.open.bytes(&self.step) / OPEN_BYTES_A_SECOND
            }
        }
    }
}
