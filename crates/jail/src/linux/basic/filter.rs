//! The seccomp filter: which calls go to the broker, and which would get around it.

use libc::*;

use super::broker;
use crate::linux::child::message::OWN_MESSAGE;
use crate::linux::landlock::{SCOPE_ABI, SOCKET_ABI};
use crate::linux::seccomp::{
    self, TO_BROKER, check_argument, errno, instruction, program, when, when_call,
};
use crate::linux::sys::OWN_CALL;

/// Programs take these for an older kernel, and fall back.
const ABSENT: &[c_long] = &[
    SYS_openat2,
    // With no IPC namespace, these would reach the host's objects.
    SYS_mq_open,
    SYS_mq_unlink,
];

/// `FIOSETOWN` and `SIOCSPGRP` have a socket signal any process, as `F_SETOWN_EX` does.
const OWNER_IOCTLS: &[u32] = &[0x8901, 0x8902];
const F_SETOWN_EX: u32 = 15;

pub fn build(abi: u32, taps_stderr: bool, has_peers: bool, has_loopback: bool) -> Vec<sock_filter> {
    let refused = |values| when(BPF_JEQ, values, errno(EPERM));
    // Such a descriptor gives nothing that the broker isn't asked for again, and it can't pass one.
    let only_a_path = || when(BPF_JSET, &[O_PATH as u32], SECCOMP_RET_ALLOW);
    // It would connect with no call to `connect`.
    let no_fast_open = || when(BPF_JSET, &[MSG_FASTOPEN as u32], errno(EOPNOTSUPP));
    // Here a message that gets past the broker gains nothing.
    let is_own_message = || when(BPF_JSET, &[OWN_MESSAGE as u32], SECCOMP_RET_ALLOW);
    let itself = || when(BPF_JEQ, &[0], SECCOMP_RET_ALLOW);
    let runs_or_exists = || when(BPF_JEQ, &[F_OK as u32, X_OK as u32], SECCOMP_RET_ALLOW);
    let mut rules = vec![
        check_argument(SYS_openat, 2, only_a_path()),
        #[cfg(target_arch = "x86_64")]
        check_argument(SYS_open, 1, only_a_path()),
        check_argument(SYS_faccessat, 2, runs_or_exists()),
        check_argument(SYS_faccessat2, 2, runs_or_exists()),
        #[cfg(target_arch = "x86_64")]
        check_argument(SYS_access, 1, runs_or_exists()),
        check_argument(SYS_sendto, 3, no_fast_open()),
        check_argument(SYS_sendmsg, 2, no_fast_open()),
        check_argument(SYS_sendmsg, 2, is_own_message()),
        check_argument(SYS_sendto, 3, is_own_message()),
        check_argument(SYS_sendmmsg, 3, no_fast_open()),
        seccomp::broker_rules(),
        check_argument(SYS_prlimit64, 0, itself()),
        // The broker starts only once the command has become its program.
        check_argument(SYS_execve, 3, when(BPF_JEQ, &[OWN_CALL], SECCOMP_RET_ALLOW)),
        crate::linux::broker::debugging::rule(),
        crate::linux::broker::locks::rule(),
        when_call(ABSENT, errno(ENOSYS)),
        when_call(&broker::numbers(), TO_BROKER),
    ];
    rules.extend(has_loopback.then(broker::loopback_rules));
    rules.extend(taps_stderr.then(crate::linux::broker::stderr_tap::rule));
    rules.extend(has_peers.then(|| when_call(&[SYS_kill], TO_BROKER)));
    // Programs then fall back to `kill`, which the broker judges.
    if has_peers || abi < SCOPE_ABI {
        rules.push(when_call(&[SYS_pidfd_send_signal], errno(ENOSYS)));
    }
    if abi < SOCKET_ABI {
        // A datagram socket names its peer in each message, where no filter can see.
        let kind = instruction(BPF_ALU | BPF_AND | BPF_K, 0xf, 0, 0);
        let datagram = when(BPF_JEQ, &[SOCK_DGRAM as u32, SOCK_RAW as u32], errno(EACCES));
        rules.push(check_argument(SYS_socketpair, 1, [vec![kind], datagram].concat()));
    }
    if abi < SCOPE_ABI {
        let owner = [when(BPF_JEQ, &[F_SETOWN as u32], TO_BROKER), refused(&[F_SETOWN_EX])];
        rules.extend([
            when_call(broker::SIGNALLING, TO_BROKER),
            check_argument(SYS_fcntl, 1, owner.concat()),
            check_argument(SYS_ioctl, 1, refused(OWNER_IOCTLS)),
        ]);
    }
    seccomp::chain(program(&rules), seccomp::filter())
}
