//! Catches the signals that are meant for the command, when this process stands in for it.

use std::io::{self, PipeReader, PipeWriter, Read};
use std::mem::zeroed;
use std::os::fd::{AsFd, AsRawFd, BorrowedFd};
use std::ptr;
use std::sync::OnceLock;
use std::sync::atomic::{AtomicBool, AtomicI32, Ordering::SeqCst};

use libc::*;

use super::sys::{self, signal_bit};
use crate::Error;
use crate::error::Doing;

const FORWARDED: [c_int; 14] = [
    SIGHUP, SIGINT, SIGQUIT, SIGTERM, SIGUSR1, SIGUSR2, SIGALRM, SIGWINCH, SIGTSTP, SIGTTIN,
    SIGTTOU, SIGCONT, SIGURG, SIGPWR,
];

/// Never closed, since a handler on another thread may be about to write to it.
static PIPE: OnceLock<(PipeReader, PipeWriter)> = OnceLock::new();
static WRITER: AtomicI32 = AtomicI32::new(-1);
static IN_USE: AtomicBool = AtomicBool::new(false);
static WAS_SIGPIPE_IGNORED: AtomicBool = AtomicBool::new(false);

/// Runs before `main`, where Rust's runtime starts ignoring SIGPIPE.
#[used]
#[unsafe(link_section = ".init_array")]
static REMEMBER_SIGPIPE: extern "C" fn() = {
    extern "C" fn remember() {
        let mut old = [SIG_DFL; 4];
        let _ = sys::disposition(SIGPIPE, &mut old);
        WAS_SIGPIPE_IGNORED.store(old[0] == SIG_IGN, SeqCst);
    }
    remember
};

extern "C" fn note(signal: c_int) {
    let _ = sys::write(WRITER.load(SeqCst), &[signal as u8]);
}

/// While it lives, signals are queued for the command.
pub struct Signals {
    reader: &'static PipeReader,
    before: [sigaction; FORWARDED.len()],
    /// The signals that a program started bare would have had ignored.
    pub ignored: u64,
    /// Those that it would have had blocked.
    pub blocked: u64,
}

impl Signals {
    pub fn catch() -> Result<Self, Error> {
        const STEP: &str = "pass signals on to the command";
        let flags = rustix::pipe::PipeFlags::CLOEXEC | rustix::pipe::PipeFlags::NONBLOCK;
        let (reader, writer) = match PIPE.get() {
            Some(pipe) => pipe,
            None => {
                let (reader, writer) = rustix::pipe::pipe_with(flags).doing(STEP)?;
                PIPE.get_or_init(|| (reader.into(), writer.into()))
            }
        };
        if IN_USE.swap(true, SeqCst) {
            return Err(Error::new(STEP, io::Error::other("another command is in the foreground")));
        }
        WRITER.store(writer.as_raw_fd(), SeqCst);
        let before = FORWARDED.map(|signal| swap(signal, &action(note as *const () as usize)));
        let was_ignored =
            FORWARDED.iter().zip(&before).filter(|(_, old)| old.sa_sigaction == SIG_IGN);
        let pipe = if WAS_SIGPIPE_IGNORED.load(SeqCst) { signal_bit(SIGPIPE) } else { 0 };
        let ignored = was_ignored.fold(pipe, |set, (&signal, _)| set | signal_bit(signal));
        Ok(Self { reader, before, ignored, blocked: with_all_blocked(|mask| mask) })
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
        let handler = swap(signal, &action(SIG_DFL));
        let _ = sys::kill(if whole_group { 0 } else { std::process::id() as pid_t }, signal);
        swap(signal, &handler);
    }
}

/// Runs `work`, which is given the usual mask, with every signal blocked on this thread.
pub fn with_all_blocked<T>(work: impl FnOnce(u64) -> T) -> T {
    let mut mask = 0;
    let _ = sys::set_signal_mask(&!0, &mut mask);
    let result = work(mask);
    let _ = sys::set_signal_mask(&mask, &mut 0);
    result
}

/// Runs a write to a pipe whose reader may be gone, in a host that may not ignore SIGPIPE.
pub fn without_sigpipe<T>(write: impl FnOnce() -> io::Result<T>) -> io::Result<T> {
    with_all_blocked(|_| {
        write().inspect_err(|_| {
            let _ = sys::take_signal(&signal_bit(SIGPIPE), &timespec { tv_sec: 0, tv_nsec: 0 });
        })
    })
}

fn action(handler: usize) -> sigaction {
    // SAFETY: all zeros is a valid value of this C struct.
    sigaction { sa_sigaction: handler, sa_flags: SA_RESTART, ..unsafe { zeroed() } }
}

fn swap(signal: c_int, new: &sigaction) -> sigaction {
    let mut old = action(SIG_DFL);
    // SAFETY: the handler is `note`, which is async-signal-safe, or one that was there before.
    unsafe { sigaction(signal, new, ptr::from_mut(&mut old)) };
    old
}

impl AsFd for Signals {
    fn as_fd(&self) -> BorrowedFd<'_> {
        self.reader.as_fd()
    }
}

impl Drop for Signals {
    fn drop(&mut self) {
        for (&signal, before) in FORWARDED.iter().zip(&self.before) {
            swap(signal, before);
        }
        while !self.take().is_empty() {}
        IN_USE.store(false, SeqCst);
    }
}
