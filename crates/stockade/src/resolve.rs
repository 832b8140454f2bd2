//! From a sandbox's options to the policy for this moment.

use stockade_policy::{Places, Policy, Settings};

use crate::host::RealHost;
use crate::{Error, Sandbox};

/// Everything that was asked for, before the host's files are looked at.
pub struct Request {
    pub host: RealHost,
    pub places: Places,
    pub layers: Vec<Settings>,
}

impl Request {
    pub fn gather(sandbox: &Sandbox) -> Result<Self, Error> {
        let host = RealHost::new();
        let current = match (std::env::current_dir(), &sandbox.workspace) {
            (Ok(current), _) => current,
            (Err(_), Some(workspace)) if workspace.is_absolute() => workspace.clone(),
            (Err(cause), _) => {
                return Err(Error::invalid(format!("cannot find the current folder: {cause}")));
            }
        };
        let work_tree =
            current.ancestors().find(|folder| folder.join(".git").exists()).map(Into::into);
        let places = Places::choose(
            &host,
            current,
            sandbox.workspace.as_deref(),
            work_tree,
            sandbox.state.as_deref(),
        );
        Ok(Self {
            places: places.map_err(Error::invalid)?,
            host,
            layers: vec![sandbox.settings.clone()],
        })
    }

    pub fn resolve(self) -> Result<(RealHost, Policy), Error> {
        let policy =
            Policy::resolve(&self.host, self.places, &self.layers).map_err(Error::invalid)?;
        Ok((self.host, policy))
    }
}
