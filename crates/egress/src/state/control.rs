//! Commands for the egress thread.

use std::io::{self, Write};
use std::os::fd::OwnedFd;
use std::os::unix::net::UnixStream;
use std::sync::Arc;

use tokio::sync::mpsc;

use crate::layout::SocketRole;

pub enum Command {
    Serve(SocketRole, OwnedFd),
    Stop,
}

/// Each command also writes to a socket, which wakes the thread before it has a runtime.
#[derive(Clone)]
pub struct CommandSender {
    sender: mpsc::UnboundedSender<Command>,
    wakeup: Arc<UnixStream>,
}

pub struct CommandReceiver {
    pub receiver: mpsc::UnboundedReceiver<Command>,
    pub wakeup: UnixStream,
}

pub fn channel() -> io::Result<(CommandSender, CommandReceiver)> {
    let (sender, receiver) = mpsc::unbounded_channel();
    let (waker, wakeup) = UnixStream::pair()?;
    waker.set_nonblocking(true)?;
    Ok((CommandSender { sender, wakeup: Arc::new(waker) }, CommandReceiver { receiver, wakeup }))
}

impl CommandSender {
    /// Either fails only if the thread has ended or has been woken already.
    pub fn send(&self, command: Command) {
        if self.sender.send(command).is_ok() {
            let _ = (&*self.wakeup).write(&[0]);
        }
    }
}
