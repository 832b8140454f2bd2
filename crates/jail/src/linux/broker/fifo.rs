//! Opens a FIFO, which waits for its other end, until a signal interrupts the caller.
//!
//! A library can't interrupt a thread of its host. So a process waits, and is killed.

use std::ffi::CString;
use std::os::fd::{AsFd, AsRawFd, OwnedFd};
use std::sync::Arc;

use rustix::event::{PollFd, PollFlags, poll};
use rustix::fs::OFlags;
use rustix::io::{Errno, Result};

use super::waiting::CHECK_EVERY;
use super::{Answer, Caller};
use crate::linux::child::fifo::{Arguments, main};
use crate::linux::child::message::Channel;
use crate::linux::child::restart::interrupted;
use crate::linux::child::tracer::InitState;
use crate::linux::sys::{self, Stack};

pub fn open(caller: &Caller, fifo: OwnedFd, flags: OFlags, init: Arc<InitState>) -> Result<Answer> {
    let own = caller.clone();
    caller.defer(move || {
        let given = flags - (OFlags::NOFOLLOW | OFlags::CREATE | OFlags::EXCL);
        let file = wait(&own, &fifo, given, &init)?;
        Ok(Answer::File(file, flags.contains(OFlags::CLOEXEC)))
    })
}

fn wait(caller: &Caller, fifo: &OwnedFd, flags: OFlags, init: &InitState) -> Result<OwnedFd> {
    let ((near, far), stack) = (Channel::pair()?, Stack::new()?);
    let path = CString::new(format!("/proc/self/fd/{}", fifo.as_raw_fd())).or(Err(Errno::INVAL))?;
    let (inherited, flags) = (far.inherited(), flags.bits() as i32);
    let arguments = Arguments { broker: &inherited, fifo: fifo.as_raw_fd(), path, flags };
    // SAFETY: the broker's threads have every signal blocked, and the process is reaped below.
    let (pid, _) = unsafe { sys::spawn(0, &stack, main, &arguments) }?;
    drop(far);
    let opened = loop {
        let mut ready = [PollFd::from_borrowed_fd(near.as_fd(), PollFlags::IN)];
        if poll(&mut ready, Some(&CHECK_EVERY)) == Ok(1) {
            let received = near.receive().and_then(|it| it.ok_or(Errno::IO));
            break received.and_then(|received| {
                let (result, mut fds) = received.into_owned();
                result.and_then(|()| fds.pop().ok_or(Errno::MFILE))
            });
        }
        if caller.is_signalled() != Ok(false) {
            break Err(interrupted(init, caller.args));
        }
    };
    let _ = sys::kill(pid, libc::SIGKILL);
    sys::reap(pid);
    opened
}
