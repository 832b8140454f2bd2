//! What both isolation levels do with a call that names an IP address.

use std::net::{IpAddr, SocketAddr};
use std::os::fd::OwnedFd;
use std::sync::Arc;

use rustix::io::{Errno, Result};
use rustix::net::{self, SocketType, sockopt};
use rustix::process::{self, Pid, PidfdFlags, PidfdGetfdFlags};

use super::{Answer, Caller};
use crate::NetworkObserver;

/// The bytes of the address in a call to `bind` or `connect`.
pub fn address_bytes(caller: &Caller) -> Result<Vec<u8>> {
    let length = usize::try_from(caller.int(2)).ok();
    let length = length.filter(|&it| it <= size_of::<libc::sockaddr_storage>());
    caller.bytes(1, length.ok_or(Errno::INVAL)?)
}

/// Reads a `sockaddr_in` or a `sockaddr_in6`. A mapped address is given as IPv4.
pub fn inet_address(bytes: &[u8]) -> Option<SocketAddr> {
    let (&[first, second, high, low], rest) = bytes.split_first_chunk()?;
    let address = match i32::from(u16::from_ne_bytes([first, second])) {
        libc::AF_INET => IpAddr::from(*rest.first_chunk::<4>()?),
        libc::AF_INET6 => IpAddr::from(*rest.get(4..)?.first_chunk::<16>()?),
        _ => return None,
    };
    Some((address.to_canonical(), u16::from_be_bytes([high, low])).into())
}

/// The socket in a call's first argument. Docker's default profile forbids this.
pub fn borrow(caller: &Caller) -> Result<OwnedFd> {
    let pid = Pid::from_raw(caller.process()? as i32).ok_or(Errno::SRCH)?;
    let pidfd = caller.validate(process::pidfd_open(pid, PidfdFlags::empty()))?;
    process::pidfd_getfd(pidfd, caller.int(0), PidfdGetfdFlags::empty())
}

/// The kernel's name for the protocol of the socket in a call's first argument.
pub fn protocol(caller: &Caller) -> Option<String> {
    let (link, mut name) = (format!("/proc/{}/fd/{}", caller.thread, caller.int(0)), [0; 32]);
    let length = rustix::fs::getxattr(link, "system.sockprotoname", &mut name).ok()?;
    Some(String::from_utf8_lossy(name[..length].strip_suffix(b"\0")?).into())
}

/// Tells of a socket that is about to listen, if it is a TCP one with a port.
pub fn note_listener(observer: &dyn NetworkObserver, socket: &OwnedFd) {
    if sockopt::socket_type(socket) == Ok(SocketType::STREAM)
        && let Ok(Ok(address)) = net::getsockname(socket).map(SocketAddr::try_from)
        && address.port() != 0
    {
        observer.serves(address.port(), false);
    }
}

/// Answers by `connect` once `observer` has let the call go on. A refusal looks like a missing
/// network, which clients give up on at once, while they retry a refused connection.
pub fn await_decision(
    caller: &Caller,
    observer: Arc<dyn NetworkObserver>,
    destination: SocketAddr,
    connect: impl FnOnce() -> Result<Answer> + Send + 'static,
) -> Result<Answer> {
    let waiter = caller.clone();
    caller.defer(move || match observer.decide(destination, &|| waiter.validate(Ok(())).is_ok()) {
        true => connect(),
        false => Err(Errno::NETUNREACH),
    })
}
