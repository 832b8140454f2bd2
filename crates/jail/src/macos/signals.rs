//! Catches the signals that are meant for the command, when this process stands in for it.

use std::io::{self, Read};
use std::mem::zeroed;
use std::os::fd::{AsFd, AsRawFd, BorrowedFd};
use std::os::unix::net::UnixStream;
use std::ptr;
use std::sync::OnceLock;
use std::sync::atomic::{AtomicBool, AtomicI32, Ordering::SeqCst};

use libc::*;

use crate::Error;
use crate::error::Doing;

const FORWARDED: [c_int; 13] = [
    SIGHUP, SIGINT, SIGQUIT, SIGTERM, SIGUSR1, SIGUSR2, SIGALRM, SIGWINCH, SIGTSTP, SIGTTIN,
    SIGTTOU, SIGCONT, SIGURG,
];

/// Never closed, since a handler on another thread may be about to write to it.
static QUEUE: OnceLock<(UnixStream, UnixStream)> = OnceLock::new();
static WRITER: AtomicI32 = AtomicI32::new(-1);
static IN_USE: AtomicBool = AtomicBool::new(false);

extern "C" fn note(signal: c_int) {
    // SAFETY: `write` may be called in a handler. It changes `errno` only if thousands are queued.
    unsafe { write(WRITER.load(SeqCst), ptr::from_ref(&(signal as u8)).cast(), 1) };
}

/// While it lives, signals are queued for the command.
pub struct Signals {
    reader: &'static UnixStream,
    before: [sigaction; FORWARDED.len()],
}

impl Signals {
    /// One that is ignored stays so, for the command to inherit as under `nohup`.
    pub fn catch() -> Result<Self, Error> {
        const STEP: &str = "pass signals on to the command";
        let pair = UnixStream::pair().doing(STEP)?;
        pair.0.set_nonblocking(true).and(pair.1.set_nonblocking(true)).doing(STEP)?;
        let (reader, writer) = QUEUE.get_or_init(|| pair);
        if IN_USE.swap(true, SeqCst) {
            return Err(Error::new(STEP, io::Error::other("another command is in the foreground")));
        }
        WRITER.store(writer.as_raw_fd(), SeqCst);
        let handler = action(note as *const () as usize);
        let catch =
            |signal| swap(signal, (swap(signal, None).sa_sigaction != SIG_IGN).then_some(&handler));
        Ok(Self { reader, before: FORWARDED.map(catch) })
    }

    /// The signals that have arrived since the last call.
    pub fn take(&self) -> Vec<c_int> {
        let mut signals = [0; 64];
        let count = { self.reader }.read(&mut signals).unwrap_or(0);
        signals[..count].iter().map(|&signal| signal.into()).collect()
    }

    /// Stops this process, or its whole group, and returns when it is continued.
    pub fn stop(&self, signal: c_int, whole_group: bool) {
        let signal = if signal == SIGSTOP { SIGTSTP } else { signal };
        let handler = swap(signal, Some(&action(SIG_DFL)));
        // SAFETY: they take no pointer.
        unsafe { kill(if whole_group { 0 } else { getpid() }, signal) };
        swap(signal, Some(&handler));
    }
}

impl AsFd for Signals {
    fn as_fd(&self) -> BorrowedFd<'_> {
        self.reader.as_fd()
    }
}

impl Drop for Signals {
    fn drop(&mut self) {
        for (&signal, before) in FORWARDED.iter().zip(&self.before) {
            swap(signal, Some(before));
        }
        while !self.take().is_empty() {}
        IN_USE.store(false, SeqCst);
    }
}

fn action(handler: usize) -> sigaction {
    // SAFETY: all zeros is a valid value of this C struct.
    sigaction { sa_sigaction: handler, sa_flags: SA_RESTART, ..unsafe { zeroed() } }
}

fn swap(signal: c_int, new: Option<&sigaction>) -> sigaction {
    let mut old = action(SIG_DFL);
    // SAFETY: the handler is `note`, which is async-signal-safe, or one that was there before.
    unsafe { sigaction(signal, new.map_or(ptr::null(), ptr::from_ref), &mut old) };
    old
}

/// Sets this thread's mask to what `fill` makes, and gives the one before.
fn mask(fill: impl FnOnce(&mut sigset_t)) -> sigset_t {
    // SAFETY: all zeros is the empty set.
    let [mut new, mut old]: [sigset_t; 2] = unsafe { zeroed() };
    fill(&mut new);
    // SAFETY: both point at sets.
    unsafe { pthread_sigmask(SIG_SETMASK, &new, &mut old) };
    old
}

/// It may be called between `fork` and `exec`.
pub fn unblock_all() {
    mask(|_| {});
}

/// Runs `work` with every signal blocked on this thread, and on any that it starts.
pub fn with_signals_blocked<T>(work: impl FnOnce() -> T) -> T {
    // SAFETY: it points at a set.
    let before = mask(|all| _ = unsafe { sigfillset(all) });
    let result = work();
    mask(|set| *set = before);
    result
}

/// Runs a write to a pipe whose reader may be gone. macOS sends SIGPIPE to any thread, so a host
/// that would die of it is made to ignore it, as every Rust program does.
pub fn without_sigpipe<T>(write: impl FnOnce() -> io::Result<T>) -> io::Result<T> {
    if swap(SIGPIPE, None).sa_sigaction == SIG_DFL {
        swap(SIGPIPE, Some(&action(SIG_IGN)));
    }
    write()
}
