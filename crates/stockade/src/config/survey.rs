//! Asks the guard what must be hidden or protected, and adds its answer to the policy.

use std::path::{Path, PathBuf};
use std::sync::Arc;

use stockade_guard::{
    self as guard, GrantedPath, Guard, Hidden, OwnSecrets, Protection, Scope, SessionWatch,
    UserGitConfig,
};
use stockade_history::Secrets;
use stockade_jail::Features;
use stockade_policy::files::{Effect, GIT_FOLDER, Rule, system};
use stockade_policy::{Base, Host, Kind, Located, Mode, Policy, within};

use super::Config;
use crate::Error;
use crate::state::WorkspaceState;

/// Surveys what a run can reach, and adds the findings to its policy. `own` stay usable.
pub fn guard(
    config: &Config,
    policy: &mut Policy,
    run: &str,
    (own, session): (OwnSecrets, Option<&Arc<SessionWatch>>),
) -> Result<Option<(Scope, Guard)>, Error> {
    let Some(scope) = scope(config, policy, run) else { return Ok(None) };
    let scope = Scope { own, ..scope };
    let guard = Guard::prepare_in(&scope, session).map_err(Error::guarding)?;
    apply(config, &scope, guard.plan(), policy);
    // The survey may have added a git folder.
    policy.files.check_placement().map_err(Error::invalid)?;
    super::aliased_grants::check(config, &policy.files)?;
    Ok(Some((scope, guard)))
}

/// What the survey must cover, or `None` if nothing is to be hidden.
pub fn scope(config: &Config, policy: &Policy, run: &str) -> Option<Scope> {
    let (files, places) = (&policy.files, &policy.places);
    let is_open = policy.mode == Mode::FullAccess;
    if is_open && files.deny_globs.is_empty() {
        return None;
    }
    let granted = files.grants.iter().map(|grant| GrantedPath {
        path: grant.path.clone(),
        writable: grant.rule.effect == Effect::Write && !is_open,
    });
    // A glob may reach into a folder that is shown without a grant.
    let searched = files
        .deny_folders
        .iter()
        .filter(|folder| files.shows_host(folder) && !is_granted(policy, folder));
    let closed = files.rules().filter(|(_, rule)| {
        matches!(rule.effect, Effect::Secret | Effect::Denied | Effect::Layered | Effect::Temporary)
            && rule.kind == Some(Kind::Folder)
    });
    let system = system::FOLDERS.iter().chain(&["/proc", "/dev"]).map(PathBuf::from);
    // A new git remote may not lead into a skipped folder, so the list has no more than it must.
    let is_in_the_way = |path: &PathBuf| {
        *path == places.state
            || is_granted(policy, path)
            || files.deny_folders.iter().any(|folder| within(path, folder))
    };
    // A mounted fork covers the real tree.
    let covered = places.fork.iter().filter(|fork| fork.is_mounted).flat_map(|it| it.trees.clone());
    let policy_files =
        config.protected.iter().map(|path| (places.to_fork(path), "Stockade's policy".into()));
    let unmade = files.rules().filter(|(_, rule)| {
        matches!(rule.effect, Effect::Denied | Effect::Protected) && rule.kind.is_none()
    });
    Some(Scope {
        workspace: places.workspace.clone(),
        placement: places.placement.without_fork(),
        fork: places.fork.clone(),
        writable: policy.mode == Mode::WorkspaceWrite,
        has_broker: config.features().has_broker,
        grants: granted
            .chain(searched.map(|path| GrantedPath { path: path.clone(), writable: false }))
            .collect(),
        skip: closed
            .map(|(path, _)| path.to_owned())
            .chain(system)
            .chain(covered)
            .filter(is_in_the_way)
            .collect(),
        deny: files.deny_globs.clone(),
        read_only: files.read_only_globs.clone(),
        protected: policy_files
            .chain(unmade.map(|(path, rule)| (path.to_owned(), rule.reason.to_string())))
            .collect(),
        program_folders: files.program_folders.clone(),
        own: Default::default(),
        gives_no_secret: config.agent.is_none() && policy.gives_no_secret(),
        is_open,
        placeholders: policy
            .network
            .secrets()
            .iter()
            .filter_map(|secret| {
                Some((
                    secret.variable.clone(),
                    policy.env.get(&secret.variable)?.value.to_str()?.into(),
                ))
            })
            .collect(),
        home: places.user.homes.first().cloned(),
        git: user_git_config(config),
        state: WorkspaceState::of_files(places),
        shared_state: places.state.clone(),
        run: run.into(),
    })
}

