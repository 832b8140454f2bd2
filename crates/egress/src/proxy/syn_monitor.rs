//! Sees the connections that the kernel resets because nothing admits them, and reports them.

use std::io;
use std::net::{Ipv4Addr, SocketAddr};
use std::os::fd::OwnedFd;
use std::sync::{Arc, Mutex};

use rustix::net::{RecvFlags, recv};
use stockade_fs::lock;
use tokio::io::Interest;
use tokio::net::UdpSocket;

use crate::layout::SANDBOX_IP;
use crate::state::SharedState;
use crate::sys;

/// More packets than the socket can queue, so one round empties it unless a flood is on.
const ROUND: usize = 1024;

pub struct SynMonitor {
    pub socket: OwnedFd,
    /// Held from reading a packet to reporting it, so that a flush misses none.
    reading: Mutex<()>,
}

impl SynMonitor {
    pub fn new(socket: OwnedFd) -> io::Result<Self> {
        sys::attach_filter(&socket, &filter())?;
        rustix::io::ioctl_fionbio(&socket, true)?;
        Ok(Self { socket, reading: Mutex::default() })
    }

    /// Says whether the socket is empty.
    pub fn drain(&self, shared: &SharedState) -> bool {
        let _reading = lock(&self.reading);
        let mut packet = [0; 80];
        for _ in 0..ROUND {
            let Ok((length, _)) = recv(&self.socket, &mut packet, RecvFlags::DONTWAIT) else {
                return true;
            };
            if let Some(destination) = attempt(&packet[..length]) {
                let _ = shared.check(&shared.fake_ips.to_name(destination.into()));
            }
        }
        false
    }
}

pub async fn watch_syns(monitor: Arc<SynMonitor>, shared: Arc<SharedState>) -> io::Result<()> {
    // The runtime has no type for a raw socket, and only its readiness is wanted.
    let socket = UdpSocket::from_std(monitor.socket.try_clone()?.into())?;
    let busy =
        || if monitor.drain(&shared) { Err(io::ErrorKind::WouldBlock.into()) } else { Ok(()) };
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
    let leaves = source == SANDBOX_IP && destination != SANDBOX_IP && !destination.is_loopback();
    (opens && leaves).then(|| (destination, u16::from_be_bytes([tcp[2], tcp[3]])).into())
}

/// Keeps the command's other traffic from waking us: passes only a SYN from its own address.
fn filter() -> [(u16, u8, u8, u32); 7] {
    let (load_word, load_header_length, load_byte_after_header) = (0x20, 0xb1, 0x50);
    let (jump_if_equal, jump_if_set, keep_bytes) = (0x15, 0x45, 0x06);
    [
        (load_word, 0, 0, 12),
        (jump_if_equal, 0, 4, SANDBOX_IP.to_bits()),
        (load_header_length, 0, 0, 0),
        (load_byte_after_header, 0, 0, 13),
        (jump_if_set, 0, 1, 0x02),
        (keep_bytes, 0, 0, 80),
        (keep_bytes, 0, 0, 0),
    ]
}
