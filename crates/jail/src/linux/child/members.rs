//! One command's processes in a shared PID namespace, as its init finds them from outside.
//!
//! Its orphans go to the [`keeper`](super::keeper). They are known by their mount namespace, which
//! none can leave.

use std::os::fd::RawFd;

use super::children::{kill_in_rounds, open_in, visit_children};
use crate::linux::sys::{self, Fd};

/// A tree that outruns so many rounds, of 2 ms each, is ended with the whole namespace.
const ROUNDS: u32 = 2500;

/// The keeper of a shared PID namespace, as the supervisor sees it.
#[derive(Clone, Copy)]
pub struct KeeperIds {
    pub pid: i32,
    pub pidfd: RawFd,
}

pub struct Members {
    keeper: KeeperIds,
    /// The host's.
    proc: Fd,
    namespace: (u64, u64),
}

impl Members {
    /// Call it in the command's mount namespace. The next child is started among the keeper's.
    pub fn join(keeper: KeeperIds) -> sys::Result<Self> {
        let proc = sys::open(libc::AT_FDCWD, c"/proc", libc::O_PATH, 0)?;
        let namespace =
            sys::identity(open_in(proc.0, format_args!("self/ns/mnt"), libc::O_PATH)?.0)?;
        sys::setns(keeper.pidfd, libc::CLONE_NEWPID).map(|_| Self { keeper, proc, namespace })
    }

    pub fn descriptors(&self) -> [RawFd; 2] {
        [self.keeper.pidfd, self.proc.0]
    }

    /// Returns when none is left.
    pub fn kill(&self, is_any_left: impl FnMut() -> bool) {
        let parents = [sys::getpid().unwrap_or(0) as i32, self.keeper.pid];
        let kill = |depth| {
            for parent in parents {
                visit_children(self.proc.0, parent, depth, &|pid| _ = self.kill_if_member(pid));
            }
        };
        if !kill_in_rounds(ROUNDS, is_any_left, kill) {
            let _ = sys::signal_process(self.keeper.pidfd, libc::SIGKILL);
        }
    }

    /// The folder stands for that one process, whichever has its id later.
    fn kill_if_member(&self, pid: i32) -> sys::Result {
        let process = open_in(self.proc.0, format_args!("{pid}"), libc::O_DIRECTORY)?;
        let namespace = open_in(process.0, format_args!("ns/mnt"), libc::O_PATH)?;
        match sys::identity(namespace.0)? == self.namespace {
            true => sys::signal_process(process.0, libc::SIGKILL),
            false => Ok(0),
        }
    }
}
