//! Full isolation: namespaces, then Landlock, then seccomp.

mod broker;
mod copies;
mod home;
mod host_sockets;
mod identity;
mod namespaces;
mod network;
mod overlay;
mod owners;
mod processes;
mod sending;
mod sockets;
mod ssh_settings;
mod supervisor;
mod tmpdir;
mod update;

use std::os::fd::{AsFd, BorrowedFd, OwnedFd};
use std::path::Path;
use std::sync::Arc;

use rustix::io::Errno;
use rustix::process::{self, Signal, WaitId, WaitIdOptions};
use stockade_policy::files::{Effect, Files};
use stockade_policy::{IsolationLevel, Kind, Policy};

use self::namespaces::SessionNamespaces;
use self::network::PrivateNetwork;
pub use self::overlay::OverlayMount;
use self::processes::SharedProcesses;
pub use self::supervisor::FullJail;
use super::child::message::InitRequest;
use super::failure::vanished;
use super::host::{can_guard_sockets, has_broker};
use super::mounts::facts::HostFacts;
use super::mounts::layer::{Layer, LayerStep};
use super::mounts::plan::{MountPlan, PlanOptions, Processes};
use super::mounts::scratch::Leftovers;
use super::tree::InitHandle;
use crate::backend::{Backend, BuildContext, Features, Network, PendingSandbox, SharedResources};
use crate::session_home::{HomeInUse, SessionHome};
use crate::{Confinement, Error, Handlers, Launch, Monitor, NetworkObserver, PrivateFiles};

/// Namespaces, Landlock and seccomp.
pub struct Full {
    /// Set for the commands of a fork.
    pub overlay: Option<OverlayMount>,
}

impl Backend for Full {
    fn open(&self, direct_network: bool) -> Result<Box<dyn PendingSandbox>, Error> {
        Ok(Box::new(match &self.overlay {
            Some(overlay) => FullJail::open_over(overlay, direct_network)?,
            None => FullJail::open(direct_network)?,
        }))
    }

    fn features(&self) -> Features {
        let (has_broker, routes_to_proxy) = (has_broker(), true);
        let refuses_host_sockets = super::landlock::refuses_host_sockets() || can_guard_sockets();
        Features {
            has_broker,
            refuses_host_sockets,
            routes_to_proxy,
            moves_workspace: true,
            has_shells: true,
            ..Features::ISOLATED
        }
    }

    fn create_shared(
        &self,
        direct_network: bool,
        folder: &Path,
    ) -> Result<Box<dyn SharedResources>, Error> {
        let created = SessionNamespaces::create(direct_network, folder, self.overlay.clone());
        Ok(Box::new(Arc::new(created?)))
    }

    fn adopt(
        &self,
        descriptors: Vec<OwnedFd>,
        direct_network: bool,
        folder: &Path,
    ) -> Result<Box<dyn SharedResources>, Error> {
        let adopted =
            SessionNamespaces::adopt(descriptors, !direct_network, folder, self.overlay.clone());
        Ok(Box::new(Arc::new(adopted?)))
    }
}

impl SharedResources for Arc<SessionNamespaces> {
    fn open(&self) -> Result<Box<dyn PendingSandbox>, Error> {
        Ok(Box::new(FullJail::open_in(self, None)?))
    }

    fn processes(&self) -> Result<Option<OwnedFd>, Error> {
        processes::can_share().then(|| self.keeper()).transpose()
    }

    fn open_among(&self, keeper: Option<OwnedFd>) -> Result<Box<dyn PendingSandbox>, Error> {
        let keeper = keeper.filter(|_| processes::can_share());
        let shared = keeper.map(SharedProcesses::new);
        Ok(Box::new(FullJail::open_in(self, shared.transpose()?)?))
    }

    fn network(&self) -> Option<Arc<dyn Network>> {
        Some(self.network.clone()?)
    }

    fn tmp(&self) -> Option<BorrowedFd<'_>> {
        Some(self.tmp.as_fd())
    }

    fn descriptors(&self) -> Vec<BorrowedFd<'_>> {
        let network = self.network.iter().flat_map(|held| [&held.user, &held.network]);
        [&self.user, &self.mounts, &self.tmp].into_iter().chain(network).map(AsFd::as_fd).collect()
    }
}

impl PendingSandbox for FullJail {
    fn keep_caches(&mut self, layers: &Path) -> Result<(), Error> {
        Layer::take(layers).map(|layer| self.layer = Some(layer))
    }

    fn keep_home(&mut self, home: &Arc<SessionHome>) -> Result<bool, Error> {
        self.home = Some(HomeInUse::new(home)?);
        Ok(true)
    }

