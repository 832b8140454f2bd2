//! What builds, tests and package managers write. It never stands in the way of an apply, and never
//! passes for newer than the real tree's sources.

use std::collections::BTreeSet;

use rustix::fs::OFlags;
use stockade_fs::as_path;

use super::{Merge, MergeRules};
use crate::node::Node;
use crate::paths::{self, Name};
use crate::tool_folders::{Role, git_folder_of, is_built, is_compiled, is_program};

pub(super) const REBUILT: &str = "the real tree's has changed too, and a tool can make it again";

/// A second after 1970 began, since some tools take 0 for a missing file.
const EARLIEST: u64 = 1_000_000_000;

/// The files and folders in which tests and checkers leave their results, beside the sources.
const REPORTS: [&str; 11] = [
    ".DS_Store",
    ".coverage",
    ".eslintcache",
    ".hypothesis",
    ".nyc_output",
    "coverage",
    "coverage.xml",
    "htmlcov",
    "junit.xml",
    "lcov.info",
    "test-results",
];
const REPORT_EXTENSIONS: [&str; 5] = ["egg-info", "gcda", "gcno", "log", "tsbuildinfo"];

fn is_report(name: &[u8]) -> bool {
    as_path(name).iter().map(std::path::Path::new).any(|part| {
        REPORTS.iter().any(|known| part.as_os_str() == *known)
            || part.extension().is_some_and(|it| REPORT_EXTENSIONS.iter().any(|known| it == *known))
    })
}

impl Merge {
    fn is_program(&self, name: &[u8], node: &Node) -> bool {
        let file = || self.changes.span.contents.open(name, node).ok();
        node.is_file()
            && node.mode & 0o100 != 0
            && file().and_then(|it| it.into_file().ok()).is_some_and(|it| is_program(&it))
    }

    /// Whether the file at a path that both sides have changed is a tool's.
    /// [`Self::leave_rebuilt_folders`] deals with those of dependencies and caches.
    pub(super) fn is_output(&mut self, name: &[u8], file: &Node, rules: &dyn MergeRules) -> bool {
        let path = self.path(name);
        let is_text = || {
            let mut start = Vec::new();
            let ours = stockade_fs::open(&path, OFlags::RDONLY).map(|it| it.0).ok();
            let theirs = || self.changes.span.contents.open(name, file).ok()?.into_file().ok();
            if let Some(file) = ours.or_else(theirs) {
                drop(std::io::Read::read_to_end(&mut std::io::Read::take(file, 8000), &mut start));
            }
            !start.contains(&0)
        };
        // People keep logs and notes in folders of those names too, and have git ignore few of them.
        let is_tools = self.changes.role(name, false) < Some(Role::Dependencies)
            && (self.is_program(name, file)
                || (is_compiled(name) || paths::last(name) == b".coverage") && !is_text()
                || (is_built(name) || is_report(name)) && rules.is_ignored(&path));
        is_tools && !(self.is_tracked)(&path)
    }

    /// A mix of two installations or two caches may not work, so the real tree keeps its own whole.
    pub(super) fn leave_rebuilt_folders(&mut self) {
        let is_rebuilt = |it: &&[u8]| self.changes.role(it, true) >= Some(Role::Dependencies);
        let holders = self.conflicts.keys().filter_map(|name| paths::above(name).find(is_rebuilt));
        let mut folders = BTreeSet::from_iter(holders.map(Name::from));
        // What is committed there is somebody's work, such as a patched package.
        folders.retain(|it| !(self.is_tracked)(&self.changes.span.absolute(it)));
        let is_outside = |name: &Name| !paths::above(name).any(|it| folders.contains(it));
        self.plan.actions.retain(|name, _| is_outside(name) && !folders.contains(name));
        self.conflicts.retain(|name, _| is_outside(name));
        let workspace = self.changes.span.workspace();
        self.skipped.retain(|name| is_outside(&paths::name_of(workspace, as_path(name))));
        self.left_out.extend(folders.into_iter().map(|it| (it, REBUILT.into())));
    }

    /// A build in the fork has seen the real tree's sources only as they were when that was copied.
    /// Its outputs get that time, so that the next build makes up for each edit since. One that
    /// may have been built from an edit which the fork took back gets the earliest time of all.
    pub(super) fn date_outputs(&mut self) {
        let (mut actions, now) = (std::mem::take(&mut self.plan.actions), stockade_fs::now());
        for (name, action) in actions.iter_mut().filter(|it| git_folder_of(it.0).is_none()) {
            let Some(file) = action.wanted.as_ref().filter(|it| it.is_file()) else { continue };
            if is_built(name) || self.is_program(name, file) {
                let path = self.path(name);
                action.modified = match self.changes.role(name, false) {
                    _ if (self.is_tracked)(&path) => Some(now),
                    Some(Role::Dependencies) => None,
                    _ if file.stamp.modified < self.changes.last_revert => Some(EARLIEST),
                    _ => Some(file.stamp.modified.min(self.fork.record.copied)),
                };
            }
        }
        self.plan.actions = actions;
    }
}
