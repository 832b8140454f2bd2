//! The one mount that all commands of a fork share, whichever process supervises them.
//!
//! It covers the fork's folder in a namespace of its own. On the host that folder has a symlink to
//! the same place under `/proc/PID/root`, so one path names a file of the fork in both.

use std::ffi::OsString;
use std::fs::{self, File};
use std::io;
use std::ops::Range;
use std::os::fd::{AsRawFd, OwnedFd};
use std::path::{Path, PathBuf};
use std::sync::Arc;
use std::sync::atomic::AtomicI32;
use std::time::Duration;

use rustix::fs::{Access, Mode, OFlags};
use stockade_fs::FileLock;
use stockade_fs::overlay::{Overlay, ROOT, UPPER};

use super::identity;
use crate::Error;
use crate::backend::OverlayLayers;
use crate::error::Doing;
use crate::linux::child::message::Channel;
use crate::linux::child::overlay::{self, Arguments};
use crate::linux::failure::{answer, explained, vanished};
use crate::linux::signals::with_all_blocked;
use crate::linux::sys::{self, Stack, c_string};

const MOUNT: &str = "mount the fork";
const USERS: &str = "mounted";
const WORK: &str = "work";

/// How long killed supervisors have to be gone.
const EXIT_TIMEOUT: Duration = Duration::from_millis(500);

/// A fork's overlay, which stays mounted while any clone of this lives in any process.
#[derive(Clone)]
pub struct OverlayMount(Arc<Mounted>);

struct Mounted {
    user: OwnedFd,
    mounts: OwnedFd,
    _overlay: Arc<Overlay>,
    /// Dropped last, so that the holder is the one that waits for the unmount.
    _lock: FileLock,
}

impl OverlayMount {
    pub fn open(
        layers @ OverlayLayers { folder, trees, .. }: &OverlayLayers<'_>,
    ) -> Result<Self, Error> {
        let turn = File::open(folder).and_then(FileLock::exclusive).doing(MOUNT)?;
        let lock = users(folder).and_then(FileLock::shared).doing(MOUNT)?;
        let root = folder.join(ROOT);
        let (joined, lock) = match namespaces_at(&root) {
            Ok(joined) => (Some(joined), lock),
            Err(_) if root.is_symlink() => (None, forget_holder(folder, lock)?),
            Err(_) => (None, lock),
        };
        let is_first = joined.is_none();
        if is_first {
            let holder = start_holder(layers)?;
            let mut link = OsString::from(format!("/proc/{holder}/root"));
            link.push(&root);
            std::os::unix::fs::symlink(link, &root).doing(MOUNT)?;
        }
        let (user, mounts) = joined.map_or_else(|| namespaces_at(&root), Ok).doing(MOUNT)?;
        let overlay = Overlay::attach(&root, trees).doing(MOUNT)?;
        if is_first {
            // The kernel mounts it read-only if it can't use the work folder.
            rustix::fs::access(&root, Access::WRITE_OK).doing(MOUNT)?;
            // It leaves that closed even to its owner, whose `rm -r` would then fail.
            let _ = rustix::fs::chmod(folder.join(WORK).join(WORK), Mode::RWXU);
            overlay.finish_move().doing("finish a rename in the fork")?;
        }
        drop(turn);
        Ok(Self(Arc::new(Mounted { user, mounts, _overlay: overlay, _lock: lock })))
    }

    pub(super) fn namespaces(&self) -> Vec<(i32, i32)> {
        let Mounted { user, mounts, .. } = &*self.0;
        vec![(user.as_raw_fd(), libc::CLONE_NEWUSER), (mounts.as_raw_fd(), libc::CLONE_NEWNS)]
    }
}

fn users(folder: &Path) -> io::Result<File> {
    File::options().append(true).create(true).open(folder.join(USERS))
}

