//! What a run began with. Anything else that would be obeyed, the command may have planted.

use std::collections::{BTreeMap, BTreeSet};
use std::path::{Path, PathBuf};

use crate::Identity;
use crate::confined::{self, Content};
use crate::git::config::{Config, Judge, Section};
use crate::git::{Oid, Version, common_of};
use crate::obeyed::Obeyed;
use crate::scope::Area;
use crate::state::record::fields;

#[derive(Clone, Debug, Default)]
pub(crate) struct Baseline {
    pub run: String,
    /// Where the command can write.
    pub area: Area,
    /// The paths that the user granted for writing.
    pub lifted: Vec<PathBuf>,
    /// The paths that the jail protects, each with the identity of the folder that holds it.
    pub mounted: BTreeMap<PathBuf, Identity>,
    /// The files that git must be able to replace, with their content.
    pub tracked: BTreeMap<PathBuf, (Obeyed, Content)>,
    /// Obeyed paths that no list of names would find: includes, hooks folders, the targets of hooks.
    pub named: Vec<Obeyed>,
    /// Relative hooks folders, each for one repository's common folder or for all.
    pub relative_hooks: Vec<(Option<PathBuf>, PathBuf)>,
    /// The user's templates, whose hooks `git init` copies.
    pub templates: Vec<PathBuf>,
    /// The user's git folders.
    pub git_folders: BTreeSet<PathBuf>,
    /// The work tree that the workspace is a part of, if it is only a part.
    pub enclosing: Option<PathBuf>,
    /// The ref tips in each common folder.
    pub tips: BTreeMap<PathBuf, Vec<Oid>>,
    /// The user's own instructions in an unfinished rebase, by file.
    pub pending: BTreeSet<(PathBuf, Vec<u8>)>,
    /// The remotes and submodules that have a URL, each in one common folder's repository or in all.
    pub with_url: BTreeSet<(Option<PathBuf>, Section)>,
    /// What the user had staged in any work tree for the files that git obeys. Each path is the
    /// common folder's, joined with the one from the work tree's root.
    pub staged: BTreeSet<(PathBuf, Version)>,
    /// The tracked files that had a second name already, and when their names last changed.
    pub linked: BTreeMap<PathBuf, u64>,
}

fields!(
    Baseline: run, area, lifted, mounted, tracked, named, relative_hooks, templates, git_folders, enclosing, tips,
    pending, with_url, staged, linked
);

impl Baseline {
    pub fn is_mounted(&self, path: &Path) -> bool {
        path.ancestors().any(|above| self.mounted.contains_key(above))
    }

    pub fn is_lifted(&self, path: &Path) -> bool {
        self.lifted.iter().any(|lifted| lifted == path)
    }

    /// Whether the command could change `path` without having been granted it by name.
    pub fn is_open(&self, path: &Path) -> bool {
        self.area.contains(path) && !self.is_lifted(path) && !self.is_mounted(path)
    }

    /// Whether `path` has to stand on its content alone.
    pub fn is_new(&self, path: &Path) -> bool {
        self.is_open(path) && !self.tracked.contains_key(path)
    }

    /// Judges the step from `trusted` to `proposed` in a config file of `git_folder`. Without the
    /// former, a command made the repository.
    pub fn judge<'a>(
        &'a self,
        git_folder: &'a Path,
        trusted: Option<&'a Config>,
        proposed: &'a Config,
    ) -> Judge<'a> {
        // Git adds up all its files, so a URL in this one would be a second for any of these.
        let common = common_of(git_folder);
        let applies = |only: &Option<PathBuf>| only.as_ref().is_none_or(|only| *only == common);
        let elsewhere = self.with_url.iter().filter(|(only, _)| applies(only));
        let existing = trusted.map(|trusted| {
            trusted.with_url().chain(elsewhere.map(|(_, section)| section.clone())).collect()
        });
        Judge::new(git_folder, &self.area, existing, proposed)
    }

    /// Stops trusting the paths whose folders the host moved away, taking their mounts along.
    /// Says whether there were any.
    pub fn forget_moved(&mut self) -> bool {
        let before = self.mounted.len();
        self.mounted.retain(|path, holder| match confined::status(path.parent().unwrap_or(path)) {
            Ok(status) => status.identity == *holder,
            Err(error) => !confined::is_absent(&error),
        });
        self.mounted.len() != before
    }
}
