//! Children that create or join a user namespace, which a process with threads can't, and then exit.

use std::ffi::CStr;
use std::os::fd::{AsRawFd, RawFd};
use std::sync::atomic::{AtomicI32, Ordering::Relaxed};

use super::message::{Channel, Failure, Notice, Stage};
use super::{command, mounts};
use crate::linux::mounts::plan::HOST;
use crate::linux::signals::with_all_blocked;
use crate::linux::sys::{self, Fd, Stack};

/// Namespaces and their kinds, in the order in which to join them.
pub type Namespaces = [(RawFd, i32)];

/// Runs a child that shares this process's descriptors too, and returns once it has exited.
///
/// # Safety
/// `entry` is one of this module's, and what a child of its own reads outlives that child.
pub unsafe fn run<T>(flags: i32, entry: extern "C" fn(&T) -> !, argument: &T) -> sys::Result<()> {
    let (flags, stack) = (flags | libc::CLONE_FILES | libc::CLONE_VFORK, Stack::new()?);
    // SAFETY: signals are blocked, and with `CLONE_VFORK` this returns once the child has exited.
    let (pid, _) = with_all_blocked(|_| unsafe { sys::spawn(flags, &stack, entry, argument) })?;
    sys::reap(pid);
    Ok(())
}

fn join(namespaces: &Namespaces) -> sys::Result<()> {
    namespaces.iter().try_for_each(|&(fd, kind)| sys::setns(fd, kind).map(drop))
}

/// For finding out whether a namespace can be created.
pub extern "C" fn exit(_: &()) -> ! {
    sys::exit(0)
}

pub struct CreateArguments<'a> {
    pub supervisor: &'a Channel<Notice, ()>,
    /// Those to start from, in place of a new user namespace.
    pub outer: &'a Namespaces,
    pub tmp_path: &'a CStr,
    pub direct_network: bool,
}

/// Makes a session's namespaces, and sends their descriptors.
pub extern "C" fn create(given: &CreateArguments<'_>) -> ! {
    if let Err(failure) = make_namespaces(given) {
        let _ = given.supervisor.send(Notice::Failed(failure), &[]);
    }
    sys::exit(0)
}

fn make_namespaces(given: &CreateArguments<'_>) -> Result<(), Failure> {
    join(given.outer).stage("enter the fork's namespaces")?;
    sys::close_all_but([given.supervisor.as_raw_fd()]).stage("close the host's descriptors")?;
    sys::unshare(libc::CLONE_NEWNS).stage("create a mount namespace")?;
    let socket = (!given.direct_network).then(command::make_network).transpose()?;
    // Files can be made once the ids are mapped.
    let Ok(Some(_)) = given.supervisor.receive() else { return Ok(()) };
    let tmp = mounts::shared_tmp(given.tmp_path).stage("mount the session's /tmp")?;
    let own = |path| {
        Fd::from(sys::openat2(libc::AT_FDCWD, path, &[0; 3])).stage("hold the session's namespaces")
    };
    let (user, mounts) = (own(c"/proc/self/ns/user")?, own(c"/proc/self/ns/mnt")?);
    let fds = [user.0, mounts.0, tmp.0, socket.as_ref().map_or(-1, |socket| socket.0)];
    given
        .supervisor
        .send(Notice::Done, &fds[..3 + usize::from(socket.is_some())])
        .stage("answer the supervisor")
}

pub struct SpawnArguments<'a, T> {
    pub namespaces: &'a Namespaces,
    pub flags: i32,
    pub stack: &'a Stack,
    pub entry: extern "C" fn(&T) -> !,
    pub argument: &'a T,
    /// The process's id or a negated errno, and its pidfd.
    pub result: [AtomicI32; 2],
}

/// Starts a process in a session's namespaces, as the supervisor's child.
pub extern "C" fn spawn<T>(given: &SpawnArguments<'_, T>) -> ! {
    let flags = given.flags | libc::CLONE_PARENT | libc::CLONE_PIDFD;
    // SAFETY: the supervisor keeps its stack and arguments, and all signals are still blocked.
    let spawn = |()| unsafe { sys::spawn(flags, given.stack, given.entry, given.argument) };
    let spawned = join(given.namespaces).and_then(spawn);
    let (pid, pidfd) = spawned.unwrap_or_else(|errno| (-errno.raw_os_error(), -1));
    given.result[0].store(pid, Relaxed);
    given.result[1].store(pidfd, Relaxed);
    sys::exit(0)
}

pub struct SocketArguments<'a> {
    pub namespaces: &'a Namespaces,
    pub shapes: &'a [[i32; 3]],
    /// For each shape a descriptor, or a negated errno.
    pub results: &'a [AtomicI32],
}

/// Makes sockets in a private network, in the supervisor's table of descriptors.
pub extern "C" fn make_sockets(given: &SocketArguments<'_>) -> ! {
    let joined = join(given.namespaces);
    for (&[family, kind, protocol], result) in given.shapes.iter().zip(given.results) {
        let made = joined.and_then(|()| sys::socket(family, kind, protocol));
        result.store(made.map_or_else(|errno| -errno.raw_os_error(), |fd| fd as i32), Relaxed);
    }
    sys::exit(0)
}

pub struct HostArguments<'a> {
    /// Those whose mounts stand for the host's.
    pub outer: &'a Namespaces,
    /// Its pidfd.
    pub init: RawFd,
    pub scratch: RawFd,
    /// Becomes 0, or says what failed.
    pub errno: AtomicI32,
}

/// Mounts the host's tree in a sandbox's scratch file system, outside the command's root.
pub extern "C" fn attach_host(given: &HostArguments<'_>) -> ! {
    let attach = || {
        match given.outer {
            [] => sys::setns(given.init, libc::CLONE_NEWUSER).map(drop)?,
            outer => join(outer)?,
        }
        // Only a namespace of the sandbox's own user namespace can be cloned from.
        sys::unshare(libc::CLONE_NEWNS)?;
        let tree = mounts::clone_root()?;
        sys::setns(given.init, libc::CLONE_NEWNS)?;
        sys::move_mount(tree.0, sys::open(given.scratch, HOST, libc::O_PATH, 0)?.0)
    };
    given.errno.store(attach().map_or_else(sys::Errno::raw_os_error, |_| 0), Relaxed);
    sys::exit(0)
}
