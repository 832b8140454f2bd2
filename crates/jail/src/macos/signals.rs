//! Signals that are ignored.

use std::io;
use std::mem::zeroed;
use std::ptr;

use libc::*;

/// It may be called between `fork` and `exec`.
pub fn set_ignored(number: c_int, is_ignored: bool) {
    // SAFETY: it installs no handler.
    unsafe { signal(number, if is_ignored { SIG_IGN } else { SIG_DFL }) };
}

/// Runs a write to a pipe whose reader may be gone. macOS sends SIGPIPE to any thread, so a host
/// that would die of it is made to ignore it, as every Rust program does.
pub fn without_sigpipe<T>(write: impl FnOnce() -> io::Result<T>) -> io::Result<T> {
    // SAFETY: all zeros is a valid value of this C struct.
    let mut now: sigaction = unsafe { zeroed() };
    // SAFETY: with no new action, it only fills `now`.
    unsafe { sigaction(SIGPIPE, ptr::null(), &mut now) };
    if now.sa_sigaction == SIG_DFL {
        set_ignored(SIGPIPE, true);
    }
    write()
}
