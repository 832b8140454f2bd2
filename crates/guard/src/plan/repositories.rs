//! Protects the repositories that a run begins with.

use std::collections::BTreeSet;
use std::io::ErrorKind;
use std::path::{Path, PathBuf};

use stockade_fs::{FileKind, Identity, Route, resolve, resolve_from};
use stockade_policy::git_keys::SHARED_SECTIONS;
use stockade_policy::within;

use super::external::ExternalRepository;
use super::planner::Planner;
use crate::area::is_installed;
use crate::git::config::{self, Config, ConfigFlaw, MAX_INCLUDE_DEPTH};
use crate::git::{Tracked, common_folder, common_of, linked_pointer, pointer_route};
use crate::protected::{CONFIG, Class, GitPart, LINK, POINTER, ProtectedPath, git_files};
use crate::state::KnownFiles;
use crate::survey::Repositories;
use crate::{Error, Kind, Protection};

/// Bounds what one repository's includes can make a run read and mount.
const MAX_INCLUDES: usize = 100;
const OTHER_TREE: &str = "another work tree of this repository";

impl Planner<'_> {
    pub fn repositories(
        &mut self,
        found: &mut Repositories,
        known_files: &mut KnownFiles,
        external: &ExternalRepository,
    ) {
        let is_there = |folder: &&PathBuf| self.area.contains(folder) && folder.is_dir();
        let remembered = known_files.credentials.iter().filter(is_there);
        found
            .git_folders
            .extend(remembered.chain(external.folders.iter().map(|grant| &grant.path)).cloned());
        for folder in &found.git_folders {
            match self.made_by_command(folder, known_files) {
                Some(identity) => drop(self.protected.commands.insert(identity)),
                None => self.git_folder(folder, known_files, &mut BTreeSet::new()),
            }
        }
        for link in &found.links {
            self.mount_if_unbrokered(link, Kind::Pinned, LINK);
        }
        for pointer in &found.pointers {
            self.pointer(pointer);
        }
        if let Some(pointer) = external.enclosing.as_ref().map(|tree| tree.join(".git"))
            && let Ok(content) = stockade_fs::read(&pointer, 4096)
        {
            self.protections.push(Protection::new(pointer, Kind::Redacted { content }, POINTER));
        }
    }

    /// Its identity, if a command made this repository and it still holds nothing of the user's. It
    /// gets no mounts, so that a later command can remove it.
    fn made_by_command(&self, folder: &Path, known_files: &KnownFiles) -> Option<Identity> {
        let (identity, area) = (stockade_fs::identity(folder).ok()?, &self.protected.area);
        let is_commands = folder != self.scope.workspace.join(".git")
            && area.contains(folder)
            && (known_files.made.contains(&identity) || is_installed(folder, area))
            && !Config::read(&folder.join("config")).is_some_and(|config| config.has_credentials())
            && git_files::unsafe_files(&self.protected, folder).is_empty();
        is_commands.then_some(identity)
    }

    fn git_folder(
        &mut self,
        folder: &Path,
        known_files: &mut KnownFiles,
        done: &mut BTreeSet<PathBuf>,
    ) {
        if !done.insert(folder.into()) || done.len() > MAX_INCLUDES {
            return;
        }
        let common = common_folder(folder);
        if self.protected.area.contains(folder) {
            self.protected.git_folders.insert(folder.into());
            // A linked work tree's can go with the work tree.
            if common.is_none() || !self.scope.has_broker {
                self.protections.push(Protection::new(folder, Kind::Pinned, "a git folder"));
            }
        }
        let mut parts = Vec::new();
        for (name, kind) in stockade_fs::list(folder).unwrap_or_default() {
            let path = folder.join(&name);
            match name.to_str().unwrap_or_default() {
                "config" | "config.worktree" => {
                    let has_credentials = self.config(&path, folder, common.is_some());
                    known_files.credentials.extend(has_credentials.then(|| folder.into()));
                }
                "hooks" => parts.push(ProtectedPath::new(path, GitPart::Hooks.rule(), folder)),
                "commondir" | "gitdir" if self.is_open(&path) => {
                    self.mount_if_unbrokered(&path, Kind::ReadOnly, POINTER)
                }
                _ if kind == FileKind::Symlink && self.is_open(&path) => {
                    self.mount_if_unbrokered(&path, Kind::Pinned, LINK)
                }
                _ => {}
            }
        }
        self.walk(parts);
        let Some(route) = common else { return };
        self.pin_route(&route, POINTER);
        self.show_sibling(folder);
        if self.area.contains(&route.end) && !self.protected.git_folders.contains(&route.end) {
            self.git_folder(&route.end, known_files, done);
        }
    }

    /// Git takes a work tree whose `.git` it can't find for deleted, and prunes its index and `HEAD`.
    /// The stand-in is no pointer, or git would take each of the tree's files for deleted instead.
    fn show_sibling(&mut self, git_folder: &Path) {
        if let Some(pointer) = linked_pointer(git_folder).filter(|it| !self.area.contains(it)) {
            let content = b"This work tree is outside the sandbox.\n".into();
            self.protections.push(Protection::new(pointer, Kind::Redacted { content }, OTHER_TREE));
        }
    }

    fn pointer(&mut self, pointer: &Path) {
        if self.protected.classify(pointer) != Class::DotGit {
            return;
        }
        let route = pointer_route(pointer).unwrap_or_default();
        self.protected.pointers.insert(pointer.into());
        self.protected
            .linked
            .extend(stockade_fs::status(pointer).is_ok_and(|it| it.shared).then(|| pointer.into()));
        let is_users = self.protected.git_folders.contains(&route.end)
            || pointer.parent() == Some(&self.scope.workspace);
        if is_users {
            let kind = if pointer.is_symlink() { Kind::Pinned } else { Kind::ReadOnly };
            self.mount_if_unbrokered(pointer, kind, POINTER);
        }
        let links = route.links.into_iter().filter(|link| link != pointer).collect();
        let turns = route.turns.into_iter().filter(|turn| !pointer.starts_with(turn)).collect();
        let route = Route { links, turns, ..route };
        if is_users {
            self.pin_route(&route, POINTER);
        } else if self.protected.area.contains(&route.end) {
            self.protected.routes.insert(route.end);
        }
    }

    /// Protects one of a git folder's own config files. Says whether it holds a credential.
    fn config(&mut self, path: &Path, folder: &Path, is_linked: bool) -> bool {
        let route = resolve(path);
        let own = Config::read(&route.end).filter(|_| route.links.is_empty());
        let Some(config) = own.filter(|_| self.is_open(path) && !self.tracking.lists(path)) else {
            return self.included(path, folder, 0, &mut BTreeSet::new());
        };
        let has_credentials = config.has_credentials();
        self.protected
            .linked
            .extend(stockade_fs::status(path).is_ok_and(|it| it.shared).then(|| path.into()));
        // A mount would stop `git worktree remove` halfway.
        if has_credentials || !is_linked || !self.scope.has_broker {
            self.copy(path, config.shown(), CONFIG);
        }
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
        let end = resolve_from(folder, path).end;
        if depth > MAX_INCLUDE_DEPTH || !seen.insert(end.clone()) {
            return false;
        }
        if seen.len() > MAX_INCLUDES {
            let config = folder.join("config");
            if !self.scope.grants.iter().any(|grant| grant.path == config) {
                self.refusal = Some(Error::Includes(config, MAX_INCLUDES));
            }
            return false;
        }
        self.named.push(ProtectedPath::new(path.into(), CONFIG, folder));
        let is_granted = self.scope.grants.iter().any(|grant| grant.path == end);
        let Some(config) = Config::read(&end) else {
            // A committed repository, such as a test's, is as trusted as the source around it.
            let is_committed =
                depth == 0 && end == path && self.tracking.state(path) == Tracked::Unchanged;
            return !is_granted && !is_committed && self.unparsable(end);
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
    fn unparsable(&mut self, path: PathBuf) -> bool {
        let text = match stockade_fs::read(&path, config::LIMIT) {
            Ok(text) if Config::try_parse(text.clone()).err() == Some(ConfigFlaw::Invalid) => text,
            Err(error) if error.kind() != ErrorKind::FileTooLarge => return false,
            // Its credentials, includes and hooks folder can't be found, and git may use them all.
            _ => {
                self.refusal = Some(Error::Uncheckable(path));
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
        self.protected.with_url.extend(config.with_url().map(|it| (Some(common.clone()), it)));
        for setting in &config.settings {
            let is_hooks = setting.key.is("core", "hookspath");
            let named = (is_hooks || setting.key.is_include())
                .then(|| setting.path(self.scope.home.as_deref()));
            match named.flatten() {
                Some(named) if !is_hooks => {
                    self.included(&path.with_file_name("").join(named), folder, depth + 1, seen);
                }
                Some(named) if named.is_absolute() => {
                    self.named.extend(ProtectedPath::hooks(named, &self.scope.workspace))
                }
                Some(named) => {
                    let relative = named.components().filter(|it| it.as_os_str() != ".").collect();
                    self.protected.relative_hooks.push((Some(common.clone()), relative));
                }
                None => {}
            }
        }
    }
}
