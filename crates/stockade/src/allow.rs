//! What a user allows for good: grants, and a workspace's policy file. Live runs take both at once.

use std::path::Path;

use serde_json::json;
use stockade_policy::files::{Access, Effect};
use stockade_policy::{Host, Settings, Source, Target, within};

use crate::audit::Trail;
use crate::config::{Config, PROJECT_FILE};
use crate::host::read_small;
use crate::state::live_runs::{self, Told};
use crate::state::remembered::digest;
use crate::{
    AuditEntry, AuditEvent, Decider, Decision, Error, ErrorCode, Grant, GrantChange, GrantScope,
    RememberedGrant, Sandbox,
};

/// The session that a change was made for, if any, and who decided on it.
type Origin<'a> = (Option<&'a str>, Decider);

impl Sandbox {
    /// Adds a grant to the options, as its flags would.
    pub fn grant(mut self, grant: &Grant) -> Self {
        grant.add_to(&mut self.settings);
        self
    }

    /// Stores a grant in the state folder, and returns once the commands that are running have it.
    pub fn remember(&self, grant: &Grant, scope: GrantScope) -> Result<GrantChange, Error> {
        self.remember_for(grant, scope, (None, Decider::Terminal))
    }

    pub(crate) fn remember_for(
        &self,
        grant: &Grant,
        scope: GrantScope,
        origin: Origin<'_>,
    ) -> Result<GrantChange, Error> {
        let mut config = self.outside_any_sandbox(Config::load(self)?)?;
        let warnings = check(&mut config, grant)?;
        let repository = &config.repository;
        repository.change(scope, |remembered| {
            for (kind, target) in &grant.0 {
                let stored = repository.stored(scope, kind, target);
                if !remembered.grants.contains(&stored) {
                    remembered.grants.push(stored);
                }
            }
            Ok(())
        })?;
        note(
            &config,
            origin,
            AuditEntry::of_grant(grant.words().map(Into::into).collect(), Some(scope), origin.1),
        );
        announce(&config, (grant, scope), warnings)
    }

    /// Takes back a remembered grant, also from the commands that are running. They keep the files
    /// and folders that they have open.
    pub fn forget(&self, grant: &Grant, scope: GrantScope) -> Result<GrantChange, Error> {
        self.forget_for(grant, scope, (None, Decider::Terminal))
    }

    pub(crate) fn forget_for(
        &self,
        grant: &Grant,
        scope: GrantScope,
        origin: Origin<'_>,
    ) -> Result<GrantChange, Error> {
        let config = self.outside_any_sandbox(Config::locate(self)?)?;
        let repository = &config.repository;
        repository.change(scope, |remembered| {
            let stored =
                Vec::from_iter(grant.0.iter().map(|it| repository.stored(scope, it.0, &it.1)));
            if let Some(at) = stored.iter().position(|it| !remembered.grants.contains(it)) {
                let (kind, target) = &grant.0[at];
                let place =
                    if scope == GrantScope::Global { "globally" } else { "for this repository" };
                let text = format!(
                    "{} {target:?} is not remembered {place}; see `stockade allow --list`",
                    kind.word
                );
                return Err(Error::new(ErrorCode::NotFound, text));
            }
            remembered.grants.retain(|it| !stored.contains(it));
            Ok(())
        })?;
        let entry =
            AuditEntry::of_grant(grant.words().map(Into::into).collect(), Some(scope), origin.1);
        note(&config, origin, AuditEntry { event: AuditEvent::Revoke, ..entry });
        announce(&config, (grant, scope), Vec::new())
    }

    /// The remembered grants that apply in this workspace.
    pub fn remembered(&self) -> Result<Vec<RememberedGrant>, Error> {
        let (repository, mut all) = (Config::locate(self)?.repository, Vec::new());
        for scope in [GrantScope::Repository, GrantScope::Global] {
            all.extend(listed(&Grant(repository.grants(&repository.load(scope)?)), scope));
        }
        Ok(all)
    }

