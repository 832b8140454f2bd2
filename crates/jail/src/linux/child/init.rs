//! Process 1 of the sandbox. It makes the mounts, reaps, passes signals on, and takes every
//! process with it when the command or the host ends. It is also the tree's [`tracer`].
//! Where commands share a PID namespace it stays outside that, and finds its [`Members`] there.
//!
//! It keeps its capabilities and stays outside Landlock. Each of the two stops the command from
//! reading its memory, which is the host's, and `/proc` is mounted so as not to list it. Once
//! the mounts are made, its [`filter`] leaves it few system calls.

use std::mem::ManuallyDrop;
use std::os::fd::{AsRawFd, RawFd};

use super::members::{KeeperIds, Members};
use super::message::{
    Channel, End, Failure, InitRequest, MountResult, Notice, PlanRef, SharedRef, Stage,
};
use super::mounts::Mounts;
use super::parent::Parent;
use super::{command, filter, tracer};
use crate::linux::mounts::plan::Step;
use crate::linux::sys::{self, Stack};

/// What init starts with.
pub struct Arguments {
    pub supervisor: ManuallyDrop<Channel<Notice, InitRequest>>,
    pub to_command: ManuallyDrop<Channel<PlanRef, MountResult>>,
    /// A pidfd.
    pub host: RawFd,
    /// Set if init has no PID namespace of its own.
    pub keeper: Option<KeeperIds>,
    pub filter: Vec<libc::sock_filter>,
    pub command: command::Arguments,
    pub command_stack: Stack,
    pub shared: std::sync::Arc<tracer::InitState>,
}

pub extern "C" fn main(given: &Arguments) -> ! {
    let notice =
        Init::start(given).and_then(Init::serve).map_or_else(Notice::Failed, Notice::Ended);
    let _ = given.supervisor.send(notice, &[]);
    sys::exit(0)
}

struct Init<'a> {
    given: &'a Arguments,
    parent: Parent<'a>,
    mounts: Option<Mounts>,
    members: Option<Members>,
}

impl<'a> Init<'a> {
    fn start(given: &'a Arguments) -> Result<Self, Failure> {
        let own = [given.supervisor.as_raw_fd(), given.to_command.as_raw_fd(), given.host];
        let [first, second] = given.command.descriptors();
        let keeper = given.keeper.map_or(given.host, |keeper| keeper.pidfd);
        sys::close_all_but([own[0], own[1], own[2], keeper, first, second])
            .stage("close the host's descriptors")?;
        sys::unshare(libc::CLONE_NEWNS).stage("create a mount namespace")?;
        let members = given.keeper.map(Members::join).transpose();
        let members = members.stage("enter the session's PID namespace")?;
        // SAFETY: the arguments outlive both processes, and all signals are still blocked.
        let spawned = unsafe {
            sys::spawn(libc::SIGCHLD, &given.command_stack, command::main, &given.command)
        };
        let (command, _) = spawned.stage("start the command's process")?;
        let [keeper, proc] = members.as_ref().map_or([given.host; 2], Members::descriptors);
        sys::close_all_but([own[0], own[1], own[2], keeper, proc])
            .stage("close the command's descriptors")?;
        // If the host ignores SIGCHLD, the kernel would reap children and lose their status.
        sys::set_ignored(libc::SIGCHLD, false).stage("watch for children")?;
        let _ = sys::umask(0);
        Ok(Self {
            given,
            parent: Parent::of(command, &given.supervisor, given.host, &given.shared)?,
            mounts: None,
            members,
        })
    }

    fn serve(mut self) -> Result<End, Failure> {
        let served = self.handle_all();
        if let Some(members) = &self.members {
            members.kill(|| self.parent.is_any_left());
        } else {
            // Exiting would kill the rest too, but only after the supervisor has been told.
            self.signal_all(libc::SIGKILL);
            self.parent.reap(0);
        }
        served.map(|()| self.parent.end())
    }

    fn handle_all(&mut self) -> Result<(), Failure> {
        while let Some(request) = self.parent.next_request()? {
            self.handle(request)?;
        }
        Ok(())
    }

    /// Anywhere but in its own PID namespace, this would reach all of the user's processes.
    fn signal_all(&self, signal: i32) {
        if sys::getpid() == Ok(1) {
            let _ = sys::kill(-1, signal);
        }
    }

    fn handle(&mut self, request: InitRequest) -> Result<(), Failure> {
        let supervisor = &self.given.supervisor;
        match request {
            InitRequest::Base(steps) => {
                self.mounts.insert(Mounts::begin(false)?).apply(steps.get())?;
            }
            InitRequest::Build(plan) => {
                let Some(mounts) = self.build(plan)? else { return Ok(()) };
                let mounts = self.mounts.insert(mounts);
                mounts.switch_root()?;
                supervisor
                    .send(Notice::Done, &[mounts.scratch()])
                    .stage("answer the supervisor")?;
                // The kernel compiles it while the command loads. No request is served before that.
                filter::install(&self.given.filter)?;
            }
            InitRequest::Apply(steps) => {
                let notice = self.apply(steps.get()).map_or_else(Notice::Failed, |()| Notice::Done);
                supervisor.send(notice, &[]).stage("answer the supervisor")?;
            }
            InitRequest::Show(steps) => {
                let errno = |(Failure::Stage(_, errno) | Failure::Step(_, errno))| errno;
                self.given.shared.reply(self.apply(steps.get()).map_err(errno));
            }
            // The parent has dealt with these.
            InitRequest::Trace(_)
            | InitRequest::Release(_)
            | InitRequest::Kill
            | InitRequest::Detach
            | InitRequest::AwaitHangUp => {}
            InitRequest::Forward(signal, is_for_group) => self.parent.forward(signal, is_for_group),
            InitRequest::Broadcast(signal) => self.signal_all(signal),
        }
        Ok(())
    }

    fn apply(&mut self, steps: &[Step]) -> Result<(), Failure> {
        self.mounts.as_mut().map_or(Ok(()), |mounts| mounts.apply(steps))
    }

    /// Makes the mounts together with the command. `None` if that has failed by itself, in which
    /// case it has told the supervisor why.
    fn build(&mut self, shared: PlanRef) -> Result<Option<Mounts>, Failure> {
        let (plan, to_command) = (shared.get(), &self.given.to_command);
        let mut mounts = match self.mounts.take() {
            Some(base) if plan.follows_base => base,
            base => base.map_or(Ok(()), Mounts::discard).and_then(|()| Mounts::begin(true))?,
        };
        let _ = to_command.send(shared, &[mounts.scratch()]);
        let (before, after) = plan.steps.split_at(plan.steps_before_layers);
        mounts.apply(before)?;
        let Ok(Some(share)) = to_command.receive() else { return Ok(None) };
        share.message?;
        mounts.apply(after)?;
        if let Some(filter) = &plan.filter {
            // SAFETY: the supervisor keeps the plan until init is reaped.
            self.parent.trace(unsafe { SharedRef::new(&filter[..]) });
        }
        let _ = to_command.send(shared, &[]);
        Ok(Some(mounts))
    }
}
