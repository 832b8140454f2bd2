//! What seccomp refuses, and with which errno.

use crate::fixture::Project;

/// Each call has arguments that do nothing, and that the bare kernel answers in another way.
const PROBE: &str = r#"
#define _GNU_SOURCE
#include <errno.h>
#include <sched.h>
#include <stdio.h>
#include <string.h>
#include <sys/ioctl.h>
#include <sys/socket.h>
#include <sys/syscall.h>
#include <unistd.h>
#define TRY(name, ...) printf(name " %s\n", syscall(__VA_ARGS__) < 0 ? strerrorname_np(errno) : "ok")
int main(void) {
    TRY("io_uring", SYS_io_uring_enter, -1, 0, 0, 0, 0, 0);
    TRY("keyctl", SYS_keyctl, 9999, 0, 0, 0, 0);
    TRY("clone3", SYS_clone3, 0, 0);
    TRY("bpf", SYS_bpf, 9999, 0, 0);
    TRY("setns", SYS_setns, -1, 0);
    TRY("tiocsti", SYS_ioctl, -1, TIOCSTI, 0);
    TRY("tiocsti-high-bits", SYS_ioctl, -1, TIOCSTI | 1UL << 32, 0);
    TRY("tioclinux", SYS_ioctl, -1, TIOCLINUX, 0);
    TRY("snapshot", SYS_ioctl, -1, 0x50009401, 0);
    TRY("remove-key", SYS_ioctl, -1, 0xc0406618, 0);
    TRY("packet", SYS_socket, AF_PACKET, SOCK_RAW, 0);
    TRY("clone-user", SYS_clone, CLONE_NEWUSER | CLONE_FS, 0, 0, 0, 0);
    TRY("unshare-user", SYS_unshare, CLONE_NEWUSER);
}"#;

#[test]
fn ways_out_fail_with_the_errno_that_makes_programs_fall_back() {
    let p = Project::new();
    p.write("probe.c", PROBE);
    let (bare, confined) = (p.host("make -s probe; ./probe"), p.run(&[], "./probe").ok());
    let wanted = "io_uring ENOSYS\nkeyctl ENOSYS\nclone3 ENOSYS\nbpf EPERM\nsetns EPERM\ntiocsti EPERM\n\
                  tiocsti-high-bits EPERM\ntioclinux EPERM\nsnapshot EPERM\nremove-key EPERM\n\
                  packet EAFNOSUPPORT\nclone-user EPERM\nunshare-user EPERM\n";
    assert_eq!(confined, wanted);
    // Some kernels refuse io_uring, bpf or packet sockets to everyone, in the same words.
    let same = bare.lines().zip(confined.lines()).filter(|(bare, confined)| bare == confined);
    assert!(same.count() <= 3, "{bare}");
}

#[test]
#[cfg(target_arch = "x86_64")]
fn foreign_abi_is_refused() {
    let p = Project::new();
    p.write("abi.c", r#"int main(void) { int pid; __asm__ volatile("int $0x80" : "=a"(pid) : "a"(20)); return pid == -38; }"#);
    p.host("make -s abi; ./abi");
    assert_eq!(p.run(&[], "./abi").code, 1);
}

#[test]
fn debuggers_can_trace_their_own_children() {
    let script =
        "python3 -c 'import ctypes; print(ctypes.CDLL(None).ptrace(0, 0, 0, 0), flush=True)' | cat";
    assert_eq!(Project::new().run(&[], script).ok(), "0\n");
}
