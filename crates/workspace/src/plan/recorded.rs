//! Notes what git had recorded before a run, which is the user's. Call it once the obeyed paths are known.

use std::path::{Path, PathBuf};

use super::hold::Planner;
use super::outside::Outside;
use crate::git::{self, Found, Repository, common_of};
use crate::secrets::is_installed;
use crate::sweep::{Baseline, checkouts};

impl Planner<'_> {
    pub fn record_tips(&mut self, found: &Found, outside: &Outside) {
        // Where refs will be reviewed, one that was left out here would be taken for the command's.
        let may_review = self.baseline.may_review();
        let area = &self.baseline.area;
        let matters = |tree: &&PathBuf| {
            (area.contains(tree) && !is_installed(&tree.join(".git"), area))
                || (self.scope.writable && outside.enclosing.as_ref() == Some(tree))
        };
        let trees = found.work_trees.iter().filter(matters);
        for repository in trees.filter_map(|tree| Repository::of(tree)) {
            let common = &repository.common;
            let read = || match reviewer(self.live, common) {
                Some(live) => live.tips[common].clone(),
                // A folder that the review wouldn't visit could vouch for any commit.
                None if may_review => git::tips(&repository, &parts(found, common)),
                None => git::tips(&repository, &[]),
            };
            self.baseline.tips.entry(common.clone()).or_insert_with(read);
        }
    }

    pub fn record_staged(&mut self, found: &Found) {
        for (common, (trees, paths)) in checkouts::reviewed(&self.of_git, found, &self.baseline) {
            if let Some(live) = reviewer(self.live, &common) {
                self.baseline.staged.extend(live.staged.iter().cloned());
                continue;
            }
            for folder in parts(found, &common) {
                let staged = git::staged(folder, &common, &paths).into_iter();
                self.baseline.staged.extend(staged.map(|(path, id)| (trees[0].join(path), id)));
            }
        }
    }
}

/// A run in progress whose command may have changed this repository's refs and indexes, and has not
/// been checked yet.
fn reviewer<'a>(live: &'a [Baseline], common: &Path) -> Option<&'a Baseline> {
    live.iter()
        .find(|it| it.may_review() && it.area.contains(common) && it.tips.contains_key(common))
}

fn parts<'a>(found: &'a Found, common: &Path) -> Vec<&'a PathBuf> {
    found.git_folders.iter().filter(|folder| common_of(folder) == common).collect()
}
