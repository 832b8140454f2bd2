//! Which commands of a session may see and signal each other's processes.
//!
//! Each locks the byte of the session's file whose offset is its init's id. That works across the
//! clients of a named session, and the kernel lifts the lock of one that dies.

use std::fs::File;
use std::io;
use std::os::fd::{AsRawFd, BorrowedFd};

pub struct Peers(File);

pub fn byte_lock(kind: i32, offset: i32) -> libc::flock {
    // SAFETY: all zeros is a valid value of this C struct.
    let mut lock: libc::flock = unsafe { std::mem::zeroed() };
    (lock.l_type, lock.l_start, lock.l_len) = (kind as _, offset.into(), 1);
    lock
}

impl Peers {
    /// A lock belongs to one opening of the file, so this is a new one.
    pub fn of(shared: BorrowedFd<'_>) -> io::Result<Self> {
        File::open(format!("/proc/self/fd/{}", shared.as_raw_fd())).map(Self)
    }

    /// Without it, the command's processes are only out of the others' reach.
    pub fn announce(&self, init: i32) {
        self.control(libc::F_OFD_SETLK, libc::F_RDLCK, init);
    }

    /// Call it before that id can pass to another process.
    pub fn withdraw(&self, init: i32) {
        self.control(libc::F_OFD_SETLK, libc::F_UNLCK, init);
    }

    /// Whether this is another command's init.
    pub fn has(&self, pid: i32) -> bool {
        self.control(libc::F_OFD_GETLK, libc::F_WRLCK, pid) == Some(libc::F_RDLCK)
    }

    fn control(&self, request: i32, kind: i32, offset: i32) -> Option<i32> {
        let mut lock = byte_lock(kind, offset);
        // SAFETY: these requests take a pointer to one `flock`.
        let result = unsafe { libc::fcntl(self.0.as_raw_fd(), request, &mut lock) };
        (result == 0).then_some(lock.l_type.into())
    }
}
