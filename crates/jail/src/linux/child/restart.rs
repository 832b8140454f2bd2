//! Has the kernel make a call again after a signal's handler. It acts on a thread that has stopped.

use libc::sock_filter;

use super::tracer::InitState;
use crate::linux::sys;

/// The kernel's `ERESTARTSYS`: the call is made again if the handler has `SA_RESTART`.
const AS_THE_HANDLER_SAYS: i32 = 512;
/// `ERESTARTNOINTR`: it is made again after any handler.
pub const ALWAYS: i32 = 513;
/// `ERESTARTNOHAND`: it is made again only if no handler runs.
#[cfg(target_arch = "x86_64")]
const UNLESS_HANDLED: i32 = 514;

/// The broker only lets these go on. Once they wait, any handler ends them with `EINTR`.
const WAITING: &[libc::c_long] =
    &[libc::SYS_msgrcv, libc::SYS_msgsnd, libc::SYS_semop, libc::SYS_semtimedop];

/// The broker's answer to a call that really waits, once a signal has come. By it [`restart_call`]
/// tells that call from one that the broker never received.
#[cfg(target_arch = "x86_64")]
pub fn interrupted(_: &InitState, _: [u64; 6]) -> sys::Errno {
    sys::Errno::from_raw_os_error(UNLESS_HANDLED)
}

#[cfg(target_arch = "x86_64")]
pub fn restart_call(thread: i32, filter: &[sock_filter], _: &InitState) {
    /// A traced thread is woken even by a signal that it ignores, which ends these with `EINTR`.
    const UNRESTARTED: &[libc::c_long] = &[
        libc::SYS_epoll_wait,
        libc::SYS_epoll_pwait,
        libc::SYS_epoll_pwait2,
        libc::SYS_rt_sigtimedwait,
        libc::SYS_semop,
        libc::SYS_semtimedop,
        libc::SYS_io_getevents,
        libc::SYS_accept,
        libc::SYS_accept4,
        libc::SYS_read,
        libc::SYS_readv,
        libc::SYS_recvfrom,
        libc::SYS_recvmsg,
        libc::SYS_write,
        libc::SYS_writev,
        libc::SYS_sendto,
        libc::SYS_sendmsg,
    ];
    let Ok(mut all) = sys::registers(thread) else { return };
    let (number, args) =
        (all.orig_rax as i64, [all.rdi, all.rsi, all.rdx, all.r10, all.r8, all.r9]);
    let code = match i32::try_from((all.rax as i64).wrapping_neg()) {
        Ok(AS_THE_HANDLER_SAYS) if hands_over(filter, number, args) => ALWAYS,
        Ok(UNLESS_HANDLED) if WAITING.contains(&number) => return,
        Ok(UNLESS_HANDLED) if hands_over(filter, number, args) => AS_THE_HANDLER_SAYS,
        Ok(libc::EINTR) if UNRESTARTED.contains(&number) => UNLESS_HANDLED,
        _ => return,
    };
    all.rax = -i64::from(code) as u64;
    let _ = sys::set_registers(thread, all);
}

/// Here a tracer can't see the answer, so the call is noted for [`restart_call`].
#[cfg(target_arch = "aarch64")]
pub fn interrupted(shared: &InitState, args: [u64; 6]) -> sys::Errno {
    if !replace_note(shared, 0, args[1]) {
        shared.interrupted[0].store(args[1], std::sync::atomic::Ordering::SeqCst);
    }
    sys::Errno::from_raw_os_error(AS_THE_HANDLER_SAYS)
}

/// Before the stop, the kernel has gone back to the call's instruction. It goes forward again with
/// `EINTR` unless the tracer has changed the program counter. A tag changes only its top byte,
/// which the processor drops when the thread returns there.
#[cfg(target_arch = "aarch64")]
pub fn restart_call(thread: i32, filter: &[sock_filter], shared: &InitState) {
    const SVC: u32 = 0xd400_0001;
    const TAG: u64 = 1 << 56;

    let Ok(mut all) = sys::registers(thread) else { return };
    let (number, args) = (all.regs[8] as i64, std::array::from_fn(|index| all.regs[index]));
    if hands_over(filter, number, args)
        && !WAITING.contains(&number)
        && sys::instruction(thread, all.pc) == Ok(SVC)
        && (args[1] == 0 || !replace_note(shared, args[1], 0))
    {
        all.pc |= TAG;
        let _ = sys::set_registers(thread, all);
    }
}

#[cfg(target_arch = "aarch64")]
fn replace_note(shared: &InitState, old: u64, new: u64) -> bool {
    use std::sync::atomic::Ordering::SeqCst;

    shared.interrupted.iter().any(|note| note.compare_exchange(old, new, SeqCst, SeqCst).is_ok())
}

/// Whether `filter` gives this call to the broker. It knows the instructions that the filters use.
fn hands_over(filter: &[sock_filter], number: i64, args: [u64; 6]) -> bool {
    use libc::*;

    use crate::linux::seccomp::{ARCH, NUMBER, TO_BROKER, argument};

    let (mut steps, mut value) = (filter.iter(), 0);
    while let Some(&sock_filter { code, jt, jf, k }) = steps.next() {
        let holds = match u32::from(code) {
            code if code == BPF_RET | BPF_K => return k == TO_BROKER,
            code if code == BPF_JMP | BPF_JEQ | BPF_K => value == k,
            code if code == BPF_JMP | BPF_JGE | BPF_K => value >= k,
            code if code == BPF_JMP | BPF_JSET | BPF_K => value & k != 0,
            code => {
                value = match k {
                    _ if code == BPF_ALU | BPF_AND | BPF_K => value & k,
                    NUMBER => number as u32,
                    ARCH => sys::AUDIT_ARCH,
                    _ => args
                        .get(k.wrapping_sub(argument(0)) as usize / 8)
                        .map_or(0, |it| *it as u32),
                };
                continue;
            }
        };
        steps =
            steps.as_slice().get(usize::from(if holds { jt } else { jf })..).unwrap_or(&[]).iter();
    }
    false
}
