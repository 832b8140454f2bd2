//! What every way of confining a command offers.
//!
//! A [`Backend`] opens a [`PendingSandbox`], which is built from a policy and started under a
//! [`Monitor`]. The commands of a session get theirs from its [`SharedResources`].

use std::collections::BTreeSet;
use std::io;
use std::net::{Ipv4Addr, SocketAddr};
use std::os::fd::{BorrowedFd, OwnedFd};
use std::path::{Path, PathBuf};
use std::sync::Arc;
use std::time::Duration;

use stockade_policy::Policy;

use crate::{Error, Handlers, Launch, Monitor, NetworkObserver};

/// The differences between back ends that the policy must allow for.
#[derive(Clone, Copy, Debug)]
pub struct Features {
    /// Each write can be put before a [`Judge`].
    pub has_broker: bool,
    /// Other content can be shown at a path. Otherwise the host's files are only allowed or refused.
    pub replaces_paths: bool,
    /// The workspace can be shown at another path.
    pub moves_workspace: bool,
    /// `$HOME` has its real path. Otherwise it is a substitute.
    pub has_real_home: bool,
    /// A command has a loopback of its own. Otherwise its proxy listens on the host's.
    pub has_private_network: bool,
    /// The host's Unix sockets are out of reach with no rule for each.
    pub refuses_host_sockets: bool,
    /// A connection can reach the proxy though the command was told of none.
    pub routes_to_proxy: bool,
    /// A command reaches the name server only over TCP.
    pub is_tcp_only: bool,
    /// A command can be given [`Launch::extra`], which a lasting shell needs.
    pub has_shells: bool,
}

impl Features {
    /// Those of macOS.
    pub const SEATBELT: Self = Self {
        has_broker: false,
        replaces_paths: false,
        moves_workspace: false,
        has_real_home: false,
        has_private_network: false,
        refuses_host_sockets: false,
        routes_to_proxy: false,
        is_tcp_only: false,
        has_shells: true,
    };

    /// Those of any back end that gives a command its own view of the host.
    pub const ISOLATED: Self = Self {
        replaces_paths: true,
        has_real_home: true,
        has_private_network: true,
        has_shells: false,
        ..Self::SEATBELT
    };
}

/// One way of confining commands.
pub trait Backend: Send + Sync {
    /// Starts on a sandbox. It is called before the policy is resolved, so that slow steps can go
    /// on meanwhile.
    fn open(&self, direct_network: bool) -> Result<Box<dyn PendingSandbox>, Error>;

    /// What it can do on this host.
    fn features(&self) -> Features;

    /// Makes what a session's commands share. `folder` is an empty one of Stockade's own.
    fn create_shared(
        &self,
        direct_network: bool,
        folder: &Path,
    ) -> Result<Box<dyn SharedResources>, Error>;

    /// What another process has created, from their [`SharedResources::descriptors`].
    fn adopt(
        &self,
        descriptors: Vec<OwnedFd>,
        direct_network: bool,
        folder: &Path,
    ) -> Result<Box<dyn SharedResources>, Error>;
}

/// A fork that is to be mounted.
#[derive(Clone, Copy, Debug)]
pub struct OverlayLayers<'a> {
    /// It has the upper layer, and is mounted over. Its name holds no `,`, `:` or `\`.
    pub folder: &'a Path,
    /// From the folder above that, the topmost first. Their names hold none either.
    pub lower: &'a [PathBuf],
    /// The folders of the real tree that they have.
    pub trees: &'a [PathBuf],
    /// How long it stays mounted after its last user.
    pub linger: Duration,
}

/// What the commands of one session share.
pub trait SharedResources: Send + Sync {
    /// Starts on a sandbox that uses them.
    fn open(&self) -> Result<Box<dyn PendingSandbox>, Error>;

    /// What [`Self::open_among`] needs in any process, if anything. The first call makes it.
    fn processes(&self) -> Result<Option<OwnedFd>, Error> {
        Ok(None)
    }

    /// The same as [`Self::open`], for a command that can signal the processes of the others that
    /// are opened this way, where the platform allows.
    fn open_among(&self, _processes: Option<OwnedFd>) -> Result<Box<dyn PendingSandbox>, Error> {
        self.open()
    }

    /// `None` with the host's network, or where no proxy can be offered.
    fn network(&self) -> Option<Arc<dyn Network>> {
        None
    }

