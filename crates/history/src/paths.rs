//! Paths as a record has them: from the workspace, or absolute if they lie outside it.

use std::io;
use std::path::{Path, PathBuf};

use stockade_fs::{Unlocked, as_bytes, as_path};

/// Sorted as bytes, a folder comes before what is in it. The workspace itself is `.`.
pub(crate) type Name = Vec<u8>;

pub(crate) fn name_of(workspace: &Path, path: &Path) -> Name {
    match as_bytes(path).strip_prefix(as_bytes(workspace)) {
        Some([]) => b".".into(),
        Some([b'/', rest @ ..]) => rest.into(),
        _ => as_bytes(path).into(),
    }
}

pub(crate) fn absolute(workspace: &Path, name: &[u8]) -> PathBuf {
    if name == b"." { workspace.into() } else { workspace.join(as_path(name)) }
}

pub(crate) fn is_outside(name: &[u8]) -> bool {
    name.starts_with(b"/")
}

pub(crate) fn join(folder: &[u8], rest: &[u8]) -> Name {
    if folder == b"." { rest.into() } else { [folder, b"/", rest].concat() }
}

pub(crate) fn last(name: &[u8]) -> &[u8] {
    name.rsplit(|&byte| byte == b'/').next().unwrap_or(name)
}

/// The folders above `name`, outermost first, without the workspace and the root.
pub(crate) fn above(name: &[u8]) -> impl DoubleEndedIterator<Item = &[u8]> {
    (1..name.len()).filter(|&at| name[at] == b'/').map(|at| &name[..at])
}

pub(crate) fn is_within(name: &[u8], folder: &[u8]) -> bool {
    folder == b"." && !is_outside(name)
        || matches!(name.strip_prefix(folder), Some([] | [b'/', ..]))
}

/// Folders that have their owner's permissions back until this is dropped.
#[derive(Default)]
pub(crate) struct Unlocking(Vec<Unlocked>);

impl Unlocking {
    /// Repeats `work` if a locked folder above `path` was in its way.
    pub fn retry<T>(
        &mut self,
        path: &Path,
        mut work: impl FnMut() -> io::Result<T>,
    ) -> io::Result<T> {
        work().or_else(|error| {
            if error.kind() != io::ErrorKind::PermissionDenied {
                return Err(error);
            }
            let folders = Vec::from_iter(path.ancestors().skip(1));
            self.0.extend(folders.into_iter().rev().filter_map(Unlocked::new));
            work()
        })
    }
}

impl Drop for Unlocking {
    fn drop(&mut self) {
        // A folder is locked again after those in it.
        while self.0.pop().is_some() {}
    }
}
