//! Process 1 of the sandbox. It makes the mounts, reaps, passes signals on, and takes every
//! process with it when the command or the host ends.
//!
//! It keeps its capabilities and stays outside Landlock. Each of the two stops the command from
//! reading its memory, which is the host's, and `/proc` is mounted so as not to list it.

use std::mem::{ManuallyDrop, zeroed};
use std::os::fd::{AsRawFd, RawFd};

use super::command;
use super::message::{Built, Channel, End, Failure, Notice, Request, Share, Stage};
use super::mounts::Mounts;
use super::sys::{self, Errno, Fd, Stack, signal_bit};

/// What init starts with.
pub struct Inheritance {
    pub supervisor: ManuallyDrop<Channel<Notice, Request>>,
    pub to_command: ManuallyDrop<Channel<Built, Share>>,
    /// A pidfd. The channel alone would stay open in any child that the host forks.
    pub host: RawFd,
    pub command: command::Inheritance,
    pub command_stack: Stack,
}

pub extern "C" fn main(inheritance: usize) -> ! {
    // SAFETY: the supervisor passes this type, and keeps it until init is reaped.
    let given = unsafe { &*(inheritance as *const Inheritance) };
    let notice =
        Init::start(given).and_then(Init::serve).map_or_else(Notice::Failed, Notice::Ended);
    let _ = given.supervisor.send(notice, &[]);
    sys::exit(0)
}

struct Init<'a> {
    given: &'a Inheritance,
    command: i32,
    /// The command's wait status, once it has ended.
    status: Option<i32>,
    /// Whether the others may take their time after the command has ended.
    is_patient: bool,
    mounts: Option<Mounts>,
}

impl<'a> Init<'a> {
    fn start(given: &'a Inheritance) -> Result<Self, Failure> {
        let own = [given.supervisor.as_raw_fd(), given.to_command.as_raw_fd(), given.host];
        let [first, second] = given.command.descriptors();
        sys::close_all_but([own[0], own[1], own[2], first, second])
            .stage("close the host's descriptors")?;
        sys::unshare(libc::CLONE_NEWNS).stage("create a mount namespace")?;
        // SAFETY: the inheritance outlives both processes, and all signals are still blocked.
        let spawned = unsafe {
            sys::spawn(libc::SIGCHLD, &given.command_stack, command::main, &given.command)
        };
        let (command, _) = spawned.stage("start the command's process")?;
        sys::close_all_but(own).stage("close the command's descriptors")?;
        // If the host ignores SIGCHLD, the kernel would reap children and lose their status.
        sys::set_ignored(libc::SIGCHLD, false).stage("watch for children")?;
        let _ = sys::umask(0);
        Ok(Self { given, command, status: None, is_patient: false, mounts: None })
    }

    fn serve(mut self) -> Result<End, Failure> {
        let children =
            Fd::from(sys::signalfd(&signal_bit(libc::SIGCHLD))).stage("watch for children")?;
        while self.reap(libc::WNOHANG) && (self.status.is_none() || self.is_patient) {
            let mut ready = [self.given.supervisor.as_raw_fd(), self.given.host, children.0]
                .map(|fd| libc::pollfd { fd, events: libc::POLLIN, revents: 0 });
            match sys::poll(&mut ready) {
                Err(Errno::INTR) => continue,
                other => other.stage("wait for the command")?,
            };
            let [has_request, is_host_gone, has_child] = ready.map(|fd| fd.revents != 0);
            if is_host_gone {
                sys::exit(0);
            }
            if has_child {
                let _ = sys::read(children.0, &mut [0; size_of::<libc::signalfd_siginfo>()]);
            }
            if has_request {
                let Ok(Some(request)) = self.given.supervisor.receive() else { sys::exit(0) };
                self.obey(request.message)?;
            }
        }
        // Exiting would kill the rest too, but only after the supervisor has been told.
        let _ = sys::kill(-1, libc::SIGKILL);
        self.reap(0);
        Ok(self.end())
    }

