//! A started command's tree, which is known by its marks and by its first process's group.

use std::io::{self, PipeReader, Read, Write};
use std::os::fd::{AsFd, BorrowedFd};
use std::os::unix::process::ExitStatusExt;
use std::process::ExitStatus;
use std::sync::mpsc::{self, Receiver};
use std::time::{Duration, Instant};

use rustix::io::{Errno, retry_on_intr};
use rustix::process::{Pid, Signal, kill_process, kill_process_group};
use stockade_policy::{IsolationLevel, Limits, Policy};

use super::backend::BuiltSandbox;
use super::darwin;
use super::spawn::{Owned, Suspended};
use super::tree::{self, Marks};
use crate::error::Doing;
use crate::monitor::signals::FROM_TERMINAL;
use crate::monitor::{JobControl, Monitor, ProcessTree, StatusChange, TerminalUse, limits};
use crate::{Confinement, Ending, Error, Launch, PrivateFiles, Usage, with_signals_blocked};

/// Between two checks of the tree, with a limit and without.
const CHECK_EVERY: (Duration, Duration) = (Duration::from_millis(25), Duration::from_millis(250));
const WAIT: &str = "wait for the command";

/// A stop or the end of the first process, with what it used.
type Change = io::Result<(ExitStatus, Usage)>;

pub struct MarkedTree {
    /// `None` once it has been reaped, when its number may pass to another.
    first: Option<Pid>,
    marks: Marks,
    /// Has a byte for each of `changes`.
    status_fd: PipeReader,
    changes: Receiver<Change>,
    watchdog: Option<Owned>,
    peak: Usage,
    missing: Vec<&'static str>,
    sandbox: BuiltSandbox,
}

impl MarkedTree {
    pub fn launch(sandbox: BuiltSandbox, launch: &Launch<'_>) -> Result<Monitor, Error> {
        let job = JobControl::of(launch)?;
        let (marks, limits) = (sandbox.marks.clone(), launch.limits);
        let suspended = Suspended::new(
            &sandbox.profile,
            &marks,
            launch,
            job.terminal_use,
            job.signals.as_ref(),
        )?;

        if limits.millicores.or(limits.disk).is_some() || limits.cpu_time.is_some() {
            let cause = io::Error::other("macOS can't hold a command to a CPU or a disk limit");
            return Err(Error::new("enforce the limits", cause).remedy("leave them out"));
        }
        let mut missing = sandbox.missing.clone();
        // It rests on a call that Apple doesn't document.
        if !marks.members().contains(&suspended.pid) {
            if limits.memory.or(limits.processes).is_some() {
                let cause =
                    io::Error::other("this macOS doesn't tell which processes are the command's");
                return Err(Error::new("enforce the limits", cause).remedy("leave them out"));
            }
            missing.push("ending processes that leave their group");
        }
        let (pid, watchdog) = (suspended.pid, suspended.watchdog()?);
        let ((status_fd, mut status_writer), (sender, changes)) =
            (io::pipe().doing(WAIT)?, mpsc::channel());
        let (release, is_released) = mpsc::channel();
        let report = move || {
            let mut goes_on = is_released.recv().is_ok();
            while goes_on {
                let change = wait(pid);
                goes_on =
                    change.as_ref().is_ok_and(|(status, _)| status.stopped_signal().is_some());
                let _ = sender.send(change).map(|()| status_writer.write_all(&[0]));
            }
        };
        with_signals_blocked(|| {
            std::thread::Builder::new().name("stockade-wait".into()).spawn(report)
        })
        .doing(WAIT)?;
        if let (Some(terminal), TerminalUse::Foreground) = (&job.terminal, job.terminal_use) {
            terminal.give(pid);
        }
        suspended.release();
        let _ = release.send(());
        let (first, watchdog, peak) = (Some(pid), Some(watchdog), Usage::default());
        let marked =
            MarkedTree { first, marks, status_fd, changes, watchdog, peak, missing, sandbox };
        Ok(Monitor::begin(marked, limits, CHECK_EVERY.0, job))
    }

    /// Signals the first process, with its group if it leads one.
    fn signal_group(&self, signal: Signal) {
        let _ = self
            .first
            .map(|pid| kill_process_group(pid, signal).or_else(|_| kill_process(pid, signal)));
    }

    fn measure(&mut self) -> (u64, Usage) {
        let members = self.marks.members();
        let usage = tree::usage(&members);
        self.peak = larger(self.peak, usage);
        (members.len() as u64, usage)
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
}

impl ProcessTree for MarkedTree {
    fn confinement(&mut self) -> &mut dyn Confinement {
        self
    }

    fn usage(&mut self) -> Usage {
        self.measure().1
    }

    fn status_fd(&self) -> BorrowedFd<'_> {
        self.status_fd.as_fd()
    }

    fn read_status(&mut self) -> Result<StatusChange, Error> {
        let _ = self.status_fd.read_exact(&mut [0]);
        let change = self.changes.recv().unwrap_or(Err(Errno::CHILD.into()));
        if let Some(signal) = change.as_ref().ok().and_then(|(status, _)| status.stopped_signal()) {
            return Ok(StatusChange::Stopped(signal));
        }
        let is_gone = self.kill_rest();
        let (status, usage) = change.doing(WAIT)?;
        if !is_gone {
            return Err(Error::new("end all of the command's processes", Errno::TIMEDOUT));
        }
        Ok(StatusChange::Ended(status, larger(self.peak, usage), None))
    }

    fn check_limits(&mut self, limits: &Limits, _: Duration) -> (Option<Ending>, Duration) {
        let (started, (most, memory)) = (Instant::now(), limits::of(limits));
        let (count, usage) = self.measure();
        let passed = (count > most).then_some(Ending::Processes);
        let is_limited = limits.memory.or(limits.processes).is_some();
        let pause = if is_limited { CHECK_EVERY.0 } else { CHECK_EVERY.1 };
        // Looking takes a bounded share of one core, however many processes the user has.
        let pause = pause.max(started.elapsed() * 10);
        (passed.or((usage.memory > memory).then_some(Ending::Memory)), pause)
    }

    fn forward(&self, number: i32, terminal_use: TerminalUse) {
        let Some(signal) = Signal::from_named_raw(number) else { return };
        match FROM_TERMINAL.contains(&number) {
            // In this process's own group, the command has had it already.
            true if terminal_use == TerminalUse::Shared => {}
            false if number != libc::SIGCONT => _ = self.first.map(|pid| kill_process(pid, signal)),
            _ => self.signal_group(signal),
        }
    }

    fn signal_all(&self, number: i32) {
        let Some(signal) = Signal::from_named_raw(number) else { return };
        if !self.marks.signal(signal) {
            self.signal_group(signal);
        }
        if signal == Signal::KILL {
            self.kill_first();
        }
    }
}

impl Confinement for MarkedTree {
    fn isolation(&self) -> (IsolationLevel, Vec<String>) {
        (IsolationLevel::Basic, self.missing.iter().map(|&gap| gap.into()).collect())
    }

    /// The waiting thread reaps the first process. Waiting for that could take for ever: on macOS
    /// a process that exits waits for its terminal's output to be read.
    fn kill(&mut self) {
        if self.first.is_some() {
            self.kill_first();
            self.kill_rest();
        }
    }

    fn private_files(&mut self, policy: &Policy) -> PrivateFiles {
        let home = &self.sandbox.home;
        PrivateFiles {
            discarded: home.written(&policy.files),
            prefix: Some(home.root.clone()),
            ..PrivateFiles::default()
        }
    }
}

impl Drop for MarkedTree {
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
