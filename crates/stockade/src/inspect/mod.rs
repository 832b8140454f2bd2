//! Shows the policy and what the host can enforce, and answers questions, without running anything.

mod doctor;
mod network;

use std::ffi::OsString;
use std::path::{Path, PathBuf};

use serde::Serialize;
use stockade_fs::aliases;
use stockade_guard::ProtectionPlan;
use stockade_jail::seatbelt::{self, ProfileContext};
use stockade_policy::files::{Access, Effect};
use stockade_policy::{Host, Policy, Settings, Source, latest};

pub use self::doctor::{Check, Diagnosis, Fix, doctor};
use crate::config::{Config, PROJECT_FILE, survey};
use crate::{Decision, Error, Mode, Sandbox};

/// Something that a command might try. A relative path starts at the current folder.
#[derive(Clone, Debug, PartialEq, Eq)]
#[non_exhaustive]
pub enum Attempt {
    /// Read a file or list a folder.
    Read(PathBuf),
    /// Create or change a file.
    Write(PathBuf),
    /// Connect to `host:port`, or to the Unix socket at an absolute path.
    Connect(String),
    /// Read a variable of the host.
    Env(OsString),
    /// Send `METHOD HOST[:PORT]/PATH` or `METHOD URL`.
    Request(String),
}

/// The resolved policy.
#[derive(Clone, Debug, Serialize)]
#[non_exhaustive]
pub struct PolicyListing {
    /// The project's folder.
    pub workspace: String,
    /// File access.
    pub mode: Mode,
    /// Among those for files, the one with the deepest path decides.
    pub rules: Vec<ListedRule>,
    /// Settings that have no effect.
    pub warnings: Vec<String>,
}

/// One rule of a [`PolicyListing`].
#[derive(Clone, Debug, Serialize)]
#[non_exhaustive]
pub struct ListedRule {
    /// What it does, in a word: `read`, `write`, `hidden`, `env`, `limit` and so on.
    pub effect: String,
    /// The path, name or value that it does it to.
    pub target: String,
    /// Why.
    pub reason: String,
    /// `built-in`, `flag` or a policy file's path.
    pub source: String,
}

impl ListedRule {
    pub(crate) fn new(effect: &str, target: impl ToString, reason: &str, source: &Source) -> Self {
        Self {
            effect: effect.into(),
            target: target.to_string(),
            reason: reason.into(),
            source: source.to_string(),
        }
    }
}

/// Decides as the mounts do, and adds what the broker refuses.
pub(crate) fn decide_file(
    host: &dyn Host,
    policy: &Policy,
    found: Option<&ProtectionPlan>,
    access: Access,
    path: &Path,
) -> Decision {
    let (located, mut decision) = policy.decide_file(host, access, path);
    crate::denials::drop_futile_grant(policy, &mut decision);
    let Some(found) = found.filter(|_| decision.allowed) else { return decision };
    if !aliases::is_stored(&located.real) {
        return Decision::deny(aliases::AMBIGUOUS, &Source::BuiltIn, None);
    }
    let read_only = || (access != Access::Read).then(|| found.read_only_by(&located.real))?;
    if let Some(rule) = found.denied_by(&located.real).or_else(read_only) {
        return Decision::deny(&rule, &Source::BuiltIn, None);
    }
    let protected = (access != Access::Read).then(|| found.would_protect(&located.real)).flatten();
    let grant = located.real.to_str().map(|path| ["--allow-write".into(), path.into()]);
    protected.map_or(decision, |rule| Decision::deny(&rule, &Source::BuiltIn, grant))
}

/// The policy as a run would have it, without a trace in the state folder.
fn surveyed(config: Config) -> Result<(Config, Policy, Option<ProtectionPlan>), Error> {
    config.check_backend()?;
    let mut policy = config.resolve()?;
    let scope = survey::scope(&config, &policy, "");
    let found = scope.as_ref().map(ProtectionPlan::new).transpose().map_err(Error::guarding)?;
    if let Some((scope, found)) = scope.as_ref().zip(found.as_ref()) {
        survey::apply(&config, scope, found, &mut policy);
    }
    if !config.features().replaces_paths {
        policy.without_mounts(&config.host);
    }
    Ok((config, policy, found))
}

fn decide(config: Config, attempt: &Attempt) -> Result<Decision, Error> {
    let (config, policy, found) = surveyed(config)?;
    let Config { host, places, .. } = &config;
    let file = |access, path: &Path| {
        let path = places.to_fork(&places.user.expand(path, &places.current));
        let mut decision = decide_file(host, &policy, found.as_ref(), access, &path);
        places.respell_all(decision.grant.iter_mut().flatten());
        decision
    };
    Ok(match attempt {
        Attempt::Read(path) => file(Access::Read, path),
        Attempt::Write(path) => file(Access::Write, path),
        Attempt::Connect(path) if path.starts_with('/') => file(Access::Write, Path::new(path)),
        Attempt::Connect(to) => policy.decide_connect(&to.parse().map_err(Error::invalid)?),
        Attempt::Request(line) => policy.decide_request(line).map_err(Error::invalid)?,
        Attempt::Env(name) => policy.env.decide(host, name),
    })
}

