//! Notes the files that the protected paths lead to, and mounts them where there is no broker.

use std::collections::{BTreeMap, BTreeSet};
use std::path::{Path, PathBuf};

use stockade_fs::{FileKind, Identity, Route, resolve};

use crate::area::{Area, is_installed};
use crate::git::{Repository, Tracking, common_of};
use crate::mounts::parent_identity;
use crate::protected::{Class, Found, Protected, ProtectedPath};
use crate::survey::{Flags, Repositories, Survey};
use crate::{Error, Kind, Protection, Scope};

pub(super) struct Planner<'a> {
    pub scope: &'a Scope,
    /// Everything that the command can read.
    pub area: &'a Area,
    pub tracking: Tracking,
    pub protected: Protected,
    pub protections: Vec<Protection>,
    /// The protected paths that settings name, as they spell them.
    pub named: Vec<ProtectedPath>,
    /// The config files that get a private copy, each with the identity of its folder.
    pub copies: BTreeMap<PathBuf, Identity>,
    /// The protected files that exist.
    pub files: BTreeSet<PathBuf>,
    /// Why no command may run.
    pub refusal: Option<Error>,
}

impl Planner<'_> {
    pub fn is_open(&self, path: &Path) -> bool {
        self.protected.area.contains(path)
            && !self.protected.write_grants.iter().any(|it| it == path)
    }

    pub fn walk(&mut self, paths: Vec<ProtectedPath>) {
        crate::protected::walk(paths, &self.protected.area.clone(), |found| match found {
            Found::Route(item, route) => self.note_route(item, route),
            Found::Entry(item, kind) => self.note_entry(item, kind),
        });
    }

    /// Every protected path that the survey's names and the relative hooks folders suggest.
    pub fn candidates(&self, survey: &Survey, found: &Repositories) -> Vec<ProtectedPath> {
        let (protected, mut all) = (&self.protected, Vec::new());
        for path in survey.flagged(Flags::PROTECTED) {
            if let Some((owner, name)) = path.parent().zip(path.file_name())
                && protected.area.contains(&path)
                && !is_installed(&path, &protected.area)
            {
                all.extend(ProtectedPath::listed(owner, name));
            }
        }
        if protected.relative_hooks.is_empty() {
            return all;
        }
        // Git runs hooks from the work tree's root, or from the git folder when it receives a push.
        let trees =
            found.work_trees.iter().filter_map(|tree| Some((tree, Repository::of(tree)?.common)));
        for (start, common) in
            trees.chain(found.git_folders.iter().map(|folder| (folder, common_of(folder))))
        {
            for (only, relative) in &protected.relative_hooks {
                if only.as_ref().is_none_or(|only| *only == common) {
                    all.extend(ProtectedPath::hooks(start.join(relative), start));
                }
            }
        }
        all
    }

    /// Notes the other ways to the files that the globs of `files.read_only` match.
    pub fn read_only(&mut self, survey: &Survey) {
        for path in survey.flagged(Flags::READ_ONLY) {
            let rule = self.protected.read_only_rule(&path);
            let Some((rule, status)) = rule.zip(stockade_fs::status(&path).ok()) else { continue };
            let end = resolve(&path).end;
            if status.kind == FileKind::Symlink {
                // A symlink to a folder above it doesn't make the whole project read-only.
                if path.starts_with(&end) {
                    continue;
                }
                self.mount_if_unbrokered(&path, Kind::Pinned, &rule);
                self.protected.read_only.targets.push((end.clone(), path));
            } else if status.kind != FileKind::Folder && status.shared {
                self.protected.read_only.linked.insert(path);
            }
            if self.protected.area.contains(&end) && end.exists() {
                self.mount_if_unbrokered(&end, Kind::ReadOnly, &rule);
            }
        }
    }

    pub fn copy(&mut self, path: &Path, content: Vec<u8>, rule: &str) {
        if let Some(parent) = parent_identity(path) {
            self.copies.insert(path.into(), parent);
            self.protections.push(Protection::new(path, Kind::PrivateCopy { content }, rule));
        }
    }

    /// Keeps a route that only git will follow from being redirected.
    pub fn pin_route(&mut self, route: &Route, rule: &str) {
        let (area, owner) = (self.protected.area.clone(), self.scope.workspace.clone());
        for link in route.links.iter().filter(|link| area.contains(link)) {
            self.protected.add_named(ProtectedPath::new(link.clone(), rule, &owner));
            self.mount_if_unbrokered(link, Kind::Pinned, rule);
        }
        for turn in route.turns.iter().chain([&route.end]).filter(|turn| area.contains(turn)) {
            self.protected.routes.insert(turn.clone());
            if turn.is_dir() {
                self.mount_if_unbrokered(turn, Kind::Pinned, rule);
            }
        }
    }

    /// With no broker, a mount is all that can keep a path as it is.
    pub fn mount_if_unbrokered(&mut self, path: &Path, kind: Kind, rule: &str) {
        if !self.scope.has_broker {
            self.protections.push(Protection::new(path, kind, rule));
        }
    }

    fn note_route(&mut self, item: &ProtectedPath, route: &Route) {
        // A symlink to a folder on the way is protected itself, and not all that is behind it.
        for step in route.links.iter().chain([&route.end]) {
            let is_known =
                || matches!(self.protected.classify(step), Class::File(_) | Class::Git(..));
            let is_granted = self.protected.classify(&item.path) == Class::Free
                && *step == item.path
                && !self.named.contains(item);
            if self.is_open(step) && !is_granted && !is_known() {
                self.protected.add_named(item.at(step.clone()));
            }
        }
    }

    fn note_entry(&mut self, ProtectedPath { path, rule, .. }: &ProtectedPath, kind: FileKind) {
        if self.protected.classify(path) == Class::Free {
            return;
        }
        let has_grant = || self.protected.write_grants.iter().any(|it| it.starts_with(path));
        match kind {
            FileKind::Folder if has_grant() => {}
            FileKind::Symlink => self.mount_if_unbrokered(path, Kind::Pinned, rule),
            _ => self.mount_if_unbrokered(path, Kind::ReadOnly, rule),
        }
        if let Some(status) = stockade_fs::status(path).ok().filter(|_| kind != FileKind::Folder) {
            self.protected.tracked.extend(self.tracking.lists(path).then_some(status.identity));
            self.protected.linked.extend(status.shared.then(|| path.clone()));
            self.protected.pointers.extend((kind == FileKind::Symlink).then(|| path.clone()));
            self.files.insert(path.clone());
        }
    }
}
