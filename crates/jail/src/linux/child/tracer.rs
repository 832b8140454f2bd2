//! Keeps signals from failing the calls that the broker answers.
//!
//! Until the broker has received a call, a signal whose handler lacks `SA_RESTART` ends it with
//! `EINTR`, which a file on disk never gives. So init traces the command's tree, for its signals
//! alone, and has the kernel make such a call again after the handler.

use std::sync::atomic::{AtomicBool, AtomicI32, AtomicU32, Ordering::SeqCst};

use libc::sock_filter;

use super::message::SharedRef;
use super::restart::{ALWAYS, restart_call};
use crate::linux::sys::{self, Errno};

/// The broker's answer to a thread that has been told to stop for init.
pub const RESTART: Errno = Errno::from_raw_os_error(ALWAYS);

/// How long an exit waits for the staged files, in pauses of 100 µs.
const MAX_PAUSES: u32 = 10_000;

/// What init and the broker tell each other.
#[derive(Default)]
pub struct InitState {
    /// Whether init traces the command.
    pub is_tracing: AtomicBool,
    /// Whether init has tried to.
    pub has_tried: AtomicBool,
    /// Init's answer to the broker's request: 0 or an errno.
    pub answer: AtomicI32,
    /// Whether the command may have a staged file open.
    pub has_staged: AtomicBool,
    /// Grows each time that the broker has looked at those.
    pub settled: AtomicU32,
    /// The path's address in each call that the broker has let a signal interrupt, or 0.
    #[cfg(target_arch = "aarch64")]
    pub interrupted: [std::sync::atomic::AtomicU64; 16],
}

impl InitState {
    pub const UNANSWERED: i32 = -1;

    pub fn reply(&self, result: sys::Result<()>) {
        self.answer.store(result.err().map_or(0, Errno::raw_os_error), SeqCst);
    }

    /// What `isolation.missing` lists if a signal can still fail a call.
    pub fn missing(&self) -> Option<&'static str> {
        (!self.is_tracing.load(SeqCst)).then_some("restart of interrupted calls")
    }

    /// A parent hears of an exit only after the tracer has. By then, what the process wrote to a
    /// staged file must be in place.
    pub fn await_staged(&self) {
        if !self.has_staged.load(SeqCst) || !sys::has_exited_child() {
            return;
        }
        // One look may have begun before the exit.
        let before = self.settled.load(SeqCst);
        let is_open = |_: &u32| {
            self.has_staged.load(SeqCst) && self.settled.load(SeqCst).wrapping_sub(before) < 2
        };
        for _ in (0..MAX_PAUSES).take_while(is_open) {
            let _ = sys::sleep(&libc::timespec { tv_sec: 0, tv_nsec: 100_000 });
        }
    }
}

pub struct Tracer<'a> {
    pub shared: &'a InitState,
    /// The filter that says which calls go to the broker.
    filter: Option<SharedRef<[sock_filter]>>,
    /// The threads to let go of when they next stop.
    releasing: [i32; 16],
}

impl<'a> Tracer<'a> {
    pub fn new(shared: &'a InitState) -> Self {
        Self { shared, filter: None, releasing: [0; 16] }
    }

    /// Traces `command` and all that it starts. Where that is forbidden, the report says so.
    pub fn seize(&mut self, command: i32, filter: SharedRef<[sock_filter]>) {
        let options = libc::PTRACE_O_TRACEFORK
            | libc::PTRACE_O_TRACEVFORK
            | libc::PTRACE_O_TRACECLONE
            | libc::PTRACE_O_EXITKILL;
        let is_tracing = sys::ptrace(libc::PTRACE_SEIZE as _, command, options as usize).is_ok();
        self.filter = Some(filter);
        self.shared.is_tracing.fetch_or(is_tracing, SeqCst);
        self.shared.has_tried.store(true, SeqCst);
    }

    /// Starts letting go of a thread. It fails if that is not traced from here.
    pub fn release(&mut self, thread: i32) -> sys::Result<()> {
        sys::ptrace(libc::PTRACE_INTERRUPT as _, thread, 0)?;
        if !self.releasing.contains(&thread) {
            self.releasing.rotate_right(1);
            self.releasing[0] = thread;
        }
        Ok(())
    }

    /// Lets a thread that has stopped go on. Gives the signal if that has stopped its process.
    pub fn resume(&mut self, thread: i32, status: i32) -> Option<i32> {
        let (signal, event) = (libc::WSTOPSIG(status), status >> 16);
        let stops = matches!(signal, libc::SIGSTOP | libc::SIGTSTP | libc::SIGTTIN | libc::SIGTTOU);
        let is_group_stop = event == libc::PTRACE_EVENT_STOP && stops;
        if let Some(filter) = &self.filter
            && (event == 0 || event == libc::PTRACE_EVENT_STOP)
        {
            restart_call(thread, filter.get(), self.shared);
        }
        let released = self.releasing.iter_mut().find(|known| **known == thread);
        let request = match released.map(std::mem::take) {
            Some(_) => libc::PTRACE_DETACH,
            None if is_group_stop => libc::PTRACE_LISTEN,
            None => libc::PTRACE_CONT,
        };
        let resumed = sys::ptrace(request as _, thread, if event == 0 { signal as _ } else { 0 });
        // A child that is not traced reports only the stop itself.
        (is_group_stop || stops && resumed.is_err()).then_some(signal)
    }
}
