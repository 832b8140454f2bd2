//! A back end that leaves the confining to another program, and supervises that.

use std::io::{self, PipeReader};
use std::os::fd::{AsFd, BorrowedFd, OwnedFd};
use std::os::unix::process::CommandExt;
use std::path::Path;
use std::process::{Child, Command};
use std::sync::Arc;
use std::time::{Duration, Instant};

use rustix::event::{PollFd, PollFlags, Timespec, poll};
use rustix::io::{Errno, retry_on_intr};
use rustix::process::{Pid, Signal, WaitId, WaitIdOptions, kill_process_group, waitid};
use stockade_policy::files::Effect;
use stockade_policy::{IsolationLevel, Kind, Policy};

use crate::backend::{
    Backend, Enclosure, Event, Grounds, Network, Process, Remains, Site, WATCHED,
};
use crate::error::Doing;
use crate::{Ending, Error, Launch, Observer, Outcome, Role, Usage};

/// Between SIGTERM and SIGKILL.
const GRACE: Duration = Duration::from_secs(1);

/// A program that runs a command confined, and what it holds of the policy.
pub struct Wrapping {
    /// It gets the command's stdio, and a process group of its own.
    pub command: Command,
    /// The level to report.
    pub level: IsolationLevel,
    /// What it leaves open.
    pub missing: Vec<String>,
}

type Wrap = dyn Fn(&Policy, &Launch<'_>) -> Result<Wrapping, String> + Send + Sync;

/// Asks a function how to run each command.
#[derive(Clone)]
pub struct Wrapper(pub Arc<Wrap>);

impl std::fmt::Debug for Wrapper {
    fn fmt(&self, out: &mut std::fmt::Formatter<'_>) -> std::fmt::Result {
        out.write_str("Wrapper")
    }
}

fn unsupported(step: &str) -> Error {
    Error::new(step, io::Error::other("only the built-in back ends can"))
}

impl Backend for Wrapper {
    fn open(&self, _: bool) -> Result<Box<dyn Enclosure>, Error> {
        Grounds::open(self)
    }

    fn found(&self, _: bool, _: &Path) -> Result<Box<dyn Grounds>, Error> {
        Ok(Box::new(self.clone()))
    }

    fn adopt(&self, _: Vec<OwnedFd>, _: bool, _: &Path) -> Result<Box<dyn Grounds>, Error> {
        Err(unsupported("join a named session"))
    }
}

impl Grounds for Wrapper {
    fn open(&self) -> Result<Box<dyn Enclosure>, Error> {
        Ok(Box::new(Waiting { wrapper: self.clone(), policy: None }))
    }

    fn network(&self) -> Option<Arc<dyn Network>> {
        None
    }

    fn tmp(&self) -> Option<BorrowedFd<'_>> {
        None
    }

    fn descriptors(&self) -> Vec<BorrowedFd<'_>> {
        Vec::new()
    }
}

struct Waiting {
    wrapper: Wrapper,
    policy: Option<Policy>,
}

impl Enclosure for Waiting {
    fn keep_caches(&mut self, layers: &Path) -> Result<(), Error> {
        // Nothing is kept there, but the state folder must exist to be hidden.
        let mut builder = std::fs::DirBuilder::new();
        std::os::unix::fs::DirBuilderExt::mode(&mut builder, 0o700);
        builder.recursive(true).create(layers).doing("create the state folder")
    }

    fn build(&mut self, policy: &mut Policy, _: &Site<'_>) -> Result<(), Error> {
        if !policy.direct_network && !policy.network.is_closed() {
            return self.network().map(drop);
        }
        self.policy = Some(policy.clone());
        Ok(())
    }

    fn network(&mut self) -> Result<Arc<dyn Network>, Error> {
        Err(unsupported("grant hosts or ports"))
    }

