//! The net change of some steps.

use std::collections::HashMap;
use std::collections::btree_map::{BTreeMap, Entry};
use std::fs::File;
use std::io::{self, Seek};
use std::path::{Path, PathBuf};

use stockade_fs::{Context, as_path};

use crate::contents::Contents;
use crate::node::{Edit, Node, NodeKind};
use crate::store::{HistoryStore, StepHeader, StepRecord};
use crate::tool_folders::git_folder_of;
use crate::{Error, Reason, Result};

/// What one run changed, or several together.
pub struct Span {
    /// Sorted by path.
    pub(crate) edits: Vec<Edit>,
    pub(crate) contents: Contents,
    pub(crate) headers: Vec<StepHeader>,
}

/// A file that a span has created or changed.
pub struct ChangedFile<'a> {
    span: &'a Span,
    edit: &'a Edit,
}

impl Span {
    /// `last` is a step that is not kept yet.
    pub(crate) fn new(
        store: &HistoryStore,
        records: &[StepRecord],
        last: Option<(StepHeader, Vec<Edit>)>,
    ) -> Result<Self> {
        let mut steps = Vec::new();
        for record in records {
            steps.push((store.header(record)?, store.edits(record)?));
        }
        steps.extend(last);
        let (headers, mut steps): (Vec<_>, Vec<_>) = steps.into_iter().unzip();
        let mut contents = Contents::new(store, records);
        let edits = match steps.len() {
            1 => steps.remove(0),
            _ => combine(steps, &contents),
        };
        contents.follow(&edits);
        Ok(Self { edits, contents, headers })
    }

    pub(crate) fn changed(&self) -> impl Iterator<Item = &Edit> + Clone {
        self.edits.iter().filter(|edit| !edit.is_rewrite)
    }

    pub(crate) fn edit(&self, name: &[u8]) -> Option<&Edit> {
        self.edits.binary_search_by(|edit| edit.path[..].cmp(name)).ok().map(|at| &self.edits[at])
    }

    pub(crate) fn workspace(&self) -> &Path {
        &self.contents.store.workspace
    }

    pub(crate) fn absolute(&self, name: &[u8]) -> PathBuf {
        self.contents.store.absolute(name)
    }

    /// Whether there was no broker, so that changes of others may be among these.
    pub fn is_scanned(&self) -> bool {
        self.headers.iter().any(|header| header.is_scanned)
    }

    /// The files that are there afterwards.
    pub fn files(&self) -> impl Iterator<Item = ChangedFile<'_>> {
        let files = self.changed().filter(|edit| edit.after.as_ref().is_some_and(Node::is_file));
        files.map(|edit| ChangedFile { span: self, edit })
    }

    /// A file as it was left, unless a diff would not show it.
    pub fn open(&self, path: &str, hides: &dyn Fn(&Path) -> bool) -> Result<File> {
        let edit = self.changed().find(|edit| String::from_utf8_lossy(&edit.path) == path);
        let found = edit.and_then(|edit| Some((&edit.path, edit.after.as_ref()?)));
        let absent = || Error::NotShown(path.into(), "that run left no such file");
        let (name, node) = found.ok_or_else(absent)?;
        self.open_node(name, node, hides)
    }

    /// The same, or else the workspace's present file, for what a document refers to. No symlink is
    /// followed.
    pub fn open_or_present(&self, path: &str, hides: &dyn Fn(&Path) -> bool) -> Result<File> {
        self.open(path, hides).or_else(|error| {
            let is_inside = path.split('/').all(|name| !["", ".", ".."].contains(&name));
            let look = || Node::look_confined(&self.absolute(path.as_bytes())).ok();
            let present = is_inside.then(look).flatten().flatten().ok_or(error)?;
            self.open_node(path.as_bytes(), &present, hides)
        })
    }

    fn open_node(&self, name: &[u8], node: &Node, hides: &dyn Fn(&Path) -> bool) -> Result<File> {
        let refuse = |why| Error::NotShown(String::from_utf8_lossy(name).into(), why);
        let reader = match node.is_file() {
            _ if git_folder_of(name).is_some() => Err("it is git's own"),
            _ if hides(&self.absolute(name)) => Err(Reason::Hidden.describe()),
            true => self.contents.open(name, node).map_err(Reason::describe),
            false => Err("it is not a regular file"),
        };
        let separate = |reader: crate::file_range::FileRange| {
            let path = self.contents.store.path.join(stockade_fs::unique());
            let mut file = crate::store::create(&path)?;
            std::fs::remove_file(path)?;
            reader.copy_to(&file).and_then(|()| file.rewind())?;
            io::Result::Ok(file)
        };
        Ok(reader.map_err(refuse)?.into_file().or_else(separate).doing("read", as_path(name))?)
    }
}

