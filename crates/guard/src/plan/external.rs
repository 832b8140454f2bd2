//! The parts of the workspace's repository that lie outside it.

use std::path::PathBuf;

use stockade_policy::within;

use crate::git::{Repository, work_tree_of};
use crate::{GrantedPath, Scope};

#[derive(Debug, Default)]
pub(super) struct ExternalRepository {
    pub folders: Vec<GrantedPath>,
    /// The work tree, if the workspace is only a folder in it.
    pub enclosing: Option<PathBuf>,
}

impl ExternalRepository {
    pub fn of(scope: &Scope) -> Self {
        let workspace = &scope.workspace;
        if stockade_fs::Folder::open(&workspace.join(".git")).is_ok() {
            return Self::default();
        }
        // A repository of dotfiles holds the history of the whole home folder.
        let tree = work_tree_of(workspace)
            .filter(|tree| !scope.home.as_ref().is_some_and(|home| within(home, tree)));
        let Some(repository) =
            tree.and_then(|tree| Repository::of(&tree)).filter(Repository::points_back)
        else {
            return Self::default();
        };
        let Repository { work_tree, common, .. } = repository;
        let is_whole = work_tree == *workspace;
        let is_skipped =
            scope.skip.iter().any(|skip| within(&common, skip) && !within(workspace, skip));
        let is_store = ["objects", "refs"].iter().all(|name| common.join(name).is_dir());
        let wanted = is_store && !is_skipped && !within(&common, workspace);
        let folder =
            wanted.then_some(GrantedPath { path: common, writable: scope.writable && is_whole });
        Self { folders: folder.into_iter().collect(), enclosing: (!is_whole).then_some(work_tree) }
    }
}
