//! How the broker asks something of init.

use std::os::fd::AsFd;
use std::sync::atomic::Ordering::SeqCst;
use std::sync::{Arc, Mutex};

use rustix::event::{PollFd, PollFlags, Timespec, poll};
use rustix::io::{Errno, Result};

use super::lock;
use crate::linux::message::{Channel, Notice, Request};
use crate::linux::tracer::Shared;

const PAUSE: Timespec = Timespec { tv_sec: 0, tv_nsec: 50_000 };

/// The supervisor reads init's notices, so the answer comes through the memory that they share.
pub struct InitLink {
    channel: Mutex<Channel<Request, Notice>>,
    pub shared: Arc<Shared>,
}

impl InitLink {
    pub fn new(channel: &Channel<Request, Notice>, shared: &Arc<Shared>) -> Result<Self> {
        Ok(Self { channel: Mutex::new(channel.duplicate()?), shared: shared.clone() })
    }

    /// Returns once init has answered or gone.
    pub fn ask(&self, request: Request) -> Result<()> {
        let channel = lock(&self.channel);
        self.shared.answer.store(Shared::UNANSWERED, SeqCst);
        channel.send(request, &[])?;
        loop {
            let mut closed = [PollFd::from_borrowed_fd(channel.as_fd(), PollFlags::RDHUP)];
            let is_gone = poll(&mut closed, Some(&PAUSE)) == Ok(1);
            match self.shared.answer.load(SeqCst) {
                Shared::UNANSWERED if is_gone => return Err(Errno::PIPE),
                Shared::UNANSWERED => {}
                0 => return Ok(()),
                errno => return Err(Errno::from_raw_os_error(errno)),
            }
        }
    }
}
