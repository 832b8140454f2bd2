//! Mounts a fork's overlay, and leaves a process that holds it while any supervisor uses it.
//!
//! Supervisors reach the overlay through that process's entries in `/proc`, so it must be open to
//! its user and outlast its parent. It therefore keeps none of the host's memory.

use std::ffi::CStr;
use std::ops::Range;
use std::os::fd::{AsRawFd, RawFd};
use std::sync::atomic::{AtomicI32, Ordering::Relaxed};

use super::message::{Channel, Failure, Notice, Stage};
use crate::linux::sys::{self, Errno, Stack};

pub struct Arguments<'a> {
    pub supervisor: &'a Channel<Notice, ()>,
    /// The folder that the next two start from.
    pub start: &'a CStr,
    pub target: &'a CStr,
    pub options: &'a CStr,
    /// The target as the host has it, with the symlink to the holder in it.
    pub folder: RawFd,
    /// The file that each user of the mount has a shared lock on.
    pub users: RawFd,
    /// How many tenths of a second it stays mounted after the last of them.
    pub linger: u32,
    pub stack: &'a Stack,
    /// The host's anonymous memory, but for `stack`. The range that has this list comes last.
    pub memory: &'a [Range<usize>],
    /// Becomes the holder's id.
    pub holder: AtomicI32,
}

/// Runs in a new user namespace.
pub extern "C" fn mount(given: &Arguments<'_>) -> ! {
    if let Err(failure) = mount_and_start(given) {
        let _ = given.supervisor.send(Notice::Failed(failure), &[]);
    }
    sys::exit(0)
}

fn mount_and_start(given: &Arguments<'_>) -> Result<(), Failure> {
    sys::close_all_but([given.supervisor.as_raw_fd(), given.folder, given.users])
        .stage("close the host's descriptors")?;
    sys::unshare(libc::CLONE_NEWNS).stage("create a mount namespace")?;
    // Files can be made once the ids are mapped.
    let Ok(Some(_)) = given.supervisor.receive() else { return Ok(()) };
    sys::chdir(given.start)
        .and_then(|_| sys::mount(c"overlay", given.target, given.options))
        .and_then(|_| sys::chdir(c"/"))
        .stage("mount the fork")?;
    // SAFETY: all signals are still blocked.
    let holder = unsafe { sys::spawn_copy(given.stack, hold, given) };
    given.holder.store(holder.stage("start the fork's process")? as i32, Relaxed);
    Ok(())
}

extern "C" fn hold(given: &Arguments<'_>) -> ! {
    let (supervisor, memory) = (given.supervisor.inherited(), given.memory);
    let (folder, users, linger) = (given.folder, given.users, given.linger);
    for range in memory {
        // SAFETY: this process shares no memory, and from here on uses only its stack.
        let _ = unsafe { sys::discard(&range.clone()) };
    }
    let _ = sys::set_name(c"stockade-fork");
    if sys::setsid().and_then(|_| sys::set_dumpable()).is_ok() {
        let _ = supervisor.send(Notice::Done, &[]);
    }
    let _ = sys::close(supervisor.as_raw_fd());
    await_disuse(folder, users, linger);
    let _ = sys::unlinkat(folder, c"files", 0);
    // Unmounting syncs the disk, which the next user need not wait for.
    let _ = sys::close(users);
    sys::exit(0)
}

/// Returns with the lock, once nobody has been seen using the mount for long enough.
fn await_disuse(folder: RawFd, users: RawFd, linger: u32) {
    let mut left = linger;
    loop {
        if sys::flock(users, libc::LOCK_EX | libc::LOCK_NB).is_err() {
            left = linger;
            while sys::flock(users, libc::LOCK_EX) == Err(Errno::INTR) {}
        }
        // The symlink goes when the fork is dropped.
        if left == 0 || sys::open(folder, c"files", libc::O_PATH, 0).is_err() {
            return;
        }
        left -= 1;
        let _ = sys::flock(users, libc::LOCK_UN);
        let _ = sys::sleep(&libc::timespec { tv_sec: 0, tv_nsec: 100_000_000 });
    }
}
