//! A copy lies at another path than the real tree, so the few files that name it are respelled.

use std::ffi::OsStr;
use std::io::{self, Read};
use std::path::Path;

use memchr::memmem;
use rustix::fs::{FileType, Mode, OFlags, Stat};
use stockade_fs::{Folder, as_bytes, as_path, copy};

use crate::paths::{self, Name};
use crate::tool_folders::{Role, git_folder_of, role_of};

const MAX_BYTES: u64 = 1 << 20;

/// Whether git or a virtualenv keeps absolute paths in the file of this name.
fn has_paths(name: &[u8], trees: &[Name]) -> bool {
    let inside = paths::name_of(as_path(&trees[0]), as_path(name));
    let (leaf, folder) = (paths::last(name), paths::above(name).next_back().map(paths::last));
    if paths::is_outside(&inside) || git_folder_of(&inside).is_some() {
        return matches!(leaf, b"gitdir" | b"config" | b"config.worktree" | b"alternates");
    }
    let is_python = match folder {
        Some(b"bin") => role_of(&inside, false, |_| true) == Some(Role::Dependencies),
        Some(b"site-packages") => {
            leaf.ends_with(b".pth")
                || leaf.ends_with(b".egg-link")
                || leaf.starts_with(b"__editable__")
        }
        _ => false,
    };
    leaf == b".git" || is_python
}

/// Copies a symlink or such a file through `respell`. Gives `None` for any other.
pub(super) fn copy(
    (from, leaf): (&Folder, &OsStr),
    (name, trees): (&[u8], &[Name]),
    found: &Stat,
    to: &Folder,
    respell: impl Fn(&[u8]) -> Vec<u8>,
) -> Option<io::Result<bool>> {
    let copied = match FileType::from_raw_mode(found.st_mode) {
        FileType::Symlink => from.read_link(leaf).and_then(|target| {
            copy::symlink(as_path(&respell(as_bytes(&target))), found, (to, leaf))
        }),
        FileType::RegularFile if found.st_size as u64 <= MAX_BYTES && has_paths(name, trees) => {
            let flags = OFlags::NOFOLLOW | OFlags::NONBLOCK | OFlags::CLOEXEC;
            let file =
                std::fs::File::from(rustix::fs::openat(from, leaf, flags, Mode::empty()).ok()?);
            let mut text = Vec::new();
            file.take(MAX_BYTES).read_to_end(&mut text).ok().filter(|_| !text.contains(&0))?;
            copy::replaced(&respell(&text), found, (to, leaf))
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
