//! Asks the kernel whether anybody has a file open for writing.

use std::os::fd::{AsRawFd, BorrowedFd};

use rustix::io::Errno;

use super::broker::checked;

const F_SETSIG: libc::c_int = 10;

/// `file` is open for reading only. `None` if it is another user's, or its file system can't tell.
pub fn has_writer(file: BorrowedFd<'_>) -> Option<bool> {
    refuses_lease(file, libc::F_RDLCK)
}

/// The same, of any descriptor but `file`.
pub fn is_open_elsewhere(file: BorrowedFd<'_>) -> Option<bool> {
    refuses_lease(file, libc::F_WRLCK)
}

fn refuses_lease(file: BorrowedFd<'_>, kind: libc::c_int) -> Option<bool> {
    let control = |command, value: libc::c_int| {
        // SAFETY: each of these commands takes a plain number.
        checked(unsafe { libc::fcntl(file.as_raw_fd(), command, value) })
    };
    // Whoever opens the file during the lease has its holder signalled, by default fatally.
    control(F_SETSIG, libc::SIGURG).ok()?;
    match control(libc::F_SETLEASE, kind) {
        Ok(()) => control(libc::F_SETLEASE, libc::F_UNLCK).ok().map(|()| false),
        Err(Errno::AGAIN) => {
            let kind = rustix::fs::fstatfs(file).ok()?.f_type as u32;
            (!stockade_fs::remote::SERVER_LEASES.contains(&kind)).then_some(true)
        }
        Err(_) => None,
    }
}
