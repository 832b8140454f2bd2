//! Signal masks, and what a command inherits of this process's.

use std::io;
use std::sync::atomic::{AtomicBool, Ordering::SeqCst};

use libc::{SIG_DFL, SIG_IGN, SIGPIPE, timespec};

use super::sys::{self, signal_bit};
use crate::monitor::signals::Signals;

static WAS_SIGPIPE_IGNORED: AtomicBool = AtomicBool::new(false);

/// Runs before `main`, where Rust's runtime starts ignoring SIGPIPE.
#[used]
#[unsafe(link_section = ".init_array")]
static REMEMBER_SIGPIPE: extern "C" fn() = {
    extern "C" fn remember() {
        WAS_SIGPIPE_IGNORED.store(is_ignored(SIGPIPE), SeqCst);
    }
    remember
};

/// Whether this process ignores it now.
pub fn is_ignored(signal: i32) -> bool {
    let mut action = [SIG_DFL; 4];
    let _ = sys::disposition(signal, &mut action);
    action[0] == SIG_IGN
}

/// The signals that a program started bare would have had ignored, and those blocked.
pub fn inherited(caught: &Signals) -> (u64, u64) {
    let ignored = caught.ignored().chain(WAS_SIGPIPE_IGNORED.load(SeqCst).then_some(SIGPIPE));
    (ignored.fold(0, |set, signal| set | signal_bit(signal)), with_all_blocked(|mask| mask))
}

/// Runs `work`, which is given the usual mask, with every signal blocked on this thread.
pub fn with_all_blocked<T>(work: impl FnOnce(u64) -> T) -> T {
    let mut mask = 0;
    let _ = sys::set_signal_mask(&!0, &mut mask);
    let result = work(mask);
    let _ = sys::set_signal_mask(&mask, &mut 0);
    result
}

/// Runs a write to a pipe whose reader may be gone, in a host that may not ignore SIGPIPE.
pub fn without_sigpipe<T>(write: impl FnOnce() -> io::Result<T>) -> io::Result<T> {
    with_all_blocked(|_| {
        write().inspect_err(|_| {
            let _ = sys::take_signal(&signal_bit(SIGPIPE), &timespec { tv_sec: 0, tv_nsec: 0 });
        })
    })
}

/// The signals that a process was started with ignored, and those blocked.
#[derive(Clone, Copy, Debug)]
pub struct SignalState(pub [u64; 2]);

impl SignalState {
    /// glibc keeps these for itself, and has `posix_spawn` ignore them.
    const RESERVED: [i32; 2] = [32, 33];

    /// This process's, before it has caught any.
    pub fn own() -> Self {
        let was_ignored = |&signal: &i32| {
            is_ignored(signal)
                && !Self::RESERVED.contains(&signal)
                && (signal != SIGPIPE || WAS_SIGPIPE_IGNORED.load(SeqCst))
        };
        Self([(1..=64).filter(was_ignored).map(signal_bit).sum(), with_all_blocked(|mask| mask)])
    }

    /// Undoes what starting this process has done to its signals. It must have no threads yet.
    pub fn reset_reserved() {
        Self::RESERVED.into_iter().for_each(|signal| _ = sys::set_ignored(signal, false));
    }

    /// Has this process's commands start as those of a process with `other` would, if it can.
    pub fn take_over(self, other: Self) -> bool {
        let ([ignored, blocked], pipe) = (other.0, signal_bit(SIGPIPE));
        WAS_SIGPIPE_IGNORED.store(ignored & pipe != 0, SeqCst);
        [ignored | pipe, blocked] == [self.0[0] | pipe, self.0[1]]
    }
}
