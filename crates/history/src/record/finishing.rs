//! Turns what a step has noted into its record.

use std::collections::{HashMap, HashSet};
use std::path::PathBuf;

use stockade_fs::{FileKind, Identity, Stamp, as_path};

use super::saving::SaveMode;
use super::step::OpenStep;
use crate::config::RunConfig;
use crate::contents::Contents;
use crate::node::{Edit, FileContent, Node, NodeKind};
use crate::paths;
use crate::report::is_artifact;
use crate::store::Journal;
use crate::tool_folders::is_git_index;

/// So many results that are too large to have been read are copied.
const MAX_LARGE_RESULTS: usize = 100;

impl OpenStep {
    /// Gives no edits if nothing has really changed.
    pub fn finish(mut self) -> (Journal, Vec<Edit>) {
        self.refresh_stamps();
        let mut edits = Vec::from_iter(std::mem::take(&mut self.edits).into_values());
        self.add_aliases(&mut edits);
        let contents = Contents::new(&self.config.store, &[]);
        edits.retain_mut(|edit| {
            edit.before.take_if(|node| node.kind == NodeKind::Special);
            edit.after.take_if(|node| node.kind == NodeKind::Special);
            let (before, after) = (edit.before.as_ref(), edit.after.as_ref());
            // Nobody reads these, so they are not compared.
            let is_rebuilt = before.zip(after).is_some_and(|(before, after)| {
                before.is_file()
                    && before.stamp.version() != after.stamp.version()
                    && self.is_rebuildable(&edit.path)
            });
            edit.is_rewrite = !is_rebuilt && contents.is_as_before(&edit.path, before, after);
            !edit.is_rewrite
                || before
                    .zip(after)
                    .is_some_and(|(before, after)| before.is_file() && before.stamp != after.stamp)
        });
        if edits.iter().all(|edit| edit.is_rewrite) {
            edits.clear();
        }
        edits.sort_unstable_by(|one, other| one.path.cmp(&other.path));
        self.store_results(&mut edits);
        self.journal.keep_only(&edits);
        self.unlocking = None;
        (self.journal, edits)
    }

    /// A file with no digest is known by its mtime, which the command may have set after closing it.
    fn refresh_stamps(&mut self) {
        let files = self.files.values().filter(|it| it.result.is_none() && !it.is_final);
        for name in files.flat_map(|file| &file.names) {
            let Some(after) = self.edits.get_mut(name).and_then(|it| it.after.as_mut()) else {
                continue;
            };
            let now = Stamp::at(&self.config.store.absolute(name));
            after.stamp =
                now.filter(|now| now.is_unwritten_since(&after.stamp)).unwrap_or(after.stamp);
        }
    }

    /// Adds the other names of the files that were changed in place. Only this searches the tree.
    fn add_aliases(&self, edits: &mut Vec<Edit>) {
        let linked = |node: &Option<Node>| {
            node.as_ref().filter(|it| it.is_file() && it.links > 1).map(|it| it.stamp.identity())
        };
        let changed = edits.iter().filter(|edit| edit.has_aliases);
        let changed = HashSet::<_>::from_iter(changed.filter_map(|it| linked(&it.before)));
        let mut known = HashMap::<Identity, Vec<&Edit>>::new();
        for edit in edits.iter().filter(|_| !changed.is_empty()) {
            if let Some(file) = linked(&edit.before).filter(|it| changed.contains(it)) {
                known.entry(file).or_default().push(edit);
            }
        }
        known.retain(|_, names| {
            names[0].before.as_ref().is_some_and(|it| names.len() < it.links as usize)
        });
        if known.is_empty() {
            return;
        }
        let (workspace, mut found) = (&self.config.store.workspace, Vec::new());
        let touched = HashSet::<&[u8]>::from_iter(edits.iter().map(|it| &it.path[..]));
        let results = edits.iter().filter_map(|it| Some((it.after.as_ref()?.stamp.identity(), it)));
        let results = HashMap::<_, _>::from_iter(results);
        let has_one = |root: &&PathBuf| {
            known.values().flatten().any(|it| self.absolute(&it.path).starts_with(root))
        };
        for root in self.config.roots.iter().filter(has_one) {
            stockade_fs::walk(root, |rest, kind| {
                let path = paths::absolute(root, rest);
                let name = paths::name_of(workspace, &path);
                if kind == FileKind::File
                    && !touched.contains(&name[..])
                    && let Ok(Some(now)) = Node::look(&path)
                    && let Some(Edit { before, time, .. }) =
                        known.get(&now.stamp.identity()).map(|it| it[0])
                {
                    let result = results.get(&now.stamp.identity());
                    let last = self.files.get(&now.stamp.identity()).and_then(|it| it.last.clone());
                    let after = result.map_or(last.or(Some(now)), |it| it.after.clone());
                    let is_mixed = result.is_some_and(|it| it.is_mixed);
                    found.push(Edit { is_mixed, ..Edit::new(name, before.clone(), after, *time) });
                }
                true
            });
        }
        edits.extend(found);
    }

    /// Only now are their names final, and so known not to be secrets'.
    fn store_results(&mut self, edits: &mut [Edit]) {
        let (config, mut large) = (self.config.clone(), (0, 0));
        let RunConfig { store, secrets, limits, .. } = &*config;
        for Edit { path, after, is_rewrite, .. } in edits {
            let Some(node) = after.as_mut().filter(|node| node.is_file()) else { continue };
            let identity = node.stamp.identity();
            let is_written = self.files.get(&identity).is_some_and(|file| file.is_written);
            // Nothing else would tell the two apart.
            let original = self.files.get(&identity).and_then(|file| file.original.as_ref());
            let has_same_version = is_written
                && !*is_rewrite
                && original.is_some_and(|it| it.stamp.version() == node.stamp.version());
            let is_wanted = (is_artifact(as_path(path)) || is_git_index(path))
                && is_written
                && !*is_rewrite
                && large.0 < MAX_LARGE_RESULTS
                && large.1 + node.stamp.size <= limits.file_bytes;
            let content = match secrets.forbid(&store.workspace, path, node) {
                Some(reason) => Some(FileContent::unsaved(reason)),
                None if node.digest().is_some() => self.store_result(&identity),
                None if has_same_version || is_wanted && self.is_worth_showing(path) => {
                    large = (large.0 + 1, large.1 + node.stamp.size);
                    let copy = self.store(path, node, SaveMode::CopyIfSmall).ok();
                    let now = Node::look(&self.absolute(path)).ok().flatten();
                    copy.filter(|_| {
                        now.is_some_and(|it| it.stamp.version() == node.stamp.version())
                    })
                    .map(|it| it.0)
                }
                None => None,
            };
            if let Some(content) = content {
                node.kind = NodeKind::File(content);
            }
        }
    }
}
