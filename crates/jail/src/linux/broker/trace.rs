//! Sees each path that a command names, in the calls that the broker gets. It only observes.

use std::ffi::OsString;
use std::fs::{self, File};
use std::os::unix::ffi::OsStringExt;
use std::os::unix::fs::FileExt;
use std::path::{Path, PathBuf};

use libc::*;
use rustix::fs::{Mode, OFlags, ResolveFlags};

use super::Caller;
use crate::Call;
use crate::Purpose::{self, Create, Look, Read, Remove, Write};
use crate::linux::mounts::plan::ROOT;

/// How a call names a path, by the positions of its arguments.
#[derive(Clone, Copy)]
enum Naming {
    Plain(usize, Purpose),
    /// A folder's descriptor, and a path from there in the next argument.
    At(usize, Purpose),
    /// The same, then the flags of `open`.
    OpenAt,
    /// The same, with the flags behind a pointer.
    OpenHow,
    #[cfg(target_arch = "x86_64")]
    Open,
    Socket,
}
use Naming::{At, Plain};

const CALLS: &[(c_long, &[Naming])] = &[
    (SYS_openat, &[Naming::OpenAt]),
    (SYS_openat2, &[Naming::OpenHow]),
    (SYS_connect, &[Naming::Socket]),
    (SYS_execve, &[Plain(0, Read)]),
    (SYS_chdir, &[Plain(0, Read)]),
    (SYS_truncate, &[Plain(0, Write)]),
    (SYS_newfstatat, &[At(0, Look)]),
    (SYS_statx, &[At(0, Look)]),
    (SYS_faccessat, &[At(0, Read)]),
    (SYS_faccessat2, &[At(0, Read)]),
    (SYS_fchmodat, &[At(0, Write)]),
    (SYS_mkdirat, &[At(0, Create)]),
    (SYS_mknodat, &[At(0, Create)]),
    (SYS_symlinkat, &[At(1, Create)]),
    (SYS_linkat, &[At(0, Read), At(2, Create)]),
    (SYS_unlinkat, &[At(0, Remove)]),
    (SYS_renameat2, &[At(0, Remove), At(2, Remove), At(2, Create)]),
];

#[cfg(target_arch = "x86_64")]
const OLDER_CALLS: &[(c_long, &[Naming])] = &[
    (SYS_open, &[Naming::Open]),
    (SYS_creat, &[Plain(0, Write)]),
    (SYS_stat, &[Plain(0, Look)]),
    (SYS_lstat, &[Plain(0, Look)]),
    (SYS_access, &[Plain(0, Read)]),
    (SYS_chmod, &[Plain(0, Write)]),
    (SYS_mkdir, &[Plain(0, Create)]),
    (SYS_symlink, &[Plain(1, Create)]),
    (SYS_link, &[Plain(0, Read), Plain(1, Create)]),
    (SYS_unlink, &[Plain(0, Remove)]),
    (SYS_rmdir, &[Plain(0, Remove)]),
    (SYS_rename, &[Plain(0, Remove), Plain(1, Remove), Plain(1, Create)]),
    (SYS_renameat, &[At(0, Remove), At(2, Remove), At(2, Create)]),
];
#[cfg(target_arch = "aarch64")]
const OLDER_CALLS: &[(c_long, &[Naming])] = &[(38, &[At(0, Remove), At(2, Remove), At(2, Create)])];

/// The system calls to be told of.
pub fn numbers() -> Vec<c_long> {
    CALLS.iter().chain(OLDER_CALLS).map(|(number, _)| *number).collect()
}

impl Call {
    /// One that is known to have failed, so that nothing is found at its path.
    pub(crate) fn refused(path: PathBuf, purpose: Purpose) -> Self {
        Self { path, purpose, pid: 0 }
    }

    /// Whether the command has anything at this path.
    pub fn finds(&self, path: &Path) -> bool {
        let flags = OFlags::PATH | OFlags::CLOEXEC;
        let root = rustix::fs::open(format!("/proc/{}/root", self.pid), flags, Mode::empty());
        root.and_then(|root| {
            rustix::fs::openat2(root, path, flags, Mode::empty(), ResolveFlags::IN_ROOT)
        })
        .is_ok()
    }

    fn of(caller: &Caller, naming: Naming) -> Option<Self> {
        let (pid, args) = (caller.thread, caller.args);
        let memory = File::open(format!("/proc/{pid}/mem")).ok()?;
        let read = |address: u64, length: usize| {
            let mut bytes = vec![0; length];
            let count = memory.read_at(&mut bytes, address).ok()?;
            bytes.truncate(count);
            Some(bytes)
        };
        let opening = |flags: u64| match flags as i32 {
            flags if flags & O_PATH != 0 => Look,
            flags if flags & O_ACCMODE == O_RDONLY && flags & O_CREAT == 0 => Read,
            _ => Write,
        };
        let here = AT_FDCWD as u64;
        let (folder, address, purpose) = match naming {
            Plain(at, purpose) => (here, args[at], purpose),
            At(at, purpose) => (args[at], args[at + 1], purpose),
            Naming::OpenAt => (args[0], args[1], opening(args[2])),
            Naming::OpenHow => {
                (args[0], args[1], opening(u64::from_ne_bytes(read(args[2], 8)?.try_into().ok()?)))
            }
            #[cfg(target_arch = "x86_64")]
            Naming::Open => (here, args[0], opening(args[1])),
            Naming::Socket if read(args[1], 2)? == (AF_UNIX as u16).to_ne_bytes() => {
                (here, args[1].checked_add(2)?, Read)
            }
            Naming::Socket => return None,
        };
        let mut name = read(address, PATH_MAX as usize)?;
        name.truncate(name.iter().position(|&byte| byte == 0).filter(|&length| length > 0)?);
        let mut path = PathBuf::from(OsString::from_vec(name));
        if path.is_relative() {
            let link = if folder as i32 == AT_FDCWD {
                "cwd".into()
            } else {
                format!("fd/{}", folder as i32)
            };
            // Read from outside, the link starts at the scratch file system.
            let start = fs::read_link(format!("/proc/{pid}/{link}")).ok()?;
            let inside = start.strip_prefix("/").ok()?.strip_prefix(ROOT.to_str().ok()?).ok()?;
            path = Path::new("/").join(inside).join(path);
        }
        Some(Self { path, purpose, pid })
    }
}

/// Each path that a call names.
pub fn calls(caller: &Caller) -> impl Iterator<Item = Call> {
    let known = CALLS.iter().chain(OLDER_CALLS).filter(|(number, _)| *number == caller.number);
    known.flat_map(|(_, namings)| *namings).filter_map(|&naming| Call::of(caller, naming))
}
