//! Keeps a file's lock from outlasting the command's descriptor.
//!
//! A lock lasts until the last copy of its descriptor is closed, and the broker closes its own only
//! after the command has gone on. A call that waits for a lock gets it then. One that doesn't wait
//! is held back here instead.

use libc::*;

use super::{Broker, Caller};
use crate::linux::seccomp::{TO_BROKER, check_argument, when};

pub fn rule() -> Vec<sock_filter> {
    check_argument(SYS_flock, 1, when(BPF_JSET, &[LOCK_NB as u32], TO_BROKER))
}

impl<L> Broker<L> {
    /// Tells whether the call was such a one, and may go on.
    pub(super) fn await_unlocking(&self, caller: &Caller) -> bool {
        (caller.number == SYS_flock).then(|| drop(self.lending.write())).is_some()
    }
}
