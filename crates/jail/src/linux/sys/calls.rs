//! One function for each system call, named after it.

use std::ffi::{CStr, c_char};
use std::mem::size_of_val;
use std::os::fd::RawFd;
use std::ptr::{from_mut, from_ref};

use libc::*;

use super::{Result, arch, checked};

macro_rules! calls {
    ($($name:ident($($param:ident: $type:ty),*) = $number:ident($($arg:expr),*);)*) => {$(
        pub fn $name($($param: $type),*) -> Result {
            let given: &[usize] = &[$($arg as usize),*];
            let args = std::array::from_fn(|index| given.get(index).copied().unwrap_or(0));
            // SAFETY: in the table below, each pointer comes from a reference that covers what the
            // kernel reads or writes through it, and no call changes this process's mappings.
            checked(unsafe { arch::syscall($number, args) })
        }
    )*};
}

/// The kernel's `sigaction`, which is not libc's: handler, flags, restorer, mask.
pub type Disposition = [usize; 4];

/// A rule for a Landlock ruleset.
#[repr(C, packed)]
pub struct PathBeneath {
    pub allowed: u64,
    pub fd: RawFd,
}

const SHM_STAT_ANY: i32 = 15;
const SIOCUNIXFILE: u32 = 0x89e0;
const EMPTY: &CStr = c"";
const BOTH_ARE_DESCRIPTORS: c_uint = MOVE_MOUNT_F_EMPTY_PATH | MOVE_MOUNT_T_EMPTY_PATH;

