//! Watches a command until its whole tree has ended: time, limits, signals and stops.

pub mod confinement;
pub mod limits;
pub mod signals;
mod terminal;

use std::collections::BTreeSet;
use std::os::fd::{AsFd, BorrowedFd};
use std::os::unix::process::ExitStatusExt;
use std::process::ExitStatus;
use std::time::{Duration, Instant};

use rustix::event::{PollFd, PollFlags, Timespec, poll};
use rustix::io::Errno;
use stockade_policy::Limits;

use self::signals::Signals;
use self::terminal::Terminal;
pub use self::terminal::TerminalUse;
use crate::error::Doing;
use crate::{Confinement, Ending, Error, Launch, Outcome, Role, Usage};

/// Between SIGTERM and SIGKILL.
const GRACE: Duration = Duration::from_secs(1);
/// Time for the other programs of a stopped job to put the terminal in order.
const SETTLE: Duration = Duration::from_millis(50);

/// Why [`Monitor::next`] returned.
#[derive(Debug)]
pub enum Event<const WATCHED: usize> {
    /// Which of the caller's descriptors can be read. None can if its time has come.
    Ready([bool; WATCHED]),
    /// Its first process has ended by itself, and others are left. They go on until they end, or
    /// until [`Monitor::kill_leftovers`].
    Exited(Outcome),
    /// The command and everything it started have ended.
    Ended(Outcome),
}

/// What has happened to the command's first process.
pub enum StatusChange {
    Stopped(i32),
    /// Others are left. Only Linux tells of that.
    #[cfg_attr(not(target_os = "linux"), allow(dead_code))]
    Exited(ExitStatus, Usage),
    /// The rest of its tree is gone too. It may have passed a limit that only the kernel saw.
    Ended(ExitStatus, Usage, Option<Ending>),
}

/// A command's tree, as one platform reaches it.
pub trait ProcessTree: Send {
    fn confinement(&mut self) -> &mut dyn Confinement;

    /// What it has used, and holds now.
    fn usage(&mut self) -> Usage;

    /// Readable when [`Self::read_status`] won't wait.
    fn status_fd(&self) -> BorrowedFd<'_>;

    /// Whether there is a status that the descriptor doesn't tell of.
    fn has_unread(&mut self) -> bool {
        false
    }

    fn read_status(&mut self) -> Result<StatusChange, Error>;

    /// Measures a tree that has run for `age`. Gives the limit that it has passed, and the time
    /// until the next check.
    fn check_limits(&mut self, limits: &Limits, age: Duration) -> (Option<Ending>, Duration);

    /// Passes on a signal that this process got.
    fn forward(&self, signal: i32, terminal_use: TerminalUse);

    /// Passes on one that the whole group of a caller in another process has got.
    fn forward_to_group(&self, signal: i32) {
        self.signal_all(signal);
    }

    fn signal_all(&self, signal: i32);

    fn leftovers(&self, _shell: &str) -> Vec<String> {
        Vec::new()
    }

    fn kill_all(&self) {
        self.signal_all(libc::SIGKILL);
    }

    /// Leaves the caller's process group.
    fn detach(&mut self) {}
}

/// The caller's signals and terminal, as far as they are the command's while it runs.
#[derive(Default)]
pub struct JobControl {
    pub signals: Option<Signals>,
    pub terminal: Option<Terminal>,
    pub terminal_use: TerminalUse,
}

impl JobControl {
    pub fn of(launch: &Launch<'_>) -> Result<Self, Error> {
        Ok(match launch.role {
            Role::Background => Self::default(),
            Role::OwnTerminal => Self { terminal_use: TerminalUse::Leader, ..Self::default() },
            Role::Foreground => {
                let terminal = Terminal::find(launch);
                let terminal_use = terminal
                    .as_ref()
                    .map_or(TerminalUse::Detached, |terminal| terminal.terminal_use);
                Self { signals: Some(Signals::catch()?), terminal, terminal_use }
            }
        })
    }
}

