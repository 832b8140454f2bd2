//! A copy lies at another path than the real tree, so the files that name either are respelled.

use std::ffi::OsStr;
use std::io::{self, Read};
use std::path::Path;

use memchr::memmem;
use rustix::fs::{FileType, Mode, OFlags, Stat};
use stockade_fs::{Folder, as_bytes, as_path, copy};

use super::stack::Stack;
use crate::contents::Contents;
use crate::node::{Node, NodeKind};
use crate::paths::{self, Name};
use crate::tool_folders::git_folder_of;

const MAX_BYTES: u64 = 1 << 20;

/// Whether git or a virtualenv keeps absolute paths in the file of this name. Other files that name
/// the real tree may be tracked, and stay as they are.
pub(super) fn has_paths(name: &[u8], stack: &Stack, workspace: &[u8]) -> bool {
    let (inside, leaf) = (paths::name_of(as_path(workspace), as_path(name)), paths::last(name));
    if paths::is_outside(&inside) || git_folder_of(&inside).is_some() {
        return matches!(leaf, b"gitdir" | b"config" | b"config.worktree" | b"alternates");
    }
    let mut above = paths::above(name).rev();
    let is_virtualenv =
        |it| stack.find(&paths::join(it, b"pyvenv.cfg")).is_ok_and(|it| it.path.is_some());
    match above.next().map(paths::last) {
        _ if leaf == b".git" => true,
        Some(b"bin") => above.next().is_some_and(is_virtualenv),
        Some(b"site-packages") => {
            leaf.ends_with(b".pth")
                || leaf.ends_with(b".egg-link")
                || leaf.starts_with(b"__editable__")
        }
        _ => false,
    }
}

/// Copies a symlink, or a small text file that `has_paths`, if `respell` changes it.
pub(super) fn copy(
    (from, leaf): (&Folder, &OsStr),
    found: &Stat,
    to: &Folder,
    has_paths: impl FnOnce() -> bool,
    respell: impl Fn(&[u8]) -> Vec<u8>,
) -> Option<io::Result<bool>> {
    let copied = match FileType::from_raw_mode(found.st_mode) {
        FileType::Symlink => from.read_link(leaf).and_then(|target| {
            copy::symlink(as_path(&respell(as_bytes(&target))), found, (to, leaf))
        }),
        FileType::RegularFile if found.st_size as u64 <= MAX_BYTES && has_paths() => {
            let flags = OFlags::NOFOLLOW | OFlags::NONBLOCK | OFlags::CLOEXEC;
            let file =
                std::fs::File::from(rustix::fs::openat(from, leaf, flags, Mode::empty()).ok()?);
            let mut text = Vec::new();
            file.take(MAX_BYTES).read_to_end(&mut text).ok().filter(|_| !text.contains(&0))?;
            copy::replaced(&Some(respell(&text)).filter(|it| *it != text)?, found, (to, leaf))
        }
        _ => return None,
    };
    Some(copied.map(|()| true))
}

/// The text with `root` before each path that starts with one of the `trees`.
pub(super) fn to_copy(text: &[u8], root: &Path, trees: &[Name]) -> Vec<u8> {
    let is_in_name = |byte: &u8| byte.is_ascii_alphanumeric() || b"._-".contains(byte);
    let starts = trees.iter().flat_map(|tree| {
        memmem::find_iter(text, tree).filter(|&at| {
            !text[..at].last().is_some_and(is_in_name)
                && !text.get(at + tree.len()).is_some_and(is_in_name)
        })
    });
    let (mut respelled, mut done) = (Vec::new(), 0);
    for start in std::collections::BTreeSet::from_iter(starts) {
        respelled.extend([&text[done..start], as_bytes(root)].concat());
        done = start;
    }
    [&respelled, &text[done..]].concat()
}

/// The reverse.
pub(super) fn to_origin(text: &[u8], root: &Path) -> Vec<u8> {
    let (mut respelled, mut done) = (Vec::new(), 0);
    for start in memmem::find_iter(text, as_bytes(root)) {
        respelled.extend(&text[done..start]);
        done = start + as_bytes(root).len();
    }
    [&respelled, &text[done..]].concat()
}

/// Whether what the copy at `root` has at a path differs from `origin` only by being respelled.
pub(super) fn is_respelled(
    (contents, path): (&Contents, &[u8]),
    [origin, copy]: [&Node; 2],
    root: &Path,
) -> bool {
    let text = |node: &Node| match &node.kind {
        NodeKind::Symlink(target) => Some(target.to_vec()),
        NodeKind::File(_) if node.stamp.size <= MAX_BYTES => {
            contents.open(path, node).ok()?.bytes().ok()
        }
        _ => None,
    };
    (origin.mode, origin.is_file()) == (copy.mode, copy.is_file())
        && origin.stamp.size < copy.stamp.size
        && text(origin).zip(text(copy)).is_some_and(|(was, is)| was == to_origin(&is, root))
}
