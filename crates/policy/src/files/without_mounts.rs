//! The rules where nothing can be put in a path's place, as under Seatbelt.

use std::ffi::OsString;
use std::path::{Path, PathBuf};

use super::{Effect, Files, Rule, system};
use crate::builtin::toolchains::MACOS_CACHE_FOLDER;
use crate::decision::{Source, shell_words};
use crate::environment::Environment;
use crate::host::{Host, Kind, User, within};

/// What the login shells of sh, bash and zsh read in the home folder.
const LOGIN_SCRIPTS: &[&str] = &[".profile", ".zprofile"];

/// What a command would have found in its private folders. It can still be given them elsewhere.
#[derive(Clone, Debug, Default)]
pub struct Placeholders {
    /// Folders come before what is in them.
    pub paths: Vec<(PathBuf, Effect)>,
    /// The host's symlinks there, and the real path that each leads to.
    pub links: Vec<(PathBuf, PathBuf)>,
    /// The variables that name a path there which is not the host's own, with that real path.
    pub variables: Vec<(OsString, PathBuf)>,
    /// The caches that the host has.
    pub caches: Vec<PathBuf>,
    /// More rules, for what Stockade keeps for the command in the state folder.
    pub state_rules: Vec<(PathBuf, Effect)>,
}

impl Files {
    pub(crate) fn without_mounts(&mut self, host: &dyn Host, user: &User, env: &Environment) {
        let mut placeholders = self.find_placeholders(host);
        let caches = user.homes.first().map(|home| home.join(MACOS_CACHE_FOLDER));
        if let Some(caches) = caches.filter(|path| self.holds_only_caches(path)) {
            let paths = &mut placeholders.paths;
            let first_inside = paths.iter().position(|(path, _)| within(path, &caches));
            paths.insert(first_inside.unwrap_or(paths.len()), (caches, Effect::Layered));
        }
        for (name, variable) in env.iter().filter(|(_, it)| Path::new(&it.value).is_absolute()) {
            let real = host.locate(variable.value.as_ref()).real;
            let deepest = placeholders.paths.iter().rfind(|(path, _)| within(&real, path));
            let is_ours = |effect: &Effect| {
                *effect == Effect::Layered || !effect.shows_host() && *effect != Effect::Socket
            };
            let is_generated = within(&real, Path::new(system::GENERATED));
            // A list such as PATH is no path.
            if (is_generated || deepest.is_some_and(|(_, effect)| is_ours(effect)))
                && !variable.value.as_encoded_bytes().contains(&b':')
            {
                placeholders.variables.push((name.into(), real));
            }
        }
        self.placeholders = placeholders;
        self.reduce_to_host_files(host);
    }

    /// Puts one of Stockade's own folders first on the `PATH`. Call it once there are no mounts.
    pub fn add_programs(&mut self, folder: &Path, env: &mut Environment) {
        let mut path = OsString::from(folder);
        path.extend(env.get("PATH").iter().flat_map(|it| [":".as_ref(), &*it.value]));
        env.set("PATH", path);
        self.placeholders.state_rules.push((folder.into(), Effect::Read));

        // Agents start login shells, whose system settings move `/usr/bin` to the front.
        let Some(folder) = folder.to_str() else { return };
        let line = format!("PATH={}:$PATH\n", shell_words([folder].into_iter()));
        for script in LOGIN_SCRIPTS.iter().map(|name| self.home.join(name)) {
            if self.effect_at(&script) == Some(&Effect::Discarded) {
                self.placeholders.paths.push((script, Effect::Generated(line.as_bytes().into())));
            }
        }
    }

    fn holds_only_caches(&self, folder: &Path) -> bool {
        let is_cache = |rule: &Rule| {
            rule.source == Source::BuiltIn
                && matches!(rule.effect, Effect::Layered | Effect::Temporary)
        };
        self.effect_at(folder) == Some(&Effect::Discarded)
            && self.rules().all(|(path, rule)| !within(path, folder) || is_cache(rule))
    }

    fn reduce_to_host_files(&mut self, host: &dyn Host) {
        let mut hidden = Vec::new();
        for (path, rule) in &mut self.rules {
            let path = Path::new(path);
            rule.effect = match &rule.effect {
                Effect::Layered => Effect::Read,
                Effect::Generated(copy) | Effect::PrivateCopy(copy) => {
                    let is_same = host.read(path).is_some_and(|content| content == **copy);
                    let why = if is_same { "can't be changed" } else { "has no copy" };
                    rule.reason = format!("{}, which {why} on macOS", rule.reason).into();
                    if is_same { Effect::Protected } else { Effect::Secret }
                }
                Effect::Temporary | Effect::Kept(_) => Effect::Secret,
                other => other.clone(),
            };
            hidden.extend((rule.effect == Effect::Secret).then(|| path.to_owned()));
        }
        // A mount moves with its folder, and a rule doesn't.
        hidden.iter().for_each(|path| self.pin_parents(path));
    }

    fn find_placeholders(&self, host: &dyn Host) -> Placeholders {
        let is_private = |effect: &Effect| matches!(effect, Effect::Discarded | Effect::Temporary);
        let is_in_private = |path: &Path| {
            within(path, Path::new(system::GENERATED))
                || path.parent().and_then(|parent| self.effect_at(parent)).is_some_and(is_private)
        };
        let paths = self.rules().filter(|(path, rule)| match rule.effect {
            Effect::Secret | Effect::Denied => false,
            ref effect => is_private(effect) || is_in_private(path),
        });
        let links = self.links.keys().filter(|link| is_in_private(link));
        let effect = |path, rule: &Rule| match self.kept_cache_folder() == Some(path) {
            true => Effect::Layered,
            false => rule.effect.clone(),
        };
        let is_warm =
            |rule: &Rule| rule.effect == Effect::Layered && rule.kind == Some(Kind::Folder);
        let caches = self.rules().filter(|(_, rule)| is_warm(rule));
        Placeholders {
            paths: paths.map(|(path, rule)| (path.into(), effect(path, rule))).collect(),
            links: links.map(|link| (link.clone(), host.locate(link).real)).collect(),
            caches: caches.map(|(path, _)| path.into()).collect(),
            ..Placeholders::default()
        }
    }
}