calls! {
    close(fd: RawFd) = SYS_close(fd);
    close_range(first: u32, last: u32, flags: u32) = SYS_close_range(first, last, flags);
    duplicate_above_stdio(fd: RawFd) = SYS_fcntl(fd, F_DUPFD_CLOEXEC, 3);
    duplicate_to(fd: RawFd, number: RawFd) = SYS_dup3(fd, number, 0);
    limit_descriptors(limit: &[u64; 2]) = SYS_prlimit64(0, RLIMIT_NOFILE, limit.as_ptr(), 0);
    descriptor_limit_of(thread: u32, limit: &mut [u64; 2]) = SYS_prlimit64(thread, RLIMIT_NOFILE, 0, from_mut(limit));
    set_affinity(mask: &[u64]) = SYS_sched_setaffinity(0, size_of_val(mask), mask.as_ptr());
    set_scheduler(policy: i32, priority: &i32) = SYS_sched_setscheduler(0, policy, from_ref(priority));
    keep_on_exec(fd: RawFd) = SYS_fcntl(fd, F_SETFD, 0);
    status_flags(fd: RawFd) = SYS_fcntl(fd, F_GETFL);
    openat2(at: RawFd, path: &CStr, how: &[u64; 3]) = SYS_openat2(at, path.as_ptr(), how.as_ptr(), size_of_val(how));
    openat(at: RawFd, path: &CStr, flags: i32) = SYS_openat(at, path.as_ptr(), flags | O_CLOEXEC);
    fstat(fd: RawFd, found: &mut stat) = SYS_fstat(fd, from_mut(found));
    read(fd: RawFd, into: &mut [u8]) = SYS_read(fd, into.as_mut_ptr(), into.len());
    read_at(fd: RawFd, into: &mut [u8], offset: u64) = SYS_pread64(fd, into.as_mut_ptr(), into.len(), offset);
    write(fd: RawFd, bytes: &[u8]) = SYS_write(fd, bytes.as_ptr(), bytes.len());
    mkdirat(at: RawFd, path: &CStr, mode: u32) = SYS_mkdirat(at, path.as_ptr(), mode);
    mknodat(at: RawFd, path: &CStr, mode: u32) = SYS_mknodat(at, path.as_ptr(), mode);
    symlinkat(target: &CStr, at: RawFd, path: &CStr) = SYS_symlinkat(target.as_ptr(), at, path.as_ptr());
    unlinkat(at: RawFd, path: &CStr, flags: i32) = SYS_unlinkat(at, path.as_ptr(), flags);
    flock(fd: RawFd, operation: i32) = SYS_flock(fd, operation);
    await_lock(fd: RawFd, lock: &libc::flock) = SYS_fcntl(fd, F_OFD_SETLKW, from_ref(lock));
    umask(mask: u32) = SYS_umask(mask);
    chdir(path: &CStr) = SYS_chdir(path.as_ptr());
    fchdir(fd: RawFd) = SYS_fchdir(fd);
    chroot(path: &CStr) = SYS_chroot(path.as_ptr());

    fsopen(name: &CStr) = SYS_fsopen(name.as_ptr(), FSOPEN_CLOEXEC);
    fs_flag(fs: RawFd, key: &CStr) = SYS_fsconfig(fs, FSCONFIG_SET_FLAG, key.as_ptr());
    fs_string(fs: RawFd, key: &CStr, value: &CStr) = SYS_fsconfig(fs, FSCONFIG_SET_STRING, key.as_ptr(), value.as_ptr());
    fs_create(fs: RawFd) = SYS_fsconfig(fs, FSCONFIG_CMD_CREATE);
    fspick(fd: RawFd) = SYS_fspick(fd, EMPTY.as_ptr(), FSPICK_CLOEXEC | FSPICK_EMPTY_PATH);
    fs_reconfigure(fs: RawFd) = SYS_fsconfig(fs, FSCONFIG_CMD_RECONFIGURE);
    fsmount(fs: RawFd, attributes: u64) = SYS_fsmount(fs, FSMOUNT_CLOEXEC, attributes);
    open_tree(fd: RawFd, flags: u32) = SYS_open_tree(fd, EMPTY.as_ptr(), flags | AT_EMPTY_PATH as u32);
    move_mount(from: RawFd, to: RawFd) = SYS_move_mount(from, EMPTY.as_ptr(), to, EMPTY.as_ptr(), BOTH_ARE_DESCRIPTORS);
    mount_setattr(fd: RawFd, flags: i32, attr: &mount_attr) = SYS_mount_setattr(fd, EMPTY.as_ptr(), flags | AT_EMPTY_PATH, from_ref(attr), size_of_val(attr));
    mount(kind: &CStr, at: &CStr, options: &CStr) = SYS_mount(kind.as_ptr(), at.as_ptr(), kind.as_ptr(), MS_NOSUID | MS_NODEV, options.as_ptr());
    pivot_root(new: &CStr, old: &CStr) = SYS_pivot_root(new.as_ptr(), old.as_ptr());
    set_times(fd: RawFd, times: &[timespec; 2]) = SYS_utimensat(fd, 0, times.as_ptr(), 0);
    detach(path: &CStr) = SYS_umount2(path.as_ptr(), MNT_DETACH | UMOUNT_NOFOLLOW);
    unshare(flags: i32) = SYS_unshare(flags);

    socket(family: i32, kind: i32, protocol: i32) = SYS_socket(family, kind | SOCK_CLOEXEC, protocol);
    socket_file(socket: RawFd) = SYS_ioctl(socket, SIOCUNIXFILE);
    network_of(socket: RawFd) = SYS_ioctl(socket, SIOCGSKNS);
    owner_of(namespace: RawFd) = SYS_ioctl(namespace, NS_GET_USERNS);
    setns(namespace: RawFd, kind: i32) = SYS_setns(namespace, kind);
    set_interface_flags(socket: RawFd, request: &ifreq) = SYS_ioctl(socket, SIOCSIFFLAGS, from_ref(request));
    bind_to_device(socket: RawFd, name: &CStr) = SYS_setsockopt(socket, SOL_SOCKET, SO_BINDTODEVICE, name.as_ptr(), name.count_bytes());
    socket_option(socket: RawFd, level: i32, name: i32, value: &mut i32, length: &mut u32) = SYS_getsockopt(socket, level, name, from_mut(value), { *length = 4; from_mut(length) });
    socket_memory(socket: RawFd, counts: &mut [u32; 9], length: &mut u32) = SYS_getsockopt(socket, SOL_SOCKET, SO_MEMINFO, from_mut(counts), { *length = 36; from_mut(length) });
    set_socket_option(socket: RawFd, level: i32, name: i32, value: &i32) = SYS_setsockopt(socket, level, name, from_ref(value), 4);
    pty_number(master: RawFd, number: &mut u32) = SYS_ioctl(master, TIOCGPTN, from_mut(number));
    take_terminal(tty: RawFd) = SYS_ioctl(tty, TIOCSCTTY, 0);
    leave_terminal(tty: RawFd) = SYS_ioctl(tty, TIOCNOTTY);
    set_foreground(tty: RawFd, group: &pid_t) = SYS_ioctl(tty, TIOCSPGRP, from_ref(group));
    poll(fds: &mut [pollfd]) = SYS_ppoll(fds.as_mut_ptr(), fds.len(), 0, 0);
    poll_within(fds: &mut [pollfd], time: &mut timespec) = SYS_ppoll(fds.as_mut_ptr(), fds.len(), from_mut(time), 0);

    shmget(key: i32, size: u64, flags: i32) = SYS_shmget(key, size, flags);
    semget(key: i32, count: u64, flags: i32) = SYS_semget(key, count, flags);
    msgget(key: i32, flags: i32) = SYS_msgget(key, flags);
    segment_at(index: i32, found: &mut shmid_ds) = SYS_shmctl(index, SHM_STAT_ANY, from_mut(found));
    segment_status(id: i32, found: &mut [u8; 128]) = SYS_shmctl(id, IPC_STAT, found.as_mut_ptr());
    semaphores_status(id: i32, found: &mut [u8; 128]) = SYS_semctl(id, 0, IPC_STAT, found.as_mut_ptr());
    queue_status(id: i32, found: &mut [u8; 128]) = SYS_msgctl(id, IPC_STAT, found.as_mut_ptr());
    remove_segment(id: i32) = SYS_shmctl(id, IPC_RMID);
    remove_semaphores(id: i32) = SYS_semctl(id, 0, IPC_RMID);
    remove_queue(id: i32) = SYS_msgctl(id, IPC_RMID);

    adopt_orphans() = SYS_prctl(PR_SET_CHILD_SUBREAPER, 1);
    set_name(name: &CStr) = SYS_prctl(PR_SET_NAME, name.as_ptr());
    set_dumpable() = SYS_prctl(PR_SET_DUMPABLE, 1);
    getpid() = SYS_getpid();
    setpgid() = SYS_setpgid(0, 0);
    setsid() = SYS_setsid();
    kill(pid: pid_t, signal: i32) = SYS_kill(pid, signal);
    signal_thread(process: u32, thread: u32, signal: i32) = SYS_tgkill(process, thread, signal);
    signal_process(process: RawFd, signal: i32) = SYS_pidfd_send_signal(process, signal, 0, 0);
    wait4(status: &mut i32, options: i32) = SYS_wait4(-1isize, from_mut(status), options, 0);
    peek_exit(found: &mut siginfo_t) = SYS_waitid(P_ALL, 0, from_mut(found), WEXITED | WNOHANG | WNOWAIT | __WALL, 0);
    die_with_parent() = SYS_prctl(PR_SET_PDEATHSIG, SIGKILL);
    sleep(time: &timespec) = SYS_nanosleep(from_ref(time), 0);
    children_usage(usage: &mut rusage) = SYS_getrusage(RUSAGE_CHILDREN, from_mut(usage));
    exit_group(code: i32) = SYS_exit_group(code);
    disposition(signal: i32, old: &mut Disposition) = SYS_rt_sigaction(signal, 0, old.as_mut_ptr(), 8);
    set_ignored(signal: i32, ignored: bool) = SYS_rt_sigaction(signal, if ignored { &[SIG_IGN, 0, 0, 0] } else { &[SIG_DFL, 0, 0, 0] }.as_ptr(), 0, 8);
    set_signal_mask(mask: &u64, old: &mut u64) = SYS_rt_sigprocmask(SIG_SETMASK, from_ref(mask), from_mut(old), 8);
    signalfd(mask: &u64) = SYS_signalfd4(-1isize, from_ref(mask), 8, SFD_CLOEXEC | SFD_NONBLOCK);
    take_signal(mask: &u64, within: &timespec) = SYS_rt_sigtimedwait(from_ref(mask), 0, from_ref(within), 8);

    seccomp_mode() = SYS_prctl(PR_GET_SECCOMP);
    no_new_privileges() = SYS_prctl(PR_SET_NO_NEW_PRIVS, 1);
    drop_from_bounding_set(capability: u32) = SYS_prctl(PR_CAPBSET_DROP, capability);
    capset(header: &mut [u32; 2], sets: &[u32; 6]) = SYS_capset(header.as_mut_ptr(), sets.as_ptr());
    receive_notice(listener: RawFd, notice: &mut seccomp_notif) = SYS_ioctl(listener, SECCOMP_IOCTL_NOTIF_RECV, from_mut(notice));
    answer_notice(listener: RawFd, answer: &seccomp_notif_resp) = SYS_ioctl(listener, SECCOMP_IOCTL_NOTIF_SEND, from_ref(answer));
    is_waiting(listener: RawFd, id: &u64) = SYS_ioctl(listener, SECCOMP_IOCTL_NOTIF_ID_VALID, from_ref(id));
    add_descriptor(listener: RawFd, request: &seccomp_notif_addfd) = SYS_ioctl(listener, SECCOMP_IOCTL_NOTIF_ADDFD, from_ref(request));
    wake_in_turn(listener: RawFd) = SYS_ioctl(listener, SECCOMP_IOCTL_NOTIF_SET_FLAGS, 1);
    landlock_abi() = SYS_landlock_create_ruleset(0, 0, 1, OWN_CALL);
    landlock_ruleset(handled: &[u64; 3]) = SYS_landlock_create_ruleset(handled.as_ptr(), size_of_val(handled), 0, OWN_CALL);
    landlock_add(ruleset: RawFd, rule: &PathBeneath) = SYS_landlock_add_rule(ruleset, 1, from_ref(rule), 0);
    landlock_restrict(ruleset: RawFd) = SYS_landlock_restrict_self(ruleset, 0);
}