    /// Accepts the workspace's `stockade.toml` as it now stands, and returns its text. Its grants
    /// apply until its content changes: in running commands too, and in each work tree of the
    /// repository that has the same content.
    pub fn trust(&self) -> Result<String, Error> {
        let config = Config::locate(self)?;
        let (workspace, repository) = (&config.places.workspace, &config.repository);
        let path = workspace.join(PROJECT_FILE);
        let content = config.project_file(workspace)?.ok_or_else(|| {
            Error::new(ErrorCode::NotFound, format!("there is no {path:?} to trust"))
        })?;
        let settings = Settings::from_file(&path, &content).map_err(Error::invalid)?;
        // No run would start with a network rule that can't be read.
        let network =
            Settings { source: settings.source, network: settings.network, ..Settings::default() };
        let mut trial = Config::locate(self)?;
        trial.layers.push(network);
        trial.resolve()?;
        stockade_fs::state::save(&config.state.trusted(), &content).map_err(Error::guarding)?;
        if *workspace == repository.work_tree {
            repository.change(GrantScope::Repository, |remembered| {
                // What no work tree has any more could come back with an old commit.
                remembered.trusted.retain(|tree, trusted| {
                    let now = read_small(&Path::new(tree).join(PROJECT_FILE));
                    now.is_ok_and(|content| digest(&content) == *trusted)
                });
                remembered.trusted.insert(workspace.to_string_lossy().into(), digest(&content));
                Ok(())
            })?;
        }
        let entry = AuditEntry::of_call("trust", json!({ "path": PROJECT_FILE }));
        Trail::new(&config.places.state, workspace).note(entry.decided(true, Decider::Terminal));
        tell(&config, GrantScope::Repository)?;
        Ok(String::from_utf8_lossy(&content).into())
    }

    /// Inside a sandbox the usual state folder is a private one, and a grant there would only seem
    /// to work.
    fn outside_any_sandbox(&self, config: Config) -> Result<Config, Error> {
        let has = |name| config.host.variable(name).is_some();
        match has(stockade_guard::MARKER) && self.state.is_none() && !has("STOCKADE_STATE_DIR") {
            true => Err(Error::invalid(
                "a confined command can't change grants; run this in another terminal",
            )),
            false => Ok(config),
        }
    }
}

/// Refuses a grant that would stop a run or do nothing, and gives the warnings about it.
pub(crate) fn check(config: &mut Config, grant: &Grant) -> Result<Vec<String>, Error> {
    let earlier = config.resolve()?.warnings;
    let mut asked = Settings { source: Source::Flag, ..Settings::default() };
    grant.add_to(&mut asked);
    config.layers.push(asked);
    let mut policy = config.resolve()?;
    for path in grant.paths() {
        let real = config.host.locate(path).real;
        if policy.files.missing_grants.contains_key(&real) {
            policy.warnings.push(format!("{path:?} doesn't exist yet, and commands can create it"));
        }
        if policy.places.user.homes.iter().any(|home| within(home, &real)) {
            let what = "holds your whole home folder, in which only known secrets stay hidden";
            policy.warnings.push(format!("{path:?} {what}"));
        }
        let is_planted = policy.files.grants.iter().any(|it| it.path == real && !it.trusted);
        if is_planted {
            return Err(Error::invalid(format!(
                "{path:?} leads to {real:?} through a symlink that a command could change; name the real path"
            )));
        }
        if policy.files.effect_at(&real) == Some(&Effect::Denied) {
            let rule = policy.decide_file(&config.host, Access::Read, path).1;
            let (rule, source) = (rule.rule, rule.source);
            return Err(Error::invalid(format!("nothing overrides {rule} ({source})")));
        }
    }
    let requests = grant.0.iter().filter(|it| it.0.word == "request" && !it.1.contains(['*', ',']));
    for decision in requests.filter_map(|it| policy.decide_request(&it.1).ok()) {
        if let Decision { allowed: false, grant: None, rule, source, .. } = decision {
            return Err(Error::invalid(format!("nothing overrides {rule} ({source})")));
        }
    }
    policy.warnings.retain(|warning| !earlier.contains(warning));
    Ok(policy.warnings)
}

/// A grant is in the trail of the workspace in which it was given, whatever its scope.
fn note(Config { places, .. }: &Config, (session, _): Origin<'_>, entry: AuditEntry) {
    let trail = Trail::new(&places.state, &places.workspace);
    session.into_iter().fold(trail, |trail, id| trail.of_session(id, None)).note(entry);
}

fn announce(
    config: &Config,
    (grant, scope): (&Grant, GrantScope),
    mut warnings: Vec<String>,
) -> Result<GrantChange, Error> {
    let told = tell(config, scope)?;
    let is_variable = |(kind, _): &(&stockade_policy::GrantKind, _)| {
        kind.target == Target::Nothing || kind.word == "env"
    };
    if told.runs > 0 && grant.0.iter().any(is_variable) {
        warnings
            .push("a running command keeps its variables, so this applies from the next".into());
    }
    warnings.extend(told.warnings);
    Ok(GrantChange { grants: listed(grant, scope), live_runs: told.runs, warnings })
}

fn tell(config: &Config, scope: GrantScope) -> Result<Told, Error> {
    let repository = Some(&config.repository).filter(|_| scope == GrantScope::Repository);
    live_runs::tell(&config.places.state, repository).map_err(Error::io("reach the live runs"))
}

fn listed(grant: &Grant, scope: GrantScope) -> Vec<RememberedGrant> {
    let each = grant.0.iter().map(|(kind, target)| (kind.word.into(), target.clone()));
    each.map(|(kind, target)| RememberedGrant { kind, target, scope }).collect()
}
