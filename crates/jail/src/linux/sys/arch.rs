//! The two instructions that can't be borrowed from libc, which would set the caller's `errno`.

use std::arch::asm;
use std::ffi::c_long;

#[cfg(not(any(target_arch = "x86_64", target_arch = "aarch64")))]
compile_error!("Stockade supports x86-64 and AArch64");

/// The value that seccomp reports for this architecture's own system calls.
pub const AUDIT_ARCH: u32 = if cfg!(target_arch = "x86_64") { 0xc000_003e } else { 0xc000_00b7 };

/// # Safety
/// The arguments must be valid for this system call.
pub unsafe fn syscall(number: c_long, args: [usize; 6]) -> isize {
    let result;
    // SAFETY: this is the kernel's calling convention; the caller answers for the arguments.
    unsafe {
        #[cfg(target_arch = "x86_64")]
        asm!("syscall", inlateout("rax") number as isize => result,
            in("rdi") args[0], in("rsi") args[1], in("rdx") args[2],
            in("r10") args[3], in("r8") args[4], in("r9") args[5],
            lateout("rcx") _, lateout("r11") _, options(nostack));
        #[cfg(target_arch = "aarch64")]
        asm!("svc 0", in("x8") number, inlateout("x0") args[0] as isize => result,
            in("x1") args[1], in("x2") args[2], in("x3") args[3], in("x4") args[4], in("x5") args[5],
            options(nostack));
    }
    result
}

/// Starts a process that runs `entry(argument)`. With `CLONE_PIDFD`, `pidfd` receives one for it.
///
/// # Safety
/// `stack` is the 16-byte aligned top of memory that nothing else uses while the process does.
pub unsafe fn clone<T>(
    flags: usize,
    stack: usize,
    pidfd: &mut i32,
    entry: extern "C" fn(&T) -> !,
    argument: &T,
) -> isize {
    let result;
    // SAFETY: the parent falls through as after any system call. The child has the same registers
    // and the new stack, and never returns from `entry`.
    unsafe {
        #[cfg(target_arch = "x86_64")]
        asm!("syscall", "test eax, eax", "jnz 2f", "xor ebp, ebp", "mov rdi, r13", "call r12", "2:",
            inlateout("rax") libc::SYS_clone as isize => result,
            in("rdi") flags, in("rsi") stack, in("rdx") pidfd, in("r10") 0, in("r8") 0,
            in("r12") entry, in("r13") argument, lateout("rcx") _, lateout("r11") _, options(nostack));
        #[cfg(target_arch = "aarch64")]
        asm!("svc 0", "cbnz x0, 2f", "mov x29, xzr", "mov x0, x10", "blr x9", "2:",
            in("x8") libc::SYS_clone, inlateout("x0") flags as isize => result,
            in("x1") stack, in("x2") pidfd, in("x3") 0usize, in("x4") 0usize,
            in("x9") entry, in("x10") argument, options(nostack));
    }
    result
}
