//! Commands for the egress thread.

use std::io::{self, Write};
use std::os::fd::OwnedFd;
use std::os::unix::net::UnixStream;
use std::sync::Arc;
use std::sync::atomic::AtomicBool;
use std::sync::mpsc::SyncSender;

use stockade_policy::network::Endpoint;
use tokio::sync::mpsc;

use crate::layout::SocketRole;

pub enum Command {
    Serve(SocketRole, OwnedFd),
    /// A `connect` call waits to hear whether it is allowed. The flag is set once the call is gone.
    Decide(Endpoint, Arc<AtomicBool>, SyncSender<bool>),
    /// A command is about to listen on this port.
    Watch(u16),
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

/// A listener that is being served. Dropping this frees its port at once.
pub struct Listening(OwnedFd);

impl CommandSender {
    pub fn serve(&self, role: SocketRole, listener: OwnedFd) -> io::Result<Listening> {
        self.send(Command::Serve(role, listener.try_clone()?));
        Ok(Listening(listener))
    }
}

impl Drop for Listening {
    fn drop(&mut self) {
        let _ = rustix::net::shutdown(&self.0, rustix::net::Shutdown::Both);
    }
}
