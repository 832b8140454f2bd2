//! How the broker asks something of init.

use std::os::fd::AsFd;
use std::sync::atomic::Ordering::SeqCst;
use std::sync::{Arc, Mutex};

use rustix::event::{PollFd, PollFlags, Timespec, poll};
use rustix::io::{Errno, Result};
use stockade_fs::lock;

use crate::linux::child::message::{Channel, InitRequest, Notice};
use crate::linux::child::tracer::InitState;

const PAUSE: Timespec = Timespec { tv_sec: 0, tv_nsec: 50_000 };

/// The supervisor reads init's notices, so the answer comes through the memory that they share.
pub struct InitLink {
    channel: Mutex<Channel<InitRequest, Notice>>,
    pub shared: Arc<InitState>,
}

impl InitLink {
    pub fn new(channel: &Channel<InitRequest, Notice>, shared: &Arc<InitState>) -> Result<Self> {
        Ok(Self { channel: Mutex::new(channel.duplicate()?), shared: shared.clone() })
    }

    /// Returns once init has answered or gone.
    pub fn ask(&self, request: InitRequest) -> Result<()> {
        let channel = lock(&self.channel);
        self.shared.answer.store(InitState::UNANSWERED, SeqCst);
        channel.send(request, &[])?;
        loop {
            let mut closed = [PollFd::from_borrowed_fd(channel.as_fd(), PollFlags::RDHUP)];
            let is_gone = poll(&mut closed, Some(&PAUSE)) == Ok(1);
            match self.shared.answer.load(SeqCst) {
                InitState::UNANSWERED if is_gone => return Err(Errno::PIPE),
                InitState::UNANSWERED => {}
                0 => return Ok(()),
                errno => return Err(Errno::from_raw_os_error(errno)),
            }
        }
    }
}
