//! The egress thread: waits for traffic, accepts it, and keeps each connection within its limits.

use std::io::{self, Read};
use std::os::fd::{AsFd, OwnedFd};
use std::sync::Arc;
use std::time::Duration;

use rustix::event::{PollFd, PollFlags, poll};
use rustix::process::{Resource, getrlimit, setrlimit};
use tokio::net::{TcpListener, TcpStream, UdpSocket};
use tokio::sync::{Semaphore, watch};
use tokio::time::{sleep, timeout};

use crate::layout::SocketRole;
use crate::proxy::syn_monitor::{SynMonitor, watch_syns};
use crate::state::control::{Command, CommandReceiver};
use crate::state::{Connection, SharedState};
use crate::stream::{Counters, Stream};
use crate::{limits, proxy, sys};

/// Connections at once, past which the process may need more descriptors than it started with.
const RAISE_LIMIT_AT: usize = 64;

pub struct Server {
    pub shared: Arc<SharedState>,
    pub listeners: Vec<(SocketRole, OwnedFd)>,
    pub monitor: Option<Arc<SynMonitor>>,
    pub commands: CommandReceiver,
}

impl Server {
    /// If the runtime can't start, the sockets close, so that clients are refused.
    pub fn run(mut self) {
        let mut first = None;
        while first.is_none() && !self.wait_for_traffic() {
            let _ = self.commands.wakeup.read(&mut [0]);
            match self.commands.receiver.try_recv() {
                Ok(Command::Serve(role, socket)) => self.listeners.push((role, socket)),
                Ok(Command::Stop) | Err(_) => return,
                Ok(command) => first = Some(command),
            }
        }
        if let Ok(runtime) = tokio::runtime::Builder::new_current_thread().enable_all().build() {
            runtime.block_on(self.serve(first));
            runtime.shutdown_background();
        }
    }

    /// False if only a command came.
    fn wait_for_traffic(&self) -> bool {
        let listeners = self.listeners.iter().map(|(_, socket)| socket.as_fd());
        let sockets = listeners.chain(self.monitor.iter().map(|it| it.socket.as_fd()));
        let all = [self.commands.wakeup.as_fd()].into_iter().chain(sockets);
        let mut all: Vec<_> = all.map(|fd| PollFd::from_borrowed_fd(fd, PollFlags::IN)).collect();
        let woken = rustix::io::retry_on_intr(|| poll(&mut all, None));
        woken.is_err() || all[1..].iter().any(|socket| !socket.revents().is_empty())
    }

    async fn serve(&mut self, mut first: Option<Command>) {
        let (shared, slots) =
            (Arc::clone(&self.shared), Semaphore::new(limits::CONNECTIONS).into());
        let acceptor = Acceptor { shared, slots, sending: watch::Sender::new(()) };
        if let Some(monitor) = self.monitor.take() {
            tokio::spawn(watch_syns(monitor, Arc::clone(&self.shared)));
        }
        for (role, socket) in self.listeners.drain(..) {
            tokio::spawn(acceptor.clone().listen(role, socket));
        }
        loop {
            let command = match first.take() {
                None => self.commands.receiver.recv().await,
                first => first,
            };
            let shared = Arc::clone(&self.shared);
            match command {
                Some(Command::Serve(role, socket)) => {
                    tokio::spawn(acceptor.clone().listen(role, socket));
                }
                Some(Command::Decide(target, is_gone, reply)) => {
                    tokio::spawn(proxy::calls::decide(shared, target, is_gone, reply));
                }
                Some(Command::Watch(port)) => {
                    tokio::spawn(async move { shared.published.watch(&shared, port).await });
                }
                Some(Command::Stop) | None => break,
            }
        }
        // Each yield polls the sockets, so that connections still in a backlog are taken in.
        for _ in 0..3 {
            tokio::task::yield_now().await;
        }
        let _ = timeout(limits::DRAIN_TIME, acceptor.sending.closed()).await;
    }
}

#[derive(Clone)]
struct Acceptor {
    shared: Arc<SharedState>,
    slots: Arc<Semaphore>,
    /// Has one receiver for each client that may still have something to send.
    sending: watch::Sender<()>,
}

impl Acceptor {
    async fn listen(self, role: SocketRole, socket: OwnedFd) -> io::Result<()> {
        rustix::io::ioctl_fionbio(&socket, true)?;
        if role == SocketRole::NameServer {
            return proxy::dns::serve_udp(self.shared, UdpSocket::from_std(socket.into())?).await;
        }
        let listener = TcpListener::from_std(socket.into())?;
        loop {
            match listener.accept().await {
                Ok((tcp, _)) => self.spawn_connection(role, tcp),
                // It has been shut down, as its grant is gone.
                Err(error) if error.kind() == io::ErrorKind::InvalidInput => return Ok(()),
                // Out of descriptors, most likely, until a connection ends.
                Err(_) => sleep(Duration::from_millis(20)).await,
            }
        }
    }

    fn spawn_connection(&self, role: SocketRole, tcp: TcpStream) {
        let Ok(slot) = Arc::clone(&self.slots).try_acquire_owned() else { return };
        if limits::CONNECTIONS - self.slots.available_permits() == RAISE_LIMIT_AT {
            raise_descriptor_limit();
        }
        let destination = match role {
            SocketRole::Redirected => sys::original_destination(&tcp),
            _ => tcp.local_addr().ok(),
        };
        let Some(destination) = destination else { return };
        let counters = Arc::new(Counters::default());
        let mut client = Stream::tcp(tcp, Arc::clone(&counters));
        if !matches!(role, SocketRole::Published(_)) {
            client.reader.until_end = Some(self.sending.subscribe());
        }
        let conn = Arc::new(Connection::new(Arc::clone(&self.shared)));
        tokio::spawn(async move {
            // A connection's error is its own client's business, which sees it close.
            tokio::select! {
                biased;
                () = revoked(&conn) => {}
                _ = proxy::serve(&conn, role, client, destination) => {}
                () = idle(&counters) => {}
            }
            drop(slot);
        });
    }
}

/// The usual soft limit of 1,024 would hold only 500 connections.
fn raise_descriptor_limit() {
    let mut limit = getrlimit(Resource::Nofile);
    let wanted = limit.maximum.unwrap_or(u64::MAX).min(4 * limits::CONNECTIONS as u64);
    if limit.current.is_some_and(|current| current < wanted) {
        limit.current = Some(wanted);
        let _ = setrlimit(Resource::Nofile, limit);
    }
}

async fn revoked(conn: &Connection) {
    let mut rules = conn.shared.rules.subscribe();
    while rules.changed().await.is_ok() && conn.is_allowed() {}
}

/// Ends when a whole period passes with no byte either way.
async fn idle(counters: &Counters) {
    let mut before = None;
    while before.replace(counters.total()) != Some(counters.total()) {
        sleep(limits::IDLE_TIME).await;
    }
}

#[cfg(test)]
mod tests;
