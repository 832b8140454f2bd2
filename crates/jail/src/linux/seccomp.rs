//! The system calls that are only a way out, or only kernel attack surface.
//!
//! The filter is assembled here because calls need different errnos, and a library that gives one
//! errno to a filter would make every start compile several.

use libc::*;

use super::sys::{AUDIT_ARCH, OWN_CALL};

/// Programs take these for an older kernel, and fall back.
const ABSENT: &[c_long] = &[
    // Its flags lie behind a pointer, where a filter can't see them. libc falls back to `clone`.
    SYS_clone3,
    // Its operations bypass seccomp.
    SYS_io_uring_setup,
    SYS_io_uring_enter,
    SYS_io_uring_register,
    // Key rings belong to no namespace.
    SYS_keyctl,
    SYS_add_key,
    SYS_request_key,
    #[cfg(target_arch = "x86_64")]
    SYS_modify_ldt,
    #[cfg(target_arch = "x86_64")]
    SYS_uselib,
];

/// Programs expect these to need privilege.
const FORBIDDEN: &[c_long] = &[
    SYS_bpf,
    SYS_perf_event_open,
    SYS_userfaultfd,
    SYS_fanotify_init,
    SYS_open_by_handle_at,
    SYS_syslog,
    SYS_setns,
    SYS_mount,
    SYS_umount2,
    SYS_pivot_root,
    SYS_open_tree,
    SYS_move_mount,
    SYS_mount_setattr,
    SYS_fsopen,
    SYS_fspick,
    SYS_quotactl,
    SYS_init_module,
    SYS_finit_module,
    SYS_delete_module,
    SYS_kexec_load,
    SYS_swapon,
    SYS_swapoff,
    SYS_acct,
];

/// Each types into a terminal, takes over its output, or changes its driver or its keymap.
const TERMINAL_IOCTLS: &[u32] = &[
    TIOCSTI as u32,
    TIOCLINUX as u32,
    TIOCCONS as u32,
    TIOCSETD as u32,
    0x4b47, // KDSKBENT
    0x4b49, // KDSKBSENT
];

/// Each acts past the mounts. A Btrfs snapshot has none of their masks; Btrfs's numbers for cloning a
/// file's content are every file system's, and stay.
const VOLUME_IOCTLS: &[u32] = &[
    0x5000_9401, // BTRFS_IOC_SNAP_CREATE
    0x5000_940e, // BTRFS_IOC_SUBVOL_CREATE
    0x5000_940f, // BTRFS_IOC_SNAP_DESTROY
    0x5000_9417, // BTRFS_IOC_SNAP_CREATE_V2
    0x5000_9418, // BTRFS_IOC_SUBVOL_CREATE_V2
    0x4008_941a, // BTRFS_IOC_SUBVOL_SETFLAGS
    0x5000_943f, // BTRFS_IOC_SNAP_DESTROY_V2
    0xc040_6618, // FS_IOC_REMOVE_ENCRYPTION_KEY, which locks the user's encrypted folders
];

/// Each changes a file through a descriptor that is open only for reading.
const FILE_IOCTLS: &[u32] = &[
    0x4008_6602, // FS_IOC_SETFLAGS
    0x4008_7602, // FS_IOC_SETVERSION
    0x4008_6604, // EXT4_IOC_SETVERSION
    0x401c_5820, // FS_IOC_FSSETXATTR
    0x4080_6685, // FS_IOC_ENABLE_VERITY
    0x800c_6613, // FS_IOC_SET_ENCRYPTION_POLICY
    0x4004_7211, // FAT_IOCTL_SET_ATTRIBUTES
];

/// The others are rarely audited, and vsock reaches the hypervisor from any network namespace.
const FAMILIES: &[u32] = &[AF_UNIX as u32, AF_INET as u32, AF_INET6 as u32, AF_NETLINK as u32];

/// The x32 ABI reports x86-64's architecture, with this bit set in the call's number.
const X32: u32 = 0x4000_0000;

pub const TO_BROKER: u32 = SECCOMP_RET_USER_NOTIF;

/// With this in place of a folder's descriptor, opening an absolute path is left to Landlock.
pub const UNBROKERED: i32 = -0x5354;

/// `setxattrat`. It and the later calls, some of which change files, are unknown to the broker.
const FIRST_UNKNOWN: u32 = 463;

// Offsets into `struct seccomp_data`. An argument's low half comes first, and is all that the
// kernel reads of those checked here.
pub const NUMBER: u32 = 0;
pub const ARCH: u32 = 4;
pub const fn argument(index: u32) -> u32 {
    16 + 8 * index
}

pub fn instruction(code: u32, k: u32, jt: usize, jf: usize) -> sock_filter {
    sock_filter { code: code as u16, jt: jt as u8, jf: jf as u8, k }
}

fn load(offset: u32) -> sock_filter {
    instruction(BPF_LD | BPF_W | BPF_ABS, offset, 0, 0)
}

fn answer(action: u32) -> sock_filter {
    instruction(BPF_RET | BPF_K, action, 0, 0)
}

pub const fn errno(code: i32) -> u32 {
    SECCOMP_RET_ERRNO | code as u32
}

/// Answers `action` if `test` holds of the loaded value and any of `values`.
pub fn when(test: u32, values: &[u32], action: u32) -> Vec<sock_filter> {
    let jumps = values.iter().enumerate().map(|(index, &value)| {
        let left = values.len() - 1 - index;
        instruction(BPF_JMP | test | BPF_K, value, left, usize::from(left == 0))
    });
    jumps.chain([answer(action)]).collect()
}

pub fn when_call(calls: &[c_long], action: u32) -> Vec<sock_filter> {
    when(BPF_JEQ, &calls.iter().map(|&call| call as u32).collect::<Vec<_>>(), action)
}

