//! One thread of the command, stopped in one system call.

use std::ffi::{OsStr, OsString};
use std::fs::File;
use std::io::{self, Read};
use std::os::fd::{AsRawFd, OwnedFd};
use std::os::unix::ffi::OsStringExt;
use std::os::unix::fs::FileExt;
use std::path::PathBuf;
use std::sync::Arc;

use libc::{c_long, seccomp_notif, seccomp_notif_addfd, seccomp_notif_resp};
use rustix::fs::{Mode, OFlags};
use rustix::io::{Errno, Result};
use rustix::process::{self, Pid, PidfdFlags, PidfdGetfdFlags};

use super::errno;
use super::workers::Pool;
use crate::linux::sys;

/// Reads up to the first page that isn't mapped.
pub fn read_memory(pid: u32, address: u64, into: &mut [u8]) -> Result<usize> {
    let local = libc::iovec { iov_base: into.as_mut_ptr().cast(), iov_len: into.len() };
    let remote = libc::iovec { iov_base: address as *mut _, iov_len: into.len() };
    // SAFETY: the kernel writes only to `into`, and checks the other address itself.
    let count = unsafe { libc::process_vm_readv(pid as i32, &local, 1, &remote, 1, 0) };
    match usize::try_from(count).map_err(|_| errno(io::Error::last_os_error())) {
        // containerd 1.6's seccomp profile lacks that call. The file is slower, and as well guarded.
        Err(Errno::PERM | Errno::NOSYS) => {
            let memory = File::open(format!("/proc/{pid}/mem")).map_err(|_| Errno::PERM)?;
            rustix::io::pread(memory, into, address).map_err(|_| Errno::FAULT)
        }
        read => read,
    }
}

/// The start of a file of `/proc`, in one read.
pub fn proc_text(path: &str) -> Result<String> {
    let mut bytes = [0; 4096];
    let count = File::open(path).and_then(|mut file| file.read(&mut bytes)).map_err(errno)?;
    Ok(String::from_utf8_lossy(&bytes[..count]).into())
}

/// A number in a process's `status`. Its name can't forge a line, since newlines are escaped there.
/// Of several on a line, it is the last.
pub fn field(status: &str, name: &str, radix: u32) -> Result<u64> {
    let line = status.lines().find_map(|line| line.strip_prefix(name));
    let value = line.and_then(|line| line.split_whitespace().next_back()).ok_or(Errno::SRCH)?;
    u64::from_str_radix(value, radix).map_err(|_| Errno::SRCH)
}

/// A thread waits for its answer interruptibly until a signal wakes it, and only killably from then on.
fn was_woken(status: &str) -> bool {
    status.contains("\nState:\tD")
}

pub enum Answer {
    /// The call returns 0.
    Done,
    /// It returns this.
    Number(i32),
    /// It returns this file, which may be closed on exec.
    File(OwnedFd, bool),
    /// The same, once the broker has closed its own descriptor, which takes longer. Until then the
    /// file could not be run, and a lock on it would outlast the command's descriptor.
    Sole(OwnedFd, bool),
    /// The same, for a file that the judge has staged.
    Staged(OwnedFd, bool),
    /// The command makes the call itself.
    GoOn,
    /// It has been answered, or another thread will answer.
    Taken,
}

#[derive(Clone)]
pub struct Caller {
    pub number: c_long,
    pub thread: u32,
    pub args: [u64; 6],
    /// Whether every other write is being held back.
    pub is_alone: bool,
    id: u64,
    listener: Arc<OwnedFd>,
    pool: Arc<dyn Pool>,
}

impl Caller {
    pub fn is_git(&self) -> bool {
        proc_text(&format!("/proc/{}/comm", self.thread)).is_ok_and(|it| it == "git\n")
    }

    pub(super) fn next(listener: &Arc<OwnedFd>, pool: Arc<dyn Pool>) -> Result<Self> {
        // SAFETY: all zeros is a valid value of this C struct, and what the kernel expects.
        let mut notice: seccomp_notif = unsafe { std::mem::zeroed() };
        sys::receive_notice(listener.as_raw_fd(), &mut notice)?;
        let seccomp_notif { id, pid: thread, data, .. } = notice;
        let (number, args, listener) = (data.nr.into(), data.args, listener.clone());
        Ok(Self { number, thread, args, is_alone: false, id, listener, pool })
    }

    pub(super) fn alone(&self) -> Self {
        Self { is_alone: true, ..self.clone() }
    }

    /// Has another thread serve the other calls meanwhile.
    pub fn may_take_long(&self) {
        self.pool.clone().wake_worker();
    }

    /// The same, for a wait that may last. The thread no longer counts against the pool's size.
    pub fn leave_pool(&self) {
        self.pool.resize(1);
        self.may_take_long();
    }