/// Those of the process that the symlink names, if that has the overlay. Its id may be another's.
fn namespaces_at(root: &Path) -> io::Result<(OwnedFd, OwnedFd)> {
    let link = fs::read_link(root)?;
    let process = File::open(PathBuf::from_iter(link.iter().take(3)))?;
    let open = |path: &Path, flags| {
        rustix::fs::openat(&process, path, flags | OFlags::CLOEXEC, Mode::empty())
    };
    open(&PathBuf::from_iter(link.iter().skip(3)), OFlags::DIRECTORY | OFlags::NOFOLLOW)?;
    Ok((open("ns/user".as_ref(), OFlags::RDONLY)?, open("ns/mnt".as_ref(), OFlags::RDONLY)?))
}

/// After a restart or a kill. Two mounts of one upper layer would not see each other's changes.
fn forget_holder(folder: &Path, shared: FileLock) -> Result<FileLock, Error> {
    drop(shared);
    let alone = users(folder).and_then(|it| FileLock::exclusive_within(it, EXIT_TIMEOUT));
    if alone.doing(MOUNT)?.is_none() {
        let cause = io::Error::other("it is mounted by a process that is gone or out of reach");
        return Err(Error::new(MOUNT, cause).remedy("end the commands that are using it"));
    }
    fs::remove_file(folder.join(ROOT)).and_then(|()| FileLock::shared(users(folder)?)).doing(MOUNT)
}

fn start_holder(
    &OverlayLayers { folder, lower, linger, .. }: &OverlayLayers<'_>,
) -> Result<i32, Error> {
    let name = Path::new(folder.file_name().unwrap_or_default());
    stockade_fs::state::private_folders(&folder.join(WORK)).doing(MOUNT)?;
    let lower = Vec::from_iter(lower.iter().map(|it| it.to_string_lossy())).join(":");
    let [upper, work] = [UPPER, WORK].map(|part| name.join(part).display().to_string());
    let options = format!("lowerdir={lower},upperdir={upper},workdir={work},userxattr,index=off");
    let (held, lock) = (File::open(folder).doing(MOUNT)?, users(folder).doing(MOUNT)?);
    let (near, far) = Channel::pair().doing(MOUNT)?;
    let (stack, holder_stack) = (Stack::new().doing(MOUNT)?, Stack::new().doing(MOUNT)?);
    let arguments = Arguments {
        supervisor: &far.inherited(),
        start: &c_string(folder.parent().unwrap_or(folder))?,
        target: &c_string(name)?,
        options: &c_string(options)?,
        folder: held.as_raw_fd(),
        users: lock.as_raw_fd(),
        linger: (linger.as_millis() / 100) as u32,
        stack: &holder_stack,
        memory: &anonymous_memory(&holder_stack).doing(MOUNT)?,
        holder: AtomicI32::new(0),
    };
    // SAFETY: signals are blocked, and the process is reaped below, while all it reads is alive.
    let spawned = with_all_blocked(|_| unsafe {
        sys::spawn(libc::CLONE_NEWUSER, &stack, overlay::mount, &arguments)
    });
    let (pid, _) = spawned.map_err(|errno| explained("create a user namespace", errno))?;
    drop(far);
    let mapped = identity::map(pid);
    let _ = match mapped {
        Ok(()) => near.send((), &[]),
        Err(_) => sys::kill(pid, libc::SIGKILL).map(drop),
    };
    sys::reap(pid);
    mapped.and_then(|()| answer(&near))?.ok_or_else(vanished)?;
    Ok(arguments.holder.into_inner())
}

/// As [`Arguments::memory`] needs it.
fn anonymous_memory(spared: &Stack) -> io::Result<Vec<Range<usize>>> {
    let maps = fs::read("/proc/self/maps")?;
    let range = |line: &str| {
        let [addresses, "rw-p", _, _, "0", ..] = Vec::from_iter(line.split(' '))[..] else {
            return None;
        };
        let (start, end) = addresses.split_once('-')?;
        Some(usize::from_str_radix(start, 16).ok()?..usize::from_str_radix(end, 16).ok()?)
    };
    let mut ranges = Vec::from_iter(String::from_utf8_lossy(&maps).lines().filter_map(range));
    ranges.iter_mut().for_each(|range| spared.take_out_of(range));
    let list = ranges.as_ptr() as usize;
    ranges.sort_unstable_by_key(|range| range.contains(&list));
    Ok(ranges)
}
