//! Lets a signal interrupt a call that waits on a socket.
//!
//! The kernel won't once the broker has the call. Nor if that has been let go on, since init takes
//! it for one that the broker never received, and has it restarted. So the broker does the waiting.

use std::os::fd::{AsRawFd, OwnedFd};
use std::time::{Duration, Instant};

use rustix::event::{PollFd, PollFlags, Timespec, poll};
use rustix::io::{Errno, Result};
use rustix::net::sockopt::{self, Timeout};
use rustix::net::{self, SendFlags, SocketType};

use super::{Answer, Broker, Caller, sockets};
use crate::linux::child::restart::interrupted;
use crate::linux::child::tracer::InitState;
use crate::linux::sys;

/// How soon a signal is noticed.
pub const CHECK_EVERY: Timespec = Timespec { tv_sec: 0, tv_nsec: 10_000_000 };

/// Connects by `attempt`. A socket that blocks has a short timeout meanwhile.
pub fn connect(
    (caller, init): (&Caller, &InitState),
    socket: &OwnedFd,
    attempt: impl Fn() -> Result<()>,
) -> Result<Answer> {
    if !sockets::waits(socket)? {
        return attempt().map(|()| Answer::Done);
    }
    let (started, most) = (Instant::now(), sockopt::socket_timeout(socket, Timeout::Send)?);
    let short = Duration::from_nanos(CHECK_EVERY.tv_nsec as u64);
    sockopt::set_socket_timeout(socket, Timeout::Send, Some(short))?;
    let first = attempt();
    let mut last = first;
    while matches!(last, Err(Errno::AGAIN | Errno::INPROGRESS | Errno::ALREADY)) {
        if most.is_some_and(|most| started.elapsed() >= most) {
            last = first;
            break;
        }
        last = match caller.is_signalled() {
            Ok(false) => attempt(),
            _ => Err(interrupted(init, caller.args)),
        };
    }
    sockopt::set_socket_timeout(socket, Timeout::Send, most).and(last).map(|()| Answer::Done)
}

/// `poll` asks for more room than a call needs.
fn is_full(socket: &OwnedFd) -> bool {
    let mut counts = [0; 9];
    let is_known = sys::socket_memory(socket.as_raw_fd(), &mut counts, &mut 0).is_ok();
    let [_, _, unread, most, _, queued, ..] = counts;
    is_known && unread.max(queued) >= most
}

impl<L> Broker<L> {
    /// Lets a call that sends go on, once it would not wait before its first byte.
    pub fn await_room(&self, caller: &Caller, socket: OwnedFd) -> Result<Answer> {
        let flags = caller.int(if caller.number == libc::SYS_sendmsg { 2 } else { 3 });
        // With a timeout, the kernel's own wait ends with `EINTR`.
        if flags & libc::MSG_DONTWAIT != 0
            || !is_full(&socket)
            || !sockets::waits(&socket)?
            || sockopt::socket_type(&socket)? != SocketType::STREAM
            || sockopt::socket_timeout(&socket, Timeout::Send)?.is_some()
        {
            return Ok(Answer::GoOn);
        }
        let (own, init) = (caller.clone(), self.init.shared.clone());
        caller.defer(move || {
            // Nor does `poll` tell of a Unix socket that is shut down for sending.
            let probe = || net::send(&socket, &[], SendFlags::DONTWAIT | SendFlags::NOSIGNAL);
            while poll(&mut [PollFd::new(&socket, PollFlags::OUT)], Some(&CHECK_EVERY)) == Ok(0)
                && is_full(&socket)
                && probe() != Err(Errno::PIPE)
            {
                if own.is_signalled() != Ok(false) {
                    return Err(interrupted(&init, own.args));
                }
            }
            Ok(Answer::GoOn)
        })
    }
}
