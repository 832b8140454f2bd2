//! A run's edits as a person or a model wants them: a short list, or a diff.

mod binary;
mod diff;
mod listing;
mod media;

use std::collections::BTreeMap;
use std::path::{Path, PathBuf};

use stockade_fs::as_path;

pub(crate) use self::diff::diff;
pub use self::diff::{Diff, DiffFormat};
pub use self::listing::ListedChange;
use crate::node::{Edit, Node};
use crate::tool_folders::{git_folder_of, summed_under};
use crate::{Reason, Span, paths};

/// The folders in which a build leaves pages and documents.
const PUBLISHED: [&[u8]; 3] = [b"_build", b"build", b"dist"];

/// So many of those are listed by themselves, the nearest to the top first.
const MAX_PUBLISHED: usize = 50;

/// What a run changed.
#[derive(Clone, Debug, Default, PartialEq, Eq)]
pub struct Summary {
    /// Sorted by path.
    pub changes: Vec<Change>,
}

/// A path that changed, or a folder whose changes are summed up.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Change {
    /// From the workspace, or absolute if it lies outside.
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
    /// There was no broker and another job was running, which may have made this change.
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

/// Whether a person would open it, by its name.
pub(crate) fn is_artifact(path: &Path) -> bool {
    media::by_name(path).is_some_and(|(_, is_opened)| is_opened)
}

impl Span {
    /// A short list of the changes.
    pub fn summary(&self) -> Summary {
        Summary::of(self.changed(), self.headers.iter().any(|header| header.overlapped))
    }

    /// The changes line by line. What `hides` is true of is not shown, although it was kept.
    pub fn diff(&self, format: DiffFormat, hides: &dyn Fn(&Path) -> bool) -> Diff {
        diff(&self.edits, &self.contents, format, hides)
    }
}

impl Summary {
    /// `edits` is sorted.
    pub(crate) fn of<'a>(edits: impl Iterator<Item = &'a Edit>, overlapped: bool) -> Self {
        let (mut changes, mut published) = (BTreeMap::new(), Vec::new());
        for edit in edits {
            match summed_under(&edit.path, edit.is_folder()).filter(|folder| **folder != *edit.path)
            {
                None => _ = changes.insert(&*edit.path, Change::of(edit)),
                // The folder's own edit, if it has one, came first.
                Some(folder) => {
                    let sum = changes.entry(folder).or_insert_with(|| Change::folder(folder));
                    *sum.entries.get_or_insert(0) += 1;
                    sum.left_out = sum.left_out.or(loss(edit));
                    let is_published = PUBLISHED.contains(&paths::last(folder))
                        && edit.after.as_ref().is_some_and(Node::is_file)
                        && git_folder_of(&edit.path).is_none()
                        && media::is_document(as_path(&edit.path));
                    published.extend(is_published.then_some(edit));
                }
            }
        }
        published.sort_by_cached_key(|edit| paths::above(&edit.path).count());
        changes.extend(
            published.into_iter().take(MAX_PUBLISHED).map(|it| (&*it.path, Change::of(it))),
        );
        Self { changes: changes.into_values().map(|it| Change { overlapped, ..it }).collect() }
    }
}

/// Why undo can't bring the earlier content back. A file that was only moved is moved back.
fn loss(edit: &Edit) -> Option<Reason> {
    edit.before.as_ref()?.unsaved().filter(|reason| *reason != Reason::Uncopied)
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

    fn of(edit: &Edit) -> Self {
        let file = edit.after.as_ref().filter(|node| node.is_file());
        let media = file.and_then(|_| media::by_name(as_path(&edit.path)));
        Self {
            kind: match (&edit.before, &edit.after) {
                (None, _) => ChangeKind::Created,
                (_, None) => ChangeKind::Deleted,
                _ => ChangeKind::Modified,
            },
            folder: edit.is_folder(),
            bytes: file.map(|node| node.stamp.size),
            mime: media.map(|(mime, _)| mime),
            artifact: media.is_some_and(|(_, is_opened)| is_opened)
                && !file.is_some_and(Node::is_secret),
            left_out: loss(edit),
            ..Self::folder(&edit.path)
        }
    }
}
