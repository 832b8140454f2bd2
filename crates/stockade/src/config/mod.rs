//! From a sandbox's options and the policy files to the policy for this moment.

mod aliased_grants;
mod fork;
mod globs;
mod import;
pub mod survey;

use std::io::ErrorKind;
use std::os::unix::fs::MetadataExt;
use std::path::{Path, PathBuf};
use std::sync::Arc;

use stockade_fs::aliases;
use stockade_jail::{Backend, Features, Wrapper};
use stockade_policy::{
    AgentPreset, Base, Host, IsolationLevel, Kind, Places, Platform, Policy, Settings, Source,
    latest, within,
};

pub use self::import::ImportedPolicy;
use crate::ask::Asker;
use crate::grant::ApprovedGrants;
use crate::host::{RealHost, read_small};
use crate::sandbox::WarningObserver;
use crate::state::WorkspaceState;
use crate::state::forks::OpenFork;
use crate::state::remembered::{Remembered, Repository, digest};
use crate::{Error, GrantScope, Sandbox};

/// The name of a workspace's own policy file.
pub const PROJECT_FILE: &str = "stockade.toml";

/// Sets the default of `--isolation`, as a CI job or an image may want to.
const LEVEL_VARIABLE: &str = "STOCKADE_ISOLATION";

/// Everything that was asked for, before the host's files are looked at.
pub struct Config {
    pub host: RealHost,
    pub places: Places,
    pub state: WorkspaceState,
    pub fork: Option<Arc<OpenFork>>,
    pub repository: Repository,
    pub layers: Vec<Settings>,
    /// The policy files that apply without `stockade trust`, whether they exist or not.
    pub protected: Vec<PathBuf>,
    pub warnings: Vec<String>,
    pub agent: Option<&'static AgentPreset>,
    /// Is asked about a refusal before it stands.
    pub asker: Arc<dyn Asker>,
    pub warning_observer: Option<WarningObserver>,
    own_backend: Option<Wrapper>,
    /// Set to resolve the policy for another machine than this one.
    features: Option<Features>,
}

impl Config {
    /// Finds the workspace and the state folder, and reads nothing else.
    pub fn locate(sandbox: &Sandbox) -> Result<Self, Error> {
        Self::locate_from(sandbox, None)
    }

    fn locate_from(sandbox: &Sandbox, current: Option<PathBuf>) -> Result<Self, Error> {
        let host = sandbox.variables.clone().map_or_else(RealHost::new, RealHost::with_variables);
        let current = match (
            current.map_or_else(std::env::current_dir, std::fs::canonicalize),
            &sandbox.workspace,
        ) {
            (Ok(current), _) => current,
            (Err(_), Some(workspace)) if workspace.is_absolute() => workspace.clone(),
            (Err(cause), _) => {
                return Err(Error::invalid(format!("cannot find the current folder: {cause}")));
            }
        };
        let (workspace, state) = (sandbox.workspace.as_deref(), sandbox.state.as_deref());
        let work_tree =
            workspace.is_none().then(|| stockade_guard::work_tree_of(&current)).flatten();
        let choose = |current| {
            Places::choose(&host, current, workspace, work_tree.clone(), state)
                .map_err(Error::invalid)
        };
        let mut places = choose(current)?;
        if aliases::detect(&places.workspace) {
            // They may have been named in another case.
            places = choose(host.locate(&places.current).real)?;
        }
        let state = WorkspaceState::of(&places);
        sandbox.asker.attach(&places);
        Ok(Self {
            asker: sandbox.asker.clone(),
            repository: Repository::of(&places),
            host,
            places,
            state,
            fork: None,
            layers: Vec::new(),
            protected: Vec::new(),
            warnings: Vec::new(),
            agent: sandbox.agent,
            warning_observer: sandbox.warning_observer.clone().filter(|_| sandbox.agent.is_none()),
            own_backend: sandbox.backend.clone(),
            features: None,
        })
    }

    /// Reads every source of settings, the earliest first.
    pub fn load(sandbox: &Sandbox) -> Result<Self, Error> {
        Self::load_from(sandbox, None)
    }

    /// The same, with `current` in place of the current folder.
    pub fn load_from(sandbox: &Sandbox, current: Option<PathBuf>) -> Result<Self, Error> {
        Self::reload(sandbox, current, None)
    }

    /// The same. With `kept`, no policy file is read, and each has its layer from there.
    pub fn reload(
        sandbox: &Sandbox,
        current: Option<PathBuf>,
        kept: Option<&[Settings]>,
    ) -> Result<Self, Error> {
        Self::load_settings(sandbox, current, kept)?.open_fork(sandbox.fork.as_deref())
    }

