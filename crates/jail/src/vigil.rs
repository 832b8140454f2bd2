//! Watches a command until its whole tree has ended: time, limits, signals and stops.

use std::os::fd::{AsFd, BorrowedFd};
use std::os::unix::process::ExitStatusExt;
use std::process::ExitStatus;
use std::time::{Duration, Instant};

use rustix::event::{PollFd, PollFlags, Timespec, poll};
use rustix::io::Errno;
use stockade_policy::Limits;

use crate::backend::{Event, WATCHED};
use crate::error::Doing;
use crate::signals::Signals;
use crate::terminal::{Seat, Terminal};
use crate::{Ending, Error, Outcome, Usage};

/// Between SIGTERM and SIGKILL.
const GRACE: Duration = Duration::from_secs(1);
/// Time for the other programs of a stopped job to put the terminal in order.
const SETTLE: Duration = Duration::from_millis(50);

/// What has happened to the command's first process.
pub enum News {
    Stopped(i32),
    /// The rest of its tree is gone too. It may have passed a limit that only the kernel saw.
    Ended(ExitStatus, Usage, Option<Ending>),
}

/// A command's tree, as one platform reaches it.
pub trait Ward {
    /// Readable when [`Self::hear`] won't wait.
    fn bell(&self) -> BorrowedFd<'_>;

    /// Whether there is news that the bell doesn't tell of.
    fn has_unread(&mut self) -> bool {
        false
    }

    fn hear(&mut self) -> Result<News, Error>;

    /// Measures a tree that has run for `age`. Gives the limit that it has passed, and the time
    /// until the next look.
    fn look(&mut self, limits: &Limits, age: Duration) -> (Option<Ending>, Duration);

    /// Passes on a signal that this process got.
    fn forward(&self, signal: i32, seat: Seat);

    fn signal_all(&self, signal: i32);

    /// Asks every process to end.
    fn terminate(&self) {
        self.signal_all(libc::SIGTERM);
        self.signal_all(libc::SIGCONT);
    }
}

pub struct Vigil<W> {
    /// Dropped first, so the command is gone when the signals and the terminal are given back.
    pub ward: W,
    signals: Option<Signals>,
    terminal: Option<Terminal>,
    limits: Limits,
    started: Instant,
    next_look: Instant,
    /// When the next step of ending the command is due.
    deadline: Option<Instant>,
    ending: Option<Ending>,
    /// Whether this process was itself told to stop.
    was_told_to_stop: bool,
    /// This process goes on after a stop, and the command will once the queues are empty. A stop
    /// that is still in them is over.
    is_resuming: bool,
}

impl<W: Ward> Vigil<W> {
    pub fn begin(
        ward: W,
        limits: Limits,
        first_look: Duration,
        signals: Option<Signals>,
        terminal: Option<Terminal>,
    ) -> Self {
        let started = Instant::now();
        Self {
            ward,
            signals,
            terminal,
            limits,
            started,
            next_look: started + first_look,
            deadline: limits.timeout.and_then(|timeout| started.checked_add(timeout)),
            ending: None,
            was_told_to_stop: false,
            is_resuming: false,
        }
    }

    pub fn age(&self) -> Duration {
        self.started.elapsed()
    }

