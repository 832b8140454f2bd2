//! Keeps signals from failing the calls that the broker answers.
//!
//! Until the broker has received a call, a signal whose handler lacks `SA_RESTART` ends it with
//! `EINTR`, which a file on disk never gives. So init traces the command's tree, for its signals
//! alone, and has the kernel make such a call again after the handler.

use std::sync::atomic::{AtomicBool, AtomicI32, AtomicU32, Ordering::SeqCst};

use libc::sock_filter;

use super::message::SharedRef;
use crate::linux::sys::{self, Errno};

/// The kernel's `ERESTARTSYS`: the call is made again if the handler has `SA_RESTART`.
const AS_THE_HANDLER_SAYS: i32 = 512;
/// `ERESTARTNOINTR`: it is made again after any handler.
const ALWAYS: i32 = 513;
/// `ERESTARTNOHAND`: it is made again only if no handler runs.
const UNLESS_HANDLED: i32 = 514;

/// The broker's answer to a thread that has been told to stop for init.
pub const RESTART: Errno = Errno::from_raw_os_error(ALWAYS);
/// Its answer to a call that really waits, once a signal has come.
pub const INTERRUPTED: Errno = Errno::from_raw_os_error(UNLESS_HANDLED);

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
        // On AArch64 the kernel has chosen what becomes of the call before the tracer is asked.
        let is_tracing = cfg!(target_arch = "x86_64")
            && sys::ptrace(libc::PTRACE_SEIZE as _, command, options as usize).is_ok();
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
        if event == 0 || event == libc::PTRACE_EVENT_STOP {
            self.restart_call(thread);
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

    #[cfg(target_arch = "x86_64")]
    fn restart_call(&self, thread: i32) {
        /// A traced thread is woken even by a signal that it ignores, which ends these with `EINTR`.
        const UNRESTARTED: &[libc::c_long] = &[
            libc::SYS_epoll_wait,
            libc::SYS_epoll_pwait,
            libc::SYS_epoll_pwait2,
            libc::SYS_rt_sigtimedwait,
            libc::SYS_semop,
            libc::SYS_semtimedop,
            libc::SYS_io_getevents,
            libc::SYS_accept,
            libc::SYS_accept4,
            libc::SYS_read,
            libc::SYS_readv,
            libc::SYS_recvfrom,
            libc::SYS_recvmsg,
            libc::SYS_write,
            libc::SYS_writev,
            libc::SYS_sendto,
            libc::SYS_sendmsg,
        ];
        let Ok(mut all) = sys::registers(thread) else { return };
        let (number, args) =
            (all.orig_rax as i64, [all.rdi, all.rsi, all.rdx, all.r10, all.r8, all.r9]);
        let is_brokered = || {
            let filter = self.filter.as_ref();
            filter.is_some_and(|filter| hands_over(filter.get(), number, args))
        };
        let code = match i32::try_from((all.rax as i64).wrapping_neg()) {
            Ok(AS_THE_HANDLER_SAYS) if is_brokered() => ALWAYS,
            Ok(UNLESS_HANDLED) if is_brokered() => AS_THE_HANDLER_SAYS,
            Ok(libc::EINTR) if UNRESTARTED.contains(&number) => UNLESS_HANDLED,
            _ => return,
        };
        all.rax = -i64::from(code) as u64;
        let _ = sys::set_registers(thread, &all);
    }

    #[cfg(not(target_arch = "x86_64"))]
    fn restart_call(&self, _: i32) {
        let _ = (AS_THE_HANDLER_SAYS, &self.filter);
    }
}

/// Whether `filter` gives this call to the broker. It knows the instructions that the filters use.
#[cfg(target_arch = "x86_64")]
fn hands_over(filter: &[sock_filter], number: i64, args: [u64; 6]) -> bool {
    use libc::*;

    use crate::linux::seccomp::{ARCH, NUMBER, TO_BROKER, argument};

    let (mut steps, mut value) = (filter.iter(), 0);
    while let Some(&sock_filter { code, jt, jf, k }) = steps.next() {
        let holds = match u32::from(code) {
            code if code == BPF_RET | BPF_K => return k == TO_BROKER,
            code if code == BPF_JMP | BPF_JEQ | BPF_K => value == k,
            code if code == BPF_JMP | BPF_JGE | BPF_K => value >= k,
            code if code == BPF_JMP | BPF_JSET | BPF_K => value & k != 0,
            code => {
                value = match k {
                    _ if code == BPF_ALU | BPF_AND | BPF_K => value & k,
                    NUMBER => number as u32,
                    ARCH => sys::AUDIT_ARCH,
                    _ => args
                        .get(k.wrapping_sub(argument(0)) as usize / 8)
                        .map_or(0, |it| *it as u32),
                };
                continue;
            }
        };
        steps =
            steps.as_slice().get(usize::from(if holds { jt } else { jf })..).unwrap_or(&[]).iter();
    }
    false
}
