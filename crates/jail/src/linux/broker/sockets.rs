//! What both isolation levels do with a call that names a socket.

use std::ffi::OsString;
use std::net::{IpAddr, SocketAddr};
use std::os::fd::{AsRawFd, OwnedFd};
use std::os::unix::ffi::{OsStrExt, OsStringExt};
use std::path::Path;
use std::sync::Arc;

use libc::AF_UNIX;
use rustix::fs::{self, Access, OFlags};
use rustix::io::{Errno, Result};
use rustix::net::{self, SocketType, sockopt};
use rustix::process::{self, PidfdFlags, PidfdGetfdFlags};
use stockade_policy::files::Effect;

use super::{Answer, Broker, Caller, Identity, Named, Object, View, checked, status};
use crate::linux::child::tracer::RESTART;
use crate::{Change, NetworkObserver};

const MAX_UNIX_BYTES: usize = size_of::<libc::sockaddr_un>();

/// The broker's copy of a socket that the command has under some number.
pub struct Held {
    pub socket: OwnedFd,
    pub inode: u64,
    link: String,
}

impl Held {
    pub fn new(socket: OwnedFd, process: u32, number: i32) -> Result<Self> {
        let inode = fs::fstat(&socket)?.st_ino;
        Ok(Self { socket, inode, link: format!("/proc/{process}/fd/{number}") })
    }

    /// Whether the command still has it there.
    pub fn is_open(&self) -> bool {
        fs::stat(&self.link).is_ok_and(|it| it.st_ino == self.inode)
    }
}

/// What a `sockaddr_un` names.
pub enum UnixName<'a> {
    Path(OsString),
    Abstract(&'a [u8]),
}

impl<'a> UnixName<'a> {
    pub fn of(address: &'a [u8]) -> Option<Self> {
        match address.strip_prefix(&(AF_UNIX as u16).to_ne_bytes())? {
            [] => None,
            [0, name @ ..] => Some(Self::Abstract(name)),
            path => {
                Some(Self::Path(OsString::from_vec(path.split(|&byte| byte == 0).next()?.into())))
            }
        }
    }
}

/// Abstract names are the whole network's, so in the host's the commands' get a mark of their own.
pub fn marked_address(mark: &str, name: &[u8]) -> Vec<u8> {
    let name = name.strip_prefix(mark.as_bytes()).unwrap_or(name);
    let mut address = unix_address(&[b"\0", mark.as_bytes(), name].concat());
    address.truncate(MAX_UNIX_BYTES);
    address
}

pub fn unix_address(name: &[u8]) -> Vec<u8> {
    [&(AF_UNIX as u16).to_ne_bytes(), name].concat()
}

pub fn bind_to(socket: &OwnedFd, address: &[u8]) -> Result<()> {
    // SAFETY: the kernel copies so many bytes, and checks them itself.
    checked(unsafe { libc::bind(socket.as_raw_fd(), address.as_ptr().cast(), address.len() as _) })
}

pub fn connect_to(socket: &OwnedFd, address: &[u8]) -> Result<()> {
    // SAFETY: as above.
    checked(unsafe {
        libc::connect(socket.as_raw_fd(), address.as_ptr().cast(), address.len() as _)
    })
}

/// Whether a call on this socket may wait.
pub fn waits(socket: &OwnedFd) -> Result<bool> {
    Ok(!fs::fcntl_getfl(socket)?.contains(OFlags::NONBLOCK))
}

impl<L: 'static> Broker<L>
where
    Self: View,
{
    /// Whether this is the file of a socket that an earlier command may have left. Servers replace
    /// theirs only after `ECONNREFUSED`.
    pub fn is_stale_socket(&self, object: &Object) -> bool {
        self.files.effect_at(&object.path) == Some(&Effect::Write)
            && crate::socket::is_stale(object.handle().as_ref())
    }

    /// Binds a socket to a path, and tells `made` of its file.
    pub fn bind_path(
        &self,
        caller: &Caller,
        socket: &OwnedFd,
        named: &Named,
        made: impl FnOnce(&Path, Identity),
    ) -> Result<Answer> {
        // A socket's file starts with the mode of the socket itself.
        let mode = Some(fs::fstat(socket)?.st_mode.into());
        let bound = self.create(caller, named, (Change::Node, mode), |entry, mode| {
            fs::fchmod(socket, mode)?;
            // Programs ask the socket for its name, so that is the real path if there is room.
            let mut address = unix_address(entry.path.as_os_str().as_bytes());
            let folder = format!("/proc/self/fd/{}/", entry.folder.as_raw_fd());
            let held = Identity::of(&status(&entry.folder, "".as_ref())?);
            if address.len() >= MAX_UNIX_BYTES
                || entry.path.parent().and_then(Identity::at) != Some(held)
            {
                address = unix_address(&[folder.as_bytes(), entry.name.as_bytes()].concat());
            }
            // The command's own mount of it may be read-only.
            fs::access(folder, Access::WRITE_OK).and_then(|()| bind_to(socket, &address))?;
            // No command can move a socket of the host's to this name meanwhile.
            made(&entry.path, Identity::of(&status(&entry.folder, &entry.name)?));
            Ok(())
        });
        bound.map_err(|errno| if errno == Errno::EXIST { Errno::ADDRINUSE } else { errno })
    }
}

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

/// The `sockaddr_in` or `sockaddr_in6` for an address.
pub fn inet_bytes(address: SocketAddr) -> Vec<u8> {
    let (family, rest) = match address.ip() {
        IpAddr::V4(ip) => (libc::AF_INET, [&ip.octets()[..], &[0; 8]].concat()),
        IpAddr::V6(ip) => (libc::AF_INET6, [&[0; 4][..], &ip.octets(), &[0; 4]].concat()),
    };
    [&(family as u16).to_ne_bytes()[..], &address.port().to_be_bytes(), &rest].concat()
}

/// Whether [`Caller::borrow`] can work. Docker's default profile forbids it.
pub fn can_borrow() -> bool {
    let own = process::pidfd_open(process::getpid(), PidfdFlags::empty());
    own.and_then(|own| process::pidfd_getfd(&own, own.as_raw_fd(), PidfdGetfdFlags::empty()))
        .is_ok()
}

/// The socket in a call's first argument.
pub fn borrow(caller: &Caller) -> Result<OwnedFd> {
    caller.borrow(caller.int(0))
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
    caller.defer(move || {
        // The question outlasts a call that is interrupted, and is met again if that is restarted.
        let is_waiting = || {
            if waiter.is_interrupted() == Ok(true) {
                waiter.reply(Err(RESTART));
            }
            waiter.validate(Ok(())).is_ok()
        };
        match observer.decide(destination, &is_waiting) {
            true => waiter.validate(Ok(())).and_then(|()| connect()),
            false => Err(Errno::NETUNREACH),
        }
    })
}
