//! Sends a command's messages on its own socket, as the kernel would have.

use std::os::fd::{AsRawFd, OwnedFd};
use std::sync::Arc;
use std::time::{Duration, Instant};

use rustix::event::{PollFd, PollFlags, poll};
use rustix::io::{Errno, Result};
use rustix::net::sockopt::{self, Timeout};
use rustix::net::{AddressFamily, SocketType};

use super::broker::Full;
use super::host_sockets::Target;
use crate::linux::broker::messages::{self, Message};
use crate::linux::broker::waiting::CHECK_EVERY;
use crate::linux::broker::{Answer, Caller, sockets};
use crate::linux::child::restart::interrupted;
use crate::linux::child::tracer::InitState;
use crate::linux::sys;

/// Of a stream, so much is copied at a time.
const CHUNK_BYTES: usize = 128 << 10;
/// The kernel's `SCM_MAX_FD`.
const MAX_FILES: usize = 253;
/// `poll` doesn't tell when a peer that is named in the message has room.
const RETRY_AFTER: Duration = Duration::from_micros(200);

struct Outgoing {
    socket: Arc<OwnedFd>,
    message: Message,
    is_stream: bool,
    /// Those that the message passes on, or that its address leads to.
    files: Vec<OwnedFd>,
    sent: usize,
}

impl Outgoing {
    /// Puts the broker's descriptors in place of the command's.
    fn translate(&mut self, caller: &Caller) -> Result<()> {
        // The kernel takes only the sender's own, and adds those where the peer asks for them.
        let credentials = (libc::SOL_SOCKET, libc::SCM_CREDENTIALS);
        self.message.controls.retain(|it| (it.level, it.kind) != credentials);
        for control in self.message.controls.iter_mut().filter(|it| it.level == libc::SOL_SOCKET) {
            match control.kind {
                libc::SCM_RIGHTS => {}
                // The broker would have the capability for it.
                libc::SO_MARK => return Err(Errno::PERM),
                _ => continue,
            }
            for number in control.data.as_chunks_mut().0 {
                if self.files.len() > MAX_FILES {
                    return Err(Errno::INVAL);
                }
                let file = caller.borrow(i32::from_ne_bytes(*number))?;
                *number = file.as_raw_fd().to_ne_bytes();
                self.files.push(file);
            }
        }
        Ok(())
    }

    /// Sends what is left, or as much as there is room for.
    fn attempt(&mut self, caller: &Caller) -> Result<()> {
        loop {
            let Message { address, controls, flags, .. } = &self.message;
            let data = if self.is_stream {
                self.message.part(caller, self.sent, CHUNK_BYTES)?
            } else {
                let most = sockopt::socket_send_buffer_size(&self.socket)?.max(u16::MAX.into());
                self.message.whole(caller, most)?
            };
            self.sent += messages::send(&self.socket, (address, controls), &data, *flags)?;
            self.message.controls.clear();
            if !self.is_stream || self.sent >= self.message.length().min(i32::MAX as usize / 2) {
                return Ok(());
            }
        }
    }

    /// What the call returns after its last attempt.
    fn finish(&self, caller: &Caller, last: Result<()>) -> Result<usize> {
        match last {
            Err(Errno::PIPE) if self.sent == 0 && self.is_stream => {
                if self.message.flags & libc::MSG_NOSIGNAL == 0 {
                    sys::signal_thread(caller.process()?, caller.thread, libc::SIGPIPE)?;
                }
                Err(Errno::PIPE)
            }
            Err(errno) if self.sent == 0 => Err(errno),
            _ => Ok(self.sent),
        }
    }

    /// Waits for room, until the socket's timeout or a signal.
    fn complete(&mut self, caller: &Caller, init: &InitState) -> Result<()> {
        let (started, most) =
            (Instant::now(), sockopt::socket_timeout(&self.socket, Timeout::Send)?);
        while most.is_none_or(|most| started.elapsed() < most) {
            let is_ready =
                poll(&mut [PollFd::new(&self.socket, PollFlags::OUT)], Some(&CHECK_EVERY));
            let before = self.sent;
            match self.attempt(caller) {
                Err(Errno::AGAIN) if caller.is_signalled() != Ok(false) => {
                    return Err(if self.sent == 0 {
                        interrupted(init, caller.args)
                    } else {
                        Errno::INTR
                    });
                }
                Err(Errno::AGAIN) if is_ready == Ok(1) && self.sent == before => {
                    std::thread::sleep(RETRY_AFTER);
                }
                Err(Errno::AGAIN) => {}
                done => return done,
            }
        }
        Err(Errno::AGAIN)
    }
}

pub fn send(
    broker: &Full,
    caller: &Caller,
    socket: OwnedFd,
    (family, kind): (AddressFamily, SocketType),
) -> Result<Answer> {
    let (socket, mut is_first, mut waiting) = (Arc::new(socket), true, None);
    let answer = messages::send_each(caller, |mut message| {
        // The kernel would go on reading the broker's memory. Programs then send a copy.
        if message.flags & libc::MSG_ZEROCOPY != 0 {
            return Err(Errno::NOBUFS);
        }
        let Target(address, file) =
            broker.judge_address(caller, family, std::mem::take(&mut message.address))?;
        message.address = if family == AddressFamily::NETLINK { Vec::new() } else { address };
        let may_wait = std::mem::take(&mut is_first) && message.flags & libc::MSG_DONTWAIT == 0;
        let (socket, is_stream) = (socket.clone(), kind == SocketType::STREAM);
        let mut outgoing =
            Outgoing { socket, message, is_stream, files: Vec::from_iter(file), sent: 0 };
        outgoing.translate(caller)?;
        match outgoing.attempt(caller) {
            Err(Errno::AGAIN) if may_wait && sockets::waits(&outgoing.socket)? => {
                waiting = Some(outgoing);
                Err(Errno::AGAIN)
            }
            last => outgoing.finish(caller, last),
        }
    });
    let Some(mut outgoing) = waiting else { return answer };
    let (own, init) = (caller.clone(), broker.init.shared.clone());
    caller.defer(move || {
        let last = outgoing.complete(&own, &init);
        messages::answer_first(&own, outgoing.finish(&own, last)?)
    })
}
