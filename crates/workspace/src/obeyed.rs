//! Finds the files behind the paths that git, agents, editors and shells obey.

use std::collections::BTreeSet;
use std::path::{Path, PathBuf};

use stockade_policy::obeyed_paths::{self, GIT_HOOKS};
use stockade_policy::within;

use crate::confined::{self, FileKind, Route, as_path, resolve};
use crate::git::{Found, Repository, common_of};
use crate::secrets::is_installed;
use crate::state::record::fields;
use crate::survey::{Marks, Survey};
use crate::sweep::Baseline;
use crate::sweep::repository::CONFIG;

pub(crate) const HOOKS: &str = "git hooks";

/// A path that something obeys. It may not exist, and may lead through symlinks.
#[derive(Clone, Debug, PartialEq, Eq)]
pub(crate) struct Obeyed {
    pub path: PathBuf,
    pub rule: String,
    /// The project that it speaks for.
    pub owner: PathBuf,
}

fields!(Obeyed: path, rule, owner);

impl Obeyed {
    pub fn new(path: PathBuf, rule: &str, owner: &Path) -> Self {
        Self { path, rule: rule.into(), owner: owner.into() }
    }

    pub fn at(&self, path: PathBuf) -> Self {
        Self::new(path, &self.rule, &self.owner)
    }

    /// The symlinks on `route` and its end, if it is git that obeys them.
    pub fn steps_of_git(&self, route: &Route) -> impl Iterator<Item = PathBuf> {
        let is_gits = [HOOKS, CONFIG].contains(&&*self.rule);
        route.links.iter().chain([&route.end]).filter(move |_| is_gits).cloned()
    }

    /// A hooks folder, or just the hooks' names if the folder is the whole project.
    pub fn hooks(folder: PathBuf, owner: &Path) -> Vec<Self> {
        if within(owner, &resolve(&folder).end) {
            GIT_HOOKS.iter().map(|name| Self::new(folder.join(name), HOOKS, owner)).collect()
        } else {
            vec![Self::new(folder, HOOKS, owner)]
        }
    }
}

/// Every obeyed path that the survey and the baseline suggest.
pub(crate) fn candidates(survey: &Survey, found: &Found, baseline: &Baseline) -> Vec<Obeyed> {
    let mut all = baseline.named.clone();
    for (path, entry) in survey.marked(Marks::OBEYED) {
        let Some(owner) = path.parent() else { continue };
        if baseline.area.contains(&path) && !is_installed(&path, &baseline.area) {
            let listed = obeyed_paths::starting_with(&entry.name);
            all.extend(listed.map(|(name, rule)| {
                Obeyed::new(owner.join(as_path(name.as_bytes())), rule, owner)
            }));
        }
    }
    if baseline.relative_hooks.is_empty() {
        return all;
    }
    // Git runs hooks from the work tree's root, or from the git folder when it receives a push.
    let trees =
        found.work_trees.iter().filter_map(|tree| Some((tree, Repository::of(tree)?.common)));
    for (start, common) in
        trees.chain(found.git_folders.iter().map(|folder| (folder, common_of(folder))))
    {
        for (only, relative) in &baseline.relative_hooks {
            if only.as_ref().is_none_or(|only| *only == common) {
                all.extend(Obeyed::hooks(start.join(relative), start));
            }
        }
    }
    all
}

/// Decides about what lies behind obeyed paths.
pub(crate) trait Visitor {
    /// Called with each path that is followed, whether or not anything is at its end.
    fn route(&mut self, obeyed: &Obeyed, route: &Route);
    /// Says whether to go on through this symlink, or into this folder.
    fn visit(&mut self, obeyed: &Obeyed, kind: FileKind) -> bool;
}

/// Visits the symlinks on the way to each of `pending`, the file or folder at its end, and its contents.
pub(crate) fn walk(mut pending: Vec<Obeyed>, visitor: &mut impl Visitor) {
    let mut seen = BTreeSet::new();
    while let Some(obeyed) = pending.pop() {
        let route = resolve(&obeyed.path);
        visitor.route(&obeyed, &route);
        if !route
            .links
            .iter()
            .all(|link| visitor.visit(&obeyed.at(link.clone()), FileKind::Symlink))
        {
            continue;
        }
        // A symlink to the project itself doesn't make all of it a setting.
        let Ok(status) = confined::status(&route.end) else { continue };
        if within(&obeyed.owner, &route.end) || !seen.insert(route.end.clone()) {
            continue;
        }
        let end = obeyed.at(route.end);
        if visitor.visit(&end, status.kind) && status.kind == FileKind::Folder {
            let entries = confined::list(&end.path).unwrap_or_default().into_iter();
            let live = entries.filter(|(name, _)| end.rule != HOOKS || !is_sample(name.as_ref()));
            pending.extend(live.map(|(name, _)| end.at(end.path.join(name))));
        }
    }
}

/// Git never runs the examples that it puts in a new hooks folder.
pub(crate) fn is_sample(path: &Path) -> bool {
    path.extension().is_some_and(|extension| extension == "sample")
}
