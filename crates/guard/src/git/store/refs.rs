//! Loose and packed refs.

use std::path::{Path, PathBuf};

use stockade_fs::{FileKind, as_path};

use super::reftable::{self, RefRecord, RefValue};
use super::{HashKind, Objects, Oid, from_hex};

/// The most that is read of a file that lists commits.
const MAX_LIST_BYTES: u64 = 64 << 20;

/// Files of a git folder that name a commit which git checks out unasked.
pub(crate) const POINTERS: [&str; 7] = [
    "HEAD",
    "MERGE_AUTOSTASH",
    "MERGE_HEAD",
    "rebase-apply/autostash",
    "rebase-apply/orig-head",
    "rebase-merge/autostash",
    "rebase-merge/orig-head",
];

/// Files of a git folder with a line for each commit that git will apply.
pub(crate) const LISTS: [&str; 2] = ["rebase-merge/git-rebase-todo", "sequencer/todo"];

/// Every entry of the stash, of which its ref has only the latest.
pub(crate) const STASH_LIST: &str = "logs/refs/stash";

/// What the refs of a repository point at, with the stash and each work tree's pointers and lists.
pub(crate) fn tips(common: &Path) -> Vec<Oid> {
    let linked = stockade_fs::children(&common.join("worktrees"));
    let read = |path: PathBuf| stockade_fs::read(&path, MAX_LIST_BYTES).unwrap_or_default();
    let mut objects = Objects::new(common, HashKind::used_in(common));
    let mut tips = Vec::from_iter(lines(&packed(common)).filter_map(|(id, _)| from_hex(id)));
    // Each line starts with the entry before it, and then its own.
    let stash = read(common.join(STASH_LIST));
    let entries = stash.split(|&byte| byte == b'\n');
    tips.extend(entries.filter_map(|line| from_hex(line.split(|&byte| byte == b' ').nth(1)?)));
    for folder in [common.to_owned()].into_iter().chain(linked) {
        let files = POINTERS.map(|name| folder.join(name)).into_iter().chain(loose_refs(&folder));
        tips.extend(files.flat_map(|file| read_ids(&file)));
        tips.extend(tables(&folder).into_iter().filter_map(|record| match record.value {
            RefValue::Id(id) => Some(id),
            _ => None,
        }));
        for list in LISTS.map(|name| read(folder.join(name))) {
            let lines = list.split(|&byte| byte == b'\n').map(without_subject);
            tips.extend(
                lines.flat_map(words).filter_map(from_hex).filter(|id| objects.read(id).is_some()),
            );
        }
    }
    tips.sort();
    tips.dedup();
    tips
}

/// The records of a git folder's reftables, the oldest first.
fn tables(git_folder: &Path) -> Vec<RefRecord> {
    tables_in(&|file| stockade_fs::read(&git_folder.join(file), MAX_LIST_BYTES).ok())
}

/// The same, where `read` gives the file at a path from the git folder.
pub(super) fn tables_in(read: &dyn Fn(&Path) -> Option<Vec<u8>>) -> Vec<RefRecord> {
    let folder = Path::new("reftable");
    let list =
        read(&folder.join("tables.list")).filter(|it| it.len() <= 1 << 16).unwrap_or_default();
    let names = list.split(|&byte| byte == b'\n').filter(|name| !name.contains(&b'/'));
    let records = |name| reftable::records(&read(&folder.join(as_path(name)))?);
    names.filter(|name| name.ends_with(b".ref")).filter_map(records).flatten().collect()
}

/// The part of a line in one of [`LISTS`] that can name a commit.
pub(crate) fn without_subject(line: &[u8]) -> &[u8] {
    let line = line.trim_ascii_start();
    // A merge names any number of parents. The others have at most a flag and one operand.
    let mut operands = if line.starts_with(b"m") { usize::MAX } else { 2 };
    let mut end = 0;
    for part in line.split_inclusive(|byte| b" \t".contains(byte)) {
        if operands == 0 || part.starts_with(b"#") {
            break;
        }
        operands -= usize::from(!part.starts_with(b"-") && !part.trim_ascii().is_empty());
        end += part.len();
    }
    &line[..end]
}

/// The words of a line that may be ids.
pub(crate) fn words(line: &[u8]) -> impl Iterator<Item = &[u8]> {
    line.split(|byte| !byte.is_ascii_alphanumeric())
}

/// The files under a git folder's `refs`, but for git's locks, which nothing has judged yet.
fn loose_refs(git_folder: &Path) -> Vec<PathBuf> {
    let (top, mut files) = (git_folder.join("refs"), Vec::new());
    stockade_fs::walk(&top, |rest, kind| {
        if kind != FileKind::Folder && !rest.ends_with(b".lock") {
            files.push(top.join(as_path(rest)));
        }
        true
    });
    files
}

/// The commit that is checked out.
pub(crate) fn head(git_folder: &Path, common: &Path) -> Option<Oid> {
    let head = stockade_fs::read(&git_folder.join("HEAD"), 4096).ok()?;
    let Some(branch) = head.trim_ascii().strip_prefix(b"ref: ") else {
        return from_hex(head.trim_ascii());
    };
    if branch == b"refs/heads/.invalid" {
        let latest = |folder: &Path, name: &[u8]| {
            tables(folder).into_iter().rfind(|record| record.name == name).map(|it| it.value)
        };
        let mut value = latest(git_folder, b"HEAD")?;
        if let RefValue::Symbolic(branch) = &value {
            value = latest(common, branch)?;
        }
        return if let RefValue::Id(id) = value { Some(id) } else { None };
    }
    if !is_ref_name(branch) {
        return None;
    }
    read_ids(&common.join(as_path(branch)))
        .into_iter()
        .next()
        .or_else(|| from_hex(lines(&packed(common)).find(|(_, name)| *name == branch)?.0))
}

/// Git's rules for a ref's name keep it inside the git folder. Only what lies under `refs` is
/// reviewed, and `ORIG_HEAD` and its like don't.
pub(crate) fn is_ref_name(name: &[u8]) -> bool {
    name.starts_with(b"refs/")
        && !name.ends_with(b".lock")
        && !name.windows(2).any(|it| it == b"..")
}

/// One a line. Only a merge has several.
fn read_ids(path: &Path) -> Vec<Oid> {
    let text = stockade_fs::read(path, 4096).unwrap_or_default();
    text.split(|&byte| byte == b'\n').filter_map(|line| from_hex(line.trim_ascii())).collect()
}

fn packed(common: &Path) -> Vec<u8> {
    stockade_fs::read(&common.join("packed-refs"), MAX_LIST_BYTES).unwrap_or_default()
}

pub(super) fn lines(packed: &[u8]) -> impl Iterator<Item = (&[u8], &[u8])> {
    packed
        .split(|&byte| byte == b'\n')
        .filter_map(|mut line| Some((super::take_until(&mut line, b' ')?, line)))
}
