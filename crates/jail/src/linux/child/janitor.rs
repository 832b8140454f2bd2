//! A process that does one job once a lock has been lifted, which a killed supervisor can't do.

use std::os::fd::RawFd;
use std::sync::atomic::{AtomicI32, Ordering::Relaxed};

use crate::linux::sys::{self, Errno, Stack};

pub struct Arguments {
    pub file: RawFd,
    /// The lock to wait for.
    pub lock: libc::flock,
    /// It gets the file, and keeps to the rules of this module.
    pub job: fn(RawFd),
    pub stack: Stack,
    /// Becomes 0, or says what failed.
    pub errno: AtomicI32,
}

/// Starts the janitor and exits, so that it is not the host's child.
pub extern "C" fn start(given: &Arguments) -> ! {
    let start = || {
        sys::close_all_but([given.file])?;
        sys::setsid().and_then(|_| sys::set_name(c"janitor")).and_then(|_| sys::chdir(c"/"))?;
        // SAFETY: all signals are still blocked.
        unsafe { sys::spawn_copy(&given.stack, main, given) }
    };
    given.errno.store(start().map_or_else(Errno::raw_os_error, |_| 0), Relaxed);
    sys::exit(0)
}

extern "C" fn main(given: &Arguments) -> ! {
    if rustix::io::retry_on_intr(|| sys::await_lock(given.file, &given.lock)).is_ok() {
        (given.job)(given.file);
    }
    sys::exit(0)
}
