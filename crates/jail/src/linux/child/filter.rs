//! The seccomp filters of the processes that outlive the set-up: any call but these kills them.
//!
//! They run outside the command's own filter and on the host's memory. Each installs its filter
//! once it has started its child, which therefore doesn't inherit it.

use libc::*;

use super::message::{Failure, Stage};
use crate::linux::seccomp::{allow_only, check_argument, when, when_call};
use crate::linux::sys;

/// To wait, reap, find and kill children, and report.
const REAPING: &[c_long] = &[
    SYS_ppoll,
    SYS_wait4,
    SYS_rt_sigtimedwait,
    SYS_getpid,
    SYS_openat2,
    SYS_read,
    SYS_close,
    SYS_kill,
    SYS_sendmsg,
    SYS_sendto,
    SYS_exit_group,
    // The kernel resumes a sleep with this, after a stop.
    SYS_restart_syscall,
];

/// To take requests, hold back an exit while files are staged, measure the tree, detach, and kill
/// in a shared PID namespace.
const SERVING: &[c_long] =
    &[SYS_recvmsg, SYS_waitid, SYS_nanosleep, SYS_getrusage, SYS_setsid, SYS_pidfd_send_signal];

/// None of these writes a tracee's memory.
const TRACING: &[u32] = &[
    PTRACE_SEIZE as _,
    PTRACE_INTERRUPT as _,
    PTRACE_LISTEN as _,
    PTRACE_CONT as _,
    PTRACE_DETACH as _,
    PTRACE_GETREGSET as _,
    PTRACE_SETREGSET as _,
    #[cfg(target_arch = "aarch64")]
    (PTRACE_PEEKTEXT as _),
];

/// To mask, pin and show paths while the command runs. That takes no new file system.
const MOUNTING: &[c_long] = &[
    SYS_mkdirat,
    SYS_mknodat,
    SYS_symlinkat,
    SYS_unlinkat,
    SYS_write,
    SYS_utimensat,
    SYS_fstat,
    SYS_open_tree,
    SYS_mount_setattr,
    SYS_move_mount,
    SYS_fchdir,
    SYS_umount2,
];

pub fn for_reaper() -> Vec<sock_filter> {
    allow_only(&[when_call(REAPING, SECCOMP_RET_ALLOW)])
}

pub fn for_keeper() -> Vec<sock_filter> {
    allow_only(&[when_call(&[SYS_ppoll, SYS_restart_syscall, SYS_exit_group], SECCOMP_RET_ALLOW)])
}

pub fn for_init(makes_mounts: bool) -> Vec<sock_filter> {
    let calls = [REAPING, SERVING, if makes_mounts { MOUNTING } else { &[] }].concat();
    let tracing = check_argument(SYS_ptrace, 0, when(BPF_JEQ, TRACING, SECCOMP_RET_ALLOW));
    allow_only(&[when_call(&calls, SECCOMP_RET_ALLOW), tracing])
}

pub(super) fn install(filter: &[sock_filter]) -> Result<(), Failure> {
    sys::no_new_privileges()
        .and_then(|_| sys::seccomp(filter, SECCOMP_FILTER_FLAG_SPEC_ALLOW))
        .map(drop)
        .stage("install init's seccomp filter")
}

#[cfg(test)]
mod tests {
    use super::*;

    /// The signal that ends a process which makes `call` under `filter`.
    fn signal_after(filter: Vec<sock_filter>, call: fn() -> sys::Result) -> Option<i32> {
        let mut status = 0;
        // SAFETY: the child has a copy of the memory, and takes no lock. It dumps no core.
        unsafe {
            let pid = syscall(SYS_clone, CLONE_FILES | SIGCHLD, 0usize, 0usize, 0usize, 0usize);
            if pid == 0 {
                prctl(PR_SET_DUMPABLE, 0usize);
                sys::exit(install(&filter).map(|()| call()).is_err().into());
            }
            assert_eq!(waitpid(pid as pid_t, &mut status, 0), pid as pid_t);
        }
        assert_eq!(WEXITSTATUS(status), 0);
        WIFSIGNALED(status).then(|| WTERMSIG(status))
    }

    #[test]
    fn call_that_is_not_listed_kills() {
        let (mount, trace) = (|| sys::open_tree(-1, 0), || sys::ptrace(PTRACE_CONT as _, 0, 0));
        // SAFETY: no process has the id 0.
        let poke = || Ok(unsafe { syscall(SYS_ptrace, PTRACE_POKEDATA, 0, 0, 0) } as usize);
        assert_eq!(signal_after(for_init(true), mount), None);
        assert_eq!(signal_after(for_init(false), trace), None);
        assert_eq!(signal_after(for_reaper(), sys::getpid), None);
        assert_eq!(signal_after(for_init(true), || sys::fsopen(c"tmpfs")), Some(SIGSYS));
        assert_eq!(signal_after(for_init(true), poke), Some(SIGSYS));
        assert_eq!(signal_after(for_init(false), mount), Some(SIGSYS));
        assert_eq!(signal_after(for_reaper(), trace), Some(SIGSYS));
    }
}
