//! The calls that only macOS has.

use std::ffi::{CStr, CString, c_char, c_int};
use std::io;
use std::os::fd::{AsRawFd, BorrowedFd, RawFd};
use std::path::{Path, PathBuf};
use std::process::Command;
use std::time::Duration;

use rustix::process::Pid;

use super::tree::Marks;
use crate::Usage;

/// `SANDBOX_FILTER_GLOBAL_NAME`, and `SANDBOX_CHECK_NO_REPORT` to keep the question out of the log.
const BY_SERVICE_NAME: c_int = 2 | 0x4000_0000;
/// `PROC_UID_ONLY`.
const OF_ONE_USER: u32 = 4;
/// `CLONE_NOFOLLOW`.
const OF_THE_LINK: u32 = 1;

// Both are in libSystem. The first has no public header.
unsafe extern "C" {
    fn sandbox_check(pid: libc::pid_t, operation: *const c_char, filter: c_int, ...) -> c_int;
    fn mach_timebase_info(fraction: *mut [u32; 2]) -> c_int;
}

/// A command that takes a program and its arguments, and runs them under `profile`.
pub fn confiner(profile: &str, _: &Marks) -> Command {
    let mut command = Command::new("/usr/bin/sandbox-exec");
    command.args(["-p", profile]);
    command
}

/// Every other sandbox treats two unknown names alike, and a process with none is allowed both.
pub fn is_marked(process: Pid, Marks([allowed, denied]): &Marks) -> bool {
    let pid = process.as_raw_nonzero().get();
    // SAFETY: this filter takes one C string. The answer is 0 for allowed, and 1 for denied.
    let ask = |name: &CStr| unsafe {
        sandbox_check(pid, c"mach-lookup".as_ptr(), BY_SERVICE_NAME, name.as_ptr())
    };
    ask(denied) == 1 && ask(allowed) == 0
}

/// This user's. A sandboxed process can't become another's.
pub fn processes() -> Vec<Pid> {
    let user = rustix::process::geteuid().as_raw();
    let mut pids = vec![0; 2048];
    loop {
        let room = size_of_val(&pids[..]) as c_int;
        // SAFETY: the kernel writes at most `room` bytes, and says how many.
        let bytes =
            unsafe { libc::proc_listpids(OF_ONE_USER, user, pids.as_mut_ptr().cast(), room) };
        if bytes < room {
            pids.truncate(bytes.max(0) as usize / size_of::<libc::pid_t>());
            return pids.into_iter().filter_map(Pid::from_raw).collect();
        }
        pids.resize(pids.len() * 4, 0);
    }
}

/// What a process holds now, and the time that it and the children it has reaped have taken.
pub fn usage(process: Pid) -> Usage {
    // SAFETY: all zeros is a valid value of this C struct.
    let mut info: libc::rusage_info_v2 = unsafe { std::mem::zeroed() };
    let (pid, mut fraction) = (process.as_raw_nonzero().get(), [1, 1]);
    // SAFETY: each fills the struct that it is given, or leaves it alone. Despite its type, the
    // first takes a pointer to the struct itself.
    unsafe {
        libc::proc_pid_rusage(pid, libc::RUSAGE_INFO_V2, (&raw mut info).cast());
        mach_timebase_info(&mut fraction);
    }
    // The times are in ticks, which are nanoseconds only on Intel.
    let times = [
        info.ri_user_time,
        info.ri_system_time,
        info.ri_child_user_time,
        info.ri_child_system_time,
    ];
    let ticks: u128 = times.map(u128::from).iter().sum();
    let nanos = ticks * u128::from(fraction[0]) / u128::from(fraction[1].max(1));
    Usage { cpu: Duration::from_nanos(nanos as u64), memory: info.ri_phys_footprint }
}

/// The real paths of the user's temporary folder and cache folder.
pub fn user_folders() -> Vec<PathBuf> {
    let ask = |name| {
        let mut path = [0u8; libc::PATH_MAX as usize];
        // SAFETY: it writes at most as many bytes as it is told.
        unsafe { libc::confstr(name, path.as_mut_ptr().cast(), path.len()) };
        stockade_fs::as_path(CStr::from_bytes_until_nul(&path).ok()?.to_bytes()).canonicalize().ok()
    };
    [libc::_CS_DARWIN_USER_TEMP_DIR, libc::_CS_DARWIN_USER_CACHE_DIR]
        .into_iter()
        .filter_map(ask)
        .collect()
}

/// Clones a file, a symlink or a whole folder. It fails across volumes, and on any but APFS.
pub fn clone_tree(from: &Path, to: &Path) -> io::Result<()> {
    let text = |path: &Path| CString::new(stockade_fs::as_bytes(path));
    let (from, to) = (text(from)?, text(to)?);
    // SAFETY: both are C strings.
    match unsafe { libc::clonefile(from.as_ptr(), to.as_ptr(), OF_THE_LINK) } {
        0 => Ok(()),
        _ => Err(io::Error::last_os_error()),
    }
}

/// `ru_maxrss` is in bytes.
pub const RSS_UNIT: u64 = 1;

/// Takes the immutable and append-only flags from a name, without following a symlink.
pub fn thaw(folder: BorrowedFd<'_>, name: &CStr) {
    // SAFETY: all zeros is a valid value of this C struct.
    let mut wanted: libc::attrlist = unsafe { std::mem::zeroed() };
    (wanted.bitmapcount, wanted.commonattr) = (libc::ATTR_BIT_MAP_COUNT, libc::ATTR_CMN_FLAGS);
    let (list, mut flags) = ((&raw mut wanted).cast(), 0u32);
    // SAFETY: the buffer is the one attribute that the list names. If it fails, so does the removal.
    unsafe {
        libc::setattrlistat(
            folder.as_raw_fd(),
            name.as_ptr(),
            list,
            (&raw mut flags).cast(),
            size_of::<u32>(),
            libc::FSOPT_NOFOLLOW,
        )
    };
}

/// Room to list this process's descriptors, so that it can be done between `fork` and `exec`.
pub struct Descriptors(Vec<libc::proc_fdinfo>);

impl Descriptors {
    pub fn new() -> Self {
        // SAFETY: with no buffer, it only says how many bytes the table would take.
        let bytes = unsafe {
            libc::proc_pidinfo(libc::getpid(), libc::PROC_PIDLISTFDS, 0, std::ptr::null_mut(), 0)
        };
        let count = bytes.max(0) as usize / size_of::<libc::proc_fdinfo>();
        Self(vec![libc::proc_fdinfo { proc_fd: 0, proc_fdtype: 0 }; count * 2 + 256])
    }

    /// Visits every descriptor above 2, or fails. It allocates nothing.
    pub fn each(&mut self, visit: impl FnMut(RawFd)) -> io::Result<()> {
        let (buffer, room) = (self.0.as_mut_ptr().cast(), size_of_val(&self.0[..]) as c_int);
        // SAFETY: the kernel writes at most `room` bytes, and says how many.
        let bytes =
            unsafe { libc::proc_pidinfo(libc::getpid(), libc::PROC_PIDLISTFDS, 0, buffer, room) };
        if bytes <= 0 || bytes >= room {
            return Err(io::Error::from_raw_os_error(libc::EMFILE));
        }
        let listed = &self.0[..bytes as usize / size_of::<libc::proc_fdinfo>()];
        listed.iter().map(|info| info.proc_fd).filter(|&fd| fd > 2).for_each(visit);
        Ok(())
    }
}
