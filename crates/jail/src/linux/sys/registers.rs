//! The state of a traced thread that has stopped.

use std::ptr::from_mut;

use libc::{c_uint, pid_t, user_regs_struct};

use super::{Result, arch, checked};

pub fn registers(thread: pid_t) -> Result<user_regs_struct> {
    // SAFETY: all zeros is a valid value of this C struct.
    let mut all = unsafe { std::mem::zeroed() };
    transfer(libc::PTRACE_GETREGSET as _, thread, &mut all).map(|_| all)
}

pub fn set_registers(thread: pid_t, mut all: user_regs_struct) -> Result {
    transfer(libc::PTRACE_SETREGSET as _, thread, &mut all)
}

fn transfer(request: c_uint, thread: pid_t, all: &mut user_regs_struct) -> Result {
    let mut place = libc::iovec { iov_len: size_of_val(all), iov_base: from_mut(all).cast() };
    let args = [request as _, thread as _, libc::NT_PRSTATUS as _, from_mut(&mut place) as _, 0, 0];
    // SAFETY: the kernel reads or writes only `place`, and the registers that it describes.
    checked(unsafe { arch::syscall(libc::SYS_ptrace, args) })
}

/// The instruction at this address.
#[cfg(target_arch = "aarch64")]
pub fn instruction(thread: pid_t, address: u64) -> Result<u32> {
    // A whole word is read, which must not reach into the next page.
    let (mut word, start) = ([0u32; 2], address as usize & !7);
    let args = [libc::PTRACE_PEEKTEXT as _, thread as _, start, from_mut(&mut word) as _, 0, 0];
    // SAFETY: the kernel writes one word.
    checked(unsafe { arch::syscall(libc::SYS_ptrace, args) })?;
    Ok(word[address as usize / 4 % 2])
}