impl ChangedFile<'_> {
    /// From the workspace, or absolute if it lies outside.
    pub fn path(&self) -> &Path {
        as_path(&self.edit.path)
    }

    /// Its bytes before and after, unless they can't be had or are more than `max`. A file that is
    /// new had none.
    pub fn read(&self, max: u64) -> Option<[Vec<u8>; 2]> {
        let read = |node: &Option<Node>| match node.as_ref().filter(|node| node.is_file()) {
            Some(node) if node.stamp.size > max => None,
            Some(node) => self.span.contents.open(&self.edit.path, node).ok()?.bytes().ok(),
            None => Some(Vec::new()),
        };
        Some([read(&self.edit.before)?, read(&self.edit.after)?])
    }
}

/// Joins each path's edits. Where one doesn't start from the one before, somebody else was there.
fn combine(mut steps: Vec<Vec<Edit>>, contents: &Contents) -> Vec<Edit> {
    // A file that one step only moved may have been copied by an earlier one, or saved by a later.
    share_copies(steps.iter_mut(), |edit| edit.after.as_ref());
    share_copies(steps.iter_mut().rev(), |edit| edit.before.as_ref());
    let mut edits = steps.concat();
    edits.sort_by_key(|edit| edit.time);
    let mut net = BTreeMap::<_, (Edit, bool)>::new();
    for edit in edits {
        match net.entry(edit.path.clone()) {
            Entry::Vacant(entry) => drop(entry.insert((edit, false))),
            Entry::Occupied(mut entry) => {
                let (whole, is_joined) = entry.get_mut();
                if whole.is_rewrite {
                    *whole = edit;
                    continue;
                }
                let follows =
                    contents.is_alike(&edit.path, whole.after.as_ref(), edit.before.as_ref());
                whole.is_mixed |= edit.is_mixed || !follows;
                (whole.after, *is_joined) = (edit.after, true);
            }
        }
    }
    // A file's names may have been counted after one of them was removed.
    let befores =
        net.values().filter_map(|(edit, _)| edit.before.as_ref().filter(|it| it.links > 1));
    let links = HashMap::<_, _>::from_iter(befores.map(|it| (it.stamp.identity(), it.links)));
    let settle = |(mut edit, is_joined): (Edit, bool)| {
        if let Some(before) = &mut edit.before {
            before.links = links.get(&before.stamp.identity()).copied().unwrap_or(before.links);
        }
        edit.is_rewrite |= is_joined
            && contents.is_as_before(&edit.path, edit.before.as_ref(), edit.after.as_ref());
        edit
    };
    net.into_values().map(settle).collect()
}

/// Gives each file with no copy that of the nearest step before it, in this order, on this side.
fn share_copies<'a>(
    steps: impl Iterator<Item = &'a mut Vec<Edit>>,
    side: fn(&Edit) -> Option<&Node>,
) {
    let (mut known, is_uncopied) =
        (HashMap::<_, NodeKind>::new(), |node: &Node| node.unsaved() == Some(Reason::Uncopied));
    for edits in steps {
        for node in edits.iter_mut().flat_map(Edit::nodes).filter(|node| is_uncopied(node)) {
            let fits = |kind: &&NodeKind| matches!(kind, NodeKind::File(it) if node.digest().zip(it.digest).is_none_or(|(a, b)| a == b));
            let Some(kind) = known.get(&node.stamp.version()).filter(fits) else { continue };
            node.kind = kind.clone();
        }
        let files =
            edits.iter().filter_map(side).filter(|node| node.is_file() && !is_uncopied(node));
        known.extend(files.map(|node| (node.stamp.version(), node.kind.clone())));
    }
}
