//! The egress thread: waits for traffic, accepts it, and keeps each connection within bounds.

use std::io::{self, Write};
use std::os::fd::{AsFd, OwnedFd};
use std::os::unix::net::UnixStream;
use std::sync::Arc;
use std::time::Duration;

use rustix::event::{PollFd, PollFlags, poll};
use rustix::process::{Resource, getrlimit, setrlimit};
use tokio::net::{TcpListener, TcpStream, UdpSocket};
use tokio::sync::{Semaphore, mpsc, watch};
use tokio::time::{sleep, timeout};

use crate::gate::{Gate, Visit};
use crate::traffic::Meter;
use crate::wire::Wire;
use crate::{bounds, inbound};

/// Connections at once, past which the process may need more descriptors than it started with.
const MANY: usize = 64;

/// What arrives at a socket.
#[derive(Clone, Copy, PartialEq, Eq)]
pub enum Door {
    Proxy,
    Redirected,
    Direct,
    Relayed,
    Published,
    NameServer,
}

enum Order {
    Serve(Door, OwnedFd),
    Stop,
}

/// Gives the thread orders, and rings to wake it from before it has a runtime.
#[derive(Clone)]
pub struct Remote {
    orders: mpsc::UnboundedSender<Order>,
    bell: Arc<UnixStream>,
}

pub struct Orders {
    orders: mpsc::UnboundedReceiver<Order>,
    bell: UnixStream,
}

pub fn channel() -> io::Result<(Remote, Orders)> {
    let (sender, orders) = mpsc::unbounded_channel();
    let (ringer, bell) = UnixStream::pair()?;
    ringer.set_nonblocking(true)?;
    Ok((Remote { orders: sender, bell: Arc::new(ringer) }, Orders { orders, bell }))
}

impl Remote {
    pub fn serve(&self, door: Door, socket: OwnedFd) {
        self.send(Order::Serve(door, socket));
    }

    pub fn stop(&self) {
        self.send(Order::Stop);
    }

    /// Either fails only if the thread has ended or has been rung already.
    fn send(&self, order: Order) {
        if self.orders.send(order).is_ok() {
            let _ = (&*self.bell).write(&[0]);
        }
    }
}

/// If the runtime can't start, the sockets close, so that clients are refused.
pub fn run(gate: &Arc<Gate>, mut doors: Vec<(Door, OwnedFd)>, mut orders: Orders) {
    if !wait_for_traffic(gate, &doors, &orders.bell) {
        let Ok(Order::Serve(door, socket)) = orders.orders.try_recv() else { return };
        doors.push((door, socket));
    }
    if let Ok(runtime) = tokio::runtime::Builder::new_current_thread().enable_all().build() {
        runtime.block_on(serve(gate, doors, &mut orders.orders));
        runtime.shutdown_background();
    }
}

/// False if only the bell rang.
fn wait_for_traffic(gate: &Gate, doors: &[(Door, OwnedFd)], bell: &UnixStream) -> bool {
    let sockets = doors.iter().map(|door| door.1.as_fd());
    let all =
        [bell.as_fd()].into_iter().chain(sockets).chain(gate.observer.iter().map(AsFd::as_fd));
    let mut all: Vec<_> = all.map(|fd| PollFd::from_borrowed_fd(fd, PollFlags::IN)).collect();
    let woken = rustix::io::retry_on_intr(|| poll(&mut all, None));
    woken.is_err() || all[1..].iter().any(|socket| !socket.revents().is_empty())
}

#[derive(Clone)]
struct Service {
    gate: Arc<Gate>,
    slots: Arc<Semaphore>,
    /// Has one receiver for each client that may still have something to send.
    sending: watch::Sender<()>,
}

async fn serve(
    gate: &Arc<Gate>,
    doors: Vec<(Door, OwnedFd)>,
    orders: &mut mpsc::UnboundedReceiver<Order>,
) {
    let slots = Arc::new(Semaphore::new(bounds::CONNECTIONS));
    let service = Service { gate: Arc::clone(gate), slots, sending: watch::Sender::new(()) };
    tokio::spawn(inbound::observe(Arc::clone(gate)));
    for (door, socket) in doors {
        tokio::spawn(service.clone().attend(door, socket));
    }
    while let Some(Order::Serve(door, socket)) = orders.recv().await {
        tokio::spawn(service.clone().attend(door, socket));
    }
    // Each yield polls the sockets, so that connections still in a backlog are taken in.
    for _ in 0..3 {
        tokio::task::yield_now().await;
    }
    let _ = timeout(bounds::DRAIN_TIME, service.sending.closed()).await;
}

impl Service {
    async fn attend(self, door: Door, socket: OwnedFd) -> io::Result<()> {
        rustix::io::ioctl_fionbio(&socket, true)?;
        if door == Door::NameServer {
            return inbound::answer_look_ups(self.gate, UdpSocket::from_std(socket.into())?).await;
        }
        let listener = TcpListener::from_std(socket.into())?;
        loop {
            match listener.accept().await {
                Ok((stream, _)) => self.admit(door, stream),
                // Out of descriptors, most likely, until a connection ends.
                Err(_) => sleep(Duration::from_millis(20)).await,
            }
        }
    }

    fn admit(&self, door: Door, stream: TcpStream) {
        let Ok(slot) = Arc::clone(&self.slots).try_acquire_owned() else { return };
        if bounds::CONNECTIONS - self.slots.available_permits() == MANY {
            make_room_for_descriptors();
        }
        let Some(destination) = inbound::destination(door, &stream) else { return };
        let meter = Arc::new(Meter::default());
        let mut client = Wire::tcp(stream, Arc::clone(&meter));
        if door != Door::Published {
            client.source.hold_until_end(self.sending.subscribe());
        }
        let visit = Visit::new(Arc::clone(&self.gate));
        tokio::spawn(async move {
            // A connection's error is its own client's business, which sees it close.
            tokio::select! {
                biased;
                () = revoked(&visit) => {}
                _ = inbound::serve(&visit, door, client, destination) => {}
                () = idle(&meter) => {}
            }
            drop(slot);
        });
    }
}

/// The usual soft limit of 1,024 would hold only 500 connections.
fn make_room_for_descriptors() {
    let mut limit = getrlimit(Resource::Nofile);
    let wanted = limit.maximum.unwrap_or(u64::MAX).min(4 * bounds::CONNECTIONS as u64);
    if limit.current.is_some_and(|current| current < wanted) {
        limit.current = Some(wanted);
        let _ = setrlimit(Resource::Nofile, limit);
    }
}

async fn revoked(visit: &Visit) {
    let mut rules = visit.gate.rules.subscribe();
    while rules.changed().await.is_ok() && visit.is_allowed() {}
}

/// Ends when a whole period passes with no byte either way.
async fn idle(meter: &Meter) {
    let mut before = None;
    while before.replace(meter.total()) != Some(meter.total()) {
        sleep(bounds::IDLE_TIME).await;
    }
}

#[cfg(test)]
mod tests;
