//! The PID namespace that a session's shells share, so that one call can signal what another left.
//!
//! Each command's init stays outside it. Landlock keeps one command from tracing another, or a
//! process that still has the supervisor's memory.

use std::fs;
use std::os::fd::{AsFd, AsRawFd, OwnedFd};
use std::os::unix::fs::MetadataExt;
use std::path::Path;

use rustix::event::{PollFd, PollFlags, Timespec, poll};
use rustix::process::{self, PidfdFlags, Signal};

use super::namespaces::SessionNamespaces;
use crate::Error;
use crate::error::Doing;
use crate::linux::broker::{field, proc_text};
use crate::linux::child::members::KeeperIds;
use crate::linux::child::{filter, keeper};
use crate::linux::failure::explained;
use crate::linux::signals::with_all_blocked;
use crate::linux::sys::{self, Errno, Stack};
use crate::linux::tree::meter::{self, Tree};
use crate::linux::{host, landlock};

const PREPARE: &str = "prepare the session's processes";

/// Whether one command's processes can be told from, and kept apart from, another's.
pub fn can_share() -> bool {
    host::has_broker() && landlock::abi() >= landlock::USABLE_ABI && meter::is_available()
}

/// Dropping it kills every process of the namespace.
pub struct Keeper {
    pid: i32,
    pub pidfd: OwnedFd,
    // It reads these, so they are freed only after `drop` has reaped it.
    _memory: (Box<keeper::Arguments>, Stack),
}

impl Keeper {
    pub fn start(session: &SessionNamespaces) -> Result<Self, Error> {
        let host = process::pidfd_open(process::getpid(), PidfdFlags::empty()).doing(PREPARE)?;
        let arguments = Box::new(keeper::Arguments {
            host: host.as_raw_fd(),
            root: session.tmp_path.clone(),
            filter: filter::for_keeper(),
        });
        let stack = Stack::new().doing(PREPARE)?;
        // SAFETY: signals are blocked, and the result keeps the stack and the arguments.
        let spawned = with_all_blocked(|_| unsafe {
            session.spawn(libc::CLONE_NEWPID, &stack, keeper::main, &*arguments)
        });
        let (pid, pidfd) = spawned.map_err(|errno| explained("create a PID namespace", errno))?;
        Ok(Self { pid, pidfd, _memory: (arguments, stack) })
    }

    pub fn has_ended(&self) -> bool {
        poll(&mut [PollFd::new(&self.pidfd, PollFlags::IN)], Some(&Timespec::default())) == Ok(1)
    }
}

impl Drop for Keeper {
    fn drop(&mut self) {
        let _ = process::pidfd_send_signal(&self.pidfd, Signal::KILL);
        sys::reap(self.pid);
    }
}

/// The namespace that a command is to start in.
pub struct SharedProcesses {
    pidfd: OwnedFd,
    keeper: i32,
}

impl SharedProcesses {
    /// `pidfd` is the keeper's.
    pub fn new(pidfd: OwnedFd) -> Result<Self, Error> {
        let text = proc_text(&format!("/proc/self/fdinfo/{}", pidfd.as_raw_fd())).doing(PREPARE)?;
        let pid = field(&text, "Pid:", 10).ok().filter(|&pid| pid > 0);
        let keeper = pid.ok_or(Errno::SRCH).doing(PREPARE)? as i32;
        Ok(Self { pidfd, keeper })
    }

    pub fn ids(&self) -> KeeperIds {
        KeeperIds { pid: self.keeper, pidfd: self.pidfd.as_fd().as_raw_fd() }
    }

    pub fn of(&self, init: i32) -> OwnProcesses {
        OwnProcesses { init, keeper: self.keeper }
    }
}

/// One command's processes in there.
#[derive(Clone, Copy)]
pub struct OwnProcesses {
    init: i32,
    keeper: i32,
}

fn mount_namespace(process: impl AsRef<Path>) -> Option<u64> {
    fs::metadata(process.as_ref().join("ns/mnt")).ok().map(|it| it.ino())
}

impl OwnProcesses {
    /// Whether this folder of any `/proc` is one of them.
    pub fn has(&self, process: impl AsRef<Path>) -> bool {
        let own = mount_namespace(format!("/proc/{}", self.init));
        own.is_some() && own == mount_namespace(process)
    }

    pub fn tree(&self, most: u64) -> Tree {
        let mut roots = meter::children(self.keeper as u32);
        // A first thread that has exited has no namespace, and the others may go on.
        roots.retain(|&pid| meter::threads(pid).any(|thread| self.has(format!("/proc/{thread}"))));
        roots.extend(meter::children(self.init as u32));
        Tree::from_roots(roots, most)
    }

    /// The id that init has for the thread that they know by this one.
    pub fn outer_id(&self, inner: i32) -> Option<i32> {
        let is_meant = |thread: &u32| {
            let status = proc_text(&format!("/proc/{thread}/status"));
            status.and_then(|status| field(&status, "NSpid:", 10)) == Ok(inner as u64)
        };
        let mut threads = self.tree(u64::MAX).pids().into_iter().flat_map(meter::threads);
        threads.find(is_meant).map(|thread| thread as i32)
    }
}