    pub fn rejoin_pool(&self) {
        self.pool.resize(-1);
    }

    /// An argument that the kernel takes as an `int`.
    pub fn int(&self, index: usize) -> i32 {
        self.args[index] as i32
    }

    /// What was found under the thread's id is the caller's only if it is still waiting afterwards.
    pub fn validate<T>(&self, found: Result<T>) -> Result<T> {
        sys::is_waiting(self.listener.as_raw_fd(), &self.id).and(found)
    }

    pub fn bytes(&self, index: usize, length: usize) -> Result<Vec<u8>> {
        self.bytes_at(self.args[index], length)
    }

    pub fn bytes_at(&self, address: u64, length: usize) -> Result<Vec<u8>> {
        let mut bytes = vec![0; length];
        if length == 0 {
            return Ok(bytes);
        }
        let count = self.validate(read_memory(self.thread, address, &mut bytes))?;
        if count == length { Ok(bytes) } else { Err(Errno::FAULT) }
    }

    /// Fills the buffer that an argument points to.
    pub fn put(&self, index: usize, bytes: &[u8]) -> Result<()> {
        self.put_at(self.args[index], bytes)
    }

    pub fn put_at(&self, address: u64, bytes: &[u8]) -> Result<()> {
        // Once it is open and validated, the file can't come to stand for another process.
        let memory = File::options().write(true).open(format!("/proc/{}/mem", self.thread));
        let memory = self.validate(memory.map_err(errno))?;
        memory.write_all_at(bytes, address).map_err(|_| Errno::FAULT)
    }

    pub fn text(&self, index: usize) -> Result<OsString> {
        // Most paths are short, and reading less touches fewer pages.
        for length in [256, libc::PATH_MAX as usize] {
            let mut bytes = vec![0; length];
            let count = read_memory(self.thread, self.args[index], &mut bytes)?;
            if let Some(end) = bytes[..count].iter().position(|&byte| byte == 0) {
                bytes.truncate(end);
                return self.validate(Ok(OsString::from_vec(bytes)));
            }
        }
        Err(Errno::NAMETOOLONG)
    }

    fn link_to(&self, fd: i32) -> String {
        match fd {
            libc::AT_FDCWD => format!("/proc/{}/cwd", self.thread),
            _ => format!("/proc/{}/fd/{fd}", self.thread),
        }
    }

    /// The path that the kernel prints for [`Self::descriptor`]. It is only text, to be judged.
    pub fn path_of(&self, fd: i32) -> Result<PathBuf> {
        let text = rustix::fs::readlink(self.link_to(fd), Vec::new())?;
        Ok(OsString::from_vec(text.into_bytes()).into())
    }

    /// Whether nothing is at a relative path from there.
    pub fn lacks(&self, fd: i32, path: &OsStr) -> bool {
        let path = PathBuf::from(self.link_to(fd)).join(path);
        matches!(rustix::fs::lstat(path), Err(Errno::NOENT))
    }

    /// What one of its descriptors is open on, or its current folder.
    pub fn descriptor(&self, fd: i32) -> Result<OwnedFd> {
        let opened =
            rustix::fs::open(self.link_to(fd), OFlags::PATH | OFlags::CLOEXEC, Mode::empty());
        self.validate(
            opened.map_err(|errno| if errno == Errno::NOENT { Errno::BADF } else { errno }),
        )
    }

    /// A copy of one of its descriptors.
    pub fn borrow(&self, fd: i32) -> Result<OwnedFd> {
        let open = |id: u32, flags| {
            let pid = Pid::from_raw(id as i32).ok_or(Errno::SRCH)?;
            process::pidfd_open(pid, PidfdFlags::from_bits_retain(flags))
        };
        // Before Linux 6.9 only a process's first thread has a pidfd.
        let pidfd = open(self.thread, libc::PIDFD_THREAD)
            .or_else(|_| open(self.thread, 0))
            .or_else(|_| open(self.process()?, 0));
        process::pidfd_getfd(self.validate(pidfd)?, fd, PidfdGetfdFlags::empty())
    }

    pub fn process(&self) -> Result<u32> {
        self.own_ids(false).map(|(process, _)| process)
    }

    fn status(&self) -> Result<String> {
        self.validate(proc_text(&format!("/proc/{}/status", self.thread)))
    }

    /// Its process and its thread, as numbered in its own PID namespace or in the host's.
    pub fn own_ids(&self, has_namespace: bool) -> Result<(u32, u32)> {
        let (status, names) =
            (self.status()?, if has_namespace { ["NStgid:", "NSpid:"] } else { ["Tgid:", "Pid:"] });
        Ok((field(&status, names[0], 10)? as u32, field(&status, names[1], 10)? as u32))
    }