/// Installs a seccomp filter.
pub fn seccomp(filter: &[sock_filter], flags: c_ulong) -> Result {
    let program = sock_fprog { len: filter.len() as u16, filter: filter.as_ptr().cast_mut() };
    let args =
        [SECCOMP_SET_MODE_FILTER as usize, flags as usize, from_ref(&program) as usize, 0, 0, 0];
    // SAFETY: the kernel only reads the program, which describes `filter`.
    checked(unsafe { arch::syscall(SYS_seccomp, args) })
}

/// Frees a range of anonymous memory, which reads as zeros afterwards.
///
/// # Safety
/// Nothing in it is used again, by any process that shares it.
pub unsafe fn discard(memory: &std::ops::Range<usize>) -> Result {
    let args = [memory.start, memory.end - memory.start, MADV_DONTNEED as usize, 0, 0, 0];
    // SAFETY: as the caller promises.
    checked(unsafe { arch::syscall(SYS_madvise, args) })
}

/// Starts, resumes or ends a trace.
pub fn ptrace(request: c_long, thread: pid_t, number: usize) -> Result {
    let takes_number = [PTRACE_SEIZE, PTRACE_INTERRUPT, PTRACE_LISTEN, PTRACE_CONT, PTRACE_DETACH];
    if !takes_number.into_iter().any(|known| known as c_long == request) {
        return Err(super::Errno::INVAL);
    }
    // SAFETY: none of these requests takes a pointer.
    checked(unsafe { arch::syscall(SYS_ptrace, [request as _, thread as _, 0, number, 0, 0]) })
}

