//! What a command inherits from the process that starts it, beside its folder, variables and stdio.
//! One process may start a command for another only if they are alike in all of that.

use std::fs::File;
use std::io::Read;

use rustix::fs::{AtFlags, Mode, OFlags, openat, statat};
use rustix::process::Pid;

/// How the lines of a process's `status` begin that matter. Its signals are told apart.
const STATUS: &[&str] = &[
    "Umask",
    "Uid",
    "Gid",
    "Groups",
    "Cap",
    "NoNewPrivs",
    "Seccomp",
    "Specul",
    "Cpus_allowed:",
    "Mems_allowed:",
    "THP",
];
const FILES: &[&str] = &["limits", "cgroup", "oom_score_adj", "personality", "attr/current"];
/// Each leads to a file, which is known by its inode.
const LINKS: &[&str] =
    &["exe", "root", "ns/user", "ns/mnt", "ns/pid", "ns/net", "ns/uts", "ns/ipc", "ns/cgroup"];

/// Equal for two processes if either would start the same program in the same way. `None` for one
/// that this process may not inspect.
pub fn inherited_from(process: Pid) -> Option<String> {
    let folder = File::open(format!("/proc/{}", process.as_raw_pid())).ok()?;
    let read = |name: &str| {
        let mut text = String::with_capacity(4096);
        let file = File::from(openat(&folder, name, OFlags::CLOEXEC, Mode::empty()).ok()?);
        // With a limit, no time goes to asking for its size.
        file.take(1 << 20).read_to_string(&mut text).ok().map(|_| text)
    };
    let status = read("status")?;
    let matters = |line: &&str| STATUS.iter().any(|start| line.starts_with(start));
    let mut all = String::from_iter(status.split_inclusive('\n').filter(matters));
    all.extend(FILES.iter().map(|name| read(name).unwrap_or_default()));
    for name in LINKS {
        let found = statat(&folder, *name, AtFlags::empty()).ok()?;
        all += &format!("{} {}\n", found.st_dev, found.st_ino);
    }
    let nice = rustix::process::getpriority_process(Some(process)).ok()?;
    let (id, as_process) = (process.as_raw_pid(), 1);
    // SAFETY: neither takes a pointer.
    let classes = unsafe {
        (libc::sched_getscheduler(id), libc::syscall(libc::SYS_ioprio_get, as_process, id))
    };
    Some(all + &format!("{nice} {classes:?}"))
}
