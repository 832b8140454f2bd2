//! Signal masks, and signals that are ignored.

use std::io;
use std::mem::zeroed;
use std::ptr;

use libc::*;

/// It may be called between `fork` and `exec`.
pub fn ignore(number: c_int) {
    // SAFETY: it installs no handler.
    unsafe { signal(number, SIG_IGN) };
}

/// Sets this thread's mask to what `fill` makes, and gives the one before.
fn mask(fill: impl FnOnce(&mut sigset_t)) -> sigset_t {
    // SAFETY: all zeros is the empty set.
    let [mut new, mut old]: [sigset_t; 2] = unsafe { zeroed() };
    fill(&mut new);
    // SAFETY: both point at sets.
    unsafe { pthread_sigmask(SIG_SETMASK, &new, &mut old) };
    old
}

/// It may be called between `fork` and `exec`.
pub fn unblock_all() {
    mask(|_| {});
}

/// Runs `work` with every signal blocked on this thread, and on any that it starts.
pub fn with_signals_blocked<T>(work: impl FnOnce() -> T) -> T {
    // SAFETY: it points at a set.
    let before = mask(|all| _ = unsafe { sigfillset(all) });
    let result = work();
    mask(|set| *set = before);
    result
}

/// Runs a write to a pipe whose reader may be gone. macOS sends SIGPIPE to any thread, so a host
/// that would die of it is made to ignore it, as every Rust program does.
pub fn without_sigpipe<T>(write: impl FnOnce() -> io::Result<T>) -> io::Result<T> {
    // SAFETY: all zeros is a valid value of this C struct.
    let mut now: sigaction = unsafe { zeroed() };
    // SAFETY: with no new action, it only fills `now`.
    unsafe { sigaction(SIGPIPE, ptr::null(), &mut now) };
    if now.sa_sigaction == SIG_DFL {
        ignore(SIGPIPE);
    }
    write()
}
