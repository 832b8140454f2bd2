//! Basic isolation, for hosts with no user namespaces: Landlock, seccomp and a broker.
//!
//! The command shares the host's mounts, network and process ids. Its seccomp [`filter`] hands each
//! call that opens or changes a file, or that names a socket, to the [`broker`]: threads of the
//! supervisor, which copy the arguments once, judge the copy, and make the call. The Landlock
//! [`rulesets`] confine the broker too, and forbid the command to write anything on its own.
//!
//! The [`reaper`](super::child::reaper) stands in for a PID namespace, the [`home`] for a private
//! home folder, and the [`loopback`] for a network namespace.

mod broker;
mod caches;
pub mod claims;
mod filter;
mod home;
mod loopback;
mod peers;
mod requirements;
mod rulesets;
mod supervisor;
mod system_v;
mod temporary;

use std::os::fd::{AsFd, BorrowedFd, OwnedFd};
use std::path::Path;
use std::sync::Arc;

use rustix::io::Errno;
use stockade_policy::Policy;
use stockade_policy::files::Files;

use self::broker::BasicView;
use self::claims::ClaimLog;
use self::home::Home;
use self::loopback::Loopback;
use self::peers::Peers;
pub use self::requirements::{missing, probe};
use self::supervisor::BasicJail;
use super::mounts::layer::Layer;
use crate::backend::{Backend, BuildContext, Features, Network, PendingSandbox, SharedResources};
use crate::error::Doing;
use crate::session_home::{HomeInUse, SessionHome};
use crate::{Error, Handlers, Launch, Monitor, NetworkObserver, TemporaryNames};

/// Landlock and seccomp alone.
pub struct Basic;

/// What commands share: what they have made among the host's files, and an address.
#[derive(Clone)]
struct BasicResources {
    claims: Arc<ClaimLog>,
    /// `None` with the host's network.
    loopback: Option<Arc<Loopback>>,
}

impl BasicResources {
    fn new(claims: ClaimLog, direct_network: bool) -> Result<Self, Error> {
        requirements::check()?;
        let claims = Arc::new(claims);
        let loopback = (!direct_network).then(|| Loopback::of(claims.clone())).transpose();
        Ok(Self { loopback: loopback.doing("choose a loopback address")?.map(Arc::new), claims })
    }

    fn create(direct_network: bool) -> Result<Self, Error> {
        Self::new(ClaimLog::create().doing("prepare the sandbox")?, direct_network)
    }
}

impl Backend for Basic {
    fn open(&self, direct_network: bool) -> Result<Box<dyn PendingSandbox>, Error> {
        BasicResources::create(direct_network)?.open()
    }

    fn features(&self) -> Features {
        Features {
            has_broker: true,
            refuses_host_sockets: true,
            routes_to_proxy: true,
            is_tcp_only: true,
            has_shells: true,
            has_real_home: false,
            ..Features::ISOLATED
        }
    }

    fn create_shared(
        &self,
        direct_network: bool,
        _: &Path,
    ) -> Result<Box<dyn SharedResources>, Error> {
        super::process::make_room_for_descriptors();
        Ok(Box::new(BasicResources::create(direct_network)?))
    }

    fn adopt(
        &self,
        mut descriptors: Vec<OwnedFd>,
        direct_network: bool,
        _: &Path,
    ) -> Result<Box<dyn SharedResources>, Error> {
        let file = descriptors.pop().ok_or(Errno::MFILE).doing("receive the session")?;
        Ok(Box::new(BasicResources::new(ClaimLog::adopt(file), direct_network)?))
    }
}

impl SharedResources for BasicResources {
    fn open(&self) -> Result<Box<dyn PendingSandbox>, Error> {
        Ok(Box::new(Pending {
            built: None,
            layer: None,
            home: None,
            shared: self.clone(),
            peers: None,
        }))
    }

    fn open_among(&self, _: Option<OwnedFd>) -> Result<Box<dyn PendingSandbox>, Error> {
        let peers = Some(Peers::of(self.claims.as_fd()).doing("prepare the sandbox")?);
        Ok(Box::new(Pending { built: None, layer: None, home: None, shared: self.clone(), peers }))
    }

    fn network(&self) -> Option<Arc<dyn Network>> {
        Some(self.loopback.clone()?)
    }

    fn temporary_names(&self) -> Option<&dyn TemporaryNames> {
        Some(&*self.claims)
    }

    fn descriptors(&self) -> Vec<BorrowedFd<'_>> {
        vec![self.claims.as_fd()]
    }
}

struct Pending {
    /// Dropped before the layer, which holds the home folder.
    built: Option<(BasicView, Files, Home)>,
    layer: Option<Layer>,
    /// Until it is built.
    home: Option<HomeInUse>,
    shared: BasicResources,
    peers: Option<Peers>,
}

impl PendingSandbox for Pending {
    fn keep_caches(&mut self, layers: &Path) -> Result<(), Error> {
        Layer::take(layers).map(|layer| self.layer = Some(layer))
    }

    fn keep_home(&mut self, home: &Arc<SessionHome>) -> Result<bool, Error> {
        self.home = Some(HomeInUse::new(home)?);
        Ok(true)
    }

    fn build(&mut self, policy: &mut Policy, context: &BuildContext<'_>) -> Result<(), Error> {
        let session = self.home.take().map(|home| (home, &*self.shared.claims));
        let home = Home::build(policy, context.name, &mut self.layer, session)?;
        if !policy.direct_network && policy.env.get("RES_OPTIONS").is_none() {
            // UDP doesn't reach the name server, so glibc's resolver must ask over TCP.
            policy.env.set("RES_OPTIONS", "use-vc");
        }
        let mut level =
            BasicView::new(policy, &home, self.shared.clone()).doing("prepare the broker")?;
        (level.traces, level.peers) = (context.traces, self.peers.take());
        self.built = Some((level, policy.files.clone(), home));
        Ok(())
    }

    fn network(&mut self) -> Result<Arc<dyn Network>, Error> {
        self.shared.network().ok_or(Errno::INVAL).doing("serve the host's own network")
    }

    fn observe_network(&mut self, observer: Arc<dyn NetworkObserver>) -> bool {
        self.built.as_mut().map(|(level, ..)| level.network = Some(observer)).is_some()
    }

    fn start(self: Box<Self>, launch: &Launch<'_>, handlers: Handlers) -> Result<Monitor, Error> {
        let Self { shared, layer, built, .. } = *self;
        let (level, files, mut home) =
            built.ok_or(Errno::INVAL).doing("start a sandbox without a plan")?;
        level.check_hidden()?;
        home.make_tmpdir(&files, launch.env, &shared.claims)?;
        BasicJail::start((level, files, home), (layer, shared), launch, handlers)
    }
}
