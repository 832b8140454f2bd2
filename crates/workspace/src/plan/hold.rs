//! Chooses how one existing path is kept as it is.

use std::collections::BTreeSet;
use std::path::{Path, PathBuf};

use stockade_policy::within;

use super::holder_of;
use crate::confined::{Content, FileKind, Route, linked_since};
use crate::git::Tracking;
use crate::obeyed::{Obeyed, Visitor};
use crate::scope::Area;
use crate::sweep::Baseline;
use crate::{Error, Kind, Protection, Scope};

pub(super) struct Planner<'a> {
    pub scope: &'a Scope,
    /// Everything that the command can read.
    pub area: &'a Area,
    pub live: &'a [Baseline],
    pub tracking: Tracking,
    pub baseline: Baseline,
    pub protections: Vec<Protection>,
    /// The paths that git itself obeys.
    pub of_git: BTreeSet<PathBuf>,
    /// The obeyed folders so far.
    pub folders: BTreeSet<PathBuf>,
    /// Why no command may run.
    pub refusal: Option<Error>,
}

impl<'a> Planner<'a> {
    /// The runs in progress that will check `path`, since their commands may have changed it.
    fn watchers(&self, path: &Path) -> Vec<&'a Baseline> {
        let is_granted = |live: &Baseline| {
            live.lifted.iter().any(|it| within(path, it) && self.folders.contains(it))
        };
        self.live.iter().filter(|live| live.is_open(path) && !is_granted(live)).collect()
    }

    /// Has the jail protect `path`, unless the command of a run in progress may have put it there.
    /// Says whether it did.
    pub fn mount(&mut self, path: &Path, kind: Kind, rule: &str) -> bool {
        let Some(holder) = holder_of(path).filter(|_| self.watchers(path).is_empty()) else {
            return false;
        };
        self.baseline.mounted.insert(path.into(), holder);
        self.protections.push(Protection::new(path, kind, rule));
        true
    }

    /// Keeps a file or symlink as it is. Says whether its content is the user's.
    pub fn hold(&mut self, obeyed: &Obeyed, kind: FileKind) -> bool {
        let path = &obeyed.path;
        if !self.baseline.is_new(path) {
            return true;
        }
        let watchers = self.watchers(path);
        let content = match watchers.first() {
            Some(_) => watchers.iter().find_map(|live| Some(live.tracked.get(path)?.1.clone())),
            None => self.tracking.lists(path).then(|| Content::read(path).ok()).flatten(),
        };
        // A file whose credentials are masked can't be left to be replaced.
        let is_masked = || {
            self.protections
                .iter()
                .any(|it| matches!(it.kind, Kind::Redacted { .. }) && it.path == *path)
        };
        let Some(content) = content.filter(|_| !is_masked()) else {
            return self.mount(
                path,
                if kind == FileKind::Symlink { Kind::Pinned } else { Kind::ReadOnly },
                &obeyed.rule,
            );
        };
        let unchanged =
            self.live.is_empty() || Content::read(path).is_ok_and(|now| now.same_as(&content));
        self.baseline.tracked.insert(path.clone(), (obeyed.clone(), content));
        let linked = match watchers.first() {
            Some(live) => live.linked.get(path).copied(),
            None => linked_since(path),
        };
        self.baseline.linked.extend(linked.map(|since| (path.clone(), since)));
        unchanged
    }

    /// Keeps a route that only git will follow from being bent.
    pub fn pin_route(&mut self, route: &Route, rule: &str) {
        for link in &route.links {
            if self.baseline.is_new(link) {
                self.mount(link, Kind::Pinned, rule);
            }
        }
        let turns =
            route.turns.iter().filter(|turn| self.baseline.area.contains(turn) && turn.is_dir());
        self.protections.extend(turns.map(|turn| Protection::new(turn, Kind::Pinned, rule)));
    }
}

impl Visitor for Planner<'_> {
    fn route(&mut self, obeyed: &Obeyed, route: &Route) {
        self.of_git.extend(obeyed.steps_of_git(route));
        // A symlink in a read-only folder is not looked at again, but where it leads must be.
        if !route.links.is_empty() && !self.baseline.named.contains(obeyed) {
            self.baseline.named.push(obeyed.clone());
        }
    }

    fn visit(&mut self, obeyed: &Obeyed, kind: FileKind) -> bool {
        let path = &obeyed.path;
        if kind != FileKind::Folder {
            return self.hold(obeyed, kind);
        }
        if !self.baseline.area.contains(path) || self.baseline.is_lifted(path) {
            return false;
        }
        self.folders.insert(path.clone());
        let has_grant = self.baseline.lifted.iter().any(|lifted| within(lifted, path));
        if self.baseline.is_open(path) && !has_grant && !self.tracking.lists(path) {
            self.mount(path, Kind::ReadOnly, &obeyed.rule);
        }
        true
    }
}
