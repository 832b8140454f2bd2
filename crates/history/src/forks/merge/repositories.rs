//! Git's own files. A repository that the real tree has gets only new objects, so that its index,
//! its settings and its refs stay the user's. One that it lacks arrives whole.

use std::path::Path;

use stockade_fs::{Content, Context, as_bytes, as_path};

use super::{Merge, MergeRules};
use crate::node::{Edit, Node, NodeKind};
use crate::paths::{self, Name};
use crate::tool_folders::{is_git_object, object_store_of};
use crate::undo::UndoAction;
use crate::{Recording, Result};

/// No config or hook is larger.
const MAX_JUDGED_BYTES: u64 = 1 << 20;

const SETTINGS: &str = "a repository's settings and hooks stay the real tree's";
const KEPT: &str = "a repository is never removed";
const MISSING: &str = "the real tree has no such repository";

impl Merge {
    pub(super) fn plan_repositories(&mut self, rules: &dyn MergeRules) -> Result<()> {
        for (whole, edits) in self.changes.git_files.clone() {
            let folder = paths::name_of(self.changes.span.workspace(), as_path(&whole));
            let own = edits.iter().find(|edit| edit.path == folder);
            let is_there = self.ours(&folder)?.is_some_and(|it| it.is_folder());
            match own.map(|it| (it.before.is_some(), it.after.is_some())) {
                Some((_, false)) if is_there => _ = self.left_out.insert(folder, KEPT.into()),
                Some((_, false)) => {}
                _ if is_there => self.plan_objects(&folder, &edits)?,
                Some((false, _)) if self.ours(&folder)?.is_none() => {
                    self.plan_new_repository(&folder, edits, rules)
                }
                _ => self.skip(&folder, MISSING),
            }
        }
        let (refs, whole) = (std::mem::take(&mut self.refs), self.new_repositories.clone());
        for update in refs.into_iter().filter(|it| !whole.contains(&it.git_folder)) {
            let name = paths::name_of(self.changes.span.workspace(), &update.git_folder);
            match self.ours(&paths::join(&name, b"HEAD"))? {
                Some(_) => self.refs.push(update),
                None => {
                    self.skip_commits(&update.git_folder);
                    self.left_out.entry(name).or_insert(MISSING.into());
                }
            }
        }
        Ok(())
    }

    /// Gives a repository every object file of the fork's that it lacks, and not only the new ones.
    /// That is for when git has pruned what the fork's commits build on.
    pub fn write_all_objects(&mut self, git_folder: &Path, recording: &Recording) -> Result<()> {
        let (store, mut kept) = (paths::join(as_bytes(git_folder), b"objects"), Vec::new());
        let folders = self.now.find(&store)?;
        for folder in folders.names(&store)? {
            let files = folders.child(&folder)?;
            for name in files.names(&folder)?.into_iter().filter(|it| is_git_object(it)) {
                kept.extend(files.child(&name)?.path.map(|path| (name, path)));
            }
        }
        self.plan.actions.clear();
        for (name, path) in kept {
            let name = paths::name_of(self.changes.span.workspace(), as_path(&name));
            let object = self.changes.span.contents.add_file(&path).doing("read", &path)?;
            if object.as_ref().is_some_and(Node::is_file) && self.ours(&name)?.is_none() {
                self.plan.actions.insert(name, UndoAction::new(None, object));
            }
        }
        self.plan_folders()?;
        self.write(recording)
    }

    fn plan_objects(&mut self, folder: &Name, edits: &[Edit]) -> Result<()> {
        for Edit { path: name, after, .. } in edits {
            let rest = name.get(folder.len() + 1..).unwrap_or_default();
            if rest == b"config" || rest.starts_with(b"hooks/") && !rest.ends_with(b".sample") {
                self.left_out.insert(name.clone(), SETTINGS.into());
            }
            let store = object_store_of(name).filter(|_| is_git_object(name));
            // Git LFS keeps its own objects a folder further down.
            let repository = store.map(|it| it.strip_suffix(b"/lfs").unwrap_or(it));
            let Some((repository, object)) = repository.zip(after.clone().filter(Node::is_file))
            else {
                continue;
            };
            if self.ours(&paths::join(repository, b"HEAD"))?.is_some() && self.ours(name)?.is_none()
            {
                self.plan.actions.insert(name.clone(), UndoAction::new(None, Some(object)));
            }
        }
        Ok(())
    }

    fn plan_new_repository(&mut self, folder: &Name, edits: Vec<Edit>, rules: &dyn MergeRules) {
        let git_folder = self.path(folder);
        let refusal = edits.iter().find_map(|Edit { path: name, after, .. }| {
            let (node, rest) = (after.as_ref()?, name.get(folder.len() + 1..).unwrap_or_default());
            let content = || match &node.kind {
                NodeKind::Folder => Ok(None),
                NodeKind::Symlink(target) => {
                    Ok(Some(Content { bytes: target.clone(), mode: None }))
                }
                NodeKind::File(_) if node.stamp.size <= MAX_JUDGED_BYTES => {
                    let file = self.changes.span.contents.open(name, node);
                    let bytes = file.or(Err(std::io::ErrorKind::NotFound))?.bytes()?;
                    Ok(Some(Content { bytes, mode: Some(node.mode) }))
                }
                _ => Err(std::io::ErrorKind::InvalidData.into()),
            };
            rules.refuses_in_repository((&git_folder, as_path(rest)), node.is_file(), &content)
        });
        if let Some(rule) = refusal {
            return self.skip(folder, rule);
        }
        let actions = edits.into_iter().map(|edit| (edit.path, UndoAction::new(None, edit.after)));
        self.plan.actions.extend(actions);
        self.new_repositories.push(git_folder);
    }
}
