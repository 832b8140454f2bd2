//! Under full isolation, the process that confines itself and becomes the user's program.
//!
//! It starts before the policy is resolved, so that its slow steps (the network namespace, the
//! cache overlays and the seccomp filter) run beside the supervisor's and init's.

use std::convert::Infallible;
use std::mem::{ManuallyDrop, zeroed};
use std::os::fd::{AsRawFd, RawFd};

use super::message::{Channel, Failure, MountResult, Notice, PlanRef, Stage, Start};
use super::mounts::Mounts;
use super::program::Program;
use crate::EXTRA_FD;
use crate::linux::mounts::plan::ROOT;
use crate::linux::seccomp::UNBROKERED;
use crate::linux::sys::{self, Errno, Fd, signal_bit};
use crate::monitor::TerminalUse;
use crate::monitor::signals::FROM_TERMINAL;

/// What the command's process starts with.
pub struct Arguments {
    pub supervisor: ManuallyDrop<Channel<Notice, Start>>,
    pub init: ManuallyDrop<Channel<MountResult, PlanRef>>,
    pub filter: Vec<libc::sock_filter>,
    pub makes_network: bool,
    pub descriptor_limit: Option<[u64; 2]>,
}

impl Arguments {
    pub fn descriptors(&self) -> [RawFd; 2] {
        [self.supervisor.as_raw_fd(), self.init.as_raw_fd()]
    }
}

pub extern "C" fn main(given: &Arguments) -> ! {
    let Err(failure) = run(given);
    let _ = given.supervisor.send(Notice::Failed(failure), &[]);
    sys::exit(125)
}

fn run(given: &Arguments) -> Result<Infallible, Failure> {
    sys::close_all_but(given.descriptors()).stage("close init's descriptors")?;
    sys::unshare(libc::CLONE_NEWIPC).stage("create an IPC namespace")?;
    if given.makes_network {
        let socket = make_network()?;
        given.supervisor.send(Notice::Done, &[socket.0]).stage("answer the supervisor")?;
    }
    reset_signal_handlers();
    (0..).map_while(|capability| sys::drop_from_bounding_set(capability).ok()).for_each(drop);
    if let Some(limit) = &given.descriptor_limit {
        sys::limit_descriptors(limit).stage("restore the limit on descriptors")?;
    }
    sys::no_new_privileges().stage("set no_new_privs")?;
    let (mounts, begun) = mount_share(given)?;
    // Compiling it takes as long as init's last mounts. But nobody would answer a call yet.
    let install = || match &begun.get().filter {
        Some(filter) => listen(filter).map(Some),
        None => sys::seccomp(&given.filter, libc::SECCOMP_FILTER_FLAG_SPEC_ALLOW).map(|_| None),
    };
    let installed = (!begun.get().brokering.is_needed_early()).then(install);

    let Ok(Some(built)) = given.init.receive() else { sys::exit(125) };
    let plan = built.message.get();
    sys::fchdir(mounts.scratch())
        .and_then(|_| sys::chdir(ROOT))
        .and_then(|_| sys::chroot(c"."))
        .stage("enter the new root")?;
    drop(mounts);
    sys::drop_capabilities().stage("drop capabilities")?;
    let ruleset = plan.landlock.prepare().stage("set up Landlock")?;
    let listener = installed.unwrap_or_else(install).stage("install the seccomp filter")?;
    let fds = listener.as_ref().map(|listener| listener.0);
    given.supervisor.send(Notice::Done, fds.as_slice()).stage("answer the supervisor")?;
    // Were it left open, a call would wait for ever once the broker has gone.
    drop(listener);

    let Ok(Some(start)) = given.supervisor.receive() else { sys::exit(125) };
    let program = start.message.get();
    let extra = attach(program, start.fds())?;
    for (fd, _) in (0..).zip(program.owned_nulls).filter(|&(_, is_owned)| is_owned) {
        reopen_null(fd).stage("open /dev/null")?;
    }
    if let Some(ruleset) = ruleset {
        plan.landlock.enforce(ruleset).stage("enforce Landlock")?;
    }
    if let Some(filter) = &program.filter {
        sys::seccomp(filter, libc::SECCOMP_FILTER_FLAG_SPEC_ALLOW)
            .stage("install the seccomp filter")?;
    }
    sys::chdir(&program.cwd).stage("enter the command's folder")?;
    become_program(program, extra)
}

/// Takes the files, the cgroups and the terminal that the supervisor has sent. Gives any extra file.
pub fn attach(program: &Program, fds: &[RawFd]) -> Result<Option<RawFd>, Failure> {
    // Descriptors 0 to 2 were free, so the kernel has put the first three there.
    let [0, 1, 2, rest @ ..] = fds else {
        return Err(Failure::Stage("receive stdin, stdout and stderr", Errno::BADF));
    };
    for fd in 0..3 {
        sys::keep_on_exec(fd).stage("receive stdin, stdout and stderr")?;
    }
    let (extra, cgroups) = rest.split_at(usize::from(program.has_extra).min(rest.len()));
    for &cgroup in cgroups {
        sys::write(cgroup, b"0").stage("join the cgroup")?;
    }
    program.cores.as_ref().map(|cores| cores.enforce()).transpose()?;
    join_terminal(program).stage("join the terminal").map(|_| extra.first().copied())
}

