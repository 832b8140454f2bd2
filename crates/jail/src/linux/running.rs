//! Watches a command until its whole tree has ended: time, limits, signals and stops.

use std::io;
use std::os::fd::{AsFd, BorrowedFd};
use std::os::unix::process::ExitStatusExt;
use std::process::ExitStatus;
use std::time::{Duration, Instant};

use rustix::event::{PollFd, PollFlags, Timespec, poll};
use rustix::io::Errno;
use stockade_policy::Limits;

use super::cgroup::Cgroup;
use super::message::{Channel, End, Notice, Request};
use super::meter::{self, Tree};
use super::signals::Signals;
use super::supervisor::{Jail, described};
use super::terminal::{Seat, Terminal};
use crate::backend::{Event, WATCHED};
use crate::error::Doing;
use crate::{Ending, Error, Outcome, Usage, ceilings};

/// Between SIGTERM and SIGKILL.
const GRACE: Duration = Duration::from_secs(1);
/// Between two looks at the tree, when it has a limit. Without one, the pause grows to the second.
const LOOK_EVERY: (Duration, Duration) = (Duration::from_millis(10), Duration::from_millis(250));
/// Time for the other programs of a stopped job to put the terminal in order.
const SETTLE: Duration = Duration::from_millis(50);

/// The supervisor's hold on a sandbox whose command has started.
pub trait Keeper {
    /// The process that all the others descend from.
    fn init(&self) -> i32;

    fn channel(&self) -> &Channel<Request, Notice>;

    /// If init is gone, the next look at its channel says so.
    fn request(&self, request: Request);

    /// Returns when everything inside is dead.
    fn kill(&mut self);

    /// The notices that were read while waiting for something else.
    fn unread(&mut self) -> Option<&mut Vec<Notice>> {
        None
    }

    /// The memory that the private files take.
    fn bytes_in_files(&self) -> u64 {
        0
    }
}

impl Keeper for Jail {
    fn init(&self) -> i32 {
        self.pid
    }

    fn channel(&self) -> &Channel<Request, Notice> {
        &self.init
    }

    fn request(&self, request: Request) {
        let _ = self.init.send(request, &[]);
    }

    fn kill(&mut self) {
        Jail::kill(self);
    }

    fn unread(&mut self) -> Option<&mut Vec<Notice>> {
        Some(&mut self.unread)
    }

    fn bytes_in_files(&self) -> u64 {
        self.scratch.as_ref().map_or(0, |scratch| scratch.bytes())
    }
}

/// A command in its sandbox.
pub struct Running<J = Jail> {
    /// Dropped first, which empties the cgroup.
    pub jail: J,
    cgroup: Option<Cgroup>,
    signals: Option<Signals>,
    terminal: Option<Terminal>,
    limits: Limits,
    started: Instant,
    next_look: Instant,
    /// When the next step of ending the command is due.
    deadline: Option<Instant>,
    ending: Option<Ending>,
    peak_memory: u64,
    /// Whether this process was itself told to stop.
    was_told_to_stop: bool,
}

impl<J: Keeper> Running<J> {
    pub(super) fn new(
        jail: J,
        limits: Limits,
        cgroup: Option<Cgroup>,
        signals: Option<Signals>,
        terminal: Option<Terminal>,
    ) -> Self {
        let started = Instant::now();
        Self {
            jail,
            cgroup,
            signals,
            terminal,
            limits,
            started,
            next_look: if meter::is_host_large() { started } else { started + LOOK_EVERY.0 },
            deadline: limits.timeout.and_then(|timeout| started.checked_add(timeout)),
            ending: None,
            peak_memory: 0,
            was_told_to_stop: false,
        }
    }

