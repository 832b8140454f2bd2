//! Checks the obeyed files that no mount protected.

use std::collections::{BTreeMap, BTreeSet};
use std::path::{Path, PathBuf};

use super::repository::GUARDED;
use super::{Baseline, Finding, Moment};
use crate::confined::{self, Content, FileKind, Route};
use crate::git::{Found, History, Repository, is_in_dot_git};
use crate::obeyed::{Obeyed, Visitor};

/// What earlier checks in this run have read from git.
#[derive(Default)]
pub(super) struct Past {
    histories: BTreeMap<PathBuf, History>,
    accepted: BTreeMap<PathBuf, Content>,
}

impl Past {
    pub fn history(&mut self, common: &Path, baseline: &Baseline) -> Option<&mut History> {
        let tips = baseline.tips.get(common)?;
        Some(self.histories.entry(common.into()).or_insert_with(|| History::new(common, tips)))
    }
}

pub(super) struct Check<'a> {
    pub baseline: &'a Baseline,
    pub found: &'a Found,
    pub moment: Moment,
    pub past: &'a mut Past,
    pub examined: &'a mut BTreeSet<PathBuf>,
    /// Those of them that git itself obeys.
    pub of_git: BTreeSet<PathBuf>,
    pub findings: BTreeMap<PathBuf, Finding>,
}

impl Visitor for Check<'_> {
    fn route(&mut self, obeyed: &Obeyed, route: &Route) {
        self.of_git.extend(obeyed.steps_of_git(route));
        self.examined.extend(route.links.iter().chain([&route.end]).cloned());
    }

    fn visit(&mut self, Obeyed { path, rule, .. }: &Obeyed, kind: FileKind) -> bool {
        if !self.baseline.is_open(path) {
            return kind == FileKind::Symlink;
        }
        let earlier = self.baseline.tracked.get(path).map(|(_, content)| content);
        if kind == FileKind::Folder && earlier.is_none() {
            return true;
        }
        let read = Content::read(path);
        // Git removes a file, makes an empty one and fills that.
        let is_halfway = read.as_ref().map_or_else(confined::is_absent, |it| it.bytes.is_empty());
        if is_halfway && self.moment == Moment::Running {
            return true;
        }
        let is_known = |content: &Content| {
            earlier.is_some_and(|it| it.same_as(content)) || self.predates(path, content)
        };
        if let Some(content) = read.ok().filter(is_known) {
            let is_newly_linked = self.moment == Moment::End
                && confined::linked_since(path)
                    .is_some_and(|now| self.baseline.linked.get(path) != Some(&now));
            if is_newly_linked {
                let finding =
                    Finding::new(path, &format!("{rule}, which has a second name and was touched"));
                self.findings.insert(path.clone(), finding.replaced_by(content));
            }
            return true;
        }
        self.findings.insert(
            path.clone(),
            Finding { replacement: earlier.cloned(), ..Finding::new(path, rule) },
        );
        false
    }
}

impl Check<'_> {
    /// Removing a file of settings takes its restrictions away, so it comes back, unless its whole
    /// project went, or git holds it and the commit that is checked out lacks it.
    pub fn removals(&mut self) {
        for (path, (obeyed, content)) in &self.baseline.tracked {
            let is_gone = confined::status(path).is_err_and(|error| confined::is_absent(&error));
            if !is_gone
                || confined::Folder::open(&obeyed.owner).is_err()
                || self.is_switched_away(path, content)
            {
                continue;
            }
            let holder = path
                .ancestors()
                .find_map(|above| Some((above, confined::status(above).ok()?.kind)));
            let finding = match holder {
                Some((obstacle, kind)) if kind != FileKind::Folder => {
                    Finding::new(obstacle, &obeyed.rule)
                }
                _ => Finding::new(path, &obeyed.rule).replaced_by(content.clone()),
            };
            if self.baseline.is_open(&finding.path) {
                self.findings.insert(finding.path.clone(), finding);
            }
        }
    }

    fn is_switched_away(&mut self, path: &Path, earlier: &Content) -> bool {
        let mut trees =
            path.ancestors().skip(1).filter(|above| self.found.work_trees.contains(*above));
        // The innermost one that was known at the start: a repository planted since has no say.
        let known = |tree: &Path| {
            Repository::of(tree).filter(|it| self.baseline.tips.contains_key(&it.common))
        };
        let Some(repository) = trees.find_map(known) else { return false };
        let Ok(relative) = path.strip_prefix(&repository.work_tree) else { return false };
        let history = self.past.history(&repository.common, self.baseline);
        history.is_some_and(|history| {
            history.explains_absence(&repository, relative) && history.holds(relative, earlier)
        })
    }

    /// Whether a commit from before the run has this content here, as seen from any work tree above.
    fn predates(&mut self, path: &Path, content: &Content) -> bool {
        // A command can commit anything at any path, so git's own files never stand on a commit.
        if is_in_dot_git(path) || self.found.is_internal(path, &GUARDED.map(|(name, _)| name)) {
            return false;
        }
        if self.past.accepted.get(path) == Some(content) {
            return true;
        }
        let trees = path.ancestors().skip(1).filter(|above| self.found.work_trees.contains(*above));
        let found = trees.filter_map(|tree| path.strip_prefix(tree).ok()).any(|relative| {
            let holds = |common: &PathBuf| {
                self.past
                    .history(common, self.baseline)
                    .is_some_and(|history| history.holds(relative, content))
            };
            self.baseline.tips.keys().any(holds)
        });
        if found {
            self.past.accepted.insert(path.into(), content.clone());
        }
        found
    }
}
