//! Decides which of the surveyed files are hidden.

mod content;
mod dependencies;
mod own;

use std::collections::{BTreeMap, BTreeSet};
use std::os::unix::ffi::OsStrExt;
use std::path::{Path, PathBuf};

pub(crate) use dependencies::{is_installed, may_hold_installed};
pub use own::{Adoption, OwnSecrets};
use stockade_fs::{self as confined, FileKind, resolve};
use stockade_policy::secret_names::{Certainty, SecretName, is_template, secret_name};
use stockade_policy::within;

use crate::git::{Found, Tracked, Tracking};
use crate::state::{Memory, register};
use crate::survey::{Marks, Survey};
use crate::{Hidden, Kind, Protection, Scope};

/// What a name says about the file at `path`.
pub(crate) fn name_of(path: &Path) -> Option<SecretName> {
    secret_name(path.file_name()?.as_bytes())
}

pub(crate) fn rule(name: SecretName) -> String {
    format!("secret name {}", name.pattern)
}

/// The sockets, the denied paths and the folders that could not be searched.
pub(crate) fn unconditional(scope: &Scope, survey: &Survey) -> Vec<Protection> {
    let mut found = Vec::new();
    let granted = scope.grants.iter().map(|grant| grant.path.clone());
    for path in survey.marked(Marks::DENIED).map(|(path, _)| path).chain(granted) {
        let mut above = path.ancestors().take_while(|above| !within(&scope.workspace, above));
        let Some(rule) = above.find_map(|above| survey.deny().rule(above)) else { continue };
        let route = resolve(&path);
        let is_reachable = route.links.is_empty() || survey.area().contains(&route.end);
        if is_reachable && confined::status(&route.end).is_ok() {
            let links = route.links.into_iter().filter(|link| survey.area().contains(link));
            found.extend(links.map(|link| Protection::new(link, Kind::Pinned, &rule)));
            found.push(Protection::new(route.end, Kind::Hidden(Hidden::Denied), rule));
        }
    }
    for (path, entry) in survey.marked(Marks::SOCKET | Marks::LOCKED | Marks::TOO_DEEP) {
        if entry.marks.any(Marks::SOCKET) {
            found.push(Protection::new(path, Kind::Socket, "a socket of the host"));
        } else if !scope.grants.iter().any(|grant| grant.path == path && grant.writable) {
            let rule = "a folder that can't be searched for secrets";
            found.extend(pin_parent(&path, survey, rule));
            found.push(Protection::new(path, Kind::Hidden(Hidden::Unsurveyed), rule));
        }
    }
    found
}

/// The built-in secrets. `memory` gains the new ones, and loses the paths at which no file is left.
/// Also says whether every file that it knew of was seen.
pub(crate) fn hidden(
    scope: &Scope,
    survey: &Survey,
    repositories: &Found,
    tracking: &mut Tracking,
    memory: &mut Memory,
) -> (Vec<Protection>, bool) {
    let area = survey.area();
    let known = memory.hidden.iter().filter(|(path, _)| area.contains(path));
    let mut unseen: BTreeSet<_> = known.map(|(_, identity)| *identity).collect();
    let mut candidates: BTreeMap<PathBuf, Option<SecretName>> = memory
        .hidden
        .keys()
        .filter(|path| area.contains(path))
        .map(|path| (path.clone(), name_of(path)))
        .collect();
    for (path, _) in survey.marked(Marks::SECRET) {
        let name = name_of(&path);
        if !confined::status(&path).is_ok_and(|status| status.kind == FileKind::Symlink) {
            candidates.insert(path, name);
            continue;
        }
        let target = resolve(&path).end;
        let is_template = target.file_name().is_some_and(|name| is_template(name.as_bytes()));
        if area.contains(&target) && !is_template && !is_installed(&path, area) {
            candidates.entry(target).or_insert(name);
        }
    }
    let exempt: BTreeSet<_> = scope.exempt.iter().collect();
    let mut found = Vec::new();
    for (path, name) in candidates {
        let status = confined::status(&path);
        let Some(status) = status
            .as_ref()
            .ok()
            .filter(|status| matches!(status.kind, FileKind::File | FileKind::Other))
        else {
            if status.map_or_else(|error| confined::is_absent(&error), |_| true) {
                memory.hidden.remove(&path);
            }
            continue;
        };
        unseen.remove(&status.identity);
        memory.hidden.entry(path.clone()).and_modify(|identity| *identity = status.identity);
        let known =
            memory.hidden.contains_key(&path) || memory.identities.contains(&status.identity);
        let certainty = name.map_or(Certainty::Always, |name| name.certainty);
        let is_ordinary = || {
            is_installed(&path, area)
                || repositories.is_ref(&path)
                || !content::confirms(&path, certainty)
        };
        if exempt.contains(&status.identity)
            || (!known && is_ordinary() && !register::has(scope, &status.identity))
        {
            continue;
        }
        let why = match tracking.state(&path) {
            Tracked::Unchanged => continue,
            Tracked::Edited => Hidden::TrackedEdit,
            Tracked::No => Hidden::Secret,
        };
        memory.identities.insert(status.identity);
        memory.hidden.insert(path.clone(), status.identity);
        let rule = name.map_or_else(|| "the target of a symlink with a secret's name".into(), rule);
        if name_of(&path).is_none() {
            // The survey finds secrets by name, so it would lose this one if its folder moved.
            found.extend(pin_parent(&path, survey, &rule));
        }
        let grants = || scope.grants.iter().filter(|grant| grant.path == path);
        match grants().map(|grant| grant.writable).max() {
            None => found.push(Protection {
                inode: Some(status.identity.inode),
                ..Protection::new(path, Kind::Hidden(why), rule)
            }),
            Some(false) => found.push(Protection::new(path, Kind::ReadOnly, rule)),
            Some(true) => {}
        }
    }
    (found, unseen.is_empty())
}

fn pin_parent(path: &Path, survey: &Survey, rule: &str) -> Option<Protection> {
    let parent = path.parent().filter(|parent| survey.area().contains(parent))?;
    Some(Protection::new(parent, Kind::Pinned, rule))
}

/// Whether the file at `path` is a secret that git doesn't hold, judged with no survey.
pub fn is_secret_by_name(path: &Path) -> bool {
    name_of(path).is_some_and(|name| content::confirms(path, name.certainty)) && {
        let work_tree = path.parent().and_then(crate::work_tree_of);
        Tracking::new(work_tree.into_iter().collect()).state(path) != Tracked::Unchanged
    }
}

/// Whether the name alone could make the file at `path` a secret.
pub fn has_secret_name(path: &Path) -> bool {
    name_of(path).is_some()
}

/// Whether the git config at `path` holds a password or a token.
pub fn has_credentials(path: &Path) -> bool {
    crate::git::config::Config::read(path).is_some_and(|config| config.has_credentials())
}