    fn start(
        self: Box<Self>,
        launch: &Launch<'_>,
        observer: Option<Observer>,
    ) -> Result<Box<dyn Process>, Error> {
        const START: &str = "start the back end's program";
        let policy = self.policy.ok_or(Errno::INVAL).doing("start a sandbox without a policy")?;
        let limits = launch.limits;
        for (is_wanted, step) in [
            (observer.is_some(), "trace the command"),
            (launch.role != Role::Apart, "give the command a terminal"),
            (limits.memory.or(limits.processes).is_some(), "limit memory or processes"),
        ] {
            if is_wanted {
                return Err(unsupported(step));
            }
        }
        let Wrapping { mut command, level, missing } = (self.wrapper.0)(&policy, launch)
            .map_err(|why| Error::new("confine the command", io::Error::other(why)))?;
        let [stdin, stdout, stderr] = launch.stdio.map(|fd| fd.try_clone_to_owned().doing(START));
        let (ended, is_alive) = io::pipe().doing(START)?;
        command.stdin(stdin?).stdout(stdout?).stderr(stderr?).process_group(0);
        let started = Instant::now();
        let running = Running {
            child: command.spawn().doing(START)?,
            is_reaped: false,
            ended,
            isolation: (level, missing),
            started,
            deadline: limits.timeout.and_then(|timeout| started.checked_add(timeout)),
            ending: None,
        };
        // It is left unreaped, so that its group's number can't pass to another.
        let (pid, options) = (running.group(), WaitIdOptions::EXITED | WaitIdOptions::NOWAIT);
        let wait = move || {
            let _ = retry_on_intr(|| waitid(WaitId::Pid(pid), options));
            drop(is_alive);
        };
        std::thread::Builder::new().spawn(wait).doing(START)?;
        Ok(Box::new(running))
    }
}

struct Running {
    child: Child,
    is_reaped: bool,
    /// Closes when the program has ended.
    ended: PipeReader,
    isolation: (IsolationLevel, Vec<String>),
    started: Instant,
    /// When the next step of ending the command is due.
    deadline: Option<Instant>,
    ending: Option<Ending>,
}

impl Running {
    fn group(&self) -> Pid {
        Pid::from_child(&self.child)
    }

    fn signal(&self, signal: Signal) {
        if !self.is_reaped {
            let _ = kill_process_group(self.group(), signal);
        }
    }

    fn end(&mut self, ending: Ending) {
        if self.ending.is_none() {
            self.signal(Signal::TERM);
            (self.ending, self.deadline) = (Some(ending), Some(Instant::now() + GRACE));
        }
    }

    fn reap(&mut self) -> io::Result<std::process::ExitStatus> {
        self.signal(Signal::KILL);
        self.is_reaped = true;
        // It may have left its group.
        let _ = self.child.kill();
        self.child.wait()
    }
}

impl Process for Running {
    fn isolation(&self) -> (IsolationLevel, Vec<String>) {
        self.isolation.clone()
    }

    fn next(
        &mut self,
        watched: [Option<BorrowedFd<'_>>; WATCHED],
        until: Option<Instant>,
    ) -> Result<Event, Error> {
        const WAIT: &str = "wait for the command";
        let is_due = self.deadline.take_if(|deadline| *deadline <= Instant::now()).is_some();
        let is_out_of_grace = is_due && self.ending.is_some();
        if is_due {
            self.end(Ending::TimedOut);
        }
        let wake = self.deadline.into_iter().chain(until).min();
        let pause = wake.map(|wake| wake.saturating_duration_since(Instant::now()));
        let all = [self.ended.as_fd()].into_iter().chain(watched.into_iter().flatten());
        let mut fds: Vec<_> = all.map(|fd| PollFd::from_borrowed_fd(fd, PollFlags::IN)).collect();
        if !is_out_of_grace {
            match poll(&mut fds, pause.and_then(|pause| Timespec::try_from(pause).ok()).as_ref()) {
                Err(Errno::INTR) => {}
                other => drop(other.doing(WAIT)?),
            }
        }
        let mut polled = fds.iter().map(|fd| !fd.revents().is_empty());
        if polled.next() == Some(false) && !is_out_of_grace {
            return Ok(Event::Ready(
                watched.map(|fd| fd.and_then(|_| polled.next()) == Some(true)),
            ));
        }
        let status = self.reap().doing(WAIT)?;
        let (duration, usage) = self.usage();
        Ok(Event::Ended(Outcome { status, ending: self.ending, duration, usage }))
    }

    fn usage(&mut self) -> (Duration, Usage) {
        (self.started.elapsed(), Usage::default())
    }

    fn cancel(&mut self) {
        self.end(Ending::Cancelled);
    }

    fn kill(&mut self) {
        let _ = self.reap();
    }

    fn reapply(&mut self, _: &Path, _: &Effect, _: Kind) -> Result<(), Error> {
        // The program is asked to hold its rules by path.
        Ok(())
    }

    fn remains(&mut self, _: &Policy) -> Remains {
        Remains::default()
    }
}

impl Drop for Running {
    fn drop(&mut self) {
        self.kill();
    }
}
