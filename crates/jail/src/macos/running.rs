//! Watches a command until its whole tree has ended: time, limits, signals and stops.

use std::io::{self, PipeReader, Read, Write};
use std::os::fd::{AsFd, BorrowedFd};
use std::os::unix::process::ExitStatusExt;
use std::path::Path;
use std::process::ExitStatus;
use std::sync::mpsc::{self, Receiver};
use std::time::{Duration, Instant};

use rustix::event::{PollFd, PollFlags, Timespec, poll};
use rustix::io::{Errno, retry_on_intr};
use rustix::process::{Pid, Signal, kill_process, kill_process_group};
use stockade_policy::files::Effect;
use stockade_policy::{IsolationLevel, Kind, Limits, Policy};

use super::darwin;
use super::enclosure::Quarters;
use super::signals::{Signals, with_signals_blocked};
use super::spawn::{Held, Owned};
use super::tree::{self, Marks};
use crate::backend::{Event, Process, Remains, WATCHED};
use crate::error::Doing;
use crate::terminal::{Seat, Terminal};
use crate::{Ending, Error, Launch, Outcome, Role, Usage};

/// Between SIGTERM and SIGKILL.
const GRACE: Duration = Duration::from_secs(1);
/// Between two looks at the tree, with a limit and without.
const LOOK_EVERY: (Duration, Duration) = (Duration::from_millis(25), Duration::from_millis(250));
/// A terminal sends these to its whole foreground group.
const FROM_TERMINAL: [i32; 6] =
    [libc::SIGINT, libc::SIGQUIT, libc::SIGWINCH, libc::SIGTSTP, libc::SIGTTIN, libc::SIGTTOU];
const WAIT: &str = "wait for the command";

/// A stop or the end of the first process, with what it used.
type Change = io::Result<(ExitStatus, Usage)>;

pub struct Running {
    /// `None` once it has been reaped, when its number may pass to another.
    first: Option<Pid>,
    marks: Marks,
    /// Has a byte for each of `changes`.
    bell: PipeReader,
    changes: Receiver<Change>,
    watchdog: Option<Owned>,
    signals: Option<Signals>,
    terminal: Option<Terminal>,
    limits: Limits,
    started: Instant,
    next_look: Instant,
    /// When the next step of ending the command is due.
    deadline: Option<Instant>,
    ending: Option<Ending>,
    peak: Usage,
    /// Whether this process was itself told to stop.
    was_told_to_stop: bool,
    missing: Vec<&'static str>,
    quarters: Quarters,
}

impl Running {
    pub fn start(quarters: Quarters, launch: &Launch<'_>) -> Result<Self, Error> {
        let is_foreground = launch.role == Role::Foreground;
        let terminal = is_foreground.then(|| Terminal::find(launch)).flatten();
        let alone = if launch.role == Role::OwnTerminal { Seat::Leader } else { Seat::Detached };
        let seat = terminal.as_ref().map_or(alone, |terminal| terminal.seat);
        let signals = is_foreground.then(Signals::catch).transpose()?;
        let (marks, limits) = (quarters.marks.clone(), launch.limits);
        let held = Held::new(&quarters.profile, &marks, launch, seat)?;

        let mut missing = quarters.missing.clone();
        // It rests on a call that Apple doesn't document.
        if !marks.members().contains(&held.pid) {
            if limits.memory.or(limits.processes).is_some() {
                let cause =
                    io::Error::other("this macOS doesn't tell which processes are the command's");
                return Err(Error::new("enforce the limits", cause).remedy("leave them out"));
            }
            missing.push("ending processes that leave their group");
        }
        let (pid, watchdog) = (held.pid, held.watchdog()?);
        let ((bell, mut ringer), (sender, changes)) = (io::pipe().doing(WAIT)?, mpsc::channel());
        let (release, is_released) = mpsc::channel();
        let report = move || {
            let mut goes_on = is_released.recv().is_ok();
            while goes_on {
                let change = wait(pid);
                goes_on =
                    change.as_ref().is_ok_and(|(status, _)| status.stopped_signal().is_some());
                let _ = sender.send(change).map(|()| ringer.write_all(&[0]));
            }
        };
        with_signals_blocked(|| {
            std::thread::Builder::new().name("stockade-wait".into()).spawn(report)
        })
        .doing(WAIT)?;
        terminal
            .iter()
            .filter(|_| seat == Seat::Foreground)
            .for_each(|terminal| terminal.give(pid));
        held.release();
        let _ = release.send(());
        let started = Instant::now();
        Ok(Self {
            first: Some(pid),
            marks,
            bell,
            changes,
            watchdog: Some(watchdog),
            signals,
            terminal,
            limits,
            started,
            next_look: started + LOOK_EVERY.0,
            deadline: limits.timeout.and_then(|timeout| started.checked_add(timeout)),
            ending: None,
            peak: Usage::default(),
            was_told_to_stop: false,
            missing,
            quarters,
        })
    }

