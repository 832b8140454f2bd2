//! A sandbox that is built and waits for its command.

use std::path::PathBuf;
use std::sync::Arc;

use stockade_fs::Shortage;
use stockade_fs::watch::ChangeDetector;
use stockade_guard::{Guard, Scope, SpentSurvey};
use stockade_jail::stdio::{self, Pty};
use stockade_jail::{BuildContext, Features, PendingSandbox, SessionHome};
use stockade_policy::{Denial, Host, Mode, Policy, Settings, Source, latest};

use super::{Opened, Shared};
use crate::config::{Config, survey};
use crate::gateway::Gateway;
use crate::grant::ApprovedGrants;
use crate::host::RealHost;
use crate::shell::ShellCall;
use crate::state::forks::OpenFork;
use crate::state::id;
use crate::state::remembered::Repository;
use crate::{Command, Error, Sandbox, agents};

pub struct Prepared {
    pub jail: Box<dyn PendingSandbox>,
    pub guard: Option<Guard>,
    pub pty: Option<Pty>,
    pub shell: Option<ShellCall>,
    pub context: RunContext,
}

/// What a run keeps from its preparation until it reports.
pub struct RunContext {
    pub id: String,
    pub host: RealHost,
    pub policy: Policy,
    /// The options, with the workspace that they led to.
    pub sandbox: Sandbox,
    /// The same as in `sandbox`.
    pub approved: ApprovedGrants,
    pub repository: Repository,
    /// Keeps it mounted, and from being dropped.
    _fork: Option<Arc<OpenFork>>,
    /// No setting that has changed since is in the policy.
    pub settings_read_at: u64,
    /// The folder that its cache layer is in.
    pub layers: Option<PathBuf>,
    pub features: Features,
    pub records: bool,
    /// Whether a record was asked for, and is not merely the default.
    pub needs_record: bool,
    pub denials: Vec<Denial>,
    pub gateway: Option<Box<dyn Gateway>>,
    /// It is kept until after the report.
    pub spent_survey: Option<SpentSurvey>,
}

impl Prepared {
    /// Of `command`, only the mode, the terminal and whether it has a shell matter here.
    pub fn new(sandbox: &Sandbox, command: &Command, shared: &dyn Shared) -> Result<Self, Error> {
        // What the options, the policy files and the host lead to.
        let (shortage, settings_read_at) = (Shortage::watch(), stockade_fs::earliest_ctime());
        let mut config = Config::load_for_run(sandbox)?;
        config.check_backend()?;
        config.layers.extend(command.mode.map(|mode| Settings {
            source: Source::Flag,
            mode: Some(mode),
            ..Settings::default()
        }));
        let Opened { mut policy, mut jail, mut gateway, home, shell } =
            shared.open(&config, command)?;
        let (id, features) = (id::new(), config.features());

        // What the command is given beyond that. The survey must see all of it.
        if let Some(agent) = config.agent {
            agents::create_folders(agent, &config.host, &policy)?;
        }
        if let Some(gateway) = &gateway {
            gateway.settings().apply(&config, &mut policy);
        }
        let layers = keep_caches(&config, (shared, home.as_deref()), &mut policy, &mut *jail)?;

        // What must be hidden or protected in there. A look that failed for want of descriptors or
        // memory may have missed a secret.
        let mut surveyed = survey::guard(
            &config,
            &mut policy,
            &id,
            (super::lasting::own_secrets(home.as_deref())?, shared.watcher()),
        )?;
        if surveyed.is_some() && features.has_broker {
            policy.env.set(stockade_guard::MARKER, "1");
        }
        if let Some(home) = &home {
            super::lasting::keep_home(home, (&config, command), &mut policy, &mut *jail)?;
        }
        if let Some(watcher) = shared.watcher() {
            watch(&config, surveyed.as_ref(), &watcher.detector);
        }
        if !features.replaces_paths {
            policy.without_mounts(&config.host);
            if let Some((_, guard)) = &mut surveyed {
                super::git_wrapper::add(guard, &mut policy);
            }
        }
        shortage.check(&policy.places.workspace).map_err(Error::guarding)?;

        // The policy is final, so the sandbox can be built and its network served.
        let pty = command.tty.map(Pty::open).transpose().map_err(Error::io("open a pty"))?;
        let terminal = match &pty {
            Some(pty) => Some(pty.device.clone()),
            None => command.foreground.then(stdio::terminal_device).flatten(),
        };
        let traces = sandbox.traces || sandbox.asks && features.has_broker;
        let records = sandbox.records.unwrap_or(features.has_broker);
        if sandbox.asks && !features.has_broker {
            policy.warnings.push(
                "--ask covers only connections here, since file access can't be held back".into(),
            );
        }
        let build = BuildContext {
            name: &id[10..],
            terminal: terminal.as_deref(),
            traces,
            records,
            taps_stderr: shared.taps_stderr(command),
        };
        jail.build(&mut policy, &build).map_err(Error::confining)?;
        if let Some(gateway) = &mut gateway {
            gateway.attach(&mut *jail)?;
        }

        let Config { host, places, repository, fork, .. } = config;
        let approved = sandbox.approved.clone().unwrap_or_default();
        let context = RunContext {
            id,
            host,
            policy,
            sandbox: Sandbox {
                workspace_at: Some(places.placed_at().into()),
                workspace: Some(places.workspace),
                approved: Some(approved.clone()),
                ..sandbox.clone()
            },
            approved,
            repository,
            _fork: fork,
            settings_read_at,
            layers,
            features,
            records,
            needs_record: sandbox.records == Some(true),
            denials: Vec::new(),
            gateway,
            spent_survey: None,
        };
        Ok(Self { jail, guard: surveyed.map(|(_, guard)| guard), pty, shell, context })
    }
}

/// Has `watcher` watch all that was looked at, beside the surveyed folders.
fn watch(config: &Config, surveyed: Option<&(Scope, Guard)>, watcher: &ChangeDetector) {
    // These were read without the host being asked, so it has not noted them.
    let git =
        surveyed.iter().flat_map(|(scope, _)| scope.git.sources.iter().chain(&scope.git.paths));
    for path in config.protected.iter().chain(git).chain(&config.stored_files()) {
        config.host.locate(path);
    }
    config.host.watch_with(watcher);
}

/// Gives the folder of the layers. Also makes sure that the state folder is there to be hidden.
fn keep_caches(
    Config { places, state, layers, .. }: &Config,
    (shared, home): (&dyn Shared, Option<&SessionHome>),
    policy: &mut Policy,
    jail: &mut dyn PendingSandbox,
) -> Result<Option<PathBuf>, Error> {
    if policy.mode == Mode::FullAccess {
        return Ok(None);
    }
    state.register(&places.workspace);
    let folder = match (latest(layers, |it| it.private_caches), home) {
        (Some(true), Some(home)) => home.folder().join("layers"),
        (Some(true), None) => return Ok(None),
        _ => state.layers(),
    };
    shared.before_layer(&folder)?;
    let Err(failure) = jail.keep_caches(&folder) else { return Ok(Some(folder)) };
    if places.state.parent().is_some_and(|folder| policy.files.shows_host(folder)) {
        stockade_fs::state::private_folders(&places.state)
            .map_err(Error::io(&format!("create the state folder {:?}", places.state)))?;
    }
    policy.warnings.push(format!("what is written to package caches is not kept: {failure}"));
    Ok(None)
}