/// A command in its sandbox. Dropping it kills everything inside.
pub struct Monitor {
    /// Dropped first, so the command is gone when the signals and the terminal are given back.
    tree: Box<dyn ProcessTree>,
    job: JobControl,
    limits: Limits,
    started: Instant,
    next_check: Instant,
    /// When the next step of ending the command is due.
    deadline: Option<Instant>,
    ending: Option<Ending>,
    /// The first process's command line, if what is killed with it is to be named.
    pub shell: Option<String>,
    /// The command lines of what was killed with it.
    pub killed: Vec<String>,
    /// The caller's signals that have been passed on.
    forwarded: BTreeSet<i32>,
    /// Whether this process was itself told to stop.
    was_told_to_stop: bool,
    /// This process goes on after a stop, and the command will once the queues are empty. A stop
    /// that is still in them is over.
    is_resuming: bool,
}

impl Monitor {
    pub(crate) fn begin(
        tree: impl ProcessTree + 'static,
        limits: Limits,
        first_check: Duration,
        job: JobControl,
    ) -> Self {
        let started = Instant::now();
        Self {
            tree: Box::new(tree),
            job,
            limits,
            started,
            next_check: started + first_check,
            deadline: limits.timeout.and_then(|timeout| started.checked_add(timeout)),
            ending: None,
            shell: None,
            killed: Vec::new(),
            forwarded: BTreeSet::new(),
            was_told_to_stop: false,
            is_resuming: false,
        }
    }

    /// Its sandbox.
    pub fn confinement(&mut self) -> &mut dyn Confinement {
        self.tree.confinement()
    }

    /// How long the command has run.
    pub fn age(&self) -> Duration {
        self.started.elapsed()
    }

    /// That, and what its tree has used and holds now.
    pub fn usage(&mut self) -> (Duration, Usage) {
        (self.started.elapsed(), self.tree.usage())
    }

