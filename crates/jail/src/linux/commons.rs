//! What the sandboxes of one session share: a user namespace, a loopback and a `/tmp`.
//!
//! No process holds them. They last as long as the descriptors here, or a sandbox in them.

use std::ffi::{CStr, CString};
use std::os::fd::{AsFd, AsRawFd, BorrowedFd, OwnedFd, RawFd};
use std::path::Path;
use std::sync::atomic::{AtomicI32, Ordering::Relaxed};
use std::sync::{Arc, OnceLock};

use rustix::process::{Resource, Rlimit, getrlimit, setrlimit};

use super::failure::{answer, explained, map_ids, vanished};
use super::message::{Channel, Failure, Notice, Stage};
use super::network::PrivateNetwork;
use super::program::c_string;
use super::signals::with_all_blocked;
use super::sys::{self, Errno, Fd, Stack};
use super::{command, init, mounts};
use crate::Error;
use crate::error::Doing;

/// The limit on descriptors from before it was raised, which commands still get.
pub static USUAL_DESCRIPTORS: OnceLock<[u64; 2]> = OnceLock::new();

/// Each session holds some twenty descriptors, so this raises the process's soft limit.
pub fn make_room_for_descriptors() {
    USUAL_DESCRIPTORS.get_or_init(|| {
        let Rlimit { current, maximum } = getrlimit(Resource::Nofile);
        let _ = setrlimit(Resource::Nofile, Rlimit { current: maximum, maximum });
        [current, maximum].map(|limit| limit.unwrap_or(u64::MAX))
    });
}

/// The shared namespaces of a session.
pub struct Commons {
    user: OwnedFd,
    /// A copy of the host's mounts that follows them, with the shared `/tmp` at `tmp_path`.
    mounts: OwnedFd,
    tmp: OwnedFd,
    pub(super) tmp_path: CString,
    /// `None` with the host's network.
    pub network: Option<Arc<PrivateNetwork>>,
}

struct Founding<'a> {
    supervisor: &'a Channel<Notice, ()>,
    tmp_path: &'a CStr,
    direct_network: bool,
}

impl Commons {
    /// `mount_point` is an empty folder of Stockade's own. The host sees nothing mounted there.
    pub fn create(direct_network: bool, mount_point: &Path) -> Result<Self, Error> {
        const PREPARE: &str = "prepare the session";
        make_room_for_descriptors();
        let tmp_path = c_string(mount_point)?;
        let ((near, far), stack) = (Channel::pair().doing(PREPARE)?, Stack::new().doing(PREPARE)?);
        let inherited = far.inherited();
        let founding = Founding { supervisor: &inherited, tmp_path: &tmp_path, direct_network };
        // SAFETY: signals are blocked, and the process is reaped below, while all it reads is alive.
        let spawned = with_all_blocked(|_| unsafe {
            sys::spawn(libc::CLONE_NEWUSER, &stack, found, &founding)
        });
        let (pid, _) = spawned.map_err(|errno| explained("create a user namespace", errno))?;
        drop(far);
        let fds = map_ids(pid).and_then(|()| {
            let _ = near.send((), &[]);
            answer(&near)
        });
        let _ = sys::kill(pid, libc::SIGKILL);
        sys::reap(pid);
        let mut fds = fds?.ok_or_else(vanished)?.into_iter();
        let mut next = || fds.next().ok_or(Errno::MFILE).doing(PREPARE);
        let (user, mounts, tmp) = (next()?, next()?, next()?);
        let network = (!direct_network).then(|| PrivateNetwork::of(&next()?)).transpose()?;
        Ok(Self { user, mounts, tmp, tmp_path, network: network.map(Arc::new) })
    }