    /// Whether the kernel has woken this very thread for a signal, so that it will act on a code
    /// that restarts the call. One that is pending for the process may be another thread's to take.
    pub fn is_signalled(&self) -> Result<bool> {
        self.status().map(|status| was_woken(&status))
    }

    /// Whether that signal is one by which a user ends or stops a program.
    pub fn is_interrupted(&self) -> Result<bool> {
        let signals = [libc::SIGHUP, libc::SIGINT, libc::SIGQUIT, libc::SIGTERM, libc::SIGTSTP];
        let status = self.status()?;
        let set = |name| field(&status, name, 16);
        let pending = (set("SigPnd:")? | set("ShdPnd:")?) & !set("SigBlk:")?;
        Ok(was_woken(&status) && signals.into_iter().any(|it| pending & sys::signal_bit(it) != 0))
    }

    /// Returns a new descriptor for `file` from the call, and tells its number.
    pub fn give(&self, file: &OwnedFd, closes_on_exec: bool) -> Result<i32> {
        match self.add(file, closes_on_exec, libc::SECCOMP_ADDFD_FLAG_SEND as u32) {
            // Linux 5.13 needs two steps.
            Err(Errno::INVAL) => {
                self.add(file, closes_on_exec, 0).inspect(|&fd| self.respond(fd.into(), 0, 0))
            }
            given => given,
        }
    }

    /// The same under this number, in place of any file that has it.
    pub fn give_as(&self, file: &OwnedFd, closes_on_exec: bool, number: i32) -> Result<i32> {
        let flags = libc::SECCOMP_ADDFD_FLAG_SETFD as u32;
        let added = self.add_as(file, closes_on_exec, (flags, number as u32));
        added.inspect(|&fd| self.respond(fd.into(), 0, 0))
    }

    fn add(&self, file: &OwnedFd, closes_on_exec: bool, flags: u32) -> Result<i32> {
        self.add_as(file, closes_on_exec, (flags, 0))
    }

    fn add_as(
        &self,
        file: &OwnedFd,
        closes_on_exec: bool,
        (flags, newfd): (u32, u32),
    ) -> Result<i32> {
        let (srcfd, newfd_flags) =
            (file.as_raw_fd() as u32, if closes_on_exec { libc::O_CLOEXEC as u32 } else { 0 });
        let request = seccomp_notif_addfd { id: self.id, flags, srcfd, newfd, newfd_flags };
        sys::add_descriptor(self.listener.as_raw_fd(), &request).map(|fd| fd as i32)
    }

    fn respond(&self, val: i64, error: i32, flags: u32) {
        // It fails only if the caller has been killed or interrupted.
        let response = seccomp_notif_resp { id: self.id, val, error, flags };
        let _ = sys::answer_notice(self.listener.as_raw_fd(), &response);
    }

    /// Whether it has as many descriptors as it may.
    pub fn is_table_full(&self) -> bool {
        let mut limit = [0; 2];
        sys::descriptor_limit_of(self.thread, &mut limit).is_ok()
            && (0..limit[0] as i32).rev().all(|fd| self.path_of(fd).is_ok())
    }

    pub fn reply(&self, answer: Result<Answer>) {
        if self.offer(answer).is_some() {
            self.reply(Err(Errno::MFILE));
        }
    }

    /// Replies, unless that is with a file for which the caller has no room. It is then given back.
    pub(super) fn offer(&self, answer: Result<Answer>) -> Option<OwnedFd> {
        match answer {
            Ok(Answer::Done) => self.respond(0, 0, 0),
            Ok(Answer::Number(number)) => self.respond(number.into(), 0, 0),
            Ok(Answer::File(file, closes)) => match self.give(&file, closes) {
                Err(Errno::MFILE) => return Some(file),
                given => self.reply(given.map(|_| Answer::Taken)),
            },
            Ok(Answer::Sole(file, closes) | Answer::Staged(file, closes)) => {
                let added = self.add(&file, closes, 0);
                if added == Err(Errno::MFILE) {
                    return Some(file);
                }
                drop(file);
                match added {
                    Ok(fd) => self.respond(fd.into(), 0, 0),
                    Err(errno) => self.reply(Err(errno)),
                }
            }
            Ok(Answer::GoOn) => self.respond(0, 0, libc::SECCOMP_USER_NOTIF_FLAG_CONTINUE as u32),
            Ok(Answer::Taken) => {}
            Err(errno) => self.respond(0, -errno.raw_os_error(), 0),
        }
        None
    }

    /// Leaves a call that may wait to a thread, which has the broker's confinement.
    pub fn defer(&self, call: impl FnOnce() -> Result<Answer> + Send + 'static) -> Result<Answer> {
        let caller = self.clone();
        let thread = std::thread::Builder::new().spawn(move || caller.reply(call()));
        thread.map(|_| Answer::Taken).map_err(|_| Errno::NOMEM)
    }
}