/// Root could change the mode of the host's `/dev/null` through a descriptor from the host's mount.
fn reopen_null(fd: RawFd) -> sys::Result {
    let access = sys::status_flags(fd)? as i32 & libc::O_ACCMODE;
    sys::close(fd)?;
    // It takes the lowest free number, which is that one.
    let null = sys::openat(UNBROKERED, c"/dev/null", access)?;
    sys::keep_on_exec(null as RawFd)
}

/// Installs a filter that hands calls over, and returns the descriptor on which they arrive.
pub fn listen(filter: &[libc::sock_filter]) -> sys::Result<Fd> {
    let flags = libc::SECCOMP_FILTER_FLAG_NEW_LISTENER | libc::SECCOMP_FILTER_FLAG_SPEC_ALLOW;
    // From Linux 5.19 a signal need not interrupt a call that has been handed over.
    let calm = sys::seccomp(filter, flags | libc::SECCOMP_FILTER_FLAG_WAIT_KILLABLE_RECV);
    Fd::from(calm.or_else(|_| sys::seccomp(filter, flags)))
}

/// Execs, with the signals that the program would have had bare.
pub fn become_program(program: &Program, extra: Option<RawFd>) -> Result<Infallible, Failure> {
    // Until now that number may have been in use.
    if let Some(extra) = extra {
        sys::duplicate_to(extra, EXTRA_FD).stage("receive the shell's state")?;
    }
    for signal in (1..=64).filter(|&signal| program.ignored & signal_bit(signal) != 0) {
        let _ = sys::set_ignored(signal, true);
    }
    for signal in FROM_TERMINAL.into_iter().filter(|_| program.terminal_use == TerminalUse::Leader)
    {
        let _ = sys::set_ignored(signal, false);
    }
    let at_once = libc::timespec { tv_sec: 0, tv_nsec: 0 };
    while program.was_exposed && sys::take_signal(&u64::MAX, &at_once).is_ok() {}
    let _ = sys::set_signal_mask(&program.blocked, &mut 0);
    program.exec()
}

/// This process's share of the mounts.
fn mount_share(given: &Arguments) -> Result<(Mounts, PlanRef), Failure> {
    let Ok(Some(begun)) = given.init.receive() else { sys::exit(125) };
    let &[scratch] = begun.fds() else {
        return Err(Failure::Stage("receive the private files", Errno::MFILE));
    };
    let umask = sys::umask(0).stage("clear the umask")?;
    let mut mounts = Mounts::in_scratch(Fd(scratch));
    let share = mounts.apply(&begun.message.get().command_steps);
    sys::umask(umask as u32).stage("restore the umask")?;
    given.init.send(share, &[]).map(|()| (mounts, begun.message)).stage("answer init")
}

/// Returns a socket made in the new namespace, through which the supervisor can get hold of it.
pub fn make_network() -> Result<Fd, Failure> {
    sys::unshare(libc::CLONE_NEWNET).stage("create a network namespace")?;
    raise_loopback().stage("bring up the private loopback")
}

fn raise_loopback() -> sys::Result<Fd> {
    let socket = Fd::from(sys::socket(libc::AF_INET, libc::SOCK_DGRAM, 0))?;
    // SAFETY: all zeros is a valid value of this C struct.
    let mut request: libc::ifreq = unsafe { zeroed() };
    (request.ifr_name[0], request.ifr_name[1]) = (b'l' as _, b'o' as _);
    request.ifr_ifru.ifru_flags = (libc::IFF_UP | libc::IFF_LOOPBACK | libc::IFF_RUNNING) as _;
    sys::set_interface_flags(socket.0, &request).map(|_| socket)
}

/// Exec does this too, but a signal just before it would run a handler in the host's memory.
/// Rust's runtime ignores SIGPIPE in every host, which the user's program must not inherit.
pub fn reset_signal_handlers() {
    for signal in 1..=64 {
        let mut old = [libc::SIG_DFL; 4];
        let _ = sys::disposition(signal, &mut old);
        if old[0] != libc::SIG_DFL && (old[0] != libc::SIG_IGN || signal == libc::SIGPIPE) {
            let _ = sys::set_ignored(signal, false);
        }
    }
}

fn join_terminal(program: &Program) -> sys::Result {
    match program.terminal_use {
        TerminalUse::Shared => Ok(0),
        TerminalUse::Leader => sys::setsid().and_then(|_| sys::take_terminal(0)),
        TerminalUse::Foreground => {
            sys::setpgid()?;
            sys::set_foreground(0, &(sys::getpid()? as i32))
        }
        // A new session would orphan the process group, which the kernel then refuses to stop.
        TerminalUse::Detached => {
            let flags = libc::O_RDONLY | libc::O_NONBLOCK;
            match Fd::from(sys::openat(libc::AT_FDCWD, c"/dev/tty", flags))
                .and_then(|terminal| sys::leave_terminal(terminal.0))
            {
                Ok(_) | Err(Errno::NXIO) => sys::setpgid(),
                Err(_) => sys::setsid(),
            }
        }
    }
}
