//! System calls that touch no memory but their arguments.
//!
//! Init and the command run on the thread-local storage of the thread that started them, which may
//! be in use or gone. Even closing an `OwnedFd` goes through libc and would reach it.

mod arch;
mod calls;
mod registers;
mod stack;

use std::ffi::{CStr, CString, OsStr};
use std::io;
use std::os::fd::{AsRawFd, RawFd};

pub use arch::AUDIT_ARCH;
pub use calls::*;
#[cfg(target_arch = "aarch64")]
pub use registers::instruction;
pub use registers::{registers, set_registers};
pub use rustix::io::Errno;
pub use stack::Stack;

use crate::Error;

/// The result of a system call.
pub type Result<T = usize> = std::result::Result<T, Errno>;

fn checked(value: isize) -> Result {
    match value {
        -4095..0 => Err(Errno::from_raw_os_error(-value as i32)),
        _ => Ok(value as usize),
    }
}

/// A descriptor that is closed without libc.
#[derive(Debug)]
pub struct Fd(pub RawFd);

impl Fd {
    /// Takes over what a system call returned.
    pub fn from(result: Result) -> Result<Self> {
        result.map(|fd| Self(fd as RawFd))
    }
}

impl AsRawFd for Fd {
    fn as_raw_fd(&self) -> RawFd {
        self.0
    }
}

impl Drop for Fd {
    fn drop(&mut self) {
        let _ = close(self.0);
    }
}

/// Opens a path that must hold no symlink. With `O_PATH` a final one is opened itself.
pub fn open(folder: RawFd, path: &CStr, flags: i32, mode: u32) -> Result<Fd> {
    let flags = (flags | libc::O_CLOEXEC | libc::O_NOFOLLOW) as u64;
    Fd::from(openat2(folder, path, &[flags, mode.into(), libc::RESOLVE_NO_SYMLINKS]))
}

/// A file's device and inode.
pub fn identity(fd: RawFd) -> Result<(u64, u64)> {
    // SAFETY: all zeros is a valid value of this C struct.
    let mut found: libc::stat = unsafe { std::mem::zeroed() };
    fstat(fd, &mut found).map(|_| (found.st_dev, found.st_ino))
}

/// Whether a child or a traced thread has exited, and is yet to be waited for.
pub fn has_exited_child() -> bool {
    // SAFETY: all zeros is a valid value of this C struct.
    let mut found: libc::siginfo_t = unsafe { std::mem::zeroed() };
    peek_exit(&mut found).is_ok() && found.si_signo != 0
}

/// Closes every descriptor but these.
pub fn close_all_but<const N: usize>(mut kept: [RawFd; N]) -> Result<()> {
    kept.sort_unstable();
    let mut next = 0;
    for fd in kept.map(|fd| fd as u32) {
        if fd > next {
            close_range(next, fd - 1, 0)?;
        }
        next = fd + 1;
    }
    close_range(next, u32::MAX, 0).map(drop)
}

/// Waits for a child that was spawned with no exit signal. For the supervisor only.
pub fn reap(pid: i32) {
    use rustix::process::{Pid, WaitOptions, waitpid};
    let any_kind = WaitOptions::from_bits_retain(libc::__WALL as u32);
    let _ = rustix::io::retry_on_intr(|| waitpid(Pid::from_raw(pid), any_kind));
}

/// Of the calling thread alone, and of what it starts.
pub fn drop_capabilities() -> Result {
    const CAPABILITY_VERSION_3: u32 = 0x2008_0522;
    capset(&mut [CAPABILITY_VERSION_3, 0], &[0; 6])
}

/// For the supervisor only.
pub fn c_string(text: impl AsRef<OsStr>) -> std::result::Result<CString, Error> {
    CString::new(text.as_ref().as_encoded_bytes()).map_err(|_| {
        let cause = io::Error::new(io::ErrorKind::InvalidInput, "it contains a NUL byte");
        Error::new("pass on an argument, path or variable", cause)
    })
}

/// Ends this process.
pub fn exit(code: i32) -> ! {
    loop {
        let _ = exit_group(code);
    }
}

/// A set of signals, as the kernel lays it out.
pub const fn signal_bit(signal: i32) -> u64 {
    1 << (signal - 1)
}

/// Starts a process that shares this one's memory, and returns its id and, with `CLONE_PIDFD`, a
/// descriptor for it.
///
/// # Safety
/// `stack` and `argument` stay alive and unchanged until the process has exited or exec'd. `entry`
/// is in `child`, and every signal is blocked, so that no handler of the host runs in it.
pub unsafe fn spawn<T>(
    flags: i32,
    stack: &Stack,
    entry: extern "C" fn(&T) -> !,
    argument: &T,
) -> Result<(i32, RawFd)> {
    let (flags, mut pidfd) = ((flags | libc::CLONE_VM) as usize, -1);
    // SAFETY: the caller keeps the stack to this process alone.
    let pid = unsafe { arch::clone(flags, stack.top(), &mut pidfd, entry, argument) };
    Ok((checked(pid)? as i32, pidfd))
}

/// Starts a process that has a copy of this one's memory, and returns its id.
///
/// # Safety
/// `entry` is in `child`, and every signal is blocked.
pub unsafe fn spawn_copy<T>(stack: &Stack, entry: extern "C" fn(&T) -> !, argument: &T) -> Result {
    // SAFETY: it runs on its own copy of the stack.
    checked(unsafe { arch::clone(libc::SIGCHLD as usize, stack.top(), &mut -1, entry, argument) })
}
