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

#[test]
fn protected_file_keeps_its_flags_and_its_extended_attributes() {
    let p = Project::new();
    let python = |line: &str| format!("python3 -c 'import fcntl, os; {line}'");
    let acl = r#"".envrc", "system.posix_acl_access""#;
    let entries = "02000000 01000600ffffffff 0200040001000000 04000400ffffffff 10000400ffffffff 20000400ffffffff";
    p.write(".envrc", "");
    p.host(&python(&format!(r#"os.setxattr({acl}, bytes.fromhex("{entries}"))"#)));
    let remove = python(&format!("os.removexattr({acl})"));
    p.run(&[], &remove).fails("Permission denied");
    p.run(&["--allow-write", ".envrc"], &remove).ok();

    // `FS_IOC_GETFLAGS`, and `FS_IOC_SETFLAGS` with what that gave.
    let set_flags = python(
        r#"fd = os.open(".envrc", 0); fcntl.ioctl(fd, 0x40086602, fcntl.ioctl(fd, 0x80086601, bytes(8)))"#,
    );
    p.host(&set_flags);
    p.run(&[], &set_flags).fails("Operation not permitted");
}

#[test]
fn program_is_told_that_it_has_no_landlock_of_its_own() {
    let p = Project::new();
    let script = "python3 -c 'import ctypes; libc = ctypes.CDLL(None, use_errno=True)
print(libc.syscall(444, None, None, 1, 0) > 0, ctypes.get_errno())'";
    assert_eq!(p.host(script), "True 0\n");
    assert_eq!(p.run(&[], script).ok(), "False 38\n");
}
