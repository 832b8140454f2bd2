//! A span's changes file by file, in the order in which they deserve a look.

use std::collections::{HashMap, HashSet};
use std::path::{Path, PathBuf};

use stockade_fs::{as_bytes, as_path};

use super::diff::{diff, renames};
use super::{Change, ChangeKind, Diff, DiffFormat, media};
use crate::node::{Edit, Node};
use crate::tool_folders::{is_built, summed_under};
use crate::{Span, paths};

/// So many new files in one folder are taken to be generated, or moved together.
const GENERATED_FROM: usize = 20;

/// A change, with the deletion that makes it a rename.
#[derive(Clone, Debug)]
pub struct ListedChange {
    /// Of a rename, that of the new path.
    pub change: Change,
    /// The old path.
    pub renamed_from: Option<PathBuf>,
}

fn sort(changes: &mut [ListedChange]) {
    let is_new = |it: &ListedChange| it.change.kind == ChangeKind::Created;
    let folder = |it: &ListedChange| it.change.path.parent().map(Path::to_owned);
    let mut new_files = HashMap::<_, usize>::new();
    for listed in changes.iter().filter(|it| is_new(it)) {
        *new_files.entry(folder(listed)).or_default() += 1;
    }
    changes.sort_by_cached_key(|listed| {
        let Change { path, kind, artifact, .. } = &listed.change;
        (
            listed.change.folder || is_built(as_bytes(path)) && !artifact,
            *kind != ChangeKind::Deleted,
            is_new(listed) && new_files[&folder(listed)] >= GENERATED_FROM,
            !media::is_source(path),
            is_new(listed) && listed.renamed_from.is_none(),
            !media::is_document(path),
            !artifact,
        )
    });
}

impl Span {
    /// The summary, or else the files in one of its summed-up folders. Deletions come first, then
    /// source files, and folders and what tools made last.
    pub fn listing(&self, folder: Option<&Path>) -> Vec<ListedChange> {
        let is_listed = |edit: &&Edit| match folder {
            Some(folder) => !edit.is_folder() && paths::is_within(&edit.path, as_bytes(folder)),
            None => summed_under(&edit.path, false).is_none(),
        };
        let edits = Vec::from_iter(self.changed().filter(is_listed));
        let changes = match folder {
            Some(_) => edits.iter().map(|edit| Change::of(edit)).collect(),
            None => self.summary().changes,
        };
        let renames = renames(edits, &self.contents).into_iter();
        let origins =
            HashMap::<_, _>::from_iter(renames.map(|[from, to]| (as_path(to), as_path(from))));
        let moved = HashSet::<&Path>::from_iter(origins.values().copied());
        let is_moved = |it: &Change| it.kind == ChangeKind::Deleted && moved.contains(&*it.path);
        let mut all =
            Vec::from_iter(changes.into_iter().filter(|it| !is_moved(it)).map(|change| {
                ListedChange { renamed_from: origins.get(&*change.path).map(Into::into), change }
            }));
        sort(&mut all);
        all
    }

    /// The changes of only these paths, for a person.
    pub fn diff_of(&self, paths: &[PathBuf], hides: &dyn Fn(&Path) -> bool) -> Diff {
        let edits = Vec::from_iter(paths.iter().filter_map(|it| self.edit(as_bytes(it))).cloned());
        diff(&edits, &self.contents, DiffFormat::Review, hides)
    }

    /// From what the span left at a path to what the workspace has there now, or the reverse.
    pub fn diff_with_present(
        &self,
        path: &Path,
        is_reversed: bool,
        hides: &dyn Fn(&Path) -> bool,
    ) -> Diff {
        let name = as_bytes(path);
        let compared = self.edit(name).and_then(|edit| {
            let present = Node::look_confined(&self.absolute(name)).ok()?;
            let mut edit = Edit::new(name.into(), edit.after.clone(), present, 0);
            if is_reversed {
                std::mem::swap(&mut edit.before, &mut edit.after);
            }
            Some(edit)
        });
        diff(compared.as_slice(), &self.contents, DiffFormat::Review, hides)
    }
}
