//! What a session keeps from one command to the next.

use std::path::PathBuf;
use std::sync::Arc;

use stockade_guard::{OwnSecrets, Watcher};
use stockade_jail::{Backend, SharedResources};
use stockade_policy::files::Grant;
use stockade_policy::{IsolationLevel, Policy, within};

use crate::Error;
use crate::network::Gateway;
use crate::resolve::Request;
use crate::state::create_folder;

pub struct Premises {
    pub grounds: Box<dyn SharedResources>,
    direct_network: bool,
    level: IsolationLevel,
    pub gateway: Option<Arc<Gateway>>,
    pub lookout: Watcher,
    /// Where the grants led when the session was opened.
    granted: Vec<PathBuf>,
    pub own_secrets: OwnSecrets,
}

impl Premises {
    pub fn open(request: &Request, policy: &Policy) -> Result<Self, Error> {
        let mount_point = crate::state::mount_point(&request.places);
        create_folder(&mount_point).map_err(Error::io(&format!("create {mount_point:?}")))?;
        let found =
            |backend: &dyn Backend| backend.create_shared(policy.direct_network, &mount_point);
        let grounds = request.backend().and_then(found).map_err(Error::confining)?;
        let mut gateway = None;
        if let Some(network) = grounds.network() {
            gateway = Gateway::plan(&request.host, policy, true)?;
            gateway.as_mut().map_or(Ok(()), |gateway| gateway.start(network))?;
        }
        Ok(Self {
            grounds,
            level: request.level(),
            direct_network: policy.direct_network,
            gateway: gateway.map(Arc::new),
            lookout: Watcher::default(),
            granted: policy.files.grants.iter().map(|grant| grant.path.clone()).collect(),
            own_secrets: OwnSecrets::default(),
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
        let has_strayed = |grant: &&Grant| {
            !grant.vouched
                && !self.granted.contains(&grant.path)
                && !within(&grant.path, &policy.places.workspace)
        };
        if let Some(Grant { rule, .. }) = policy.files.grants.iter().find(has_strayed) {
            let why = "now leads elsewhere, through a symlink that a command could have planted";
            return Err(Error::invalid(format!("{} {why}; remove the symlink", rule.reason)));
        }
        self.gateway.iter().for_each(|gateway| gateway.follow(policy));
        Ok(())
    }
}
