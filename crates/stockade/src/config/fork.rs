//! Opens the fork that the options name, and makes it on its first use.

use std::sync::Arc;

use stockade_history::{Error as HistoryError, Fork, Storage, Withheld};
use stockade_policy::files::Effect;
use stockade_policy::{Mode, Settings, Source};

use super::{Config, survey};
use crate::state::forks::{self, OpenFork};
use crate::state::id;
use crate::{Error, Sandbox};

impl Config {
    /// The same as [`Self::load`], but a fork that isn't there yet is made.
    pub fn load_for_run(sandbox: &Sandbox) -> Result<Self, Error> {
        let config = Self::load_settings(sandbox, None)?;
        let Some(name) = &sandbox.fork else { return Ok(config) };
        let can_mount = config.features().moves_workspace;
        let open =
            OpenFork::find(&config.places, name).filter(|it| can_mount || it.backend.is_none());
        let open = open.map_or_else(|| config.open_for_run(sandbox, name), Ok)?;
        config.in_fork(open)
    }

    /// Gives commands the fork of this name, which must exist, in place of the real tree.
    pub fn open_fork(self, name: Option<&str>) -> Result<Self, Error> {
        let Some(name) = name else { return Ok(self) };
        let find = || forks::of(&self.places).open(name).map_err(Error::history);
        let open = || OpenFork::new(find()?).map_err(Error::confining);
        let open = OpenFork::find(&self.places, name).map_or_else(open, Ok)?;
        self.in_fork(open)
    }

    fn in_fork(mut self, open: Arc<OpenFork>) -> Result<Self, Error> {
        if let Some(path) = self.places.placement.path().filter(|_| !open.place.is_mounted) {
            let name = &open.place.name;
            return Err(Error::confining(format!(
                "--workspace-at {path:?} needs a mount, and the fork {name:?} is a copy at another \
                 path; leave it out, or see `stockade doctor`"
            )));
        }
        self.places.fork = Some(open.place.clone());
        self.host.fork.clone_from(&self.places.fork);
        Ok(Self { fork: Some(open), ..self })
    }

    fn open_for_run(&self, sandbox: &Sandbox, name: &str) -> Result<Arc<OpenFork>, Error> {
        let (forks, parent) = (forks::of(&self.places), sandbox.fork_parent.as_deref());
        let fork = match forks.find(name).map_err(Error::history)? {
            Some(fork) => fork,
            // Another call may make it first.
            None => match self.create_fork(sandbox, name, parent)? {
                Some(fork) => fork,
                None => forks.open(name).map_err(Error::history)?,
            },
        };
        if let Some(parent) = parent.filter(|parent| fork.parent() != Some(parent)) {
            return Err(Error::invalid(format!(
                "the fork {name:?} exists, and was not made from {parent:?}; drop it, or use another name"
            )));
        }
        let as_copy = || forks.convert_to_copy(name).map_err(Error::history);
        if fork.storage() == Storage::Overlay && self.fork_storage() == Storage::Copy {
            drop(fork);
            return OpenFork::new(as_copy()?).map_err(Error::confining);
        }
        // The kernel or the state folder's file system may refuse an overlay.
        OpenFork::new(fork)
            .or_else(|failure| match failure.is_lasting().then(as_copy) {
                Some(Ok(copy)) => OpenFork::new(copy),
                _ => Err(failure),
            })
            .map_err(Error::confining)
    }

    fn fork_storage(&self) -> Storage {
        if self.features().moves_workspace { Storage::Overlay } else { Storage::Copy }
    }

    /// Makes it of the real tree, or else of `parent`. Gives `None` if the name is taken.
    pub fn create_fork(
        &self,
        sandbox: &Sandbox,
        name: &str,
        parent: Option<&str>,
    ) -> Result<Option<Fork>, Error> {
        self.state.register(&self.places.workspace);
        let forks = forks::of(&self.places);
        let new = match forks.begin(name, self.fork_storage()) {
            Err(HistoryError::ForkExists(_)) => return Ok(None),
            begun => begun.map_err(Error::history)?,
        };
        let made = match parent {
            Some(parent) => new.copy_fork(parent),
            None => {
                let (trees, withheld) = survey_for_fork(sandbox, self)?;
                new.copy_trees(&trees, &withheld)
            }
        };
        made.map(Some).map_err(Error::history)
    }
}

/// The folders to copy, and what in them a command with no grants could not read.
fn survey_for_fork(
    sandbox: &Sandbox,
    Config { places, .. }: &Config,
) -> Result<(Vec<std::path::PathBuf>, Withheld), Error> {
    let mut config = Config::load_settings(sandbox, Some(places.current.clone()))?;
    for layer in &mut config.layers {
        (layer.read, layer.write) = Default::default();
    }
    let mode = Some(Mode::WorkspaceWrite);
    config.layers.push(Settings { source: Source::Flag, mode, ..Settings::default() });
    config.agent = None;
    let mut policy = config.resolve()?;
    let guard = survey::guard(&config, &mut policy, &id::new(), Default::default())?.map(|it| it.1);
    let outside = guard.iter().flat_map(|it| it.plan().git_folders()).map(|it| it.path.clone());
    let trees = Vec::from_iter([places.workspace.clone()].into_iter().chain(outside));
    let mut withheld =
        Withheld::new(&places.workspace, survey::secrets(&policy, &trees, guard.as_ref()));
    let is_copied = |path: &std::path::Path| trees.iter().any(|tree| path.starts_with(tree));
    for (path, rule) in policy.files.rules().filter(|(path, _)| is_copied(path)) {
        match &rule.effect {
            Effect::Secret => withheld.hide(path, policy.files.redacted.get(path).map(|it| &**it)),
            Effect::Denied => withheld.hide(path, None),
            Effect::Generated(content) | Effect::PrivateCopy(content) => {
                withheld.replace(path, content)
            }
            _ => {}
        }
    }
    Ok((trees, withheld))
}
