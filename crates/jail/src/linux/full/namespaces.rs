//! What the sandboxes of one session share: a user namespace, a loopback and a `/tmp`.
//!
//! No process holds them. They last as long as the descriptors here, or a sandbox in them. Only the
//! PID namespace of its shells, if it has any, needs a [`Keeper`].

use std::ffi::CString;
use std::os::fd::{AsRawFd, FromRawFd, OwnedFd};
use std::path::Path;
use std::sync::atomic::AtomicI32;
use std::sync::{Arc, Mutex};

use super::identity;
use super::network::PrivateNetwork;
use super::overlay::OverlayMount;
use super::processes::Keeper;
use crate::Error;
use crate::error::Doing;
use crate::linux::child::message::Channel;
use crate::linux::child::namespaces::{self, CreateArguments, SpawnArguments};
use crate::linux::failure::{answer, explained, vanished};
use crate::linux::process::make_room_for_descriptors;
use crate::linux::signals::with_all_blocked;
use crate::linux::sys::{self, Errno, Stack, c_string};

/// The shared namespaces of a session.
pub struct SessionNamespaces {
    pub user: OwnedFd,
    /// A copy of the host's mounts that follows them, with the shared `/tmp` at `tmp_path`.
    pub mounts: OwnedFd,
    pub tmp: OwnedFd,
    pub tmp_path: CString,
    /// `None` with the host's network.
    pub network: Option<Arc<PrivateNetwork>>,
    /// Set in a fork, whose user namespace this is.
    pub overlay: Option<OverlayMount>,
    keeper: Mutex<Option<Keeper>>,
}

impl SessionNamespaces {
    /// `mount_point` is an empty folder of Stockade's own. The host sees nothing mounted there.
    pub fn create(
        direct_network: bool,
        mount_point: &Path,
        overlay: Option<OverlayMount>,
    ) -> Result<Self, Error> {
        const PREPARE: &str = "prepare the session";
        make_room_for_descriptors();
        let tmp_path = c_string(mount_point)?;
        let ((near, far), stack) = (Channel::pair().doing(PREPARE)?, Stack::new().doing(PREPARE)?);
        let inherited = far.inherited();
        let outer = &overlay.as_ref().map_or(Vec::new(), OverlayMount::namespaces);
        let flags = if outer.is_empty() { libc::CLONE_NEWUSER } else { 0 };
        let arguments =
            CreateArguments { supervisor: &inherited, outer, tmp_path: &tmp_path, direct_network };
        // SAFETY: signals are blocked, and the process is reaped below, while all it reads is alive.
        let spawned = with_all_blocked(|_| unsafe {
            sys::spawn(flags, &stack, namespaces::create, &arguments)
        });
        let (pid, _) = spawned.map_err(|errno| explained("create a user namespace", errno))?;
        drop(far);
        let mapped = if outer.is_empty() { identity::map(pid) } else { Ok(()) };
        let fds = mapped.and_then(|()| {
            let _ = near.send((), &[]);
            answer(&near)
        });
        let _ = sys::kill(pid, libc::SIGKILL);
        sys::reap(pid);
        let mut fds = fds?.ok_or_else(vanished)?.into_iter();
        let mut next = || fds.next().ok_or(Errno::MFILE).doing(PREPARE);
        let (user, mounts, tmp) = (next()?, next()?, next()?);
        let network = (!direct_network).then(|| PrivateNetwork::of(&next()?)).transpose()?;
        Ok(Self {
            user,
            mounts,
            tmp,
            tmp_path,
            network: network.map(Arc::new),
            overlay,
            keeper: Mutex::default(),
        })
    }

    /// The namespaces that another process created with this `mount_point`.
    pub fn adopt(
        descriptors: Vec<OwnedFd>,
        has_network: bool,
        mount_point: &Path,
        overlay: Option<OverlayMount>,
    ) -> Result<Self, Error> {
        let mut fds = descriptors.into_iter();
        let mut next = || fds.next().ok_or(Errno::MFILE).doing("receive the session's namespaces");
        let (user, mounts, tmp) = (next()?, next()?, next()?);
        let network = match has_network {
            true => Some(Arc::new(PrivateNetwork { user: next()?, network: next()? })),
            false => None,
        };
        Ok(Self {
            user,
            mounts,
            tmp,
            tmp_path: c_string(mount_point)?,
            network,
            overlay,
            keeper: Mutex::default(),
        })
    }

    /// The pidfd of the keeper, which is started if there is none.
    pub(super) fn keeper(&self) -> Result<OwnedFd, Error> {
        let held = &mut *stockade_fs::lock(&self.keeper);
        let keeper = match held.take().filter(|keeper| !keeper.has_ended()) {
            Some(keeper) => keeper,
            None => Keeper::start(self)?,
        };
        held.insert(keeper).pidfd.try_clone().doing("prepare the session's processes")
    }

    /// Starts a process in these namespaces, as this process's child. Gives its id and its pidfd.
    ///
    /// # Safety
    /// As for [`sys::spawn`].
    pub(super) unsafe fn spawn<T>(
        &self,
        flags: i32,
        stack: &Stack,
        entry: extern "C" fn(&T) -> !,
        argument: &T,
    ) -> sys::Result<(i32, OwnedFd)> {
        let mut namespaces = vec![
            (self.user.as_raw_fd(), libc::CLONE_NEWUSER),
            (self.mounts.as_raw_fd(), libc::CLONE_NEWNS),
        ];
        namespaces
            .extend(self.network.as_ref().map(|it| (it.network.as_raw_fd(), libc::CLONE_NEWNET)));
        // SAFETY: as the caller promises.
        unsafe { spawn_in(&namespaces, flags, stack, entry, argument) }
    }
}

/// Starts a process in other namespaces, as this process's child. Gives its id and its pidfd.
///
/// # Safety
/// As for [`sys::spawn`].
pub(super) unsafe fn spawn_in<T>(
    namespaces: &namespaces::Namespaces,
    flags: i32,
    stack: &Stack,
    entry: extern "C" fn(&T) -> !,
    argument: &T,
) -> sys::Result<(i32, OwnedFd)> {
    let result = [-libc::ECANCELED, -1].map(AtomicI32::new);
    let arguments = SpawnArguments { namespaces, flags, stack, entry, argument, result };
    // SAFETY: as the caller promises.
    unsafe { namespaces::run(0, namespaces::spawn, &arguments)? };
    match arguments.result.map(AtomicI32::into_inner) {
        // SAFETY: `clone` has just made this descriptor.
        [pid, pidfd] if pid > 0 => Ok((pid, unsafe { OwnedFd::from_raw_fd(pidfd) })),
        [errno, _] => Err(Errno::from_raw_os_error(-errno)),
    }
}