    /// Supervises until the command ends, one of `watched` can be read, or `until` comes.
    pub fn next(
        &mut self,
        watched: [Option<BorrowedFd<'_>>; WATCHED],
        until: Option<Instant>,
    ) -> Result<Event, Error> {
        loop {
            self.keep_time();
            let (has_unread, now) = (self.ward.has_unread(), Instant::now());
            let due = [self.deadline, until, (has_unread || self.is_resuming).then_some(now)];
            let wake = due.into_iter().flatten().fold(self.next_look, Instant::min);
            let pause = Timespec::try_from(wake.saturating_duration_since(now));
            let own = [Some(self.ward.bell()), self.signals.as_ref().map(AsFd::as_fd)];
            let all = watched.into_iter().chain(own).flatten();
            let mut fds: Vec<_> =
                all.map(|fd| PollFd::from_borrowed_fd(fd, PollFlags::IN)).collect();
            match poll(&mut fds, pause.ok().as_ref()) {
                Err(Errno::INTR) => continue,
                other => other.doing("wait for the command")?,
            };
            let mut polled = fds.iter().map(|fd| !fd.revents().is_empty());
            let mut is_ready =
                |fd: Option<BorrowedFd<'_>>| fd.and_then(|_| polled.next()) == Some(true);
            let (ready, [has_rung, has_signal]) =
                (watched.map(&mut is_ready), own.map(&mut is_ready));
            if has_signal {
                self.forward_signals();
            }
            if has_unread || has_rung {
                if let Some(outcome) = self.hear()? {
                    return Ok(Event::Ended(outcome));
                }
            } else if std::mem::take(&mut self.is_resuming) {
                self.ward.signal_all(libc::SIGCONT);
            }
            if ready.contains(&true) || until.is_some_and(|until| until <= Instant::now()) {
                return Ok(Event::Ready(ready));
            }
        }
    }

    /// Ends the whole tree: SIGTERM, a short grace, SIGKILL.
    pub fn cancel(&mut self) {
        self.end(Ending::Cancelled);
    }

    fn end(&mut self, ending: Ending) {
        if !matches!(ending, Ending::TimedOut | Ending::Cancelled) {
            self.ward.signal_all(libc::SIGKILL);
        } else if self.ending.is_none() {
            self.ward.terminate();
            self.deadline = Some(Instant::now() + GRACE);
        }
        self.ending.get_or_insert(ending);
    }

    fn keep_time(&mut self) {
        let now = Instant::now();
        if self.deadline.take_if(|deadline| *deadline <= now).is_some() {
            match self.ending {
                None => self.end(Ending::TimedOut),
                Some(_) => self.ward.signal_all(libc::SIGKILL),
            }
        }
        if self.next_look <= now {
            let (passed, pause) = self.ward.look(&self.limits, now - self.started);
            passed.into_iter().for_each(|ending| self.end(ending));
            self.next_look = now + pause;
        }
    }

    fn seat(&self) -> Seat {
        self.terminal.as_ref().map_or(Seat::Detached, |terminal| terminal.seat)
    }

    fn forward_signals(&mut self) {
        for signal in self.signals.iter().flat_map(Signals::take) {
            let is_stop = matches!(signal, libc::SIGTSTP | libc::SIGTTIN | libc::SIGTTOU);
            if !(self.is_resuming && (is_stop || signal == libc::SIGCONT)) {
                self.was_told_to_stop |= is_stop;
                self.ward.forward(signal, self.seat());
            }
        }
    }

    fn hear(&mut self) -> Result<Option<Outcome>, Error> {
        let recover = |was_cut_short| self.terminal.iter().for_each(|it| it.recover(was_cut_short));
        match self.ward.hear().inspect_err(|_| recover(true))? {
            News::Stopped(_) if self.is_resuming => Ok(None),
            News::Stopped(signal) => {
                self.follow_stop(signal);
                Ok(None)
            }
            News::Ended(status, usage, passed) => {
                recover(status.signal().is_some());
                let ending = self.ending.or(passed);
                Ok(Some(Outcome { status, ending, duration: self.age(), usage }))
            }
        }
    }

    /// Stops with the command, so that the user's shell sees a stopped job. A command with no
    /// terminal that stops itself is not followed: that would suspend its timeout.
    fn follow_stop(&mut self, signal: i32) {
        self.forward_signals();
        let (was_told, seat) = (std::mem::take(&mut self.was_told_to_stop), self.seat());
        let is_job_control =
            seat == Seat::Foreground || seat == Seat::Shared && signal != libc::SIGSTOP;
        let Some(signals) = self.signals.as_ref().filter(|_| was_told || is_job_control) else {
            return;
        };
        let needs_terminal = matches!(signal, libc::SIGTTIN | libc::SIGTTOU);
        if self.terminal.as_mut().is_some_and(|terminal| terminal.on_stop(needs_terminal)) {
            return self.ward.signal_all(libc::SIGCONT);
        }
        // Nothing may run while nobody watches it.
        std::thread::sleep(SETTLE);
        self.ward.signal_all(libc::SIGSTOP);
        signals.stop(signal, !was_told);
        self.terminal.as_ref().map(Terminal::lend);
        self.is_resuming = true;
    }
}
