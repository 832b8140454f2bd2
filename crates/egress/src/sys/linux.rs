//! Netfilter, socket filters, and moving bulk data between sockets without copying it.

use std::io;
use std::net::SocketAddr;
use std::os::fd::OwnedFd;
use std::time::Duration;

use rustix::net::netlink::{self, SocketAddrNetlink};
use rustix::net::{AddressFamily, RecvFlags, SendFlags, SocketFlags, SocketType};
use rustix::net::{recv, sendto, socket_with};
use rustix::pipe::{PipeFlags, SpliceFlags, fcntl_setpipe_size, pipe_with, splice};
use socket2::{SockFilter, SockRef, Socket};
use tokio::io::Interest;
use tokio::net::TcpStream;
use tokio::sync::Semaphore;
use tokio::time::timeout;

/// In a static binary, `getaddrinfo` loads whichever modules `nsswitch.conf` names, along with a
/// second C library, and some of them crash there.
pub const CAN_USE_GETADDRINFO: bool = false;

const PIPE_BYTES: usize = 1024 * 1024;
/// A user's pipes share an allowance of pages, so few are open, and only while data flows.
static PIPES: Semaphore = Semaphore::const_new(8);
const PAUSE: Duration = Duration::from_millis(50);

/// The kernel carries a batch out during the call, so any error is waiting when it returns.
pub fn send_netlink_batch(socket: &OwnedFd, batch: &[u8]) -> bool {
    let mut done = sendto(socket, batch, SendFlags::empty(), &SocketAddrNetlink::new(0, 0)).is_ok();
    while recv(socket, &mut [0; 64], RecvFlags::DONTWAIT).is_ok() {
        done = false;
    }
    done
}

/// A `sock_diag` socket in the host's network.
pub fn diagnostics_socket() -> io::Result<OwnedFd> {
    let (family, kind) = (AddressFamily::NETLINK, SocketType::RAW);
    Ok(socket_with(family, kind, SocketFlags::CLOEXEC, Some(netlink::SOCK_DIAG))?)
}

/// Where a connection was going before netfilter redirected it.
pub fn original_destination(stream: &TcpStream) -> Option<SocketAddr> {
    SockRef::from(stream).original_dst_v4().ok()?.as_socket()
}

pub fn set_freebind(socket: &Socket) -> io::Result<()> {
    socket.set_freebind_v4(true)
}

/// Attaches a classic BPF program.
pub fn attach_filter(socket: &OwnedFd, program: &[(u16, u8, u8, u32)]) -> io::Result<()> {
    let program = program.iter().map(|&(code, jt, jf, k)| SockFilter::new(code, jt, jf, k));
    SockRef::from(socket).attach_filter(&Vec::from_iter(program))
}

/// Moves up to `max` bytes until the sender pauses or ends, and says how many. That is none if no
/// pipe is to be had.
pub async fn splice_burst(
    from: &TcpStream,
    to: &TcpStream,
    max: usize,
    count: impl Fn(usize),
) -> io::Result<usize> {
    let Ok(_permit) = PIPES.try_acquire() else { return Ok(0) };
    let Ok((read_end, write_end)) = pipe_with(PipeFlags::CLOEXEC | PipeFlags::NONBLOCK) else {
        return Ok(0);
    };
    // Past the user's allowance the pipe stays small, which is slower but sound.
    let _ = fcntl_setpipe_size(&write_end, PIPE_BYTES);
    let flags = SpliceFlags::MOVE | SpliceFlags::NONBLOCK;
    let mut moved = 0;
    while moved < max {
        let wanted = PIPE_BYTES.min(max - moved);
        let fill = || Ok(splice(from, None, &write_end, None, wanted, flags)?);
        let Ok(filled) = timeout(PAUSE, from.async_io(Interest::READABLE, fill)).await else {
            break;
        };
        let mut held = filled?;
        if held == 0 {
            break;
        }
        while held > 0 {
            let empty = || Ok(splice(&read_end, None, to, None, held, flags)?);
            let sent = to.async_io(Interest::WRITABLE, empty).await?;
            count(sent);
            moved += sent;
            held -= sent;
        }
    }
    Ok(moved)
}
