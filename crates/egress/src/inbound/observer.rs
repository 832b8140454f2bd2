//! Sees the connections that the kernel resets because nothing admits them, and reports them.

use std::io;
use std::net::{Ipv4Addr, SocketAddr};
use std::os::fd::{AsFd, BorrowedFd, OwnedFd};
use std::sync::{Arc, Mutex};

use rustix::net::{RecvFlags, recv};
use tokio::io::Interest;
use tokio::net::UdpSocket;

use crate::gate::{Gate, lock};
use crate::layout::OWN;

/// More packets than the socket can queue, so one round empties it unless a flood is on.
const ROUND: usize = 1024;

pub struct Observer {
    socket: OwnedFd,
    /// Held from reading a packet to reporting it, so that a flush misses none.
    reading: Mutex<()>,
}

impl Observer {
    pub fn new(socket: OwnedFd) -> io::Result<Self> {
        #[cfg(target_os = "linux")]
        socket2::SockRef::from(&socket).attach_filter(&filter())?;
        rustix::io::ioctl_fionbio(&socket, true)?;
        Ok(Self { socket, reading: Mutex::default() })
    }

    /// Says whether the socket is empty.
    pub fn drain(&self, gate: &Gate) -> bool {
        let _reading = lock(&self.reading);
        let mut packet = [0; 80];
        for _ in 0..ROUND {
            let Ok((length, _)) = recv(&self.socket, &mut packet, RecvFlags::DONTWAIT) else {
                return true;
            };
            if let Some(destination) = attempt(&packet[..length]) {
                let _ = gate.check(&gate.doors.by_name(destination.into()));
            }
        }
        false
    }
}

impl AsFd for Observer {
    fn as_fd(&self) -> BorrowedFd<'_> {
        self.socket.as_fd()
    }
}

pub async fn observe(gate: Arc<Gate>) -> io::Result<()> {
    let Some(observer) = &gate.observer else { return Ok(()) };
    // The runtime has no type for a raw socket, and only its readiness is wanted.
    let socket = UdpSocket::from_std(observer.socket.try_clone()?.into())?;
    let busy =
        || if observer.drain(&gate) { Err(io::ErrorKind::WouldBlock.into()) } else { Ok(()) };
    loop {
        socket.async_io(Interest::READABLE, busy).await?;
        tokio::task::yield_now().await;
    }
}

/// Where a SYN that wasn't redirected is going, if that is out of the sandbox.
fn attempt(packet: &[u8]) -> Option<SocketAddr> {
    let address = |at| packet.get(at..)?.first_chunk::<4>().copied().map(Ipv4Addr::from);
    let (source, destination) = (address(12)?, address(16)?);
    let tcp = packet.get(usize::from(packet[0] & 0x0f) * 4..)?.first_chunk::<14>()?;
    let opens = tcp[13] & 0x12 == 0x02;
    let leaves = source == OWN && destination != OWN && !destination.is_loopback();
    (opens && leaves).then(|| (destination, u16::from_be_bytes([tcp[2], tcp[3]])).into())
}

/// Keeps the command's other traffic from waking us: passes only a SYN from its own address.
#[cfg(target_os = "linux")]
fn filter() -> [socket2::SockFilter; 7] {
    let (load_word, load_header_length, load_byte_after_header) = (0x20, 0xb1, 0x50);
    let (jump_if_equal, jump_if_set, keep_bytes) = (0x15, 0x45, 0x06);
    [
        (load_word, 0, 0, 12),
        (jump_if_equal, 0, 4, OWN.to_bits()),
        (load_header_length, 0, 0, 0),
        (load_byte_after_header, 0, 0, 13),
        (jump_if_set, 0, 1, 0x02),
        (keep_bytes, 0, 0, 80),
        (keep_bytes, 0, 0, 0),
    ]
    .map(|(code, then, otherwise, value)| socket2::SockFilter::new(code, then, otherwise, value))
}
