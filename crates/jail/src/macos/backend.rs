//! Seatbelt as a [`Backend`], up to the start of a command.

use std::io;
use std::os::fd::OwnedFd;
use std::path::Path;
use std::sync::Arc;

use rustix::io::Errno;
use stockade_policy::{Policy, SeatbeltBase};

use super::home::Home;
use super::layer::Layer;
use super::running::MarkedTree;
use super::scratch::Scratch;
use super::tree::Marks;
use super::{user_folders, variables};
use crate::backend::{Backend, BuildContext, Features, Network, PendingSandbox, SharedResources};
use crate::error::Doing;
use crate::layers::Shareable;
use crate::seatbelt::{self, ProfileContext};
use crate::session_home::{HomeInUse, LAYER, SessionHome};
use crate::{Error, Handlers, Launch, Monitor};

/// A session's commands share nothing here but their proxy, so it is its own [`SharedResources`].
pub struct Seatbelt;

impl Backend for Seatbelt {
    fn features(&self) -> Features {
        Features::SEATBELT
    }

    fn open(&self, _: bool) -> Result<Box<dyn PendingSandbox>, Error> {
        SharedResources::open(self)
    }

    fn create_shared(&self, _: bool, _: &Path) -> Result<Box<dyn SharedResources>, Error> {
        Ok(Box::new(Self))
    }

    fn adopt(&self, _: Vec<OwnedFd>, _: bool, _: &Path) -> Result<Box<dyn SharedResources>, Error> {
        Ok(Box::new(Self))
    }
}

impl SharedResources for Seatbelt {
    fn open(&self) -> Result<Box<dyn PendingSandbox>, Error> {
        Ok(Box::new(Pending::default()))
    }

    fn network(&self) -> Option<Arc<dyn Network>> {
        Some(Arc::new(Self))
    }
}

impl Network for Seatbelt {}

/// What a command runs in. It is freed once the command's processes are gone.
pub struct BuiltSandbox {
    pub profile: String,
    pub marks: Marks,
    pub missing: Vec<&'static str>,
    pub home: Home,
    proxy_port: Option<u16>,
    _scratch: Scratch,
    _layer: Option<Layer>,
    _session: Option<HomeInUse>,
}

#[derive(Default)]
struct Pending {
    layer: Option<Layer>,
    session: Option<HomeInUse>,
    sandbox: Option<BuiltSandbox>,
}

impl PendingSandbox for Pending {
    fn keep_caches(&mut self, layers: &Path) -> Result<(), Error> {
        Layer::take(layers).map(|layer| self.layer = Some(layer))
    }

    fn keep_home(&mut self, home: &Arc<SessionHome>) -> Result<bool, Error> {
        self.session = Some(HomeInUse::new(home)?);
        Ok(true)
    }

    fn build(&mut self, policy: &mut Policy, context: &BuildContext<'_>) -> Result<(), Error> {
        let scratch = Scratch::create(&policy.places.state.join("scratch"), context.name)
            .doing("create the command's temporary folder")?;
        let has_home = policy.files.lasting.as_ref().is_some_and(|it| it.has_home);
        let session = self.session.take().filter(|_| has_home);
        if let Some(session) = &session {
            let (_turn, note) = (session.turn()?, session.home.folder().join(LAYER));
            let shared = self.layer.take().map(|own| own.shared(&note));
            self.layer = shared.transpose().doing("share the session's cache layer")?;
        }
        let root = scratch.path.join("root");
        let home = Home::populate(root, policy, self.layer.as_ref(), session.as_ref())?;
        variables::set_defaults(&mut policy.env, &scratch.path.join("tmp"));
        let lasting = session.as_ref().filter(|_| home.kept.contains(&home.root));
        let owner = lasting.map_or(&*scratch.path, |session| session.home.folder());
        let mut folders =
            user_folders::create(owner).doing("create the command's temporary folder")?;
        policy.env.set(user_folders::SUFFIX_VARIABLE, user_folders::suffix(owner));
        folders.extend(home.kept.iter().chain([&scratch.path]).cloned());
        let (marks, mut missing) = (Marks::new(context.name), super::MISSING.to_vec());
        missing.extend(
            (policy.seatbelt_base == SeatbeltBase::Allow).then_some("the host's system services"),
        );
        // To Seatbelt, `localhost` is every address of this machine.
        missing.extend(
            (policy.localhost || !policy.network.published().is_empty())
                .then_some("keeping published ports on loopback"),
        );
        let own = ProfileContext {
            folders: &folders,
            terminal: context.terminal,
            marks: Some(marks.names()),
        };
        let profile = seatbelt::profile(policy, &own);
        self.sandbox = Some(BuiltSandbox {
            profile,
            marks,
            missing,
            home,
            proxy_port: policy.proxy_port,
            _scratch: scratch,
            _layer: self.layer.take(),
            _session: session,
        });
        Ok(())
    }

    fn network(&mut self) -> Result<Arc<dyn Network>, Error> {
        Ok(Arc::new(Seatbelt))
    }

    fn start(
        self: Box<Self>,
        launch: &Launch<'_>,
        Handlers { observer, .. }: Handlers,
    ) -> Result<Monitor, Error> {
        let sandbox = self.sandbox.ok_or(Errno::INVAL).doing("start a sandbox without a policy")?;
        if observer.is_some() {
            let cause = io::Error::other("macOS tells only its own log of a denial");
            return Err(Error::new("trace the command", cause).remedy("leave out `--trace`"));
        }
        crate::stdio::refuse_folders(launch.stdio)?;
        let mut env = launch.env.clone();
        variables::add_java_options(&mut env, sandbox.proxy_port);
        MarkedTree::launch(sandbox, &Launch { env: &env, ..*launch })
    }
}
