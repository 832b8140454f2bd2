//! Loose and packed refs.

use std::collections::BTreeSet;
use std::path::{Path, PathBuf};

use super::{Hash, Objects, Oid, from_hex};
use crate::confined::{self, FileKind, as_path};
use crate::git::Repository;

/// Bounds the cost at the start of a run. Branches are read first.
const MOST_REFS: usize = 4096;

/// The most that is read of a file that lists commits.
pub(crate) const LONGEST_LIST: u64 = 64 << 20;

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

/// What `HEAD` and the refs point at. With the git folders that will be `reviewed`, so do their
/// other pointers, their lists and the stash, and no ref is left out.
pub(crate) fn tips(repository: &Repository, reviewed: &[&PathBuf]) -> Vec<Oid> {
    let Repository { git_folder, common, .. } = repository;
    let most = if reviewed.is_empty() { MOST_REFS } else { usize::MAX };
    let mut files = vec![git_folder.join("HEAD")];
    files.extend(loose_refs(common, most));
    let mut listed = Vec::new();
    for &folder in reviewed {
        files.extend(POINTERS.map(|name| folder.join(name)));
        match folder == common {
            true => {
                listed = confined::read(&common.join(STASH_LIST), LONGEST_LIST).unwrap_or_default()
            }
            false => files.extend(loose_refs(folder, most)),
        }
    }
    let mut tips: Vec<_> = files.iter().flat_map(|file| read_ids(file)).collect();
    tips.extend(lines(&packed(repository)).map(|(id, _)| id).take(most).filter_map(from_hex));
    // Each line starts with the entry before it, and then its own.
    let entries = listed.split(|&byte| byte == b'\n');
    tips.extend(
        entries.flat_map(|line| line.split(|&byte| byte == b' ').take(2)).filter_map(from_hex),
    );
    let lists = reviewed.iter().flat_map(|folder| LISTS.map(|name| folder.join(name)));
    for list in lists.filter_map(|list| confined::read(&list, LONGEST_LIST).ok()) {
        let mut objects = Objects::new(common, Hash::used_in(common));
        let lines = list.split(|&byte| byte == b'\n').map(without_subject);
        tips.extend(lines.flat_map(words).flat_map(|word| objects.starting_with(word)));
    }
    let mut seen = BTreeSet::new();
    tips.retain(|tip| seen.insert(tip.clone()));
    tips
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

/// The files among the first `budget` entries under a git folder's `refs`.
pub(crate) fn loose_refs(git_folder: &Path, mut budget: usize) -> Vec<PathBuf> {
    let (mut files, mut pending) = (Vec::new(), vec![git_folder.join("refs")]);
    while let Some(folder) = pending.pop() {
        let mut entries = confined::list(&folder).unwrap_or_default();
        entries.truncate(budget);
        budget -= entries.len();
        entries.sort_by(|a, b| b.0.cmp(&a.0));
        for (name, kind) in entries {
            match kind {
                FileKind::Folder => pending.push(folder.join(name)),
                _ => files.push(folder.join(name)),
            }
        }
    }
    files
}

/// The commit that is checked out.
pub(crate) fn head(repository: &Repository) -> Option<Oid> {
    let head = confined::read(&repository.git_folder.join("HEAD"), 4096).ok()?;
    let Some(branch) = head.trim_ascii().strip_prefix(b"ref: ") else {
        return from_hex(head.trim_ascii());
    };
    // Git's rules for a ref's name keep it inside the git folder.
    if !branch.starts_with(b"refs/") || branch.windows(2).any(|pair| pair == b"..") {
        return None;
    }
    read_ids(&repository.common.join(as_path(branch)))
        .into_iter()
        .next()
        .or_else(|| from_hex(lines(&packed(repository)).find(|(_, name)| *name == branch)?.0))
}

/// One a line. Only a merge has several.
fn read_ids(path: &Path) -> Vec<Oid> {
    let text = confined::read(path, 4096).unwrap_or_default();
    text.split(|&byte| byte == b'\n').filter_map(|line| from_hex(line.trim_ascii())).collect()
}

fn packed(repository: &Repository) -> Vec<u8> {
    confined::read(&repository.common.join("packed-refs"), LONGEST_LIST).unwrap_or_default()
}

fn lines(packed: &[u8]) -> impl Iterator<Item = (&[u8], &[u8])> {
    packed
        .split(|&byte| byte == b'\n')
        .filter_map(|mut line| Some((super::take_until(&mut line, b' ')?, line)))
}