fn is_granted(policy: &Policy, path: &Path) -> bool {
    within(path, &policy.places.workspace)
        || policy.files.grants.iter().any(|grant| within(path, &grant.path))
}

fn user_git_config(config @ Config { host, places, .. }: &Config) -> UserGitConfig {
    let folder = places.user.folder(host, Base::Config);
    let mut files = Vec::from_iter(system::git_configs(host.platform).iter().map(PathBuf::from));
    files.extend([folder.join("git/config"), places.user.home.join(".gitconfig")]);
    files.extend(host.path_variable("GIT_CONFIG_GLOBAL").map(Path::to_owned));
    let mut git = guard::user_git_config(
        &files,
        Some(&places.user.home),
        Some(&folder),
        config.features().replaces_paths,
    );
    let (home, workspace) = (&places.user.home, &places.workspace);
    let copy = places.fork.as_ref().filter(|fork| !fork.is_mounted).map(|it| it.to_fork(workspace));
    if let Some(shown) = places.placement.path().or(copy.as_deref()) {
        git.follow_placement(home, workspace, shown);
    }
    if !config.features().has_real_home {
        git.follow_substitute_home(home);
    }
    git
}

/// What a protection does to its path, with [`Effect::Write`] for a pin.
pub fn effect_of(protection: &Protection) -> Effect {
    match &protection.kind {
        guard::Kind::Hidden(Hidden::Denied) => Effect::Denied,
        guard::Kind::Hidden(_) | guard::Kind::Socket => Effect::Secret,
        guard::Kind::ReadOnly => Effect::Protected,
        guard::Kind::Pinned => Effect::Write,
        guard::Kind::PrivateCopy { content } => Effect::PrivateCopy(content[..].into()),
        guard::Kind::Redacted { content } => Effect::Generated(content[..].into()),
    }
}

/// Adds what the survey found.
pub fn apply(config: &Config, scope: &Scope, found: &guard::ProtectionPlan, policy: &mut Policy) {
    let (host, features) = (&config.host, config.features());
    if policy.mode != Mode::FullAccess {
        open_git(host, &scope.git, found, policy);
    }
    for protection in found.protections() {
        if is_wanted(policy, features, protection) {
            protect(host, protection, policy);
        }
    }
}

/// Whether a protection applies under this policy.
pub fn is_wanted(
    policy: &Policy,
    features: Features,
    Protection { path, kind, .. }: &Protection,
) -> bool {
    match kind {
        guard::Kind::Hidden(Hidden::Denied) => true,
        // A mask would also stop a command from replacing a stale socket of its own.
        guard::Kind::Socket => {
            !features.refuses_host_sockets && !policy.files.is_granted(path, false)
        }
        _ => policy.mode != Mode::FullAccess && !is_only_searched(policy, path),
    }
}

/// Whether the survey came here only to match the user's globs.
fn is_only_searched(policy: &Policy, path: &Path) -> bool {
    !is_granted(policy, path)
        && !policy.files.program_folders.iter().any(|folder| within(path, folder))
        && policy.files.deny_folders.iter().any(|folder| within(path, folder))
        && policy.files.effect_at(path) != Some(&Effect::Write)
}

