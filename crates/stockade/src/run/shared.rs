//! What a command shares with other commands.

use std::path::Path;
use std::sync::Arc;

use stockade_guard::SessionWatch;
use stockade_jail::{PendingSandbox, SessionHome};
use stockade_policy::Policy;

use crate::config::Config;
use crate::gateway::{Gateway, LocalGateway, Proxy};
use crate::shell::ShellCall;
use crate::{Command, Error};

/// Nothing, a session's resources, or those of a named session in another process.
pub trait Shared {
    /// Resolves the policy, and starts on a sandbox for it.
    fn open(&self, config: &Config, command: &Command) -> Result<Opened, Error>;

    /// What is to watch every path that the sandbox is built from.
    fn watcher(&self) -> Option<&Arc<SessionWatch>> {
        None
    }

    /// Whether the broker is to read what the command writes to stderr.
    fn taps_stderr(&self, command: &Command) -> bool {
        super::needs_broker(command)
    }

    /// Is called before a cache layer in this folder is taken.
    fn before_layer(&self, _: &Path) -> Result<(), Error> {
        Ok(())
    }
}

pub struct Opened {
    pub policy: Policy,
    pub jail: Box<dyn PendingSandbox>,
    /// `None` if no traffic could ever cross.
    pub gateway: Option<Box<dyn Gateway>>,
    /// `None` outside a session.
    pub home: Option<Arc<SessionHome>>,
    /// Set if the command's shell is known only now.
    pub shell: Option<ShellCall>,
}

/// The command has a network and a `/tmp` of its own.
pub struct Unshared;

impl Shared for Unshared {
    fn open(&self, config: &Config, command: &Command) -> Result<Opened, Error> {
        if command.shell.is_some() {
            return Err(Error::invalid("a shell lasts only in a session; add --session NAME"));
        }
        // The back end works on another core meanwhile. Bad input is reported first.
        let direct_network = Policy::wants_direct_network(&config.layers);
        let jail = config.backend().and_then(|backend| backend.open(direct_network));
        let policy = config.resolve()?;
        let jail = jail.map_err(Error::confining)?;
        let gateway = Proxy::plan(config, &policy, false)?
            .map(|proxy| Box::new(LocalGateway { proxy, is_shared: false }) as _);
        Ok(Opened { policy, jail, gateway, home: None, shell: None })
    }
}
