//! Protects the repositories that a run begins with.

use std::collections::BTreeSet;
use std::io::ErrorKind;
use std::path::{Path, PathBuf};

use stockade_policy::git_keys::SHARED_SECTIONS;
use stockade_policy::within;

use super::hold::Planner;
use super::outside::Outside;
use crate::confined::{self, FileKind, resolve};
use crate::git::config::{self, Config, Flaw, MAX_INCLUDE_DEPTH};
use crate::git::{Found, Tracked, common_folder, common_of, pointer_route};
use crate::obeyed::{self, Obeyed};
use crate::secrets::is_installed;
use crate::state::Memory;
use crate::sweep::repository::{self, CONFIG, GUARDED, LINK, POINTER, REMOTES};
use crate::sweep::{Moment, pending};
use crate::{Error, Kind, Protection};

/// Bounds what one repository's includes can make a run read and mount.
const MOST_INCLUDES: usize = 100;

impl Planner<'_> {
    pub fn repositories(&mut self, found: &mut Found, memory: &mut Memory, outside: &Outside) {
        let remembered = memory
            .credentials
            .iter()
            .filter(|folder| self.area.contains(folder) && folder.is_dir());
        found
            .git_folders
            .extend(remembered.chain(outside.folders.iter().map(|grant| &grant.path)).cloned());
        let users: Vec<_> =
            found.git_folders.iter().filter(|folder| !self.is_commands(folder, memory)).collect();
        for folder in users {
            self.git_folder(folder, memory, &mut BTreeSet::new());
        }
        for link in &found.links {
            self.hold_link(link.clone());
        }
        for pointer in &found.pointers {
            self.pointer(pointer);
        }
        if let Some(pointer) = outside.enclosing.as_ref().map(|tree| tree.join(".git"))
            && let Ok(content) = confined::read(&pointer, 4096)
        {
            self.protections.push(Protection::new(pointer, Kind::Redacted { content }, POINTER));
        }
    }

    /// Whether a command made this repository, and it still holds nothing of the user's. It gets no
    /// mounts, so that a later command can remove it, and is checked as a new one after every run.
    fn is_commands(&self, folder: &Path, memory: &Memory) -> bool {
        let made =
            || confined::status(folder).is_ok_and(|status| memory.made.contains(&status.identity));
        folder != self.scope.workspace.join(".git")
            && self.baseline.area.contains(folder)
            && ((!memory.made.is_empty() && made()) || is_installed(folder, &self.baseline.area))
            && !Config::read(&folder.join("config")).is_some_and(|config| config.has_credentials())
            && repository::inspect(folder, &self.baseline, Moment::End).is_empty()
    }

    fn git_folder(&mut self, folder: &Path, memory: &mut Memory, done: &mut BTreeSet<PathBuf>) {
        if !done.insert(folder.into()) || done.len() > MOST_INCLUDES {
            return;
        }
        let is_writable = self.baseline.area.contains(folder);
        let is_vouched = self
            .live
            .iter()
            .all(|live| !live.area.contains(folder) || live.git_folders.contains(folder));
        if is_writable && is_vouched {
            self.baseline.git_folders.insert(folder.into());
            self.protections.push(Protection::new(folder, Kind::Pinned, "a git folder"));
        }
        let mut parts = Vec::new();
        for (name, kind) in confined::list(folder).unwrap_or_default() {
            let rule = GUARDED.iter().find(|(guarded, _)| name == *guarded).map(|(_, rule)| *rule);
            let path = folder.join(&name);
            match rule.or((name == "gitdir").then_some(POINTER)) {
                Some(CONFIG) => {
                    memory.credentials.extend(self.config(&path, folder).then(|| folder.into()))
                }
                Some(REMOTES) if confined::list(&path).is_ok_and(|entries| entries.is_empty()) => {}
                Some(rule) => parts.push(Obeyed::new(path, rule, folder)),
                None if kind == FileKind::Symlink => {
                    self.hold_link(path);
                }
                None if is_writable && pending::FOLDERS.iter().any(|pending| name == *pending) => {
                    let vouched = |it: &(PathBuf, _)| {
                        self.live
                            .iter()
                            .all(|live| !live.is_open(&it.0) || live.pending.contains(it))
                    };
                    self.baseline
                        .pending
                        .extend(pending::instructions(&path).into_iter().filter(vouched));
                }
                None => {}
            }
        }
        let is_linked = parts.iter().any(|part| part.path.ends_with("commondir"));
        obeyed::walk(parts, self);
        if let Some(route) = common_folder(folder).filter(|_| is_linked && is_vouched) {
            self.pin_route(&route, POINTER);
            if self.area.contains(&route.end) && !self.baseline.git_folders.contains(&route.end) {
                self.git_folder(&route.end, memory, done);
            }
        }
    }

    fn hold_link(&mut self, link: PathBuf) {
        self.hold(&Obeyed::new(link.clone(), LINK, &link), FileKind::Symlink);
    }

    fn pointer(&mut self, pointer: &Path) {
        let route = pointer_route(pointer).unwrap_or_default();
        let is_users = self.baseline.git_folders.contains(&route.end)
            || pointer.parent() == Some(&self.scope.workspace);
        let is_commands =
            !is_users && repository::inspect_pointer(pointer, &self.baseline).is_none();
        if is_commands || !self.baseline.is_new(pointer) {
            return;
        }
        obeyed::walk(vec![Obeyed::new(pointer.into(), POINTER, &route.end)], self);
        self.pin_route(&route, POINTER);
    }

    /// Protects one of a git folder's own config files. Says whether it holds a credential.
    fn config(&mut self, path: &Path, folder: &Path) -> bool {
        let route = resolve(path);
        if self.live.iter().any(|live| live.is_new(path)) {
            return false;
        }
        let own = Config::read(&route.end).filter(|_| route.links.is_empty());
        let Some(config) = own.filter(|_| self.baseline.is_new(path) && !self.tracking.lists(path))
        else {
            return self.included(path, folder, 0, &mut BTreeSet::new());
        };
        let has_credentials = config.has_credentials();
        let content =
            if has_credentials { config.redacted(|_| true) } else { config.text().to_vec() };
        self.mount(path, Kind::PrivateCopy { content }, CONFIG);
        self.follow(&config, path, folder, 0, &mut BTreeSet::new());
        has_credentials
    }

    /// Protects a config file that the command only reads. Says whether it holds a credential.
    fn included(
        &mut self,
        path: &Path,
        folder: &Path,
        depth: usize,
        seen: &mut BTreeSet<PathBuf>,
    ) -> bool {
        let end = resolve(path).end;
        if depth > MAX_INCLUDE_DEPTH || !seen.insert(end.clone()) {
            return false;
        }
        if seen.len() > MOST_INCLUDES {
            let config = folder.join("config");
            if !self.scope.grants.iter().any(|grant| grant.path == config) {
                self.refusal = Some(Error::Includes(config, MOST_INCLUDES));
            }
            return false;
        }
        self.baseline.named.push(Obeyed::new(path.into(), CONFIG, folder));
        let is_granted = self.scope.grants.iter().any(|grant| grant.path == end);
        let Some(config) = Config::read(&end) else {
            // A committed repository, such as a test's, is as trusted as the source around it.
            let is_committed =
                depth == 0 && end == path && self.tracking.state(path) == Tracked::Unchanged;
            return !is_granted && !is_committed && self.flawed(end);
        };
        let is_users_own = self.scope.git.sources.contains(&end);
        let content = if self.area.contains(&end) {
            (config.has_credentials() && self.tracking.state(&end) != Tracked::Unchanged)
                .then(|| config.redacted(|_| true))
        } else if self.scope.skip.iter().any(|skip| within(&end, skip)) {
            return false;
        } else {
            Some(config.redacted(|key| SHARED_SECTIONS.contains(&&*key.section)))
        };
        if let Some(content) = content.filter(|_| !is_granted && !is_users_own) {
            self.protections.push(Protection::new(end, Kind::Redacted { content }, CONFIG));
        }
        self.follow(&config, path, folder, depth, seen);
        config.has_credentials()
    }

    /// Deals with a config file that could not be parsed. Says whether it may hold a credential.
    fn flawed(&mut self, path: PathBuf) -> bool {
        let text = match confined::read(&path, config::LIMIT) {
            Ok(text) if Config::try_parse(text.clone()).err() == Some(Flaw::Invalid) => text,
            Err(error) if error.kind() != ErrorKind::FileTooLarge => return false,
            // Its credentials, includes and hooks folder can't be found, and git may use them all.
            _ => {
                self.refusal = Some(Error::Doubtful(path));
                return false;
            }
        };
        let is_masked = self.area.contains(&path) && config::may_hold_credentials(&text);
        let mask = Protection::new(path, Kind::Redacted { content: Vec::new() }, CONFIG);
        self.protections.extend(is_masked.then_some(mask));
        is_masked
    }

    /// Protects what a config file names: its includes, under any condition, and its hooks folder.
    fn follow(
        &mut self,
        config: &Config,
        path: &Path,
        folder: &Path,
        depth: usize,
        seen: &mut BTreeSet<PathBuf>,
    ) {
        let common = common_of(folder);
        self.baseline.with_url.extend(config.with_url().map(|it| (Some(common.clone()), it)));
        for setting in &config.settings {
            let is_hooks = setting.key.is("core", "hookspath");
            let named = (is_hooks || setting.key.is_include())
                .then(|| setting.path(self.scope.home.as_deref()));
            match named.flatten() {
                Some(named) if !is_hooks => drop(self.included(
                    &path.with_file_name("").join(named),
                    folder,
                    depth + 1,
                    seen,
                )),
                Some(named) if named.is_absolute() => {
                    self.baseline.named.extend(Obeyed::hooks(named, &self.scope.workspace))
                }
                Some(named) => {
                    self.baseline.relative_hooks.push((
                        Some(common.clone()),
                        named.components().filter(|it| it.as_os_str() != ".").collect(),
                    ));
                }
                None => {}
            }
        }
    }
}