pub fn protect(host: &dyn Host, protection: &Protection, policy: &mut Policy) {
    let (files, path) = (&mut policy.files, &protection.path);
    files.inodes.extend(protection.inode.map(|inode| (path.clone(), inode)));
    let is_closed = matches!(files.effect_at(path), Some(Effect::Secret | Effect::Denied));
    files
        .redacted
        .extend(protection.copy.clone().filter(|_| !is_closed).map(|copy| (path.clone(), copy)));
    // If it has gone, the mount fails and the survey is made again.
    let kind = host.kind(path).unwrap_or(Kind::File);
    let mut rule = Rule::built_in(effect_of(protection), Some(kind), protection.rule.clone());
    if protection.kind == guard::Kind::Hidden(Hidden::TrackedEdit) {
        *rule.reason.to_mut() +=
            "; git tracks it and can't read your edit, which stops `git add` and `git stash`";
    }
    // The folder of a secret may move: the mask moves with it.
    if rule.effect != Effect::Secret {
        files.pin_parents(path);
    }
    match (files.effect_at(path), &rule.effect) {
        (Some(Effect::Write), Effect::Write)
            if files.rule_for(path).is_some_and(|(at, _)| at != path) =>
        {
            files.pins.insert(path.clone(), kind);
        }
        (_, Effect::Write) => {}
        (_, Effect::Denied) | (Some(Effect::Write), _) => files.insert(path, rule),
        (Some(Effect::Read | Effect::Protected), Effect::Secret | Effect::PrivateCopy(_)) => {
            files.insert(path, rule)
        }
        (Some(Effect::Secret), _)
        | (_, Effect::Secret | Effect::Protected | Effect::PrivateCopy(_)) => {}
        _ => files.show(Located { kind: rule.kind, ..host.locate(path) }, rule),
    }
}

/// Gives git its folders, the user's settings, and a list of the hidden files to pass over.
fn open_git(
    host: &dyn Host,
    user: &UserGitConfig,
    found: &guard::ProtectionPlan,
    policy: &mut Policy,
) {
    for GrantedPath { path, writable } in found.git_folders() {
        let effect = if *writable { Effect::Write } else { Effect::Read };
        policy
            .files
            .show(host.locate(path), Rule::built_in(effect, Some(Kind::Folder), GIT_FOLDER));
    }
    for (path, content) in &user.files {
        policy.files.show_scrubbed(
            host,
            host.locate(path),
            content.clone(),
            "git settings without credentials",
        );
    }
    for path in &user.paths {
        policy.add_readable(host, path, "git settings");
    }
    if let Some(excludes) = found.git_excludes() {
        let path = Path::new(system::GENERATED).join("git-excludes");
        let count =
            policy.env.get("GIT_CONFIG_COUNT").and_then(|count| count.value.to_str()?.parse().ok());
        let count: u16 = count.unwrap_or(0);
        policy.env.set(format!("GIT_CONFIG_KEY_{count}"), "core.excludesFile");
        policy.env.set(format!("GIT_CONFIG_VALUE_{count}"), &path);
        policy.env.set("GIT_CONFIG_COUNT", (u32::from(count) + 1).to_string());
        policy.files.generate(
            host.locate(&path),
            excludes.to_vec(),
            "hidden files, for git to ignore",
        );
    }
}

/// What must not be stored of the files under `roots`.
pub fn secrets(policy: &Policy, roots: &[PathBuf], guard: Option<&Guard>) -> Secrets {
    let hidden = policy.files.rules().filter(|(path, rule)| {
        matches!(rule.effect, Effect::Secret | Effect::Denied | Effect::Generated(_))
            && roots.iter().any(|root| within(path, root))
    });
    let secrets =
        Secrets::new(hidden.map(|(path, _)| path.into()), policy.files.deny_globs.clone());
    match guard.filter(|_| policy.mode != Mode::FullAccess) {
        Some(guard) => secrets.surveyed(guard.revealed(), guard.kept()),
        None => secrets,
    }
}
