//! What a command shares with other commands.

use std::sync::Arc;

use stockade_fs::watch::ChangeDetector;
use stockade_guard::OwnSecrets;
use stockade_jail::{PendingSandbox, SessionHome};
use stockade_policy::Policy;

use crate::Error;
use crate::config::Config;
use crate::gateway::{Gateway, LocalGateway, Proxy};

/// Nothing, a session's resources, or those of a named session in another process.
pub trait Shared {
    /// Resolves the policy, and starts on a sandbox for it.
    fn open(&self, config: &Config) -> Result<Opened, Error>;

    /// The secrets that earlier commands made, and that this one may use.
    fn own_secrets(&self) -> OwnSecrets {
        OwnSecrets::default()
    }

    /// What is to watch every path that the sandbox is built from.
    fn watcher(&self) -> Option<&ChangeDetector> {
        None
    }
}

pub struct Opened {
    pub policy: Policy,
    pub jail: Box<dyn PendingSandbox>,
    /// `None` if no traffic could ever cross.
    pub gateway: Option<Box<dyn Gateway>>,
    /// `None` outside a session.
    pub home: Option<Arc<SessionHome>>,
}

/// The command has a network and a `/tmp` of its own.
pub struct Unshared;

impl Shared for Unshared {
    fn open(&self, config: &Config) -> Result<Opened, Error> {
        // The back end works on another core meanwhile. Bad input is reported first.
        let direct_network = Policy::wants_direct_network(&config.layers);
        let jail = config.backend().and_then(|backend| backend.open(direct_network));
        let policy = config.resolve()?;
        let jail = jail.map_err(Error::confining)?;
        let gateway = Proxy::plan(config, &policy, false)?
            .map(|proxy| Box::new(LocalGateway { proxy, is_shared: false }) as _);
        Ok(Opened { policy, jail, gateway, home: None })
    }
}
