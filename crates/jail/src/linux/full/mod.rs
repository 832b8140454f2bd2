//! Full isolation: namespaces, then Landlock, then seccomp.

mod broker;
mod identity;
mod namespaces;
mod network;
mod supervisor;

use std::os::fd::{BorrowedFd, OwnedFd};
use std::path::{Path, PathBuf};
use std::sync::Arc;
use std::time::{Duration, Instant};

use stockade_policy::files::{Effect, Files, system};
use stockade_policy::{IsolationLevel, Kind, Policy};

use self::namespaces::SessionNamespaces;
pub use self::supervisor::FullJail;
use super::host::has_broker;
use super::mounts::facts::HostFacts;
use super::mounts::layer::{Layer, LayerStep};
use super::mounts::plan::{MountPlan, PlanOptions};
use super::tree::{InitHandle, Running};
use crate::backend::{
    Backend, BuildContext, Event, Network, PendingSandbox, PrivateFiles, Process, SharedResources,
    WATCHED,
};
use crate::{Error, Handlers, Launch, Usage, discarded};

/// Namespaces, Landlock and seccomp.
pub struct Full;

/// A jail in one of its two stages, and what must outlast it.
struct WithResources<T> {
    jail: T,
    session: Option<Arc<SessionNamespaces>>,
    layer: Option<Layer>,
    missing: Vec<&'static str>,
    /// The rules, until the broker takes them.
    files: Files,
}

impl WithResources<FullJail> {
    fn boxed(jail: FullJail, session: Option<Arc<SessionNamespaces>>) -> Box<dyn PendingSandbox> {
        Box::new(Self { jail, session, layer: None, missing: Vec::new(), files: Files::default() })
    }
}

impl Backend for Full {
    fn open(&self, direct_network: bool) -> Result<Box<dyn PendingSandbox>, Error> {
        Ok(WithResources::boxed(FullJail::open(direct_network)?, None))
    }

    fn has_broker(&self) -> bool {
        has_broker()
    }

    fn create_shared(
        &self,
        direct_network: bool,
        folder: &Path,
    ) -> Result<Box<dyn SharedResources>, Error> {
        Ok(Box::new(Arc::new(SessionNamespaces::create(direct_network, folder)?)))
    }

    fn adopt(
        &self,
        descriptors: Vec<OwnedFd>,
        direct_network: bool,
        folder: &Path,
    ) -> Result<Box<dyn SharedResources>, Error> {
        Ok(Box::new(Arc::new(SessionNamespaces::adopt(descriptors, !direct_network, folder)?)))
    }
}

impl SharedResources for Arc<SessionNamespaces> {
    fn open(&self) -> Result<Box<dyn PendingSandbox>, Error> {
        Ok(WithResources::boxed(FullJail::open_in(self)?, Some(self.clone())))
    }

    fn network(&self) -> Option<Arc<dyn Network>> {
        Some(self.network.clone()?)
    }

    fn tmp(&self) -> Option<BorrowedFd<'_>> {
        Some(SessionNamespaces::tmp(self))
    }

    fn descriptors(&self) -> Vec<BorrowedFd<'_>> {
        SessionNamespaces::descriptors(self)
    }
}

impl PendingSandbox for WithResources<FullJail> {
    fn keep_caches(&mut self, layers: &Path) -> Result<(), Error> {
        Layer::take(layers).map(|layer| self.layer = Some(layer))
    }

    fn build(&mut self, policy: &mut Policy, context: &BuildContext<'_>) -> Result<(), Error> {
        if !has_broker() {
            let warning =
                |path| format!("the grant of {path:?} gives nothing here: create it first");
            policy
                .warnings
                .extend(std::mem::take(&mut policy.files.unmade).into_keys().map(warning));
        }
        let tmpdir = tmpdir(policy, context.name, self.session.is_some());
        let options = PlanOptions {
            shared_tmp: self.session.as_ref().map(|session| &*session.tmp_path),
            tmpdir: &tmpdir,
            terminal: context.terminal,
            has_broker: has_broker(),
            traces: context.traces,
            records: context.records,
        };
        let host = HostFacts::gather(&policy.files, self.layer.as_ref());
        let mut plan = MountPlan::compile(policy, &host, &options)?;
        plan.layer_steps.iter().try_for_each(LayerStep::apply)?;
        plan.filter = plan.brokering.filter();
        self.missing = plan.missing.clone();
        self.jail.build(plan);
        self.files = policy.files.clone();
        Ok(())
    }

    fn network(&mut self) -> Result<Arc<dyn Network>, Error> {
        Ok(Arc::new(self.jail.network()?))
    }

    fn get_ready(&mut self) -> Result<(), Error> {
        let confined = self.jail.await_confinement();
        if let Some(layer) = &self.layer {
            layer.tidy();
        }
        confined
    }

    fn start(
        self: Box<Self>,
        launch: &Launch<'_>,
        handlers: Handlers,
    ) -> Result<Box<dyn Process>, Error> {
        let Self { jail, session, layer, missing, files } = *self;
        let jail = jail.start(launch, files, handlers)?;
        Ok(Box::new(WithResources { jail, session, layer, missing, files: Files::default() }))
    }
}

impl Process for WithResources<Running<FullJail>> {
    fn isolation(&self) -> (IsolationLevel, Vec<String>) {
        let missing = self.missing.iter().copied().chain(self.jail.tree.jail.missing());
        (IsolationLevel::Full, missing.map(Into::into).collect())
    }

    fn next(
        &mut self,
        watched: [Option<BorrowedFd<'_>>; WATCHED],
        until: Option<Instant>,
    ) -> Result<Event, Error> {
        if let Some(layer) = &self.layer {
            layer.tidy();
        }
        self.jail.next(watched, until)
    }

    fn usage(&mut self) -> (Duration, Usage) {
        self.jail.usage()
    }

    fn cancel(&mut self) {
        self.jail.cancel();
    }

    fn kill(&mut self) {
        self.jail.tree.jail.kill();
    }

    fn reapply(&mut self, path: &Path, effect: &Effect, kind: Kind) -> Result<(), Error> {
        self.jail.tree.jail.reapply(path, effect, kind)
    }

    fn mask(&mut self, path: &Path, mask: Option<&crate::Mask>) -> Result<(), Error> {
        self.jail.tree.jail.mask(path, mask)
    }

    fn private_files(&mut self, Policy { files, .. }: &Policy) -> PrivateFiles {
        let jail = &mut self.jail.tree.jail;
        let refused = jail.stop_broker();
        let left_over = jail.leftovers().map(|left| PrivateFiles {
            copies: left.private_copies(),
            read_copies: left.read_copies(),
            discarded: discarded::homes(files)
                .flat_map(|home| left.under(home, &|path| discarded::is_ignored(files, path)))
                .collect(),
            unkept: self.layer.as_ref().and_then(|layer| left.keep_caches(layer).err()),
            ..PrivateFiles::default()
        });
        // A session frees them later, once it has answered.
        if self.session.is_none() {
            jail.release_files();
        }
        PrivateFiles { refused, ..left_over.unwrap_or_default() }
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
