//! What init does as the command's parent, at either level: it waits, reaps and passes signals on.

use std::mem::zeroed;
use std::os::fd::{AsRawFd, RawFd};

use super::message::{Channel, End, Failure, InitRequest, Notice, SharedRef, Stage};
use super::tracer::{self, Tracer};
use crate::linux::sys::{self, Errno, Fd, signal_bit};

pub struct Parent<'a> {
    supervisor: &'a Channel<Notice, InitRequest>,
    /// A pidfd. The channel alone would stay open in any child that the host forks.
    host: RawFd,
    children: Fd,
    command: i32,
    /// The command's wait status, once it has ended.
    status: Option<i32>,
    /// Whether the others may take their time after the command has ended.
    pub waits_for_all: bool,
    pub tracer: Tracer<'a>,
}

impl<'a> Parent<'a> {
    pub fn of(
        command: i32,
        supervisor: &'a Channel<Notice, InitRequest>,
        host: RawFd,
        shared: &'a tracer::InitState,
    ) -> Result<Self, Failure> {
        let children =
            Fd::from(sys::signalfd(&signal_bit(libc::SIGCHLD))).stage("watch for children")?;
        let tracer = Tracer::new(shared);
        Ok(Self { supervisor, host, children, command, status: None, waits_for_all: false, tracer })
    }

    /// The supervisor's next request, or `None` once the command has ended or the host is gone.
    pub fn next_request(&mut self) -> Result<Option<InitRequest>, Failure> {
        while self.reap(libc::WNOHANG) && (self.status.is_none() || self.waits_for_all) {
            let mut ready = [self.supervisor.as_raw_fd(), self.host, self.children.0]
                .map(|fd| libc::pollfd { fd, events: libc::POLLIN, revents: 0 });
            match sys::poll(&mut ready) {
                Err(Errno::INTR) => continue,
                other => other.stage("wait for the command")?,
            };
            let [has_request, is_host_gone, has_child] = ready.map(|fd| fd.revents != 0);
            if is_host_gone {
                break;
            }
            if has_child {
                let _ = sys::read(self.children.0, &mut [0; size_of::<libc::signalfd_siginfo>()]);
            }
            if has_request {
                let Ok(Some(request)) = self.supervisor.receive() else { break };
                match request.message {
                    InitRequest::Trace(filter) => self.trace(filter),
                    InitRequest::Release(thread) => {
                        let released = self.tracer.release(thread);
                        self.tracer.shared.reply(released);
                    }
                    other => return Ok(Some(other)),
                }
            }
        }
        Ok(None)
    }

    pub fn trace(&mut self, filter: SharedRef<[libc::sock_filter]>) {
        // Once the command is reaped, its id may be another's.
        if self.status.is_none() {
            self.tracer.seize(self.command, filter);
        }
    }

    /// Init stays in the supervisor's process group, so it has the signal pending only if that whole
    /// group was signalled. Then the command's own group gets it; if it has none, it has had the
    /// signal already.
    pub fn forward(&self, signal: i32) {
        let at_once = libc::timespec { tv_sec: 0, tv_nsec: 0 };
        let was_for_group = sys::take_signal(&signal_bit(signal), &at_once).is_ok();
        // Once the command is reaped, its id may be another's.
        if self.status.is_none() {
            let _ = sys::kill(if was_for_group { -self.command } else { self.command }, signal);
        }
    }

    /// Collects the children that have ended, and tells whether any is left.
    pub fn reap(&mut self, options: i32) -> bool {
        self.tracer.shared.await_staged();
        reap(options, |pid, status| {
            let is_command = pid == self.command && self.status.is_none();
            if !libc::WIFSTOPPED(status) {
                self.status = self.status.or(is_command.then_some(status));
            } else if let Some(signal) = self.tracer.resume(pid, status)
                && is_command
            {
                let _ = self.supervisor.send(Notice::Stopped(signal), &[]);
            }
            self.tracer.shared.await_staged();
        })
    }

    pub fn end(&self) -> End {
        // SAFETY: all zeros is a valid value of this C struct.
        let mut usage: libc::rusage = unsafe { zeroed() };
        let _ = sys::children_usage(&mut usage);
        let micros = |time: libc::timeval| time.tv_sec as u64 * 1_000_000 + time.tv_usec as u64;
        End {
            status: self.status.unwrap_or(libc::SIGKILL),
            cpu_micros: micros(usage.ru_utime) + micros(usage.ru_stime),
            largest_kib: usage.ru_maxrss as u64,
        }
    }
}

/// Hands `note` each child that has ended or stopped, and tells whether any is left.
pub fn reap(options: i32, mut note: impl FnMut(i32, i32)) -> bool {
    loop {
        let mut status = 0;
        match sys::wait4(&mut status, options | libc::WUNTRACED | libc::__WALL) {
            Ok(0) => return true,
            Ok(pid) => note(pid as i32, status),
            Err(Errno::INTR) => {}
            Err(_) => return false,
        }
    }
}
