//! A back end that leaves the confining to another program, and supervises that.

use std::io::{self, PipeReader};
use std::os::fd::{AsFd, BorrowedFd, OwnedFd};
use std::os::unix::process::CommandExt;
use std::path::Path;
use std::process::{Child, Command};
use std::sync::Arc;
use std::time::Duration;

use rustix::io::{Errno, retry_on_intr};
use rustix::process::{
    Pid, Signal, WaitId, WaitIdOptions, kill_process, kill_process_group, waitid,
};
use stockade_fs::state::private_folders;
use stockade_policy::{IsolationLevel, Limits, Policy};

use crate::backend::{Backend, BuildContext, Features, Network, PendingSandbox, SharedResources};
use crate::error::Doing;
use crate::monitor::{JobControl, Monitor, ProcessTree, StatusChange, TerminalUse};
use crate::{Confinement, Ending, Error, Handlers, Launch, PrivateFiles, Role, Usage};

/// Between two checks of a tree that can't be measured.
const SELDOM: Duration = Duration::from_secs(3600);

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
    fn features(&self) -> Features {
        Features::ISOLATED
    }

    fn open(&self, _: bool) -> Result<Box<dyn PendingSandbox>, Error> {
        SharedResources::open(self)
    }

    fn create_shared(&self, _: bool, _: &Path) -> Result<Box<dyn SharedResources>, Error> {
        Ok(Box::new(self.clone()))
    }

    fn adopt(&self, _: Vec<OwnedFd>, _: bool, _: &Path) -> Result<Box<dyn SharedResources>, Error> {
        Err(unsupported("join a named session"))
    }
}

impl SharedResources for Wrapper {
    fn open(&self) -> Result<Box<dyn PendingSandbox>, Error> {
        Ok(Box::new(Pending { wrapper: self.clone(), policy: None }))
    }
}

struct Pending {
    wrapper: Wrapper,
    policy: Option<Policy>,
}

impl PendingSandbox for Pending {
    fn keep_caches(&mut self, layers: &Path) -> Result<(), Error> {
        // Nothing is kept there, but the state folder must exist to be hidden.
        private_folders(layers).doing("create the state folder")
    }

    fn build(&mut self, policy: &mut Policy, _: &BuildContext<'_>) -> Result<(), Error> {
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
        Handlers { observer, .. }: Handlers,
    ) -> Result<Monitor, Error> {
        const START: &str = "start the back end's program";
        let policy = self.policy.ok_or(Errno::INVAL).doing("start a sandbox without a policy")?;
        let limits = launch.limits;
        for (is_wanted, step) in [
            (observer.is_some(), "trace the command"),
            (launch.role != Role::Background, "give the command a terminal"),
            (limits.memory.or(limits.processes).is_some(), "limit memory or processes"),
            (limits.are_measured() || limits.millicores.is_some(), "limit the CPU or the disk"),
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
        let child = command.spawn().doing(START)?;
        let running = Group { child, is_reaped: false, ended, isolation: (level, missing) };
        // It is left unreaped, so that its group's number can't pass to another.
        let (pid, options) = (running.leader(), WaitIdOptions::EXITED | WaitIdOptions::NOWAIT);
        let wait = move || {
            let _ = retry_on_intr(|| waitid(WaitId::Pid(pid), options));
            drop(is_alive);
        };
        std::thread::Builder::new().spawn(wait).doing(START)?;
        Ok(Monitor::begin(running, limits, SELDOM, JobControl::default()))
    }
}

/// The program, which leads a process group.
struct Group {
    child: Child,
    is_reaped: bool,
    /// Closes when the program has ended.
    ended: PipeReader,
    isolation: (IsolationLevel, Vec<String>),
}

impl Group {
    fn leader(&self) -> Pid {
        Pid::from_child(&self.child)
    }

    fn reap(&mut self) -> io::Result<std::process::ExitStatus> {
        self.signal_all(libc::SIGKILL);
        self.is_reaped = true;
        self.child.wait()
    }
}

impl ProcessTree for Group {
    fn confinement(&mut self) -> &mut dyn Confinement {
        self
    }

    fn usage(&mut self) -> Usage {
        Usage::default()
    }

    fn status_fd(&self) -> BorrowedFd<'_> {
        self.ended.as_fd()
    }

    fn read_status(&mut self) -> Result<StatusChange, Error> {
        Ok(StatusChange::Ended(self.reap().doing("wait for the command")?, Usage::default(), None))
    }

    fn check_limits(&mut self, _: &Limits, _: Duration) -> (Option<Ending>, Duration) {
        (None, SELDOM)
    }

    fn forward(&self, signal: i32, _: TerminalUse) {
        self.signal_all(signal);
    }

    fn signal_all(&self, number: i32) {
        let Some(signal) = Signal::from_named_raw(number).filter(|_| !self.is_reaped) else {
            return;
        };
        let _ = kill_process_group(self.leader(), signal);
        if signal == Signal::KILL {
            // It may have left its group.
            let _ = kill_process(self.leader(), signal);
        }
    }
}

impl Confinement for Group {
    fn isolation(&self) -> (IsolationLevel, Vec<String>) {
        self.isolation.clone()
    }

    fn kill(&mut self) {
        let _ = self.reap();
    }

    fn private_files(&mut self, _: &Policy) -> PrivateFiles {
        PrivateFiles::default()
    }
}

impl Drop for Group {
    fn drop(&mut self) {
        let _ = self.reap();
    }
}
