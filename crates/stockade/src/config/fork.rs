//! Opens the fork that the options name, and makes it on its first use.

use std::path::{Path, PathBuf};
use std::sync::Arc;

use stockade_guard::Guard;
use stockade_history::{Error as HistoryError, Fork, Storage, Withheld};
use stockade_policy::files::Effect;
use stockade_policy::{Mode, Policy, Settings, Source, within};

use super::{Config, survey};
use crate::state::forks::{self, OpenFork};
use crate::state::id;
use crate::{Error, Sandbox};

impl Config {
    /// The same as [`Self::load`], but a fork that isn't there yet is made.
    pub fn load_for_run(sandbox: &Sandbox) -> Result<Self, Error> {
        let config = Self::load_settings(sandbox, None, None)?;
        let Some(name) = &sandbox.fork else { return Ok(config) };
        let can_mount = config.features().moves_workspace;
        let open =
            OpenFork::find(&config.places, name).filter(|it| can_mount || it.backend.is_none());
        let open = open.map_or_else(|| config.open_for_run(sandbox, name), Ok)?;
        let parent = sandbox.fork_parent.as_deref();
        if let Some(parent) = parent.filter(|parent| open.fork.parent() != Some(parent)) {
            return Err(Error::invalid(format!(
                "the fork {name:?} exists, and was not made from {parent:?}; drop it, or use another name"
            )));
        }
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
        if let Some(fork) = forks.find(name).map_err(Error::history)? {
            return self.open_at_level(fork);
        }
        match self.create_fork(sandbox, name, parent)? {
            Some(made) => Ok(made),
            // Another call has made it first.
            None => self.open_at_level(forks.open(name).map_err(Error::history)?),
        }
    }

    /// Where commands can have no mount, an overlay is made a copy.
    fn open_at_level(&self, fork: Fork) -> Result<Arc<OpenFork>, Error> {
        let (forks, name) = (forks::of(&self.places), &fork.name.clone());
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
    ) -> Result<Option<Arc<OpenFork>>, Error> {
        self.state.register(&self.places.workspace);
        let forks = forks::of(&self.places);
        let new = match forks.begin(name, self.fork_storage()) {
            Err(HistoryError::ForkExists(_)) => return Ok(None),
            begun => begun.map_err(Error::history)?,
        };
        let source = self.without_grants(sandbox)?;
        let (fork, source) = match parent {
            Some(parent) => {
                // Where the parent can't be mounted, its layers are still copied.
                let source = source.open_fork(Some(parent)).and_then(Surveyed::of).ok();
                (new.copy_fork(parent), source)
            }
            None => {
                let source = Surveyed::of(source)?;
                let (trees, withheld) = source.to_copy();
                (new.copy_trees(&trees, &withheld), Some(source))
            }
        };
        let made = self.open_at_level(fork.map_err(Error::history)?)?;
        if let Some(source) = source {
            let config = self.without_grants(sandbox)?.in_fork(made.clone())?;
            source.hand_on(&config, made.fork.created())?;
        }
        Ok(Some(made))
    }

    /// The settings under which a survey finds all that any command could be kept from.
    fn without_grants(&self, sandbox: &Sandbox) -> Result<Self, Error> {
        let mut config = Self::load_settings(sandbox, Some(self.places.current.clone()), None)?;
        for layer in &mut config.layers {
            (layer.read, layer.write) = Default::default();
        }
        let mode = Some(Mode::WorkspaceWrite);
        config.layers.push(Settings { source: Source::Flag, mode, ..Settings::default() });
        Ok(Self { agent: None, ..config })
    }
}

/// What a fork is made of: the real tree, or another fork.
struct Surveyed {
    policy: Policy,
    guard: Guard,
    _config: Config,
}

impl Surveyed {
    fn of(config: Config) -> Result<Self, Error> {
        let mut policy = config.resolve()?;
        let found = survey::guard(&config, &mut policy, &id::new(), Default::default())?;
        let (_, guard) = found.ok_or_else(|| Error::invalid("the workspace was not searched"))?;
        Ok(Self { policy, guard, _config: config })
    }

    /// The folders to copy, and what in them must not be.
    fn to_copy(&self) -> (Vec<PathBuf>, Withheld) {
        let Self { policy, guard, .. } = self;
        let (workspace, files) = (&policy.places.workspace, &policy.files);
        let outside = guard.plan().git_folders().iter().map(|it| it.path.clone());
        let trees = Vec::from_iter([workspace.clone()].into_iter().chain(outside));
        let mut withheld = Withheld::new(workspace, survey::secrets(policy, &trees, Some(guard)));
        for (path, rule) in files.rules().filter(|it| trees.iter().any(|tree| within(it.0, tree))) {
            match &rule.effect {
                Effect::Secret => withheld.hide(path, files.redacted.get(path).map(|it| &**it)),
                Effect::Denied => withheld.hide(path, None),
                Effect::Generated(content) | Effect::PrivateCopy(content) => {
                    withheld.replace(path, content)
                }
                _ => {}
            }
        }
        (trees, withheld)
    }

    /// Spares the first command in a fork, which was complete at `created`, the reading of every file.
    fn hand_on(mut self, fork: &Config, created: u64) -> Result<(), Error> {
        let policy = fork.resolve()?;
        let place = |path: &Path| policy.places.to_fork(&self.policy.places.to_origin(path));
        if let Some(scope) = survey::scope(fork, &policy, "") {
            self.guard.hand_survey_to((&scope, created), &place).map_err(Error::guarding)?;
        }
        Ok(())
    }
}
