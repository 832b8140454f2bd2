//! Finds the repositories in a survey.

use std::collections::BTreeSet;
use std::path::{Path, PathBuf};

use stockade_fs::as_path;

use super::{Flags, Survey};
use crate::git::WRITTEN_BY_GIT;

/// The parts of repositories that a survey saw.
#[derive(Debug, Default)]
pub(crate) struct Repositories {
    /// Folders that git would take for a repository's, or that `git init` would adopt.
    pub git_folders: BTreeSet<PathBuf>,
    /// Each `.git` that is not a folder.
    pub pointers: Vec<PathBuf>,
    pub work_trees: BTreeSet<PathBuf>,
    /// Symlinks deep in git folders, where git would write through them.
    pub links: Vec<PathBuf>,
}

impl Repositories {
    pub fn in_survey(survey: &Survey) -> Self {
        let mut found = Self::default();
        for (folder, entries) in survey.flagged_folders() {
            let flags = Flags::from_iter(entries.iter().map(|entry| entry.flags));
            if flags.contains(Flags::HEAD | Flags::OBJECTS | Flags::REFS)
                || flags.contains(Flags::HEAD | Flags::COMMONDIR)
            {
                found.git_folders.insert(folder.into());
            }
            for entry in entries
                .iter()
                .filter(|entry| entry.flags.intersects(Flags::GIT_FOLDER | Flags::GIT_POINTER))
            {
                let path = folder.join(as_path(&entry.name));
                found.work_trees.insert(folder.into());
                if entry.flags.intersects(Flags::GIT_FOLDER) {
                    found.git_folders.insert(path);
                } else {
                    found.pointers.push(path);
                }
            }
        }
        let links = survey.flagged(Flags::GIT_LINK);
        found.links = links.filter(|link| found.is_internal(link)).collect();
        found
    }

    /// Whether `path` is a ref or a ref's log, and so is named after a branch or a tag.
    pub fn is_ref(&self, path: &Path) -> bool {
        self.tails(path).any(|tail| tail.starts_with("refs") || tail.starts_with("logs/refs"))
    }

    /// Whether `path` lies under one of the folders that git fills.
    fn is_internal(&self, path: &Path) -> bool {
        let mut firsts = self.tails(path).filter_map(|tail| tail.iter().next());
        firsts.any(|first| WRITTEN_BY_GIT.iter().any(|name| first.eq_ignore_ascii_case(name)))
    }

    /// `path` as seen from each git folder above it.
    fn tails<'a>(&self, path: &'a Path) -> impl Iterator<Item = &'a Path> {
        let inside = path.ancestors().filter(|above| self.git_folders.contains(*above));
        inside.filter_map(|folder| path.strip_prefix(folder).ok())
    }
}
