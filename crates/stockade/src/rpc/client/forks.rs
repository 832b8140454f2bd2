//! The forks of a workspace on the far side.

use std::fmt;

use serde_json::{Map, Value};

use super::Opened;
use crate::rpc::protocol::forks::*;
use crate::rpc::protocol::results::Empty;
use crate::{AppliedFork, ApplyFork, Diff, Error, Fork};

/// The forks of a workspace on another machine, from
/// [`RemoteSessionBuilder::forks`](super::RemoteSessionBuilder::forks). Any number of threads may
/// use it at once, and dropping it ends its transport.
pub struct RemoteForks {
    pub(super) opened: Opened,
    pub(super) workspace: Option<String>,
    pub(super) policy: Option<Map<String, Value>>,
}

impl RemoteForks {
    /// As [`Sandbox::create_fork`](crate::Sandbox::create_fork).
    pub fn create_fork(&self, name: &str, from: Option<&str>) -> Result<Fork, Error> {
        let (workspace, policy) = (self.workspace.clone(), self.policy.clone());
        let (name, fork_from) = (name.into(), from.map(Into::into));
        let params = ForkCreateParams { name, fork_from, workspace, policy };
        self.opened.caller.request("fork.create", params)
    }

    /// As [`Sandbox::forks`](crate::Sandbox::forks).
    pub fn forks(&self) -> Result<Vec<Fork>, Error> {
        let params = ForkListParams { workspace: self.workspace.clone() };
        self.opened.caller.request("fork.list", params).map(|Forks { forks }| forks)
    }

    /// As [`Sandbox::diff_fork`](crate::Sandbox::diff_fork).
    pub fn diff_fork(&self, name: &str, patch: bool) -> Result<Diff, Error> {
        let (workspace, policy) = (self.workspace.clone(), self.policy.clone());
        let params = ForkDiffParams { name: name.into(), patch: Some(patch), workspace, policy };
        self.opened.caller.request("fork.diff", params)
    }

    /// As [`Sandbox::apply_fork`](crate::Sandbox::apply_fork).
    pub fn apply_fork(&self, apply: &ApplyFork) -> Result<AppliedFork, Error> {
        let params = ForkApplyParams {
            name: apply.name.clone(),
            markers: Some(apply.markers),
            dry_run: Some(apply.dry_run),
            workspace: self.workspace.clone(),
            policy: self.policy.clone(),
        };
        self.opened.caller.request("fork.apply", params)
    }

    /// As [`Sandbox::drop_fork`](crate::Sandbox::drop_fork).
    pub fn drop_fork(&self, name: &str, force: bool) -> Result<(), Error> {
        let workspace = self.workspace.clone();
        let params = ForkDropParams { name: name.into(), force: Some(force), workspace };
        self.opened.caller.request("fork.drop", params).map(|Empty {}| ())
    }
}

impl fmt::Debug for RemoteForks {
    fn fmt(&self, out: &mut fmt::Formatter<'_>) -> fmt::Result {
        out.debug_tuple("RemoteForks").field(&self.workspace).finish()
    }
}
