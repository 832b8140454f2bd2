//! The same functions where there is no netfilter and no `splice`, as on macOS.

use std::io;
use std::net::SocketAddr;
use std::os::fd::OwnedFd;

use tokio::net::TcpStream;

pub const CAN_USE_GETADDRINFO: bool = true;

pub fn send_netlink_batch(_: &OwnedFd, _: &[u8]) -> bool {
    false
}

pub fn diagnostics_socket() -> io::Result<OwnedFd> {
    Err(io::ErrorKind::Unsupported.into())
}

pub fn original_destination(stream: &TcpStream) -> Option<SocketAddr> {
    stream.local_addr().ok()
}

pub fn set_freebind(_: &socket2::Socket) -> io::Result<()> {
    Ok(())
}

pub fn attach_filter(_: &OwnedFd, _: &[(u16, u8, u8, u32)]) -> io::Result<()> {
    Ok(())
}

pub async fn splice_burst(
    _: &TcpStream,
    _: &TcpStream,
    _: usize,
    _: impl Fn(usize),
) -> io::Result<usize> {
    Ok(0)
}
