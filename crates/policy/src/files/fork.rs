//! The rules for a fork.
//!
//! A policy is resolved for the real tree's paths, with the fork's files at them. Its rules then move
//! to where the host has those files. Mounts show them at the real tree's paths again.

use std::path::{Path, PathBuf};

use super::mounted::moved;
use super::{Effect, Files, GIT_FOLDER, Rule, glob_for};
use crate::host::{ForkPlace, Kind};

impl Files {
    /// Gives the fork's files the rules that the real tree's paths have.
    pub(crate) fn move_to_fork(&mut self, fork: &ForkPlace) {
        for tree in &fork.trees {
            // The state folder is closed, so each needs a rule of its own.
            match self.rule_for(tree) {
                Some((_, rule)) if rule.effect == Effect::Denied || rule.effect.shows_host() => {
                    self.rules
                        .insert(tree.into(), Rule { kind: Some(Kind::Folder), ..rule.clone() });
                }
                _ => {
                    self.insert(tree, Rule::built_in(Effect::Read, Some(Kind::Folder), GIT_FOLDER))
                }
            }
            self.longest = self.longest.max(tree.as_os_str().len());
            self.pin_parents(tree);
        }
        let to_fork = |path: &Path| fork.to_fork(path).into_owned();
        self.respell(to_fork);
        self.longest += fork.root.as_os_str().len();
        self.missing_grants =
            self.missing_grants.iter().map(|(path, it)| (to_fork(path), to_fork(it))).collect();
        let paths = self.grants.iter_mut().map(|grant| &mut grant.path);
        let lists = [&mut self.deny_folders, &mut self.program_folders, &mut self.user_hidden];
        for path in paths.chain(lists.into_iter().flatten()).chain(&mut self.cache_folder) {
            *path = to_fork(path);
        }
        for globs in [&mut self.deny_globs, &mut self.read_only_globs] {
            let absolute = globs.iter().filter(|glob| glob.starts_with('/'));
            globs.extend(Vec::from_iter(absolute.map(|glob| glob_for(&fork.root) + glob)));
        }
    }

    /// The table by the real tree's paths, at which a fork is mounted.
    pub(super) fn in_origin(&self, fork: &ForkPlace) -> Self {
        let mut files = self.clone();
        fork.trees.iter().for_each(|tree| files.remove_under(tree));
        files.respell(|path| fork.to_origin(path).into_owned());
        Self { placement: self.placement.without_fork(), ..files }
    }

    fn respell(&mut self, new: impl Fn(&Path) -> PathBuf) {
        let places = |path: &Path| vec![new(path)];
        self.rules = moved(&self.rules, places);
        self.links = moved(&self.links, places);
        self.pins = moved(&self.pins, places);
        self.inodes = moved(&self.inodes, places);
        self.redacted = moved(&self.redacted, places);
        self.workspace = new(&self.workspace);
    }
}