/// Sends the bytes of a value.
pub fn send<T>(socket: RawFd, value: &T, flags: i32) -> Result {
    let args = [socket as usize, from_ref(value) as usize, size_of::<T>(), flags as usize, 0, 0];
    // SAFETY: the kernel only reads the value.
    checked(unsafe { arch::syscall(SYS_sendto, args) })
}

/// Sends or receives one message.
///
/// # Safety
/// Every pointer in `header` is valid for its length.
pub unsafe fn transfer(number: c_long, socket: RawFd, header: &mut msghdr, flags: i32) -> Result {
    // SAFETY: as the caller promises.
    checked(unsafe {
        arch::syscall(number, [socket as usize, from_mut(header) as usize, flags as usize, 0, 0, 0])
    })
}

/// Returns only if it fails.
///
/// # Safety
/// `argv` and `envp` are null-terminated arrays of valid strings.
pub unsafe fn execve(
    path: &CStr,
    argv: *const *const c_char,
    envp: *const *const c_char,
) -> Result {
    // SAFETY: as the caller promises.
    checked(unsafe {
        let (path, mark) = (path.as_ptr() as usize, OWN_CALL as usize);
        arch::syscall(SYS_execve, [path, argv as usize, envp as usize, mark, 0, 0])
    })
}

/// In a register that the kernel ignores, it tells a filter that the call is Stockade's own.
pub const OWN_CALL: u32 = 0x5354_4b44;
