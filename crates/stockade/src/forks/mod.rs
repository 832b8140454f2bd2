//! Private copies of the workspace: making, listing, comparing, applying and dropping them.

mod apply;
mod commits;
mod rules;

use serde_json::json;

use crate::audit::{AuditedCall, Trail};
use crate::config::Config;
use crate::history::ShownChanges;
use crate::state::forks;
use crate::{Change, Decider, Diff, Error, Fork, Sandbox};

impl Fork {
    fn unchanged(fork: &stockade_history::Fork) -> Self {
        Self {
            name: fork.name.clone(),
            time: fork.created() / 1_000_000_000,
            parent: fork.parent().map(Into::into),
            copy: fork.copy().map(|path| path.to_string_lossy().into()),
            bytes: fork.bytes(),
            in_use: fork.was_in_use,
            ..Self::default()
        }
    }

    fn of(fork: &stockade_history::Fork) -> Self {
        match fork.changes() {
            Ok(found) => Self {
                changes: Change::all(&found.summary()),
                refs: found.refs.into_iter().map(|it| it.name).collect(),
                ..Self::unchanged(fork)
            },
            Err(error) => Self { error: Some(error.to_string()), ..Self::unchanged(fork) },
        }
    }
}

impl Sandbox {
    /// The same options for the real tree.
    fn outside_fork(&self) -> Self {
        Self { fork: None, fork_parent: None, ..self.clone() }
    }

    fn kept_forks(&self) -> Result<stockade_history::Forks, Error> {
        Ok(forks::of(&Config::locate(self)?.places))
    }

    /// Makes a fork now, of the workspace or else of the fork `from`. It fails if the name is taken.
    /// [`fork`](Self::fork) makes one by itself when it is first used.
    pub fn create_fork(&self, name: &str, from: Option<&str>) -> Result<Fork, Error> {
        let sandbox = self.outside_fork();
        let create = || {
            let made = Config::load(&sandbox)?.create_fork(&sandbox, name, from)?;
            made.ok_or_else(|| Error::history(stockade_history::Error::ForkExists(name.into())))
        };
        let call = ("fork.create", json!({ "name": name, "from": from }), Decider::Terminal);
        let fork = &AuditedCall::of_user(&Trail::of(self)?, call, create)?.fork;
        Ok(if from.is_some() { Fork::of(fork) } else { Fork::unchanged(fork) })
    }

    /// This workspace's forks, by name.
    pub fn forks(&self) -> Result<Vec<Fork>, Error> {
        let forks = self.kept_forks()?;
        let names = forks.names().map_err(Error::history)?;
        let listed = |name: String| match forks.find(&name) {
            Ok(found) => found.as_ref().map(Fork::of),
            Err(error) => Some(Fork { name, error: Some(error.to_string()), ..Fork::default() }),
        };
        Ok(names.into_iter().filter_map(listed).collect())
    }

    /// What a fork has changed since it was made or last applied, line by line. With `patch`, it is
    /// exactly what `git apply` takes.
    pub fn diff_fork(&self, name: &str, patch: bool) -> Result<Diff, Error> {
        Ok(self.fork_changes(name)?.diff(patch))
    }

    pub(crate) fn fork_changes(&self, name: &str) -> Result<ShownChanges, Error> {
        let changes = self.kept_forks()?.open(name).and_then(|fork| fork.changes());
        ShownChanges::of_fork(&self.outside_fork(), name, changes.map_err(Error::history)?)
    }

    /// Deletes a fork. It fails with [`Busy`](crate::ErrorCode::Busy) if that is in use, and
    /// without `force` with [`Conflict`](crate::ErrorCode::Conflict) if it has work that was never
    /// applied.
    pub fn drop_fork(&self, name: &str, force: bool) -> Result<(), Error> {
        self.drop_fork_by(name, force, Decider::Terminal)
    }

    pub(crate) fn drop_fork_by(&self, name: &str, force: bool, by: Decider) -> Result<(), Error> {
        let call = ("fork.drop", json!({ "name": name, "force": force }), by);
        let remove = || self.kept_forks()?.remove(name, force).map_err(Error::history);
        AuditedCall::of_user(&Trail::of(self)?, call, remove)
    }
}