impl Sandbox {
    /// The Seatbelt profile that a command would run under now on macOS. Any host can make it.
    ///
    /// A run has its own temporary folder, proxy port and terminal. Here they are the folder
    /// `scratch/RUN` of the state folder, port 1002 and none.
    #[doc(hidden)]
    pub fn seatbelt_profile(&self) -> Result<String, Error> {
        let (_, mut policy, _) = surveyed(Config::load(self)?.for_macos())?;
        let folders = &[policy.places.state.join("scratch/RUN")];
        policy.proxy_port = (!policy.network.grants().is_empty()).then_some(1002);
        Ok(seatbelt::profile(&policy, &ProfileContext { folders, ..ProfileContext::default() }))
    }

    /// Whether a command may do this, by which rule, and which grant would change that.
    pub fn explain(&self, attempt: &Attempt) -> Result<Decision, Error> {
        let mut decision = decide(Config::load(self)?, attempt)?;
        if decision.grant.is_some() && self.trust_would_allow(attempt).unwrap_or(false) {
            decision.rule += &format!("; {PROJECT_FILE} allows it once you run `stockade trust`");
        }
        Ok(decision)
    }

    fn trust_would_allow(&self, attempt: &Attempt) -> Result<bool, Error> {
        let mut config = Config::load(self)?;
        let Some(content) = config.project_file(&config.places.workspace)? else {
            return Ok(false);
        };
        let path = config.places.workspace.join(PROJECT_FILE);
        let whole = Settings::from_file(&path, &content).map_err(Error::invalid)?;
        let Some(layer) = config.layers.iter_mut().find(|it| it.source == whole.source) else {
            return Ok(false);
        };
        Ok(std::mem::replace(layer, whole) != *layer && decide(config, attempt)?.allowed)
    }

    /// Every rule that a command would run under now, with its source. Variables have no values.
    pub fn policy(&self) -> Result<PolicyListing, Error> {
        let (config, policy, _) = surveyed(Config::load(self)?)?;
        let source_of = |has: &dyn Fn(&Settings) -> bool| {
            latest(&config.layers, |layer| has(layer).then(|| layer.source.clone()))
                .unwrap_or_default()
        };
        let mut rules = vec![ListedRule::new(
            "mode",
            policy.mode,
            "",
            &source_of(&|layer| layer.mode.is_some()),
        )];
        rules.extend(policy.places.placement.path().map(|path| {
            let is_given = self.workspace_at.is_some().then_some(Source::Flag);
            let source = is_given.unwrap_or_else(|| source_of(&|it| it.workspace_at.is_some()));
            ListedRule::new("mount", path.display(), "where commands see the workspace", &source)
        }));
        let files = policy
            .files
            .rules()
            .filter(|(_, rule)| rule.kind.is_some() || rule.effect != Effect::Layered);
        rules.extend(files.map(|(path, rule)| {
            ListedRule::new(
                rule.effect.word(),
                policy.places.placement.to_own(path).display(),
                &rule.reason,
                &rule.source,
            )
        }));
        for layer in &config.layers {
            rules.extend(
                layer
                    .deny
                    .iter()
                    .map(|typed| ListedRule::new("deny", typed.display(), "", &layer.source)),
            );
        }
        let network = if policy.direct_network { "direct" } else { "private loopback" };
        rules.push(ListedRule::new(
            "network",
            network,
            "",
            &source_of(&|layer| layer.direct_network.is_some()),
        ));
        rules.extend(network::listed_rules(&policy, &config.layers));
        rules.extend(
            policy.env.iter().map(|(name, variable)| {
                ListedRule::new("env", name.display(), "", &variable.source)
            }),
        );
        type Shown = fn(&stockade_policy::Limits) -> Option<String>;
        let limits: [(&str, Shown); 7] = [
            ("timeout", |limits| Some(format!("{:?}", limits.timeout?))),
            ("memory, in bytes", |limits| Some(limits.memory?.to_string())),
            ("processes", |limits| Some(limits.processes?.to_string())),
            ("CPU time", |limits| Some(format!("{:?}", limits.cpu_time?))),
            ("CPUs", |limits| Some((limits.millicores? as f64 / 1000.0).to_string())),
            ("disk, in bytes", |limits| Some(limits.disk?.to_string())),
            ("output, in bytes", |limits| Some(limits.output?.to_string())),
        ];
        for (name, shown) in limits {
            let source = source_of(&|layer| shown(&layer.limits).is_some());
            rules.extend(
                shown(&policy.limits).map(|value| ListedRule::new("limit", value, name, &source)),
            );
        }
        let workspace = policy.places.origin().display().to_string();
        Ok(PolicyListing { workspace, mode: policy.mode, rules, warnings: policy.warnings })
    }
}

/// The JSON Schema of a policy file.
pub fn policy_schema() -> String {
    format!("{:#}", stockade_policy::policy_schema())
}

#[cfg(test)]
mod tests;
