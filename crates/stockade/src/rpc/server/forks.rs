//! The methods on forks. They are the client's own calls, and need no session.

use serde_json::{Map, Value};
use stockade_policy::Settings;

use super::handlers::Server;
use crate::config::Config;
use crate::rpc::protocol::forks::*;
use crate::rpc::protocol::results::Empty;
use crate::{AppliedFork, ApplyFork, Diff, Error, Fork, Sandbox};

impl Server {
    /// Begins a call, with the options that `session.open` would give a session.
    fn begin_on_forks(
        &self,
        workspace: Option<String>,
        policy: Option<Map<String, Value>>,
    ) -> Result<Sandbox, Error> {
        // It may wait for a copy of the whole workspace, so later requests start meanwhile.
        self.outbox.flush();
        let mut sandbox = self.defaults.sandbox.clone();
        sandbox.workspace = workspace.map(Into::into).or(sandbox.workspace);
        if let Some(policy) = policy {
            let workspace = Config::locate(&sandbox)?.places.workspace;
            let settings = Settings::from_json(&workspace, &Value::Object(policy).to_string());
            sandbox.session_policy = Some(settings.map_err(Error::invalid)?);
        }
        Ok(sandbox)
    }

    pub fn create_fork(&self, params: ForkCreateParams) -> Result<Fork, Error> {
        let sandbox = self.begin_on_forks(params.workspace, params.policy)?;
        sandbox.create_fork(&params.name, params.fork_from.as_deref())
    }

    pub fn forks(&self, params: ForkListParams) -> Result<Forks, Error> {
        Ok(Forks { forks: self.begin_on_forks(params.workspace, None)?.forks()? })
    }

    pub fn diff_fork(&self, params: ForkDiffParams) -> Result<Diff, Error> {
        let sandbox = self.begin_on_forks(params.workspace, params.policy)?;
        sandbox.diff_fork(&params.name, params.patch == Some(true))
    }

    pub fn apply_fork(&self, params: ForkApplyParams) -> Result<AppliedFork, Error> {
        let apply = ApplyFork::new(params.name)
            .markers(params.markers == Some(true))
            .dry_run(params.dry_run == Some(true));
        self.begin_on_forks(params.workspace, params.policy)?.apply_fork(&apply)
    }

    pub fn drop_fork(&self, params: ForkDropParams) -> Result<Empty, Error> {
        let sandbox = self.begin_on_forks(params.workspace, None)?;
        sandbox.drop_fork(&params.name, params.force == Some(true)).map(|()| Empty {})
    }
}