    /// Supervises until the command ends, one of `watched` can be read, or `until` comes.
    pub fn next<const WATCHED: usize>(
        &mut self,
        watched: [Option<BorrowedFd<'_>>; WATCHED],
        until: Option<Instant>,
    ) -> Result<Event<WATCHED>, Error> {
        loop {
            self.keep_time();
            let (has_unread, now) = (self.tree.has_unread(), Instant::now());
            let due = [self.deadline, until, (has_unread || self.is_resuming).then_some(now)];
            let wake = due.into_iter().flatten().fold(self.next_check, Instant::min);
            let pause = Timespec::try_from(wake.saturating_duration_since(now));
            let own = [Some(self.tree.status_fd()), self.job.signals.as_ref().map(AsFd::as_fd)];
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
            let (ready, [has_status, has_signal]) =
                (watched.map(&mut is_ready), own.map(&mut is_ready));
            if has_signal {
                self.forward_signals();
            }
            if has_unread || has_status {
                if let Some(event) = self.read_status()? {
                    return Ok(event);
                }
            } else if std::mem::take(&mut self.is_resuming) {
                self.tree.signal_all(libc::SIGCONT);
            }
            if ready.contains(&true) || until.is_some_and(|until| until <= Instant::now()) {
                return Ok(Event::Ready(ready));
            }
        }
    }

    /// Starts ending the whole tree: SIGTERM, a short grace, SIGKILL.
    pub fn cancel(&mut self) {
        self.end(Ending::Cancelled);
    }

    /// Signals every process.
    pub fn signal(&self, signal: i32) {
        self.tree.signal_all(signal);
    }

    /// The command lines of what is left after [`Event::Exited`], without their children. A subshell,
    /// whose line is the start of `shell`, gives way to what it runs.
    pub fn leftovers(&self, shell: &str) -> Vec<String> {
        self.tree.leftovers(shell)
    }

    /// Whether the first process has died of a signal that the caller was sent.
    pub fn was_interrupted(&self, outcome: &Outcome) -> bool {
        outcome.status.signal().is_some_and(|signal| self.forwarded.contains(&signal))
    }

    /// Ends what is left at once.
    pub fn kill_leftovers(&self) {
        self.tree.kill_all();
    }

    /// Takes what is left for a command that starts now, with no timeout, and with neither the
    /// caller's signals nor its terminal.
    pub fn detach(&mut self) {
        self.tree.detach();
        if let Some(terminal) = &self.job.terminal {
            terminal.take_back();
        }
        (self.job, self.deadline, self.started) = (JobControl::default(), None, Instant::now());
    }

    /// Gives the caller its signals and its terminal back, once the command has ended.
    pub fn release_caller(&mut self) {
        self.job = JobControl::default();
    }

    /// Whether Stockade has begun to end it.
    pub fn is_ending(&self) -> bool {
        self.ending.is_some()
    }

    fn end(&mut self, ending: Ending) {
        if let Some(shell) = self.shell.take() {
            self.killed = self.tree.leftovers(&shell);
            self.killed.retain(|line| !shell.starts_with(line));
        }
        if !matches!(ending, Ending::TimedOut | Ending::Cancelled) {
            self.tree.kill_all();
        } else if self.ending.is_none() {
            self.tree.signal_all(libc::SIGTERM);
            self.tree.signal_all(libc::SIGCONT);
            self.deadline = Some(Instant::now() + GRACE);
        }
        self.ending.get_or_insert(ending);
    }

    fn keep_time(&mut self) {
        let now = Instant::now();
        if self.deadline.take_if(|deadline| *deadline <= now).is_some() {
            match self.ending {
                None => self.end(Ending::TimedOut),
                Some(_) => self.tree.kill_all(),
            }
        }
        if self.next_check <= now {
            let (passed, pause) = self.tree.check_limits(&self.limits, now - self.started);
            if let Some(ending) = passed {
                self.end(ending);
            }
            self.next_check = now + pause;
        }
    }

    fn forward_signals(&mut self) {
        for queued in self.job.signals.iter().flat_map(Signals::take) {
            let (signal, is_for_group) =
                (queued & !Signals::FOR_GROUP, queued & Signals::FOR_GROUP != 0);
            let is_stop = matches!(signal, libc::SIGTSTP | libc::SIGTTIN | libc::SIGTTOU);
            if !(self.is_resuming && (is_stop || signal == libc::SIGCONT)) {
                self.was_told_to_stop |= is_stop;
                self.forwarded.insert(signal);
                match is_for_group {
                    true => self.tree.forward_to_group(signal),
                    false => self.tree.forward(signal, self.job.terminal_use),
                }
            }
        }
    }

    fn read_status<const WATCHED: usize>(&mut self) -> Result<Option<Event<WATCHED>>, Error> {
        let recover = |was_cut_short| {
            if let Some(terminal) = &self.job.terminal {
                terminal.recover(was_cut_short);
            }
        };
        match self.tree.read_status().inspect_err(|_| recover(true))? {
            StatusChange::Stopped(_) if self.is_resuming => Ok(None),
            StatusChange::Stopped(signal) => {
                self.follow_stop(signal);
                Ok(None)
            }
            StatusChange::Exited(..) if self.ending.is_some() => Ok(None),
            StatusChange::Exited(status, usage) => {
                let duration = self.started.elapsed();
                Ok(Some(Event::Exited(Outcome { status, ending: None, duration, usage })))
            }
            StatusChange::Ended(status, usage, passed) => {
                recover(status.signal().is_some());
                let ending = self.ending.or(passed);
                let duration = self.started.elapsed();
                Ok(Some(Event::Ended(Outcome { status, ending, duration, usage })))
            }
        }
    }

    /// Stops with the command, so that the user's shell sees a stopped job. A command with no
    /// terminal that stops itself is not followed: that would suspend its timeout.
    fn follow_stop(&mut self, signal: i32) {
        self.forward_signals();
        let (was_told, terminal_use) =
            (std::mem::take(&mut self.was_told_to_stop), self.job.terminal_use);
        let is_job_control = terminal_use == TerminalUse::Foreground
            || terminal_use == TerminalUse::Shared && signal != libc::SIGSTOP;
        let Some(signals) = self.job.signals.as_ref().filter(|_| was_told || is_job_control) else {
            return;
        };
        let needs_terminal = matches!(signal, libc::SIGTTIN | libc::SIGTTOU);
        if self.job.terminal.as_mut().is_some_and(|terminal| terminal.on_stop(needs_terminal)) {
            return self.tree.signal_all(libc::SIGCONT);
        }
        // Nothing may run while nobody watches it.
        std::thread::sleep(SETTLE);
        self.tree.signal_all(libc::SIGSTOP);
        signals.stop(signal, !was_told);
        self.job.terminal.as_ref().map(Terminal::lend);
        self.is_resuming = true;
    }
}