    /// The folder that commands see as `/tmp`, if they have one of their own.
    fn tmp(&self) -> Option<BorrowedFd<'_>> {
        None
    }

    /// Set where commands have names of their own in the host's temporary folders instead.
    fn temporary_names(&self) -> Option<&dyn TemporaryNames> {
        None
    }

    /// What another process of this user needs for [`Backend::adopt`].
    fn descriptors(&self) -> Vec<BorrowedFd<'_>> {
        Vec::new()
    }
}

/// The names directly in the host's temporary folders that are a session's.
pub trait TemporaryNames: Sync {
    /// Whether the session has made what is at this path.
    fn is_own(&self, path: &Path) -> bool;

    /// Whether it may make something there.
    fn is_free(&self, path: &Path) -> bool;

    /// Notes that it has just made what is there.
    fn add(&self, path: &Path);

    /// What stands for the temporary folder, if `path` is under a name that is kept privately.
    fn private_folder_for(&self, path: &Path) -> Option<BorrowedFd<'_>>;
}

/// The network that commands are in, as the proxy sees it.
pub trait Network: Send + Sync {
    /// Makes a socket inside for each family, type and protocol. With no network namespace it fails:
    /// the socket would be the host's, and lead the proxy to the host's own services.
    fn sockets(&self, shapes: &[[i32; 3]]) -> Vec<io::Result<OwnedFd>> {
        shapes.iter().map(|_| Err(io::ErrorKind::Unsupported.into())).collect()
    }

    /// Set where commands have no network of their own to make sockets in.
    fn relay(self: Arc<Self>) -> Option<Arc<dyn Relay>> {
        None
    }
}

/// Brings commands' connections to one listener on the host's loopback.
pub trait Relay: Send + Sync {
    /// The listener, and a password. Each connection starts with that, and then the IPv4 address
    /// and the port that the command asked for. Those to `ports` of `localhost` come there too.
    fn listen(&self, ports: &[u16]) -> io::Result<(OwnedFd, [u8; 16])>;

    /// The addresses of the host's loopback that stand for the commands' own `localhost`.
    fn addresses(&self) -> [Ipv4Addr; 2];

    /// Replaces the loopback addresses whose connections come to the listener too.
    fn forward(&self, addresses: &BTreeSet<SocketAddr>) -> io::Result<()>;

    /// A connection to a server of the commands' own, in non-blocking mode.
    fn connect_inside(&self, port: u16) -> io::Result<OwnedFd>;
}

/// What a sandbox has beyond its policy.
#[derive(Clone, Copy, Debug)]
pub struct BuildContext<'a> {
    /// A short name that no other run has.
    pub name: &'a str,
    /// The device that the command's stdio is on.
    pub terminal: Option<&'a Path>,
    /// Whether every path that the command names is to be observed, and not only refused writes.
    pub traces: bool,
    /// Whether [`PendingSandbox::start`] will be given a recorder.
    pub records: bool,
    /// Whether it will be given a sink for stderr.
    pub taps_stderr: bool,
}

/// A sandbox for one command, up to its start. Dropping it frees everything.
pub trait PendingSandbox: Send {
    /// Has writes to package caches kept under `layers`. After an error they last for one run.
    fn keep_caches(&mut self, layers: &Path) -> Result<(), Error>;

    /// Is called before [`Self::build`], whose policy says what lasts. False if nothing can.
    fn keep_home(&mut self, _: &Arc<crate::SessionHome>) -> Result<bool, Error> {
        Ok(false)
    }

    /// Takes the final policy, to which it may add variables and warnings. It refuses what it
    /// can't hold, here or in [`Self::start`].
    fn build(&mut self, policy: &mut Policy, context: &BuildContext<'_>) -> Result<(), Error>;

    /// Its own network, for the proxy to serve. It is asked at most once, after [`Self::build`].
    fn network(&mut self) -> Result<Arc<dyn Network>, Error>;

    /// The same without waiting for it, where it can be set up from a [`NetworkObserver`]'s call.
    fn network_for_later(&mut self) -> Option<Arc<dyn Network>> {
        None
    }

    /// Is called after [`Self::build`]. False if there is no broker to tell the observer anything.
    fn observe_network(&mut self, _: Arc<dyn NetworkObserver>) -> bool {
        false
    }

    /// Does ahead of time all that [`Self::start`] would wait for.
    fn get_ready(&mut self) -> Result<(), Error> {
        Ok(())
    }

    /// Runs the command, or nothing at all if any part of its confinement fails.
    fn start(self: Box<Self>, launch: &Launch<'_>, handlers: Handlers) -> Result<Monitor, Error>;
}
