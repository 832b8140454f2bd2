//! Carries a layout out from outside, through sockets made inside.

use std::io::{self, Read};
use std::os::fd::OwnedFd;

use socket2::{Domain, Protocol, Type};

use super::{Layout, NetlinkRequest, SocketKind, SocketRole};
use crate::Error;

const NETLINK: i32 = 16;
const ROUTE: i32 = 0;
const SOCK_DIAG: i32 = 4;
const NETFILTER: i32 = 12;

impl Layout {
    /// Sets the network up, and returns the sockets to serve. `make` makes a socket inside for each
    /// family, type and protocol.
    pub fn apply(
        &self,
        make: impl FnOnce(&[[i32; 3]]) -> Vec<io::Result<OwnedFd>>,
    ) -> Result<Vec<(SocketRole, OwnedFd)>, Error> {
        if self.sockets.is_empty() && self.requests.is_empty() {
            return Ok(Vec::new());
        }
        let mut arguments: Vec<_> =
            self.sockets.iter().map(|socket| socket.kind.socket_args()).collect();
        arguments.push(SocketKind::Routes.socket_args());
        let mut made = make(&arguments);
        let routes = made.pop().unwrap_or(Err(io::ErrorKind::NotFound.into()));
        let routes = routes.map_err(Error::during("enter the sandbox's network"))?.into();
        for NetlinkRequest { step, bytes, optional } in &self.requests {
            match send_request(&routes, bytes) {
                Err(cause) if !optional => return Err(Error::during(*step)(cause)),
                _ => {}
            }
        }
        let mut ready = Vec::new();
        for (socket, made) in self.sockets.iter().zip(made) {
            match made.and_then(|made| socket.kind.prepare(made.into())) {
                Ok(made) => ready.push((socket.role, made)),
                Err(_) if socket.optional => {}
                Err(cause) => return Err(Error::during(socket.kind.step())(cause)),
            }
        }
        Ok(ready)
    }
}

pub fn send_request(mut routes: &socket2::Socket, request: &[u8]) -> io::Result<()> {
    routes.send(request)?;
    let mut answer = [0; 20];
    routes.read_exact(&mut answer)?;
    match i32::from_ne_bytes([answer[16], answer[17], answer[18], answer[19]]) {
        0 => Ok(()),
        errno => Err(io::Error::from_raw_os_error(-errno)),
    }
}

impl SocketKind {
    /// The family, type and protocol.
    pub(crate) fn socket_args(self) -> [i32; 3] {
        match self {
            Self::Listener(at) => [Domain::for_address(at).into(), Type::STREAM.into(), 0],
            Self::Datagram(at) => [Domain::for_address(at).into(), Type::DGRAM.into(), 0],
            Self::RawTcp => [Domain::IPV4.into(), Type::RAW.into(), Protocol::TCP.into()],
            Self::Netfilter => [NETLINK, Type::RAW.into(), NETFILTER],
            Self::Routes => [NETLINK, Type::RAW.into(), ROUTE],
            Self::Diagnostics => [NETLINK, Type::RAW.into(), SOCK_DIAG],
        }
    }

    pub(crate) fn prepare(self, socket: socket2::Socket) -> io::Result<OwnedFd> {
        if let Self::Listener(address) | Self::Datagram(address) = self {
            // A port whose grant comes back may still have connections that are closing.
            socket.set_reuse_address(matches!(self, Self::Listener(_)))?;
            socket.bind(&address.into())?;
        }
        if let Self::Listener(_) = self {
            socket.listen(i32::MAX)?;
        }
        Ok(socket.into())
    }

    fn step(self) -> String {
        match self {
            Self::Listener(at) | Self::Datagram(at) => format!("listen on {at} in the sandbox"),
            _ => "make a socket in the sandbox".into(),
        }
    }
}
