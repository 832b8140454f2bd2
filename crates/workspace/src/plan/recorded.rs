//! Notes what git had recorded before a run, which is the user's. Call it once the obeyed paths are known.

use std::path::{Path, PathBuf};

use stockade_policy::within;

use super::hold::Planner;
use super::outside::Outside;
use crate::git::{self, Found, Repository, common_of};
use crate::secrets::is_installed;
use crate::sweep::{Baseline, checkouts};

impl<'a> Planner<'a> {
    pub fn note_recorded(&mut self, found: &Found, outside: &Outside) {
        for (common, (_, paths)) in checkouts::reviewed(&self.of_git, found, &self.baseline) {
            if let Some(live) = self.reviewer(&common) {
                self.baseline.staged.extend(live.staged.iter().cloned());
                self.baseline.tips.insert(common.clone(), live.tips[&common].clone());
                continue;
            }
            for folder in parts(found, &common) {
                let staged = git::staged(folder, &common, &paths).into_iter();
                self.baseline.staged.extend(staged.map(|(path, it)| (common.join(path), it)));
            }
        }
        // Where refs will be reviewed, one that was left out here would be taken for the command's.
        let is_reviewed = may_review(&self.baseline);
        let area = &self.baseline.area;
        let matters = |tree: &&PathBuf| {
            (area.contains(tree) && !is_installed(&tree.join(".git"), area))
                || (self.scope.writable && outside.enclosing.as_ref() == Some(tree))
        };
        let trees = found.work_trees.iter().filter(matters);
        for repository in trees.filter_map(|tree| Repository::of(tree)) {
            // A folder that the review wouldn't visit could vouch for any commit.
            let reviewed =
                || if is_reviewed { parts(found, &repository.common) } else { Vec::new() };
            let tips = self.baseline.tips.entry(repository.common.clone());
            tips.or_insert_with(|| git::tips(&repository, &reviewed()));
        }
    }

    /// A run in progress whose command may have planted something in this repository's refs and
    /// indexes. One that was granted a path that git obeys has no need to.
    fn reviewer(&self, common: &Path) -> Option<&'a Baseline> {
        let is_obeyed = |path: &PathBuf| self.of_git.iter().any(|obeyed| within(path, obeyed));
        self.live.iter().find(|live| {
            may_review(live)
                && live.area.contains(common)
                && live.tips.contains_key(common)
                && !live.lifted.iter().any(is_obeyed)
        })
    }
}

fn may_review(baseline: &Baseline) -> bool {
    !baseline.named.is_empty() || !baseline.relative_hooks.is_empty()
}

fn parts<'a>(found: &'a Found, common: &Path) -> Vec<&'a PathBuf> {
    found.git_folders.iter().filter(|folder| common_of(folder) == common).collect()
}
