//! The thread that takes results when files are closed, and ends a step when the writing pauses.
//! It starts with a run's first change.

use std::io::{PipeReader, PipeWriter, Read, Write};
use std::os::fd::AsFd;
use std::sync::Arc;
use std::thread::JoinHandle;
use std::time::Duration;

use rustix::event::{PollFd, PollFlags, poll};

pub(super) use self::platform::{Queue, memory_file};
use super::{Shared, State};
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
const LONGEST_REST: Duration = Duration::from_millis(20);

/// So many files are asked about before the broker gets its turn again.
const ASKED_AT_ONCE: usize = 32;

#[derive(Clone, Copy, PartialEq, Eq)]
#[cfg_attr(not(target_os = "linux"), allow(dead_code, reason = "there is no broker"))]
pub(super) enum Event {
    Written,
    Closed,
    Overflow,
}

pub(super) struct Watcher {
    thread: JoinHandle<()>,
    bell: PipeWriter,
    /// It would not look again for a while.
    is_asleep: bool,
}

impl Shared {
    /// With no thread, the run is one step, and its results are taken at its end.
    pub(super) fn wake_watcher(&self, state: &mut State) {
        match &mut state.watcher {
            Some(watcher) if watcher.is_asleep => {
                watcher.is_asleep = false;
                drop(watcher.bell.write(&[0]));
            }
            Some(_) => {}
            None => {
                let Some((shared, (heard, bell))) = self.itself.upgrade().zip(std::io::pipe().ok())
                else {
                    return;
                };
                let queue = state.open.queue.take().or_else(|| Queue::new().map(Arc::new));
                state.open.queue.clone_from(&queue);
                let thread = std::thread::Builder::new().name("stockade-record".into());
                let thread = thread.spawn(move || shared.watch(&heard, queue.as_deref()));
                state.watcher =
                    thread.ok().map(|thread| Watcher { thread, bell, is_asleep: false });
            }
        }
    }

    pub(super) fn stop_watcher(&self) {
        let watcher = self.state().watcher.take();
        if let Some(Watcher { thread, mut bell, .. }) = watcher {
            drop(bell.write(&[0]));
            drop(thread.join());
        }
    }

    fn watch(&self, mut bell: &PipeReader, queue: Option<&Queue>) {
        let mut rest = Duration::ZERO;
        loop {
            let mut state = self.state();
            if state.watcher.is_none() {
                return;
            }
            let timeout = self.attend(&mut state);
            state
                .watcher
                .iter_mut()
                .for_each(|it| it.is_asleep = timeout.is_none_or(|it| it > QUIET));
            let is_due = std::mem::take(&mut state.is_collection_due);
            drop(state);
            if is_due {
                let warnings = self.terms.store.collect(&self.terms.limits).unwrap_or_default();
                self.state().warnings.extend(warnings);
            }
            let wait = |fds: &mut [PollFd<'_>], time: Option<Duration>| {
                poll(fds, time.and_then(|time| time.try_into().ok()).as_ref()).unwrap_or(0)
            };
            let fds = [Some(bell.as_fd()), queue.map(Queue::fd)].into_iter().flatten();
            let mut fds = Vec::from_iter(fds.map(|fd| PollFd::from_borrowed_fd(fd, PollFlags::IN)));
            let started = std::time::Instant::now();
            if rest.is_zero() || wait(&mut fds[..1], Some(rest)) == 0 {
                wait(&mut fds, timeout);
            }
            let is_busy = fds.get(1).is_some_and(|it| !it.revents().is_empty())
                && started.elapsed() < rest + Duration::from_millis(1);
            rest = if is_busy {
                (rest * 2 + Duration::from_micros(50)).min(LONGEST_REST)
            } else {
                Duration::ZERO
            };
            if !fds[0].revents().is_empty() {
                drop(bell.read(&mut [0; 64]));
            }
        }
    }

    /// Gives the time after which to be called again.
    fn attend(&self, state: &mut State) -> Option<Duration> {
        let State { step, open, last_call, .. } = state;
        let is_quiet = last_call.is_none_or(|last| last.elapsed() >= QUIET);
        open.drain(step);
        if is_quiet {
            open.ask(step, ASKED_AT_ONCE);
        }
        if step.journal.exists() {
            step.journal.flush();
        }
        let request = Journal::end_request(&step.journal.location.journal);
        let is_requested = request.exists();
        if is_requested || state.has_paused() {
            self.end_step(state);
        }
        if is_requested {
            drop(std::fs::remove_file(request));
        }
        if state.open.has_unasked() && is_quiet {
            return Some(Duration::ZERO);
        }
        let is_soon = !is_quiet
            || state.open.has_doubts()
                && state.open.last_write.is_some_and(|it| it.elapsed() < TICK);
        state.open.ask_again();
        match is_soon {
            true => Some(QUIET),
            false => (state.is_dirty() || !state.open.is_empty()).then_some(TICK),
        }
    }
}

impl State {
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

#[cfg(target_os = "linux")]
mod platform {
    use std::fs::File;
    use std::mem::MaybeUninit;
    use std::os::fd::{AsFd, BorrowedFd};
    use std::path::Path;

    use rustix::fs::inotify::{self, ReadFlags, WatchFlags};

    use super::Event;

    /// More than the kernel queues by default, and a bound on one call's work under a flood.
    const MOST_EVENTS: usize = 32_768;

    pub struct Queue(stockade_fs::Inotify);

    impl Queue {
        pub fn new() -> Option<Self> {
            stockade_fs::Inotify::new().map(Self)
        }

        pub fn fd(&self) -> BorrowedFd<'_> {
            self.0.as_fd()
        }

        pub fn add(&self, file: &Path) -> Option<i32> {
            let flags = WatchFlags::MODIFY | WatchFlags::CLOSE_WRITE | WatchFlags::DONT_FOLLOW;
            inotify::add_watch(self.fd(), file, flags).ok()
        }

        pub fn remove(&self, watch: i32) {
            let _ = inotify::remove_watch(self.fd(), watch);
        }

        pub fn read(&self, mut visit: impl FnMut(i32, Event)) {
            let mut buffer = [MaybeUninit::uninit(); 4096];
            let mut reader = inotify::Reader::new(self.fd(), &mut buffer);
            for _ in 0..MOST_EVENTS {
                let Ok(event) = reader.next() else { return };
                match event.events() {
                    ReadFlags::MODIFY => visit(event.wd(), Event::Written),
                    ReadFlags::CLOSE_WRITE => visit(event.wd(), Event::Closed),
                    ReadFlags::QUEUE_OVERFLOW => visit(event.wd(), Event::Overflow),
                    _ => {}
                }
            }
        }
    }

    pub fn memory_file() -> std::io::Result<File> {
        Ok(rustix::fs::memfd_create("call", rustix::fs::MemfdFlags::CLOEXEC)?.into())
    }
}

#[cfg(not(target_os = "linux"))]
mod platform {
    use std::os::fd::BorrowedFd;

    pub enum Queue {}

    impl Queue {
        pub fn new() -> Option<Self> {
            None
        }

        pub fn fd(&self) -> BorrowedFd<'_> {
            match *self {}
        }

        pub fn add(&self, _: &std::path::Path) -> Option<i32> {
            match *self {}
        }

        pub fn remove(&self, _: i32) {}

        pub fn read(&self, _: impl FnMut(i32, super::Event)) {}
    }

    pub fn memory_file() -> std::io::Result<std::fs::File> {
        Err(std::io::ErrorKind::Unsupported.into())
    }
}
