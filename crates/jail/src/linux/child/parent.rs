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
    /// That of the last process to end after it.
    last_status: i32,
    /// Whether the supervisor has been told that others are left.
    has_told: bool,
    /// It hangs up once no process has the command's filter.
    listener: Option<Fd>,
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
        let (status, has_told, listener) = (None, false, None);
        Ok(Self {
            supervisor,
            host,
            children,
            command,
            status,
            last_status: 0,
            has_told,
            listener,
            tracer,
        })
    }

    /// The supervisor's next request, or `None` once all has ended or is to be killed.
    pub fn next_request(&mut self) -> Result<Option<InitRequest>, Failure> {
        while self.is_any_left() {
            if self.status.is_some() && !std::mem::replace(&mut self.has_told, true) {
                let _ = self.supervisor.send(Notice::Exited(self.end()), &[]);
            }
            let [request, host, child] = [self.supervisor.as_raw_fd(), self.host, self.children.0]
                .map(|fd| libc::pollfd { fd, events: libc::POLLIN, revents: 0 });
            let mut ready = [request, host, child, self.hang_up()];
            match sys::poll(&mut ready) {
                Err(Errno::INTR) => continue,
                other => other.stage("wait for the command")?,
            };
            let [has_request, is_host_gone, has_child, _] = ready.map(|fd| fd.revents != 0);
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
                    InitRequest::Kill => break,
                    InitRequest::Detach => _ = sys::setsid(),
                    InitRequest::AwaitHangUp => {
                        self.listener = request.fds().first().copied().map(Fd);
                        let _ = self.supervisor.send(Notice::Done, &[]);
                    }
                    other => return Ok(Some(other)),
                }
            }
        }
        Ok(None)
    }

    /// Each call that the broker gets would wake a poll of the listener, so it begins late.
    fn hang_up(&self) -> libc::pollfd {
        let listener = self.listener.as_ref().filter(|_| self.status.is_some());
        libc::pollfd { fd: listener.map_or(-1, |it| it.0), events: 0, revents: 0 }
    }

    /// Reaps what has ended.
    pub fn is_any_left(&mut self) -> bool {
        let has_children = self.reap(libc::WNOHANG);
        let (mut listener, mut at_once) =
            ([self.hang_up()], libc::timespec { tv_sec: 0, tv_nsec: 0 });
        has_children
            || listener[0].fd >= 0 && sys::poll_within(&mut listener, &mut at_once) != Ok(1)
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
    pub fn forward(&self, signal: i32, is_for_group: bool) {
        let at_once = libc::timespec { tv_sec: 0, tv_nsec: 0 };
        let was_for_group = sys::take_signal(&signal_bit(signal), &at_once).is_ok() || is_for_group;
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
                self.last_status = self.status.map_or(0, |_| status);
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
            last_status: self.last_status,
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