    /// What another process of this user needs for [`adopt`](Self::adopt).
    pub fn descriptors(&self) -> Vec<BorrowedFd<'_>> {
        let network = self.network.iter().flat_map(|held| [&held.user, &held.network]);
        [&self.user, &self.mounts, &self.tmp].into_iter().chain(network).map(AsFd::as_fd).collect()
    }

    /// The namespaces that another process created with this `mount_point`.
    pub fn adopt(
        descriptors: Vec<OwnedFd>,
        has_network: bool,
        mount_point: &Path,
    ) -> Result<Self, Error> {
        let mut fds = descriptors.into_iter();
        let mut next = || fds.next().ok_or(Errno::MFILE).doing("receive the session's namespaces");
        let (user, mounts, tmp) = (next()?, next()?, next()?);
        let network = match has_network {
            true => Some(Arc::new(PrivateNetwork { user: next()?, network: next()? })),
            false => None,
        };
        Ok(Self { user, mounts, tmp, tmp_path: c_string(mount_point)?, network })
    }

    /// The root of the shared `/tmp`.
    pub fn tmp(&self) -> BorrowedFd<'_> {
        self.tmp.as_fd()
    }

    /// Starts an init in these namespaces, as this process's child. A process with threads can't
    /// join a user namespace, so a go-between does.
    ///
    /// # Safety
    /// As for [`sys::spawn`].
    pub(super) unsafe fn spawn_init(
        &self,
        stack: &Stack,
        inheritance: &init::Inheritance,
    ) -> sys::Result<(i32, RawFd)> {
        let own_stack = Stack::new()?;
        let joining = Joining {
            commons: self,
            stack,
            inheritance,
            result: [-libc::ECANCELED, -1].map(AtomicI32::new),
        };
        // SAFETY: with `CLONE_VFORK` this returns once the go-between has exited.
        let (go_between, _) = unsafe {
            sys::spawn(libc::CLONE_FILES | libc::CLONE_VFORK, &own_stack, join, &joining)?
        };
        sys::reap(go_between);
        match joining.result.map(AtomicI32::into_inner) {
            [pid, pidfd] if pid > 0 => Ok((pid, pidfd)),
            [errno, _] => Err(Errno::from_raw_os_error(-errno)),
        }
    }
}

/// Makes a process that has just started, and is to hold a session, keep nothing of its caller's:
/// no terminal, no folder, and no descriptor above 2.
pub fn detach() -> std::io::Result<()> {
    rustix::process::setsid()?;
    std::env::set_current_dir("/")?;
    Ok(sys::close_all_but([0, 1, 2])?)
}

extern "C" fn found(founding: usize) -> ! {
    // SAFETY: `create` passes this type, and reaps this process before it lets go of it.
    let given = unsafe { &*(founding as *const Founding<'_>) };
    if let Err(failure) = make_namespaces(given) {
        let _ = given.supervisor.send(Notice::Failed(failure), &[]);
    }
    sys::exit(0)
}

fn make_namespaces(given: &Founding<'_>) -> Result<(), Failure> {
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

struct Joining<'a> {
    commons: &'a Commons,
    stack: &'a Stack,
    inheritance: &'a init::Inheritance,
    /// Init's id or a negated errno, and its pidfd.
    result: [AtomicI32; 2],
}

extern "C" fn join(joining: usize) -> ! {
    // SAFETY: `spawn_init` passes this type, and waits.
    let Joining { commons, stack, inheritance, result } =
        unsafe { &*(joining as *const Joining<'_>) };
    let flags = libc::CLONE_NEWPID | libc::CLONE_PARENT | libc::CLONE_PIDFD;
    let spawned = sys::setns(commons.user.as_raw_fd(), libc::CLONE_NEWUSER)
        .and_then(|_| sys::setns(commons.mounts.as_raw_fd(), libc::CLONE_NEWNS))
        .and_then(|_| commons.network.as_ref().map_or(Ok(0), |network| network.enter()))
        // SAFETY: promised to `spawn_init`.
        .and_then(|_| unsafe { sys::spawn(flags, stack, init::main, *inheritance) });
    let (pid, pidfd) = spawned.unwrap_or_else(|errno| (-errno.raw_os_error(), -1));
    result[0].store(pid, Relaxed);
    result[1].store(pidfd, Relaxed);
    sys::exit(0)
}
