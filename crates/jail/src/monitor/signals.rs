//! Catches the signals that are meant for the command, when this process stands in for it.

use std::io::{self, PipeReader, PipeWriter, Read};
use std::mem::zeroed;
use std::os::fd::{AsFd, BorrowedFd};
use std::ptr;
use std::sync::atomic::{AtomicBool, Ordering::SeqCst};
use std::sync::{Mutex, OnceLock};

use libc::*;
use rustix::fs::{OFlags, fcntl_setfl};

use crate::Error;
use crate::error::Doing;

const FORWARDED: &[c_int] = &[
    SIGHUP,
    SIGINT,
    SIGQUIT,
    SIGTERM,
    SIGUSR1,
    SIGUSR2,
    SIGALRM,
    SIGWINCH,
    SIGTSTP,
    SIGTTIN,
    SIGTTOU,
    SIGCONT,
    SIGURG,
    #[cfg(target_os = "linux")]
    SIGPWR,
];

/// A terminal sends these to its whole foreground group. A command on a terminal of its own starts
/// with none of them ignored, whatever this process does with them.
pub const FROM_TERMINAL: [c_int; 6] = [SIGINT, SIGQUIT, SIGWINCH, SIGTSTP, SIGTTIN, SIGTTOU];

/// Never closed, since a handler on another thread may be about to write to it.
static QUEUE: OnceLock<(PipeReader, PipeWriter)> = OnceLock::new();
static IN_USE: AtomicBool = AtomicBool::new(false);

/// Stops the process on whose behalf this one runs a command, and returns when that is continued.
pub type StopCaller = Box<dyn Fn(c_int) + Send>;

static STOP_CALLER: Mutex<Option<StopCaller>> = Mutex::new(None);

extern "C" fn note(signal: c_int) {
    let _ = QUEUE.get().map(|(_, writer)| rustix::io::write(writer, &[signal as u8]));
}

fn queue() -> io::Result<&'static PipeReader> {
    if let Some((reader, _)) = QUEUE.get() {
        return Ok(reader);
    }
    let (reader, writer) = io::pipe()?;
    fcntl_setfl(&reader, OFlags::NONBLOCK).and(fcntl_setfl(&writer, OFlags::NONBLOCK))?;
    Ok(&QUEUE.get_or_init(|| (reader, writer)).0)
}

/// While it lives, signals are queued for the command.
pub struct Signals {
    reader: &'static PipeReader,
    before: Vec<(c_int, sigaction)>,
}

impl Signals {
    /// Is added to a signal that is [delivered](Self::deliver), if its sender named a whole group.
    pub const FOR_GROUP: c_int = 0x80;

    /// Only one can live at a time.
    pub fn catch() -> Result<Self, Error> {
        const STEP: &str = "pass signals on to the command";
        let reader = queue().doing(STEP)?;
        if IN_USE.swap(true, SeqCst) {
            return Err(Error::new(STEP, io::Error::other("another command is in the foreground")));
        }
        let catch = |&signal| (signal, swap(signal, &action(note as *const () as usize)));
        Ok(Self { reader, before: FORWARDED.iter().map(catch).collect() })
    }

    /// Those that this process ignored until now. The command must too, as under `nohup`.
    pub fn ignored(&self) -> impl Iterator<Item = c_int> {
        self.before.iter().filter(|(_, old)| old.sa_sigaction == SIG_IGN).map(|&(signal, _)| signal)
    }

    /// The signals that have arrived since the last call.
    pub fn take(&self) -> Vec<c_int> {
        let mut signals = [0; 64];
        let count = { self.reader }.read(&mut signals).unwrap_or(0);
        signals[..count].iter().map(|&signal| signal.into()).collect()
    }

    /// Queues a signal that another process has got for the command. False if none is running.
    pub fn deliver(signal: c_int) -> bool {
        IN_USE.load(SeqCst).then(|| note(signal)).is_some()
    }

    /// Has another process stopped in this one's place from now on.
    pub fn stop_instead(caller: Option<StopCaller>) {
        *stockade_fs::lock(&STOP_CALLER) = caller;
    }

    /// Lets a signal do to this process what it would have done uncaught.
    pub fn raise(&self, signal: c_int) {
        if let Some((_, before)) = self.before.iter().find(|it| it.0 == signal) {
            let handler = swap(signal, before);
            // SAFETY: it takes no pointer.
            unsafe { raise(signal) };
            swap(signal, &handler);
        }
    }

    /// Stops this process, or its whole group, and returns when it is continued.
    pub fn stop(&self, signal: c_int, whole_group: bool) {
        if let Some(stop_caller) = &*stockade_fs::lock(&STOP_CALLER) {
            return stop_caller(signal);
        }
        let signal = if signal == SIGSTOP { SIGTSTP } else { signal };
        let handler = swap(signal, &action(SIG_DFL));
        // SAFETY: they take no pointer.
        unsafe { kill(if whole_group { 0 } else { getpid() }, signal) };
        swap(signal, &handler);
    }
}

impl AsFd for Signals {
    fn as_fd(&self) -> BorrowedFd<'_> {
        self.reader.as_fd()
    }
}

impl Drop for Signals {
    fn drop(&mut self) {
        for (signal, before) in &self.before {
            swap(*signal, before);
        }
        while !self.take().is_empty() {}
        IN_USE.store(false, SeqCst);
    }
}

/// `handler` is `SIG_DFL`, `SIG_IGN` or [`note`].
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

/// Sets this thread's mask to what `fill` makes, and gives the one before. It may be called between
/// `fork` and `exec`.
pub fn set_mask(fill: impl FnOnce(&mut sigset_t)) -> sigset_t {
    // SAFETY: all zeros is the empty set.
    let [mut new, mut old]: [sigset_t; 2] = unsafe { zeroed() };
    fill(&mut new);
    // SAFETY: both point at sets.
    unsafe { pthread_sigmask(SIG_SETMASK, &new, &mut old) };
    old
}

/// Runs `work` with every signal blocked. A thread that it starts keeps them so, and is therefore
/// neither killed by `SIGPIPE` nor handed a signal meant for the command.
pub fn with_signals_blocked<T>(work: impl FnOnce() -> T) -> T {
    // SAFETY: it points at a set.
    let before = set_mask(|all| _ = unsafe { sigfillset(all) });
    let result = work();
    set_mask(|set| *set = before);
    result
}
