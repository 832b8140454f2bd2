//! What a session's commands share: namespaces, a home folder and a proxy.

use std::path::PathBuf;
use std::sync::Arc;

use stockade_guard::SessionWatch;
use stockade_jail::{Backend, SessionHome, SharedResources};
use stockade_policy::files::Grant;
use stockade_policy::{IsolationLevel, Policy, within};

use crate::config::Config;
use crate::gateway::{LocalGateway, Proxy};
use crate::run::{Opened, Shared};
use crate::state::forks::OpenFork;
use crate::state::homes::{self, HomeOf};
use crate::{Command, Error};

pub struct SessionResources {
    pub shared: Box<dyn SharedResources>,
    direct_network: bool,
    level: IsolationLevel,
    pub proxy: Option<Arc<Proxy>>,
    pub watcher: Arc<SessionWatch>,
    /// Where the grants led when the session was opened.
    granted: Vec<PathBuf>,
    pub home: Arc<SessionHome>,
    /// Keeps it from being dropped.
    pub fork: Option<Arc<OpenFork>>,
}

impl SessionResources {
    pub fn create(config: &Config, policy: &Policy, owner: HomeOf<'_>) -> Result<Self, Error> {
        let mount_point = crate::state::mount_point(&config.places);
        stockade_fs::state::create_folder(&mount_point).map_err(Error::guarding)?;
        let create =
            |backend: &dyn Backend| backend.create_shared(policy.direct_network, &mount_point);
        let shared = config.backend().and_then(create).map_err(Error::confining)?;
        let mut proxy = None;
        if let Some(network) = shared.network() {
            proxy = Proxy::plan(config, policy, true)?;
            if let Some(proxy) = &proxy {
                proxy.start(network, config.features().has_broker)?;
            }
        }
        Ok(Self {
            shared,
            level: config.level(),
            direct_network: policy.direct_network,
            proxy,
            watcher: Arc::default(),
            granted: policy.files.grants.iter().map(|grant| grant.path.clone()).collect(),
            home: homes::open(&config.places, owner)?,
            fork: config.fork.clone(),
        })
    }

    /// Checks that a newly resolved `policy` fits the session, and makes the network follow it.
    pub fn follow(&self, policy: &Policy) -> Result<(), Error> {
        if policy.direct_network != self.direct_network {
            return Err(Error::invalid(
                "direct network can't be switched during a session; open a new one",
            ));
        }
        if ![IsolationLevel::Auto, self.level].contains(&policy.isolation) {
            return Err(Error::invalid(
                "isolation can't be switched during a session; open a new one",
            ));
        }
        let has_moved = |grant: &&Grant| {
            !grant.trusted
                && !self.granted.contains(&grant.path)
                && !within(&grant.path, &policy.places.workspace)
        };
        if let Some(Grant { rule, .. }) = policy.files.grants.iter().find(has_moved) {
            let why = "now leads elsewhere, through a symlink that a command could have planted";
            return Err(Error::invalid(format!("{} {why}; remove the symlink", rule.reason)));
        }
        self.proxy.as_ref().map_or(Ok(()), |proxy| proxy.follow(policy))
    }
}

impl Shared for SessionResources {
    fn open(&self, config: &Config, command: &Command) -> Result<Opened, Error> {
        // The back end works on another core meanwhile. Bad input is reported first.
        let among = |processes| self.shared.open_among(processes);
        let jail = match command.shell {
            Some(_) => self.shared.processes().and_then(among),
            None => self.shared.open(),
        };
        let policy = config.resolve()?;
        let jail = jail.map_err(Error::confining)?;
        self.follow(&policy)?;
        let gateway = |proxy| Box::new(LocalGateway { proxy, is_shared: true }) as _;
        Ok(Opened {
            policy,
            jail,
            gateway: self.proxy.clone().map(gateway),
            home: Some(self.home.clone()),
            shell: None,
        })
    }

    fn watcher(&self) -> Option<&Arc<SessionWatch>> {
        Some(&self.watcher)
    }
}