    fn seat(&self) -> Seat {
        self.terminal.as_ref().map_or(Seat::Detached, |terminal| terminal.seat)
    }

    /// Signals the first process, with its group if it leads one.
    fn signal_group(&self, signal: Signal) {
        let _ = self
            .first
            .map(|pid| kill_process_group(pid, signal).or_else(|_| kill_process(pid, signal)));
    }

    fn signal_all(&self, signal: Signal) {
        if !self.marks.signal(signal) {
            self.signal_group(signal);
        }
    }

    fn end(&mut self, ending: Ending) {
        if !matches!(ending, Ending::TimedOut | Ending::Cancelled) {
            self.signal_all(Signal::KILL);
        } else if self.ending.is_none() {
            self.signal_all(Signal::TERM);
            self.signal_all(Signal::CONT);
            self.deadline = Some(Instant::now() + GRACE);
        }
        self.ending.get_or_insert(ending);
    }

    fn keep_time(&mut self) {
        let now = Instant::now();
        if self.deadline.take_if(|deadline| *deadline <= now).is_some() {
            match self.ending {
                None => self.end(Ending::TimedOut),
                Some(_) => self.kill_first(),
            }
        }
        if self.next_look <= now {
            let (count, usage) = self.look();
            let Limits { memory, processes, .. } = self.limits;
            let (most_processes, most_memory) = crate::ceilings::of(&self.limits);
            if count > most_processes {
                self.end(Ending::Processes);
            } else if usage.memory > most_memory {
                self.end(Ending::Memory);
            }
            let pause = if memory.or(processes).is_some() { LOOK_EVERY.0 } else { LOOK_EVERY.1 };
            // Looking takes a bounded share of one core, however many processes the user has.
            self.next_look = now + pause.max(now.elapsed() * 10);
        }
    }

    fn look(&mut self) -> (u64, Usage) {
        let members = self.marks.members();
        let usage = tree::usage(&members);
        self.peak = larger(self.peak, usage);
        (members.len() as u64, usage)
    }

