//! Unix sockets that have a path, such as those over which one process lends descriptors to another.

use std::fs::File;
use std::io::{self, IoSlice, IoSliceMut};
use std::mem::MaybeUninit;
use std::os::fd::{AsFd, AsRawFd, BorrowedFd, OwnedFd};
use std::os::unix::net::{UnixDatagram, UnixStream};
use std::path::{Path, PathBuf};

use rustix::io::retry_on_intr;
use rustix::net::{
    RecvAncillaryBuffer, RecvAncillaryMessage, RecvFlags, SendAncillaryBuffer,
    SendAncillaryMessage, SendFlags,
};
use rustix::process::geteuid;

const FD_SPACE: usize = rustix::cmsg_space!(ScmRights(8));
#[cfg(target_os = "linux")]
const FLAGS: (SendFlags, RecvFlags) = (SendFlags::NOSIGNAL, RecvFlags::CMSG_CLOEXEC);
/// macOS has neither. There `std` makes sockets that raise no signal, and no descriptor is sent.
#[cfg(not(target_os = "linux"))]
const FLAGS: (SendFlags, RecvFlags) = (SendFlags::empty(), RecvFlags::empty());

/// Where sockets go: in `wanted` if an [`address`] can be made for any folder, else in `short`.
/// On macOS a socket's whole path must fit in 103 bytes.
pub fn folder(wanted: PathBuf, short: PathBuf) -> PathBuf {
    if cfg!(target_os = "linux") { wanted } else { short }
}

/// The address of the socket `name` in a folder, while that is `open`. An address has room for 107
/// bytes, and the folder's path may be longer.
pub fn address(folder: &Path, open: &File, name: &str) -> PathBuf {
    let short = format!("/proc/self/fd/{}", open.as_raw_fd());
    if cfg!(target_os = "linux") { Path::new(&short) } else { folder }.join(name)
}

/// Whether the file at this address is all that is left of a socket. A server notices nothing, since
/// a datagram socket sends nothing when it connects, and can't connect to another type.
pub fn is_stale(address: &Path) -> bool {
    let connected = UnixDatagram::unbound().and_then(|probe| probe.connect(address));
    connected.is_err_and(|error| error.kind() == io::ErrorKind::ConnectionRefused)
}

/// Sends one byte that carries the descriptors, and then `bytes`.
pub fn send(to: &UnixStream, bytes: &[u8], fds: &[BorrowedFd<'_>]) -> io::Result<()> {
    let mut space = [MaybeUninit::uninit(); FD_SPACE];
    let mut control = SendAncillaryBuffer::new(&mut space);
    if !fds.is_empty() {
        control.push(SendAncillaryMessage::ScmRights(fds));
    }
    // In one piece, it wakes its reader once.
    let parts = [IoSlice::new(b" "), IoSlice::new(bytes)];
    let sent = retry_on_intr(|| rustix::net::sendmsg(to, &parts, &mut control, FLAGS.0))?;
    send_bytes(to, &bytes[sent.saturating_sub(1)..])
}

/// Sends them alone, and raises no signal if the reader has gone.
pub fn send_bytes(to: &UnixStream, mut bytes: &[u8]) -> io::Result<()> {
    while !bytes.is_empty() {
        bytes = &bytes[retry_on_intr(|| rustix::net::send(to, bytes, FLAGS.0))?..];
    }
    Ok(())
}

/// The descriptors of the next message. Its bytes can then be read from the stream.
pub fn receive_descriptors(from: &UnixStream) -> io::Result<Vec<OwnedFd>> {
    let mut space = [MaybeUninit::uninit(); FD_SPACE];
    let mut control = RecvAncillaryBuffer::new(&mut space);
    retry_on_intr(|| {
        rustix::net::recvmsg(from, &mut [IoSliceMut::new(&mut [0])], &mut control, FLAGS.1)
    })?;
    let mut fds = Vec::new();
    for message in control.drain() {
        if let RecvAncillaryMessage::ScmRights(received) = message {
            fds.extend(received);
        }
    }
    Ok(fds)
}

/// Whether the peer is an unconfined process of this user. The state folder is hidden from commands,
/// but not in `full-access`. Each has another user namespace than this process.
#[cfg(target_os = "linux")]
pub fn is_outside_any_sandbox(stream: &UnixStream) -> bool {
    let namespace = |process: &str| std::fs::read_link(format!("/proc/{process}/ns/user")).ok();
    crate::ids::peer(stream.as_fd()).is_some_and(|(user, process)| {
        let theirs = namespace(&process.as_raw_nonzero().to_string());
        user == geteuid().as_raw() && theirs.is_some() && theirs == namespace("self")
    })
}

/// Whether the peer is an unconfined process of this user. No profile allows these sockets in the
/// state folder, in any mode.
#[cfg(target_os = "macos")]
pub fn is_outside_any_sandbox(stream: &UnixStream) -> bool {
    crate::ids::peer_user(stream.as_fd()) == Some(geteuid().as_raw())
}