    /// Supervises until the command ends, one of `watched` can be read, or `until` comes.
    pub fn next(
        &mut self,
        watched: [Option<BorrowedFd<'_>>; WATCHED],
        until: Option<Instant>,
    ) -> Result<Event, Error> {
        loop {
            self.keep_time();
            let has_notice = self.jail.unread().is_some_and(|unread| !unread.is_empty());
            let wake =
                [self.deadline, until].into_iter().flatten().fold(self.next_look, Instant::min);
            let pause = if has_notice {
                Duration::ZERO
            } else {
                wake.saturating_duration_since(Instant::now())
            };
            let own = [Some(self.jail.channel().as_fd()), self.signals.as_ref().map(AsFd::as_fd)];
            let all = watched.into_iter().chain(own).flatten();
            let mut fds: Vec<_> =
                all.map(|fd| PollFd::from_borrowed_fd(fd, PollFlags::IN)).collect();
            match poll(&mut fds, Timespec::try_from(pause).ok().as_ref()) {
                Err(Errno::INTR) => continue,
                other => other.doing("wait for the command")?,
            };
            let mut polled = fds.iter().map(|fd| !fd.revents().is_empty());
            let mut is_ready =
                |fd: Option<BorrowedFd<'_>>| fd.and_then(|_| polled.next()) == Some(true);
            let (ready, [has_message, has_signal]) =
                (watched.map(&mut is_ready), own.map(&mut is_ready));
            if has_signal {
                self.forward_signals();
            }
            if (has_notice || has_message)
                && let Some(end) = self.hear()?
            {
                return Ok(Event::Ended(self.outcome(end)));
            }
            if ready.contains(&true) || until.is_some_and(|until| until <= Instant::now()) {
                return Ok(Event::Ready(ready));
            }
        }
    }

    /// How long the command has run, and what its tree has used and holds now.
    pub fn usage(&mut self) -> (Duration, Usage) {
        let mut usage = Tree::under(self.jail.init(), u64::MAX).usage();
        usage.cpu += meter::reaped_cpu(self.jail.init());
        self.peak_memory = self.peak_memory.max(usage.memory);
        (self.started.elapsed(), usage)
    }

    /// Ends the whole tree: SIGTERM, a short grace, SIGKILL.
    pub fn cancel(&mut self) {
        self.end(Ending::Cancelled);
    }

    fn request(&self, request: Request) {
        self.jail.request(request);
    }

    fn end(&mut self, ending: Ending) {
        let is_gentle = matches!(ending, Ending::TimedOut | Ending::Cancelled);
        if !is_gentle {
            self.request(Request::Broadcast(libc::SIGKILL));
        } else if self.ending.is_none() {
            self.request(Request::Terminate);
            self.deadline = Some(Instant::now() + GRACE);
        }
        self.ending.get_or_insert(ending);
    }

    fn keep_time(&mut self) {
        let now = Instant::now();
        if self.deadline.take_if(|deadline| *deadline <= now).is_some() {
            match self.ending {
                None => self.end(Ending::TimedOut),
                Some(_) => self.request(Request::Broadcast(libc::SIGKILL)),
            }
        }
        if self.next_look <= now {
            self.look();
            let is_limited = self.limits.memory.or(self.limits.processes).is_some();
            let pause = if is_limited {
                LOOK_EVERY.0
            } else {
                (now - self.started).clamp(LOOK_EVERY.0, LOOK_EVERY.1)
            };
            // Looking takes a bounded share of one core, however large the tree.
            let share = match (is_limited, self.limits.has_defaults) {
                (true, _) => 10,
                (_, true) => 40,
                _ => 200,
            };
            self.next_look = now + pause.max((now.elapsed() * share).min(pause * 10));
        }
    }

    fn look(&mut self) {
        let (most, memory) = ceilings::of(&self.limits);
        let tree = Tree::under(self.jail.init(), most.saturating_add(1));
        self.peak_memory = self.peak_memory.max(tree.usage().memory);
        if tree.count() > most {
            self.end(Ending::Processes);
        } else if tree.holds_more_than(memory, self.jail.bytes_in_files()) {
            self.end(Ending::Memory);
        } else if let Some(ending) = self.cgroup.as_ref().and_then(Cgroup::exceeded) {
            self.end(ending);
        }
    }

    fn forward_signals(&mut self) {
        for signal in self.signals.iter().flat_map(Signals::take) {
            self.was_told_to_stop |=
                matches!(signal, libc::SIGTSTP | libc::SIGTTIN | libc::SIGTTOU);
            self.request(Request::Forward(signal));
        }
    }

    fn hear(&mut self) -> Result<Option<End>, Error> {
        let notice = match self.jail.unread().and_then(Vec::pop) {
            Some(notice) => Some(notice),
            None => self
                .jail
                .channel()
                .receive()
                .doing("hear from the sandbox")?
                .map(|received| received.message),
        };
        match notice {
            Some(Notice::Ended(end)) => return Ok(Some(end)),
            Some(Notice::Stopped(signal)) => self.follow_stop(signal),
            Some(Notice::Failed(failure)) => return Err(described(failure)),
            Some(Notice::Done) => {
                return Err(Error::new("hear from the sandbox", io::ErrorKind::InvalidData));
            }
            // Something outside has killed init, and the kernel everything else.
            None => {
                self.jail.kill();
                return Ok(Some(End { status: libc::SIGKILL, ..End::default() }));
            }
        }
        Ok(None)
    }

    /// Stops with the command, so that the user's shell sees a stopped job. A command with no
    /// terminal that stops itself is not followed: that would suspend its timeout.
    fn follow_stop(&mut self, signal: i32) {
        self.forward_signals();
        let was_told = std::mem::take(&mut self.was_told_to_stop);
        let seat = self.terminal.as_ref().map_or(Seat::Detached, |terminal| terminal.seat);
        let is_job_control =
            seat == Seat::Foreground || seat == Seat::Shared && signal != libc::SIGSTOP;
        let Some(signals) = self.signals.as_ref().filter(|_| was_told || is_job_control) else {
            return;
        };
        let needs_terminal = matches!(signal, libc::SIGTTIN | libc::SIGTTOU);
        if !self.terminal.as_mut().is_some_and(|terminal| terminal.on_stop(needs_terminal)) {
            // Nothing may run while nobody watches it.
            std::thread::sleep(SETTLE);
            self.request(Request::Broadcast(libc::SIGSTOP));
            signals.stop(signal, !was_told);
            self.terminal.as_ref().map(Terminal::lend);
        }
        self.request(Request::Broadcast(libc::SIGCONT));
    }

    fn outcome(&mut self, end: End) -> Outcome {
        let status = ExitStatus::from_raw(end.status);
        if let Some(terminal) = &self.terminal {
            terminal.recover(status.signal().is_some());
        }
        let memory = self.peak_memory.max(meter::own_peak(end.largest_kib * 1024).unwrap_or(0));
        Outcome {
            status,
            ending: self.ending.or_else(|| self.cgroup.as_ref()?.exceeded()),
            duration: self.started.elapsed(),
            usage: Usage { cpu: Duration::from_micros(end.cpu_micros), memory },
        }
    }
}