    /// They are the real tree's, even in a fork.
    fn load_settings(
        sandbox: &Sandbox,
        current: Option<PathBuf>,
        kept: Option<&[Settings]>,
    ) -> Result<Self, Error> {
        if sandbox.fork_parent.is_some() && sandbox.fork.is_none() {
            return Err(Error::invalid("a fork to start from needs the new fork's name too"));
        }
        let mut config = Self::locate_from(sandbox, current)?;
        config.layers.extend(sandbox.agent.map(|agent| agent.layer(&config.host)));
        if let Some(level) = config.host.variable(LEVEL_VARIABLE) {
            let level = level.to_string_lossy().parse();
            let level = level.map_err(|why| Error::invalid(format!("${LEVEL_VARIABLE}: {why}")))?;
            config.layers.push(Settings { isolation: Some(level), ..Settings::default() });
        }
        let user =
            config.places.user.folder(&config.host, Base::Config).join("stockade/config.toml");
        config.add_file(user, false, kept)?;
        let global = config.repository.load(GrantScope::Global)?;
        let own = config.repository.load(GrantScope::Repository)?;
        let workspace = config.places.workspace.clone();
        for folder in workspace.ancestors().collect::<Vec<_>>().into_iter().rev() {
            let layer = match kept {
                Some(kept) => layer_of(kept, &folder.join(PROJECT_FILE)),
                None if folder == workspace => config.project_layer(&own)?,
                None => config.outer_layer(folder)?,
            };
            config.layers.extend(layer);
        }
        config.layers.extend([global, own].iter().filter_map(|it| config.repository.layer(it)));
        for path in &sandbox.configs {
            config.add_file(config.places.user.expand(path, &config.places.current), true, kept)?;
        }
        config.layers.push(sandbox.settings.clone());
        config.layers.extend(sandbox.session_policy.clone());
        config.layers.extend(sandbox.approved.iter().flat_map(ApprovedGrants::layers));
        config.layers.extend(sandbox.asker.granted());
        if !sandbox.publishes {
            config.layers.iter_mut().for_each(|layer| layer.network.publish.clear());
        }
        let asked = sandbox.workspace_at.clone();
        if let Some(path) = asked.or_else(|| latest(&config.layers, |it| it.workspace_at.clone())) {
            config
                .places
                .place_workspace(&path, sandbox.named.is_some())
                .map_err(Error::invalid)?;
        }
        Ok(config)
    }

    fn add_file(
        &mut self,
        path: PathBuf,
        must_exist: bool,
        kept: Option<&[Settings]>,
    ) -> Result<(), Error> {
        if let Some(kept) = kept {
            self.layers.extend(layer_of(kept, &path));
        } else if let Some(content) = read(&path, must_exist)? {
            self.layers.push(Settings::from_file(&path, &content).map_err(Error::invalid)?);
        }
        self.protected.push(path);
        Ok(())
    }

    /// The content of a project's policy file. Parse errors quote it, so a symlink may lead only to
    /// another TOML file of that project.
    pub fn project_file(&self, project: &Path) -> Result<Option<Vec<u8>>, Error> {
        let path = project.join(PROJECT_FILE);
        let Some(kind) = self.host.kind(&path) else { return Ok(None) };
        let found = RealHost::without_variables().locate(&path);
        // A session watches what its host was asked about.
        found.way().for_each(|step| _ = self.host.kind(step));
        let is_own = within(&found.real, project) && found.real.extension() == path.extension();
        if kind == Kind::Link && !is_own {
            return Err(Error::invalid(format!(
                "{path:?} is a symlink out of the workspace; pass that file with --config"
            )));
        }
        read(&found.real, false)
    }

    fn project_layer(&mut self, remembered: &Remembered) -> Result<Option<Settings>, Error> {
        let Some(content) = self.project_file(&self.places.workspace)? else { return Ok(None) };
        let path = self.places.workspace.join(PROJECT_FILE);
        let mut settings = Settings::from_file(&path, &content).map_err(Error::invalid)?;
        if !self.is_trusted(&content, remembered) {
            let narrowing = settings.narrowing(&self.layers);
            if narrowing != settings {
                self.warnings.push(format!(
                    "the grants in {path:?} are ignored until you run `stockade trust`"
                ));
            }
            settings = narrowing;
        }
        Ok(Some(settings))
    }

    /// The restrictions of a work tree around the workspace. A command could otherwise shed them
    /// for later runs, with `git init` in a subfolder.
    fn outer_layer(&self, folder: &Path) -> Result<Option<Settings>, Error> {
        let path = folder.join(PROJECT_FILE);
        if self.host.kind(&path).is_none() || self.host.kind(&folder.join(".git")).is_none() {
            return Ok(None);
        }
        let Some(content) = self.project_file(folder)? else { return Ok(None) };
        let mut layer =
            Settings::from_file(&path, &content).map_err(Error::invalid)?.narrowing(&self.layers);
        // No command can have made a workspace in such a folder, so the user means to work there.
        let covers_workspace = |typed: &Path| {
            let top = typed.parent().filter(|_| typed.ends_with("**")).unwrap_or(typed);
            let readings = [top, top.strip_prefix("/").unwrap_or(top)];
            readings.iter().any(|it| {
                let found = self.host.locate(&self.places.user.expand(it, folder));
                within(&self.places.workspace, &found.real)
            })
        };
        for list in [&mut layer.deny, &mut layer.hide, &mut layer.read_only] {
            list.retain(|typed| !covers_workspace(typed));
        }
        Ok(Some(layer))
    }