/// Runs `check` on one argument of one call, and answers `otherwise` if it gives no answer.
fn inspect(call: c_long, index: u32, check: Vec<sock_filter>, otherwise: u32) -> Vec<sock_filter> {
    let skip = instruction(BPF_JMP | BPF_JEQ | BPF_K, call as u32, 0, check.len() + 2);
    [vec![skip, load(argument(index))], check, vec![answer(otherwise)]].concat()
}

/// Runs `check` on one argument of one call, and goes on if it gives no answer.
pub fn check_argument(call: c_long, index: u32, check: Vec<sock_filter>) -> Vec<sock_filter> {
    let skip = instruction(BPF_JMP | BPF_JEQ | BPF_K, call as u32, 0, check.len() + 2);
    [vec![skip, load(argument(index))], check, vec![load(NUMBER)]].concat()
}

/// The same, where another argument has one of some values.
pub fn check_two(
    call: c_long,
    (other, values): (u32, &[u32]),
    (index, check): (u32, Vec<sock_filter>),
) -> Vec<sock_filter> {
    let jumps = values.iter().enumerate().map(|(at, &value)| {
        let left = values.len() - 1 - at;
        let skipped = if left == 0 { check.len() + 1 } else { 0 };
        instruction(BPF_JMP | BPF_JEQ | BPF_K, value, left, skipped)
    });
    check_argument(call, other, [jumps.collect(), vec![load(argument(index))], check].concat())
}

/// Refuses one call where an argument has one of `values`.
fn refuse(call: c_long, index: u32, values: &[u32]) -> Vec<sock_filter> {
    inspect(call, index, when(BPF_JEQ, values, errno(EPERM)), SECCOMP_RET_ALLOW)
}

/// Answers `foreign` to other ABIs, whose numbers mean other calls, and `rest` where no rule does.
fn assemble(foreign: u32, rules: &[Vec<sock_filter>], rest: u32) -> Vec<sock_filter> {
    let native = instruction(BPF_JMP | BPF_JEQ | BPF_K, AUDIT_ARCH, 1, 0);
    let start = vec![load(ARCH), native, answer(foreign), load(NUMBER)];
    [start, when(BPF_JGE, &[X32], foreign), rules.concat(), vec![answer(rest)]].concat()
}

/// Allows what `rules` leave open.
pub fn program(rules: &[Vec<sock_filter>]) -> Vec<sock_filter> {
    assemble(errno(ENOSYS), rules, SECCOMP_RET_ALLOW)
}

/// Kills for what `rules` leave open.
pub fn allow_only(rules: &[Vec<sock_filter>]) -> Vec<sock_filter> {
    assemble(SECCOMP_RET_KILL_PROCESS, rules, SECCOMP_RET_KILL_PROCESS)
}

/// One program, in which what `first` leaves open goes on to `second`.
pub fn chain(mut first: Vec<sock_filter>, second: Vec<sock_filter>) -> Vec<sock_filter> {
    first.pop();
    first.extend(second);
    first
}

/// The filter of every command.
pub fn filter() -> Vec<sock_filter> {
    // Without capabilities, every other kind of namespace needs a new user namespace first.
    let no_user_namespace = || when(BPF_JSET, &[CLONE_NEWUSER as u32], errno(EPERM));
    let known_family = || when(BPF_JEQ, FAMILIES, SECCOMP_RET_ALLOW);
    program(&[
        refuse(SYS_ioctl, 1, &[TERMINAL_IOCTLS, VOLUME_IOCTLS].concat()),
        // Init's capabilities don't keep its own user from lowering its limits.
        refuse(SYS_prlimit64, 0, &[1]),
        inspect(SYS_clone, 0, no_user_namespace(), SECCOMP_RET_ALLOW),
        inspect(SYS_unshare, 0, no_user_namespace(), SECCOMP_RET_ALLOW),
        inspect(SYS_socket, 0, known_family(), errno(EAFNOSUPPORT)),
        inspect(SYS_socketpair, 0, known_family(), errno(EAFNOSUPPORT)),
        when_call(ABSENT, errno(ENOSYS)),
        when_call(FORBIDDEN, errno(EPERM)),
    ])
}

/// Refuses what doesn't go with a broker that makes the command's writes.
pub fn broker_rules() -> Vec<sock_filter> {
    let is_own = when(BPF_JEQ, &[OWN_CALL], SECCOMP_RET_ALLOW);
    [
        check_argument(SYS_ioctl, 1, when(BPF_JEQ, FILE_IOCTLS, errno(EPERM))),
        // The broker could no longer read its calls. Nothing outside the sandbox gains by that.
        check_argument(SYS_prctl, 0, when(BPF_JEQ, &[PR_SET_DUMPABLE as u32], errno(0))),
        // A program's own ruleset would not bind the broker, and so would stop none of its writes.
        inspect(SYS_landlock_create_ruleset, 3, is_own, errno(ENOSYS)),
        when(BPF_JGE, &[FIRST_UNKNOWN], errno(ENOSYS)),
    ]
    .concat()
}

/// For a command in the host's process group, through which these calls cross the PID namespace.
pub fn apart_from_group(are_signals_scoped: bool) -> Vec<sock_filter> {
    const IOPRIO_WHO_PGRP: u32 = 2;
    let mut rules = vec![
        refuse(SYS_setpriority, 0, &[PRIO_PGRP as _]),
        refuse(SYS_ioprio_set, 0, &[IOPRIO_WHO_PGRP]),
    ];
    rules.extend((!are_signals_scoped).then(|| refuse(SYS_kill, 0, &[0])));
    program(&rules)
}
