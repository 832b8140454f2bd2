//! Full isolation as a [`Backend`].

use std::io;
use std::os::fd::{BorrowedFd, OwnedFd};
use std::path::{Path, PathBuf};
use std::sync::Arc;
use std::time::{Duration, Instant};

use stockade_policy::files::{Effect, system};
use stockade_policy::{IsolationLevel, Kind, Policy};

use super::commons::Commons;
use super::layer::Layer;
use super::network::PrivateNetwork;
use super::plan::{Extras, Plan};
use super::running::Running;
use super::supervisor::Jail;
use crate::backend::{
    Backend, Enclosure, Event, Grounds, Network, Process, Remains, Site, WATCHED,
};
use crate::{Error, Launch, Observer, Usage, discarded};

/// Namespaces, Landlock and seccomp.
pub struct Full;

/// A jail in one of its two stages, and what must outlast it.
struct Held<T> {
    jail: T,
    commons: Option<Arc<Commons>>,
    layer: Option<Layer>,
    missing: Vec<&'static str>,
}

impl Held<Jail> {
    fn boxed(jail: Jail, commons: Option<Arc<Commons>>) -> Box<dyn Enclosure> {
        Box::new(Self { jail, commons, layer: None, missing: Vec::new() })
    }
}

impl Backend for Full {
    fn open(&self, direct_network: bool) -> Result<Box<dyn Enclosure>, Error> {
        Ok(Held::boxed(Jail::open(direct_network)?, None))
    }

    fn found(&self, direct_network: bool, folder: &Path) -> Result<Box<dyn Grounds>, Error> {
        Ok(Box::new(Arc::new(Commons::create(direct_network, folder)?)))
    }

    fn adopt(
        &self,
        descriptors: Vec<OwnedFd>,
        direct_network: bool,
        folder: &Path,
    ) -> Result<Box<dyn Grounds>, Error> {
        Ok(Box::new(Arc::new(Commons::adopt(descriptors, !direct_network, folder)?)))
    }
}

impl Grounds for Arc<Commons> {
    fn open(&self) -> Result<Box<dyn Enclosure>, Error> {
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

impl Enclosure for Held<Jail> {
    fn keep_caches(&mut self, layers: &Path) -> Result<(), Error> {
        Layer::take(layers).map(|layer| self.layer = Some(layer))
    }

    fn build(&mut self, policy: &mut Policy, site: &Site<'_>) -> Result<(), Error> {
        let tmpdir = tmpdir(policy, site.name, self.commons.is_some());
        let extras = Extras {
            layer: self.layer.as_ref(),
            commons: self.commons.as_deref(),
            tmpdir: &tmpdir,
            terminal: site.terminal,
        };
        let plan = Plan::compile(policy, &extras)?;
        self.missing = plan.missing().to_vec();
        self.jail.build(plan);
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
        observer: Option<Observer>,
    ) -> Result<Box<dyn Process>, Error> {
        let Self { jail, commons, layer, missing } = *self;
        Ok(Box::new(Held { jail: jail.start(launch, observer)?, commons, layer, missing }))
    }
}

impl Process for Held<Running> {
    fn isolation(&self) -> (IsolationLevel, Vec<String>) {
        (IsolationLevel::Full, self.missing.iter().map(|&gap| gap.into()).collect())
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

    fn remains(&mut self, Policy { files, .. }: &Policy) -> Remains {
        let jail = &mut self.jail.ward.jail;
        let remains = jail.leftovers().map(|left| Remains {
            copies: left.private_copies(),
            discarded: discarded::homes(files)
                .flat_map(|home| left.under(home, &|path| discarded::is_ignored(files, path)))
                .collect(),
            unkept: self.layer.as_ref().and_then(|layer| left.keep_caches(layer).err()),
            prefix: None,
        });
        // A session frees them later, once it has answered.
        if self.commons.is_none() {
            jail.release_files();
        }
        remains.unwrap_or_default()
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
