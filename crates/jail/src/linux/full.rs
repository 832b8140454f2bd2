//! Full isolation as a [`Backend`].

use std::io;
use std::os::fd::{BorrowedFd, OwnedFd};
use std::path::{Path, PathBuf};
use std::sync::Arc;
use std::time::{Duration, Instant};

use stockade_policy::files::{Effect, Files, system};
use stockade_policy::{IsolationLevel, Kind, Policy};

use super::commons::Commons;
use super::layer::Layer;
use super::network::PrivateNetwork;
use super::plan::{Extras, Plan};
use super::probe::has_broker;
use super::running::Running;
use super::supervisor::Jail;
use crate::backend::{
    Backend, BuildContext, Event, Network, PendingSandbox, PrivateFiles, Process, SharedResources,
    WATCHED,
};
use crate::{Error, Handlers, Launch, Usage, discarded};

/// Namespaces, Landlock and seccomp.
pub struct Full;

/// A jail in one of its two stages, and what must outlast it.
struct Held<T> {
    jail: T,
    commons: Option<Arc<Commons>>,
    layer: Option<Layer>,
    missing: Vec<&'static str>,
    /// The rules, until the broker takes them.
    files: Files,
}

impl Held<Jail> {
    fn boxed(jail: Jail, commons: Option<Arc<Commons>>) -> Box<dyn PendingSandbox> {
        Box::new(Self { jail, commons, layer: None, missing: Vec::new(), files: Files::default() })
    }
}

impl Backend for Full {
    fn open(&self, direct_network: bool) -> Result<Box<dyn PendingSandbox>, Error> {
        Ok(Held::boxed(Jail::open(direct_network)?, None))
    }

    fn features(&self) -> crate::Features {
        let refuses_host_sockets = crate::refuses_host_sockets();
        crate::Features {
            has_broker: has_broker(),
            refuses_host_sockets,
            ..crate::Features::ISOLATED
        }
    }

    fn create_shared(
        &self,
        direct_network: bool,
        folder: &Path,
    ) -> Result<Box<dyn SharedResources>, Error> {
        Ok(Box::new(Arc::new(Commons::create(direct_network, folder)?)))
    }

    fn adopt(
        &self,
        descriptors: Vec<OwnedFd>,
        direct_network: bool,
        folder: &Path,
    ) -> Result<Box<dyn SharedResources>, Error> {
        Ok(Box::new(Arc::new(Commons::adopt(descriptors, !direct_network, folder)?)))
    }
}

impl SharedResources for Arc<Commons> {
    fn open(&self) -> Result<Box<dyn PendingSandbox>, Error> {
        Ok(Held::boxed(Jail::open_in(self)?, Some(self.clone())))
    }

    fn network(&self) -> Option<Arc<dyn Network>> {
        Some(self.network.clone()?)
    }

    fn tmp(&self) -> Option<BorrowedFd<'_>> {
        Some(Commons::tmp(self))
    }

    fn descriptors(&self) -> Vec<BorrowedFd<'_>> {
        Commons::descriptors(self)
    }
}

impl Network for PrivateNetwork {
    fn sockets(&self, shapes: &[[i32; 3]]) -> Vec<io::Result<OwnedFd>> {
        PrivateNetwork::sockets(self, shapes)
    }
}

impl PendingSandbox for Held<Jail> {
    fn keep_caches(&mut self, layers: &Path) -> Result<(), Error> {
        Layer::take(layers).map(|layer| self.layer = Some(layer))
    }

    fn build(&mut self, policy: &mut Policy, site: &BuildContext<'_>) -> Result<(), Error> {
        if !has_broker() {
            let warning =
                |path| format!("the grant of {path:?} gives nothing here: create it first");
            policy
                .warnings
                .extend(std::mem::take(&mut policy.files.unmade).into_keys().map(warning));
        }
        let tmpdir = tmpdir(policy, site.name, self.commons.is_some());
        let extras = Extras {
            layer: self.layer.as_ref(),
            commons: self.commons.as_deref(),
            tmpdir: &tmpdir,
            terminal: site.terminal,
            has_broker: has_broker(),
            traces: site.traces,
            records: site.records,
        };
        let plan = Plan::compile(policy, &extras)?;
        self.missing = plan.missing().to_vec();
        self.jail.build(plan);
        self.files = policy.files.clone();
        Ok(())
    }

    fn network(&mut self) -> Result<Arc<dyn Network>, Error> {
        Ok(Arc::new(self.jail.network()?))
    }

    fn get_ready(&mut self) -> Result<(), Error> {
        let confined = self.jail.await_confinement();
        self.layer.iter().for_each(Layer::tidy);
        confined
    }

    fn start(
        self: Box<Self>,
        launch: &Launch<'_>,
        handlers: Handlers,
    ) -> Result<Box<dyn Process>, Error> {
        let Self { jail, commons, layer, missing, files } = *self;
        let jail = jail.start(launch, files, handlers)?;
        Ok(Box::new(Held { jail, commons, layer, missing, files: Files::default() }))
    }
}

impl Process for Held<Running> {
    fn isolation(&self) -> (IsolationLevel, Vec<String>) {
        let missing = self.missing.iter().copied().chain(self.jail.ward.jail.missing());
        (IsolationLevel::Full, missing.map(Into::into).collect())
    }

    fn next(
        &mut self,
        watched: [Option<BorrowedFd<'_>>; WATCHED],
        until: Option<Instant>,
    ) -> Result<Event, Error> {
        self.layer.iter().for_each(Layer::tidy);
        self.jail.next(watched, until)
    }

    fn usage(&mut self) -> (Duration, Usage) {
        self.jail.usage()
    }

    fn cancel(&mut self) {
        self.jail.cancel();
    }

    fn kill(&mut self) {
        self.jail.ward.jail.kill();
    }

    fn reapply(&mut self, path: &Path, effect: &Effect, kind: Kind) -> Result<(), Error> {
        self.jail.ward.jail.reapply(path, effect, kind)
    }

    fn mask(&mut self, path: &Path, mask: Option<&crate::Mask>) -> Result<(), Error> {
        self.jail.ward.jail.mask(path, mask)
    }

    fn private_files(&mut self, Policy { files, .. }: &Policy) -> PrivateFiles {
        let jail = &mut self.jail.ward.jail;
        let refused = jail.stop_broker();
        let remains = jail.leftovers().map(|left| PrivateFiles {
            copies: left.private_copies(),
            read_copies: left.read_copies(),
            discarded: discarded::homes(files)
                .flat_map(|home| left.under(home, &|path| discarded::is_ignored(files, path)))
                .collect(),
            unkept: self.layer.as_ref().and_then(|layer| left.keep_caches(layer).err()),
            ..PrivateFiles::default()
        });
        // A session frees them later, once it has answered.
        if self.commons.is_none() {
            jail.release_files();
        }
        PrivateFiles { refused, ..remains.unwrap_or_default() }
    }
}

/// Chooses the command's own temporary folder, in a place that no other command shares.
fn tmpdir(policy: &mut Policy, name: &str, shares_tmp: bool) -> PathBuf {
    let is_private =
        |folder: &&str| policy.files.effect_at(Path::new(folder)) == Some(&Effect::Temporary);
    let folder = ["/tmp", "/var/tmp"].into_iter().skip(shares_tmp.into()).find(is_private);
    let tmpdir = Path::new(folder.unwrap_or(system::GENERATED)).join(format!("run-{name}"));
    if policy.env.get("TMPDIR").is_none() {
        policy.env.set("TMPDIR", &tmpdir);
    }
    tmpdir
}