    fn build(&mut self, policy: &mut Policy, context: &BuildContext<'_>) -> Result<(), Error> {
        if !has_broker() {
            let warning =
                |path| format!("the grant of {path:?} gives nothing here: create it first");
            policy
                .warnings
                .extend(std::mem::take(&mut policy.files.missing_grants).into_keys().map(warning));
        }
        if !policy.places.user.is_root {
            ssh_settings::add_copies(&mut policy.files);
        }
        let tmpdir =
            tmpdir::choose(policy, context.name, self.session.is_some(), self.layer.as_ref());
        let unmade_caches = tmpdir::add_caches(policy, &tmpdir, self.layer.as_ref());
        let options = PlanOptions {
            shared_tmp: self.session.as_ref().map(|session| &*session.tmp_path),
            tmpdir: &tmpdir,
            terminal: context.terminal,
            has_broker: has_broker(),
            guards_sockets: can_guard_sockets(),
            traces: context.traces,
            // Init knows by the broker's listener when the last process is gone.
            records: context.records || self.processes.is_some(),
            processes: match &self.processes {
                None => Processes::Own,
                Some(_) if crate::launch::are_arguments_public() => Processes::Listed,
                Some(_) => Processes::Unlisted,
            },
            taps_stderr: context.taps_stderr,
        };
        if self.layer.is_none() && policy.files.rules().any(|it| it.1.effect == Effect::Layered) {
            self.layer = Layer::spare(&policy.places.state);
        }
        let host = HostFacts::gather(&policy.files, self.layer.as_ref());
        let mut plan = MountPlan::compile(policy, &host, &options)?;
        plan.unmade_caches.extend(unmade_caches);
        plan.layer_steps.iter().try_for_each(LayerStep::apply)?;
        if let Some(home) = &self.home {
            let mounted = policy.files.as_mounted(policy.files.needs_second_mount());
            policy.warnings.extend(home.turn()?.set_up(&policy.files, plan.layout(&mounted))?);
        }
        plan.filter = plan.brokering.filter();
        if policy.limits.disk.is_some() {
            let brokered = plan.filter.filter(|_| plan.brokering.writes);
            plan.filter = Some(super::broker::disk::add_to(
                brokered.ok_or_else(super::broker::disk::needs_broker)?,
            ));
        }
        if !policy.direct_network {
            plan.filter = plan.filter.map(sockets::add_to);
        }
        self.send_plan(plan);
        self.files = policy.files.clone();
        Ok(())
    }

    fn network(&mut self) -> Result<Arc<dyn Network>, Error> {
        self.await_network()?;
        match self.network.socket.get() {
            Some(socket) => Ok(Arc::new(PrivateNetwork::of(socket)?)),
            None => Err(self.await_confinement().err().unwrap_or_else(vanished)),
        }
    }

    fn network_for_later(&mut self) -> Option<Arc<dyn Network>> {
        Some(self.network.clone())
    }

    fn observe_network(&mut self, observer: Arc<dyn NetworkObserver>) -> bool {
        self.network_observer = Some(observer);
        self.plan.as_ref().is_some_and(|plan| plan.filter.is_some())
    }

    fn get_ready(&mut self) -> Result<(), Error> {
        let confined = self.await_confinement();
        if let Some(layer) = &self.layer {
            layer.tidy();
        }
        confined
    }

    fn start(self: Box<Self>, launch: &Launch<'_>, handlers: Handlers) -> Result<Monitor, Error> {
        self.make_lasting_tmpdir(launch.env)?;
        self.exec(launch, handlers)
    }
}

impl Confinement for FullJail {
    fn isolation(&self) -> (IsolationLevel, Vec<String>) {
        (IsolationLevel::Full, self.missing().map(Into::into).collect())
    }

    /// The kernel lets process 1 be reaped only when all the rest is gone. Any other init sees to
    /// that itself.
    fn kill(&mut self) {
        if self.processes.is_some() {
            // Init may be waiting for a command that another has stopped.
            self.request(InitRequest::Broadcast(libc::SIGKILL));
            self.request(InitRequest::Kill);
        } else {
            let _ = process::pidfd_send_signal(&self.pidfd, Signal::KILL);
        }
        let options = WaitIdOptions::EXITED | WaitIdOptions::from_bits_retain(libc::__WALL as u32);
        while process::waitid(WaitId::PidFd(self.pidfd.as_fd()), options).err() == Some(Errno::INTR)
        {
        }
        // Its id may now be another's.
        self.processes = None;
    }

    fn reapply(&mut self, path: &Path, effect: &Effect, kind: Kind) -> Result<(), Error> {
        let Some(plan) = &self.plan else { return Ok(()) };
        self.apply(&plan.again(path, effect, kind)?)
    }

    fn mask(&mut self, path: &Path, mask: Option<&crate::Mask>) -> Result<(), Error> {
        let (Some(plan), Some(scratch)) = (&mut self.plan, &self.scratch) else { return Ok(()) };
        if mask.is_some() && stockade_fs::aliases::covers(path) {
            return Err(crate::no_mounts_over_aliases(path));
        }
        let steps = plan.change_mask(path, mask, |name, at| scratch.is_mounted(name, at))?;
        if steps.is_empty() { Ok(()) } else { self.apply(&steps) }
    }

    fn follow(
        &mut self,
        files: (&Files, &Files),
        switch: &mut dyn crate::PolicySwitch,
    ) -> Result<Vec<Error>, Error> {
        self.update(files, switch)
    }

    fn with_copy(&self, path: &Path, work: &mut dyn FnMut(&dyn crate::PrivateCopy)) {
        let index =
            self.plan.as_ref().and_then(|plan| plan.copies.iter().position(|it| it == path));
        if let Some(folder) =
            index.zip(self.scratch.as_ref()).and_then(|(at, it)| it.copy_folder(at))
        {
            work(&copies::CopyIn(folder.as_fd()));
        }
    }

    fn private_files(&mut self, Policy { files, .. }: &Policy) -> PrivateFiles {
        self.stop_broker();
        let left = self
            .scratch
            .as_ref()
            .zip(self.plan.as_ref())
            .map(|(scratch, plan)| Leftovers::new(scratch, plan));
        let found = left.map(|left| PrivateFiles {
            copies: left.private_copies(),
            read_copies: left.read_copies(),
            discarded: left.discarded(files),
            unkept: (self.layer.as_ref())
                .and_then(|layer| left.keep_caches(layer, files, self.home.as_ref()).err()),
            ..PrivateFiles::default()
        });
        // Init is still exiting, and frees them on another core. A session answers first.
        if self.session.is_none() {
            self.scratch = None;
        }
        found.unwrap_or_default()
    }
}
