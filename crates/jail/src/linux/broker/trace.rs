//! Sees each path that a command names, in the calls that the broker gets. It only observes.

use std::ffi::{CStr, OsString};
use std::os::unix::ffi::OsStringExt;
use std::path::{Path, PathBuf};

use libc::*;
use rustix::fs::{Mode, OFlags, ResolveFlags};

use super::{Caller, View, read_memory};
use crate::Call;
use crate::Purpose::{self, Create, Look, Read, Remove, Write};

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
    /// Whether the command has anything at this path.
    pub fn finds(&self, path: &Path) -> bool {
        let flags = OFlags::PATH | OFlags::CLOEXEC;
        let open = |root| {
            let root = rustix::fs::open(root, flags, Mode::empty())?;
            rustix::fs::openat2(root, path, flags, Mode::empty(), ResolveFlags::IN_ROOT)
        };
        self.root.as_ref().is_some_and(|root| open(root).is_ok())
    }

    fn of(view: &impl View, caller: &Caller, naming: Naming) -> Option<Self> {
        let args = caller.args;
        let read = |address: u64, length: usize| {
            let mut bytes = vec![0; length];
            let count = read_memory(caller.thread, address, &mut bytes).ok()?;
            bytes.truncate(count);
            Some(bytes)
        };
        let mut is_exclusive = false;
        let mut opening = |flags: u64| {
            let flags = flags as i32;
            is_exclusive = flags & (O_CREAT | O_EXCL) == O_CREAT | O_EXCL;
            match flags {
                _ if flags & O_PATH != 0 => Look,
                _ if flags & O_ACCMODE == O_RDONLY && flags & O_CREAT == 0 => Read,
                _ => Write,
            }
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
        // Most paths are short, and reading less touches fewer pages.
        let name = [256, PATH_MAX as usize].into_iter().find_map(|length| {
            CStr::from_bytes_until_nul(&read(address, length)?).ok().map(CStr::to_owned)
        });
        let mut spelled = PathBuf::from(OsString::from_vec(name?.into_bytes()));
        spelled.iter().next()?;
        if spelled.is_relative() {
            spelled = view.as_seen(caller.path_of(folder as i32).ok()?).ok()?.join(spelled);
        }
        let path = Some(view.as_ruled(&spelled)).filter(|path| path.is_absolute())?;
        let root = match view.root() {
            Some(_) => Some(format!("/proc/{}/root", caller.thread).into()),
            // With no mounts, only the private home folder has files that the rules don't tell of.
            None => spelled.ancestors().nth(path.ancestors().count() - 1).map(Path::to_owned),
        };
        Some(Self { root: root.filter(|it| it.parent().is_some()), path, purpose, is_exclusive })
    }
}

/// Each path that a call names.
pub fn calls(view: &impl View, caller: &Caller) -> impl Iterator<Item = Call> {
    let known = CALLS.iter().chain(OLDER_CALLS).filter(|(number, _)| *number == caller.number);
    known.flat_map(|(_, namings)| *namings).filter_map(|&naming| Call::of(view, caller, naming))
}