    fn forward_signals(&mut self) {
        for number in self.signals.iter().flat_map(Signals::take) {
            self.was_told_to_stop |=
                matches!(number, libc::SIGTSTP | libc::SIGTTIN | libc::SIGTTOU);
            let Some(signal) = Signal::from_named_raw(number) else { continue };
            match FROM_TERMINAL.contains(&number) {
                // In this process's own group, the command has had it already.
                true if self.seat() == Seat::Shared => {}
                false if number != libc::SIGCONT => {
                    _ = self.first.map(|pid| kill_process(pid, signal))
                }
                _ => self.signal_group(signal),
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
        if !self.terminal.as_mut().is_some_and(|terminal| terminal.on_stop(needs_terminal)) {
            // Nothing may run while nobody watches it.
            self.signal_all(Signal::STOP);
            signals.stop(signal, !was_told);
            self.terminal.as_ref().map(Terminal::lend);
        }
        self.signal_all(Signal::CONT);
    }

    fn kill_first(&self) {
        self.signal_group(Signal::KILL);
        // It may have joined another group.
        let _ = self.first.map(|pid| kill_process(pid, Signal::KILL));
    }

    /// The first process has been reaped. Says whether all the rest are gone.
    fn kill_rest(&mut self) -> bool {
        // A number is not given out again while it names a group.
        let _ = self.first.take().map(|group| kill_process_group(group, Signal::KILL));
        self.watchdog = None;
        self.marks.kill_all()
    }

    fn hear(&mut self) -> Result<Option<Outcome>, Error> {
        let _ = self.bell.read_exact(&mut [0]);
        let change = self.changes.recv().unwrap_or(Err(Errno::CHILD.into()));
        if let Some(signal) = change.as_ref().ok().and_then(|(status, _)| status.stopped_signal()) {
            self.follow_stop(signal);
            return Ok(None);
        }
        let (duration, is_gone) = (self.started.elapsed(), self.kill_rest());
        let (status, usage) = change.doing(WAIT)?;
        self.terminal.iter().for_each(|terminal| terminal.recover(status.signal().is_some()));
        if !is_gone {
            return Err(Error::new("end all of the command's processes", Errno::TIMEDOUT));
        }
        Ok(Some(Outcome { status, ending: self.ending, duration, usage: larger(self.peak, usage) }))
    }
}

impl Process for Running {
    fn isolation(&self) -> (IsolationLevel, Vec<String>) {
        (IsolationLevel::Basic, self.missing.iter().map(|&gap| gap.into()).collect())
    }

    fn next(
        &mut self,
        watched: [Option<BorrowedFd<'_>>; WATCHED],
        until: Option<Instant>,
    ) -> Result<Event, Error> {
        loop {
            self.keep_time();
            let wake =
                [self.deadline, until].into_iter().flatten().fold(self.next_look, Instant::min);
            let pause = wake.saturating_duration_since(Instant::now());
            let own = [Some(self.bell.as_fd()), self.signals.as_ref().map(AsFd::as_fd)];
            let all = watched.into_iter().chain(own).flatten();
            let mut fds: Vec<_> =
                all.map(|fd| PollFd::from_borrowed_fd(fd, PollFlags::IN)).collect();
            match poll(&mut fds, Timespec::try_from(pause).ok().as_ref()) {
                Err(Errno::INTR) => continue,
                other => other.doing(WAIT)?,
            };
            let mut polled = fds.iter().map(|fd| !fd.revents().is_empty());
            let mut is_ready =
                |fd: Option<BorrowedFd<'_>>| fd.and_then(|_| polled.next()) == Some(true);
            let (ready, [has_change, has_signal]) =
                (watched.map(&mut is_ready), own.map(&mut is_ready));
            if has_signal {
                self.forward_signals();
            }
            if has_change && let Some(outcome) = self.hear()? {
                return Ok(Event::Ended(outcome));
            }
            if ready.contains(&true) || until.is_some_and(|until| until <= Instant::now()) {
                return Ok(Event::Ready(ready));
            }
        }
    }

    fn usage(&mut self) -> (Duration, Usage) {
        (self.started.elapsed(), self.look().1)
    }

    fn cancel(&mut self) {
        self.end(Ending::Cancelled);
    }

    /// The waiting thread reaps the first process. Waiting for that could take for ever: on macOS
    /// a process that exits waits for its terminal's output to be read.
    fn kill(&mut self) {
        if self.first.is_some() {
            self.kill_first();
            self.kill_rest();
        }
    }

    fn reapply(&mut self, _: &Path, _: &Effect, _: Kind) -> Result<(), Error> {
        // A rule holds for its path, whichever file has it.
        Ok(())
    }

    fn remains(&mut self, policy: &Policy) -> Remains {
        let home = &self.quarters.home;
        Remains {
            discarded: home.written(&policy.files),
            prefix: Some(home.root.clone()),
            ..Remains::default()
        }
    }
}

impl Drop for Running {
    fn drop(&mut self) {
        self.kill();
    }
}

fn larger(one: Usage, other: Usage) -> Usage {
    Usage { cpu: one.cpu.max(other.cpu), memory: one.memory.max(other.memory) }
}

fn wait(process: Pid) -> Change {
    // SAFETY: all zeros is a valid value of this C struct.
    let (mut status, mut used): (_, libc::rusage) = (0, unsafe { std::mem::zeroed() });
    retry_on_intr(|| {
        // SAFETY: both pointers lead to values of the types that it fills.
        match unsafe {
            libc::wait4(process.as_raw_nonzero().get(), &mut status, libc::WUNTRACED, &mut used)
        } {
            -1 => Err(Errno::from_io_error(&io::Error::last_os_error()).unwrap_or(Errno::CHILD)),
            _ => Ok(()),
        }
    })?;
    let time = |it: libc::timeval| {
        Duration::from_secs(it.tv_sec as u64) + Duration::from_micros(it.tv_usec as u64)
    };
    let memory = used.ru_maxrss as u64 * darwin::RSS_UNIT;
    Ok((
        ExitStatus::from_raw(status),
        Usage { cpu: time(used.ru_utime) + time(used.ru_stime), memory },
    ))
}
