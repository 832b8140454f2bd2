//! Builds and enforces Landlock rulesets.

use std::ffi::CStr;
use std::os::fd::RawFd;

use crate::linux::landlock::{READ_FILE, SCOPE_ABI, TRUNCATE, USABLE_ABI, WRITE_FILE, known};
use crate::linux::mounts::plan::Ruleset;
use crate::linux::seccomp::UNBROKERED;
use crate::linux::sys::{self, Errno, Fd, PathBeneath};

/// An empty ruleset, at a descriptor above stdio's.
pub fn create(handled: u64, scoped: u64) -> sys::Result<Fd> {
    let made = Fd::from(sys::landlock_ruleset(&[handled, 0, scoped]))?;
    Fd::from(sys::duplicate_above_stdio(made.0))
}

pub fn allow(ruleset: &Fd, folder: RawFd, path: &CStr, allowed: u64) -> sys::Result {
    match sys::open(folder, path, libc::O_PATH, 0) {
        Ok(at) => sys::landlock_add(ruleset.0, &PathBeneath { allowed, fd: at.0 }),
        // The command can't get there either.
        Err(Errno::ACCESS | Errno::NOENT) => Ok(0),
        Err(errno) => Err(errno),
    }
}

impl Ruleset {
    /// Call it in the new root.
    pub(super) fn prepare(&self) -> sys::Result<Option<Fd>> {
        if self.abi < USABLE_ABI {
            return Ok(None);
        }
        let ruleset = create(known(self.abi), if self.abi >= SCOPE_ABI { self.scoped } else { 0 })?;
        for (path, allowed) in &self.rules {
            allow(&ruleset, UNBROKERED, path, *allowed)?;
        }
        Ok(Some(ruleset))
    }

    /// Restricts this process. `/dev/stdout` and its like reopen a file that may lie anywhere on
    /// the host, which is allowed for what its descriptor could do already.
    pub(super) fn enforce(&self, ruleset: Fd) -> sys::Result {
        for fd in 0..3 {
            let rights = match sys::status_flags(fd)? as i32 & libc::O_ACCMODE {
                libc::O_RDONLY => READ_FILE,
                libc::O_WRONLY => WRITE_FILE | TRUNCATE,
                _ => READ_FILE | WRITE_FILE | TRUNCATE,
            };
            // Pipes and sockets take no rule, and need none.
            let allowed = rights & known(self.abi);
            let _ = sys::landlock_add(ruleset.0, &PathBeneath { allowed, fd });
        }
        sys::landlock_restrict(ruleset.0)
    }
}