    fn obey(&mut self, request: Request) -> Result<(), Failure> {
        let supervisor = &self.given.supervisor;
        match request {
            Request::Frame(steps) => {
                self.mounts.insert(Mounts::begin(false)?).apply(steps.get())?;
            }
            Request::Build(plan) => {
                let Some(mounts) = self.build(plan)? else { return Ok(()) };
                let mounts = self.mounts.insert(mounts);
                mounts.switch_root()?;
                supervisor
                    .send(Notice::Done, &[mounts.scratch()])
                    .stage("answer the supervisor")?;
            }
            Request::Apply(steps) => {
                let applied =
                    self.mounts.as_mut().map_or(Ok(()), |mounts| mounts.apply(steps.get()));
                let notice = applied.map_or_else(Notice::Failed, |()| Notice::Done);
                supervisor.send(notice, &[]).stage("answer the supervisor")?;
            }
            Request::Forward(signal) => {
                // Init stays in the supervisor's process group, so it has the signal pending only
                // if that whole group was signalled. Then the command's own group gets it; if it
                // has none, it has had the signal already.
                let at_once = libc::timespec { tv_sec: 0, tv_nsec: 0 };
                let was_for_group = sys::take_signal(&signal_bit(signal), &at_once).is_ok();
                let _ = sys::kill(if was_for_group { -self.command } else { self.command }, signal);
            }
            Request::Broadcast(signal) => {
                let _ = sys::kill(-1, signal);
            }
            Request::Terminate => {
                self.is_patient = true;
                let _ = sys::kill(-1, libc::SIGTERM);
                let _ = sys::kill(-1, libc::SIGCONT);
            }
        }
        Ok(())
    }

    /// Makes the mounts together with the command. `None` if that has failed by itself, in which
    /// case it has told the supervisor why.
    fn build(&mut self, shared: Built) -> Result<Option<Mounts>, Failure> {
        let (plan, to_command) = (shared.get(), &self.given.to_command);
        let mut mounts = match self.mounts.take() {
            Some(framed) if plan.is_framed => framed,
            framed => framed.map_or(Ok(()), Mounts::discard).and_then(|()| Mounts::begin(true))?,
        };
        let _ = to_command.send(shared, &[mounts.scratch()]);
        let (before, after) = plan.steps.split_at(plan.awaits_aside);
        mounts.apply(before)?;
        let Ok(Some(share)) = to_command.receive() else { return Ok(None) };
        share.message?;
        mounts.apply(after)?;
        let _ = to_command.send(shared, &[]);
        Ok(Some(mounts))
    }

    /// Collects the processes that have ended, and tells whether any is left.
    fn reap(&mut self, options: i32) -> bool {
        loop {
            let mut status = 0;
            match sys::wait4(&mut status, options | libc::WUNTRACED | libc::__WALL) {
                Ok(0) => return true,
                Err(Errno::INTR) => {}
                Err(_) => return false,
                Ok(pid) if pid as i32 != self.command || self.status.is_some() => {}
                Ok(_) if !libc::WIFSTOPPED(status) => self.status = Some(status),
                Ok(_) => {
                    let _ =
                        self.given.supervisor.send(Notice::Stopped(libc::WSTOPSIG(status)), &[]);
                }
            }
        }
    }

    fn end(&self) -> End {
        // SAFETY: all zeros is a valid value of this C struct.
        let mut usage: libc::rusage = unsafe { zeroed() };
        let _ = sys::children_usage(&mut usage);
        let micros = |time: libc::timeval| time.tv_sec as u64 * 1_000_000 + time.tv_usec as u64;
        End {
            status: self.status.unwrap_or(libc::SIGKILL),
            cpu_micros: micros(usage.ru_utime) + micros(usage.ru_stime),
            largest_kib: usage.ru_maxrss as u64,
        }
    }
}
