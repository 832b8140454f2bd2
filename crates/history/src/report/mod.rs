//! A run's edits as a person or a model wants them: a short list, or a diff.

mod media;
mod unified;

use std::cell::LazyCell;
use std::collections::{BTreeMap, HashSet};
use std::path::PathBuf;

use stockade_fs::as_path;
pub(super) use unified::unified;

use super::scan::folders::summed_under;
use super::tree::{Edit, Node, Reason, alike};

/// What a run changed.
#[derive(Clone, Debug, Default, PartialEq, Eq)]
pub struct Summary {
    /// Sorted by path.
    pub changes: Vec<Change>,
}

/// A path that changed, or a folder whose changes are summed up.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Change {
    /// From the workspace.
    pub path: PathBuf,
    /// What happened to it.
    pub kind: ChangeKind,
    /// Whether it is a folder, or was one until it was deleted.
    pub folder: bool,
    /// For a summed-up folder, how many paths changed in it.
    pub entries: Option<u64>,
    /// The size of a file that is there now.
    pub bytes: Option<u64>,
    /// Its MIME type, by its name.
    pub mime: Option<&'static str>,
    /// Whether it is a file that a person would open.
    pub artifact: bool,
    /// Another job was running, and may have made this change.
    pub overlapped: bool,
    /// Why undo can't bring the earlier content back, or some of it.
    pub left_out: Option<Reason>,
}

/// What happened to a path.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum ChangeKind {
    /// It is new.
    Created,
    /// Its content, type, mode or target differs.
    Modified,
    /// It is gone.
    Deleted,
}

/// A path that undo leaves as it is.
#[derive(Clone, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub struct LeftOut {
    /// From the workspace. A summed-up folder stands for what is in it.
    pub path: PathBuf,
    /// Why.
    pub reason: Reason,
}

pub(super) fn kind_of(edit: &Edit) -> ChangeKind {
    match (&edit.before, &edit.after) {
        (None, _) => ChangeKind::Created,
        (_, None) => ChangeKind::Deleted,
        _ => ChangeKind::Modified,
    }
}

impl Summary {
    pub(super) fn of(edits: &[Edit]) -> Self {
        let mut changes = BTreeMap::new();
        let arrived = edits.iter().filter(|it| !alike(it.before.as_ref(), it.after.as_ref()));
        let arrived = LazyCell::new(|| {
            let files = arrived.filter_map(|it| it.after.as_ref().filter(|node| node.is_file()));
            files.map(|node| node.stamp.identity()).collect::<HashSet<_>>()
        });
        for edit in edits {
            let is_folder =
                edit.after.as_ref().or(edit.before.as_ref()).is_some_and(Node::is_folder);
            let mut own = Change::of(edit, is_folder);
            // Undo moves it back.
            let is_moved =
                |node: &Node| edit.after.is_none() && arrived.contains(&node.stamp.identity());
            own.left_out.take_if(|_| edit.before.as_ref().is_some_and(is_moved));
            match summed_under(&edit.path, is_folder).filter(|folder| **folder != *edit.path) {
                None => _ = changes.insert(&*edit.path, own),
                // The folder's own edit, if it has one, came first.
                Some(folder) => {
                    let sum = changes.entry(folder).or_insert_with(|| Change::folder(folder));
                    *sum.entries.get_or_insert(0) += 1;
                    sum.overlapped |= own.overlapped;
                    sum.left_out = sum.left_out.or(own.left_out);
                }
            }
        }
        Self { changes: changes.into_values().collect() }
    }
}

impl Change {
    fn folder(path: &[u8]) -> Self {
        Self {
            path: as_path(path).into(),
            kind: ChangeKind::Modified,
            folder: true,
            entries: None,
            bytes: None,
            mime: None,
            artifact: false,
            overlapped: false,
            left_out: None,
        }
    }

    fn of(edit: &Edit, folder: bool) -> Self {
        let file =
            edit.after.as_ref().filter(|it| it.is_file() && it.unkept() != Some(Reason::Special));
        let media = file.and_then(|_| media::by_name(as_path(&edit.path)));
        Self {
            kind: kind_of(edit),
            folder,
            bytes: file.map(|node| node.stamp.size),
            mime: media.map(|(mime, _)| mime),
            artifact: media.is_some_and(|(_, is_opened)| is_opened)
                && !file.is_some_and(Node::is_secret),
            overlapped: edit.overlapped,
            left_out: edit.before.as_ref().and_then(Node::unkept),
            ..Self::folder(&edit.path)
        }
    }
}
