//! The paths from which git, agents, editors and shells take settings, and the files they lead to.

use std::collections::BTreeSet;
use std::os::unix::ffi::OsStrExt;
use std::path::{Path, PathBuf};

use stockade_fs::{FileKind, Route, resolve, resolve_from};
use stockade_policy::protected_paths::{self, GIT_HOOKS};
use stockade_policy::within;

use super::HOOKS;
use crate::area::Area;

/// A path from which the host takes settings or code. It may not exist, and may lead through symlinks.
#[derive(Clone, Debug, PartialEq, Eq)]
pub(crate) struct ProtectedPath {
    pub path: PathBuf,
    pub rule: String,
    /// The project that it belongs to.
    pub owner: PathBuf,
}

impl ProtectedPath {
    pub fn new(path: PathBuf, rule: &str, owner: &Path) -> Self {
        Self { path, rule: rule.into(), owner: owner.into() }
    }

    pub fn at(&self, path: PathBuf) -> Self {
        Self::new(path, &self.rule, &self.owner)
    }

    /// A hooks folder, or just the hooks' names if the folder is the whole project.
    pub fn hooks(folder: PathBuf, owner: &Path) -> Vec<Self> {
        if within(owner, &resolve_from(owner, &folder).end) {
            GIT_HOOKS.iter().map(|name| Self::new(folder.join(name), HOOKS, owner)).collect()
        } else {
            vec![Self::new(folder, HOOKS, owner)]
        }
    }

    /// The folder that its tool keeps in the project, such as `.vscode`, or else the path itself.
    pub fn tool_folder(&self) -> &Path {
        let top = self.path.ancestors().find(|above| above.parent() == Some(&self.owner));
        let is_a_tools = |top: &&Path| {
            let name = top.file_name().unwrap_or_default().as_bytes();
            name.starts_with(b".") && !matches!(name, b".config" | b".git")
        };
        top.filter(is_a_tools).unwrap_or(&self.path)
    }

    /// The listed paths in `owner` that begin with `name`. A `*` is filled in from what is there.
    pub fn listed(owner: &Path, name: &std::ffi::OsStr) -> Vec<Self> {
        let (top, mut all) = (owner.join(name), Vec::new());
        for (entry, rule) in protected_paths::starting_with(name.as_bytes()) {
            let mut paths = vec![top.clone()];
            for pattern in entry.split('/').skip(1) {
                let fitting = |folder: &PathBuf| -> Vec<PathBuf> {
                    if !pattern.contains('*') {
                        return vec![folder.join(pattern)];
                    }
                    let names =
                        stockade_fs::list(&resolve(folder).end).unwrap_or_default().into_iter();
                    let names =
                        names.filter(|(name, _)| protected_paths::fits(pattern, name.as_bytes()));
                    names.map(|(name, _)| folder.join(name)).collect()
                };
                paths = paths.iter().flat_map(fitting).collect();
            }
            all.extend(paths.into_iter().map(|path| Self::new(path, rule, owner)));
        }
        all
    }
}

/// What a walk from some protected paths comes across.
pub(crate) enum Found<'a> {
    /// A path that is followed, whether or not anything is at its end.
    Route(&'a ProtectedPath, &'a Route),
    /// A symlink on the way, the file or folder at the end, or anything in that.
    Entry(&'a ProtectedPath, FileKind),
}

pub(crate) fn walk(mut pending: Vec<ProtectedPath>, area: &Area, mut visit: impl FnMut(Found<'_>)) {
    let mut seen = BTreeSet::new();
    while let Some(item) = pending.pop() {
        let route = resolve_from(area.roots.first().unwrap_or(&item.path), &item.path);
        visit(Found::Route(&item, &route));
        for link in route.links.iter().filter(|link| seen.insert(link.to_path_buf())) {
            visit(Found::Entry(&item.at(link.clone()), FileKind::Symlink));
        }
        // A symlink to the project itself doesn't make all of it a setting.
        let Ok(status) = stockade_fs::status(&route.end) else { continue };
        if within(&item.owner, &route.end) || !seen.insert(route.end.clone()) {
            continue;
        }
        let end = item.at(route.end);
        visit(Found::Entry(&end, status.kind));
        if status.kind == FileKind::Folder && area.contains(&end.path) {
            let entries = stockade_fs::list(&end.path).unwrap_or_default().into_iter();
            let live = entries.filter(|(name, _)| end.rule != HOOKS || !is_sample(name.as_ref()));
            pending.extend(live.map(|(name, _)| end.at(end.path.join(name))));
        }
    }
}

/// Git never runs the examples that it puts in a new hooks folder.
pub(crate) fn is_sample(path: &Path) -> bool {
    path.extension().is_some_and(|extension| extension == "sample")
}
