//! The globs of `files.read_only`. No grant lifts them, and no content is trusted there.

use std::collections::BTreeSet;
use std::path::{Path, PathBuf};

use stockade_policy::files::glob_for;
use stockade_policy::within;

use super::{After, Protected, is_dot_git};
use crate::{Deny, Result, Scope};

#[derive(Clone, Debug, Default)]
pub(crate) struct ReadOnly {
    /// Those that match at any depth, which they do only below these folders.
    floating: Deny,
    tops: Vec<PathBuf>,
    /// Those that start from a folder.
    anchored: Deny,
    /// What matching symlinks lead to, each with the link.
    pub targets: Vec<(PathBuf, PathBuf)>,
    /// The matching files that have another name too.
    pub linked: BTreeSet<PathBuf>,
}

impl ReadOnly {
    pub fn new(scope: &Scope) -> Result<Self> {
        let floats = |glob: &String| !glob.starts_with('/') || glob.starts_with("/**");
        let (floating, anchored): (Vec<_>, Vec<_>) =
            scope.read_only.iter().cloned().partition(floats);
        let granted = scope.grants.iter().filter(|it| it.writable && !floating.is_empty());
        let above = granted.map(|it| it.path.parent().unwrap_or(&it.path).to_owned());
        Ok(Self {
            floating: Deny::new(&floating, &scope.workspace)?,
            tops: above.chain([scope.workspace.clone()]).collect(),
            anchored: Deny::new(&anchored, &scope.workspace)?,
            ..Self::default()
        })
    }

    pub fn is_empty(&self) -> bool {
        self.floating.is_empty() && self.anchored.is_empty()
    }

    /// The glob that matches `path`, or a folder above it.
    fn glob(&self, path: &Path) -> Option<&str> {
        let is_below = |it: &Path| self.tops.iter().any(|top| it != top && within(it, top));
        path.ancestors().find_map(|it| {
            self.anchored.pattern(it).or_else(|| self.floating.pattern(it).filter(|_| is_below(it)))
        })
    }

    /// The rule, if a symlink at `path` would bring other files to where a glob starts.
    pub fn starts_below(&self, path: &Path) -> Option<String> {
        let start = format!("{}/", glob_for(path));
        self.anchored.globs().find(|glob| glob.starts_with(&start)).map(rule)
    }
}

fn rule(glob: &str) -> String {
    format!("files.read_only {glob}")
}

impl Protected {
    /// The rule, if a glob makes `path` read-only.
    pub fn read_only_rule(&self, path: &Path) -> Option<String> {
        let globs = Some(&self.read_only).filter(|it| !it.is_empty())?;
        let link = || globs.targets.iter().find(|(target, _)| within(path, target));
        let glob = globs.glob(path).or_else(|| globs.glob(&link()?.1))?;
        (!self.is_gits_lock(path)).then(|| rule(glob))
    }

    /// `*.lock` is meant for the files of package managers, and git can do nothing without its own.
    fn is_gits_lock(&self, path: &Path) -> bool {
        let Some((folder, name)) = path.parent().zip(path.file_name()) else { return false };
        // A bare repository has these before it can be told from another folder.
        let is_first = folder.extension().is_some_and(|it| it == "git")
            && (name == "HEAD.lock" || name == "config.lock");
        path.extension().is_some_and(|it| it == "lock")
            && (is_first
                || is_dot_git(folder)
                || name == ".gitmodules.lock"
                || self.git_part(path, After::default()).is_some())
    }
}
