//! Loose and packed refs.

use std::collections::BTreeSet;
use std::path::{Path, PathBuf};

use super::{Oid, from_hex};
use crate::confined::{self, FileKind, as_path};
use crate::git::Repository;

/// Bounds the cost at the start of a run. Branches are read first.
const MOST_REFS: usize = 4096;

/// What `HEAD` and the refs point at.
pub(crate) fn tips(repository: &Repository) -> Vec<Oid> {
    let files =
        [repository.git_folder.join("HEAD")].into_iter().chain(loose_refs(&repository.common));
    let mut tips: Vec<_> = files.filter_map(|file| read_id(&file)).collect();
    tips.extend(lines(&packed(repository)).map(|(id, _)| id).take(MOST_REFS).filter_map(from_hex));
    let mut seen = BTreeSet::new();
    tips.retain(|tip| seen.insert(tip.clone()));
    tips
}

/// The files under a git folder's `refs`.
pub(crate) fn loose_refs(git_folder: &Path) -> Vec<PathBuf> {
    let (mut files, mut pending, mut budget) =
        (Vec::new(), vec![git_folder.join("refs")], MOST_REFS);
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
    read_id(&repository.common.join(as_path(branch)))
        .or_else(|| from_hex(lines(&packed(repository)).find(|(_, name)| *name == branch)?.0))
}

fn read_id(path: &Path) -> Option<Oid> {
    from_hex(confined::read(path, 4096).ok()?.trim_ascii())
}

fn packed(repository: &Repository) -> Vec<u8> {
    confined::read(&repository.common.join("packed-refs"), 64 << 20).unwrap_or_default()
}

fn lines(packed: &[u8]) -> impl Iterator<Item = (&[u8], &[u8])> {
    packed
        .split(|&byte| byte == b'\n')
        .filter_map(|mut line| Some((super::take_until(&mut line, b' ')?, line)))
}