    /// Its paths start at its folder, so only the top of a work tree shares another's trust.
    fn is_trusted(&self, content: &[u8], remembered: &Remembered) -> bool {
        let is_in =
            |state: &WorkspaceState| read_small(&state.trusted()).is_ok_and(|it| it == content);
        is_in(&self.state)
            || self.places.workspace == self.repository.work_tree
                && (is_in(&self.repository.state)
                    || remembered.trusted.values().any(|it| *it == digest(content)))
    }

    /// The files in the state folder that the settings depend on.
    pub fn stored_files(&self) -> [PathBuf; 3] {
        let Self { state, repository, .. } = self;
        [
            state.trusted(),
            repository.file(GrantScope::Repository),
            repository.file(GrantScope::Global),
        ]
    }

    /// What is to confine the commands. It is known before the policy is.
    pub fn backend(&self) -> Result<&dyn Backend, stockade_jail::Error> {
        match (&self.own_backend, self.fork.as_ref().and_then(|fork| fork.backend.as_deref())) {
            (Some(own), _) => Ok(own),
            (_, Some(mounted)) => Ok(mounted),
            _ if self.level() == IsolationLevel::Full && self.has_aliases() => {
                Err(stockade_jail::no_mounts_over_aliases(self.places.origin()))
            }
            _ => stockade_jail::built_in(self.level()),
        }
    }

    /// What that back end can do. One that is not available fails when it is opened.
    pub fn features(&self) -> Features {
        self.features
            .unwrap_or_else(|| self.backend().map_or(Features::ISOLATED, Backend::features))
    }

    /// Resolves the policy as a Mac with this host's files would.
    pub fn for_macos(mut self) -> Self {
        (self.host.platform, self.features) = (Platform::Macos, Some(Features::SEATBELT));
        self
    }

    fn has_aliases(&self) -> bool {
        aliases::covers(self.places.origin())
    }

    /// The level that was asked for, or that `auto` stands for on this host and workspace.
    pub fn level(&self) -> IsolationLevel {
        match latest(&self.layers, |layer| layer.isolation).unwrap_or_default() {
            IsolationLevel::Auto if self.has_aliases() => IsolationLevel::Basic,
            IsolationLevel::Auto => stockade_jail::best_level(
                latest(&self.layers, |layer| layer.proc).unwrap_or_default(),
            ),
            asked => asked,
        }
    }

    /// Refuses `--workspace-at` if the back end can't honour it.
    pub fn check_backend(&self) -> Result<(), Error> {
        match self.places.placement.path() {
            Some(path) if !self.features().moves_workspace => Err(Error::confining(format!(
                "--workspace-at {path:?} needs a mount, which only full isolation on Linux can make; \
                 use the workspace's own path, or see `stockade doctor`"
            ))),
            _ => Ok(()),
        }
    }

    pub fn resolve(&self) -> Result<Policy, Error> {
        let mut warnings = self.warnings.clone();
        let layers = self.places.placement.settings_on_host(&self.host, &self.layers);
        let layers = globs::expanded(self, layers, &mut warnings)?;
        let resolve =
            || Policy::resolve(&self.host, self.places.clone(), &layers).map_err(Error::invalid);
        let mut policy = resolve()?;
        if aliased_grants::detect(&policy.files) {
            // Its paths may have been typed in another case.
            self.host.clear_cache();
            policy = resolve()?;
        }
        policy.warnings.extend(warnings);
        let is_anothers = |found: std::fs::Metadata| found.uid() != 0 && found.mode() & 0o002 == 0;
        if self.places.user.is_root && self.places.workspace.metadata().is_ok_and(is_anothers) {
            policy.warnings.push("the workspace is another user's, and root can't override permissions in the sandbox; run Stockade as its owner".into());
        }
        if let Some(agent) = self.agent {
            crate::agents::add_rules(agent, &self.host, &mut policy)?;
        }
        Ok(policy)
    }
}

fn layer_of(layers: &[Settings], file: &Path) -> Option<Settings> {
    layers.iter().find(|it| matches!(&it.source, Source::File(own) if own == file)).cloned()
}

fn read(path: &Path, must_exist: bool) -> Result<Option<Vec<u8>>, Error> {
    match read_small(path) {
        Ok(content) => Ok(Some(content)),
        Err(cause)
            if !must_exist
                && matches!(cause.kind(), ErrorKind::NotFound | ErrorKind::NotADirectory) =>
        {
            Ok(None)
        }
        // A home folder that isn't the user's, as after `su`, holds no settings of theirs.
        Err(_) if !must_exist && path.symlink_metadata().is_err() => Ok(None),
        Err(cause) => Err(Error::invalid(format!("cannot read the policy file {path:?}: {cause}"))),
    }
}
