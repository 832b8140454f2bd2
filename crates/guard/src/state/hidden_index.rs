//! The files that were ever hidden, in any workspace: an empty file for each, named after its
//! identity, and one for its path. It keeps a secret hidden when its project is renamed, or entered from another folder.

use std::fs::File;
use std::path::{Path, PathBuf};

use stockade_fs::{Context, Identity, as_bytes, changed_at};

use super::KnownFiles;
use crate::checksum::checksum;
use crate::{Result, Scope};

fn folder(scope: &Scope) -> PathBuf {
    scope.shared_state.join("hidden")
}

fn entry(scope: &Scope, identity: &Identity) -> PathBuf {
    folder(scope).join(format!("{:x}-{:x}", identity.inode, identity.born))
}

/// With no birth time an inode number says too little: it is soon used again.
pub(crate) fn has(scope: &Scope, identity: &Identity) -> bool {
    identity.born != 0 && entry(scope, identity).exists()
}

fn path_entry(scope: &Scope, kind: &str, path: &Path) -> PathBuf {
    folder(scope).join(format!("{kind}-{:x}", checksum(as_bytes(path))))
}

/// Whether something at this path was hidden before that time, in nanoseconds.
pub(crate) fn was_hidden_before(scope: &Scope, path: &Path, time: u64) -> bool {
    changed_at(&path_entry(scope, "path", path)).is_some_and(|changed| changed < time)
}

/// Whether the file at this path was hidden for its content alone.
pub(crate) fn has_key(scope: &Scope, path: &Path) -> bool {
    path_entry(scope, "key", path).exists()
}

pub(crate) fn add_key(scope: &Scope, path: &Path) -> Result<()> {
    create(scope, &path_entry(scope, "key", path))
}

/// Adds what `known_files` has gained.
pub(crate) fn add(scope: &Scope, known_files: &KnownFiles, earlier: &KnownFiles) -> Result<()> {
    let identities =
        known_files.identities.difference(&earlier.identities).filter(|it| it.born != 0);
    // An earlier version noted no paths.
    let paths = known_files.hidden.keys().filter(|it| !earlier.hidden.contains_key(*it));
    let paths =
        paths.chain(earlier.hidden.keys().filter(|it| !known_files.hidden.contains_key(*it)));
    let mut entries =
        identities.map(|it| entry(scope, it)).chain(paths.map(|it| path_entry(scope, "path", it)));
    entries.try_for_each(|path| create(scope, &path))
}

fn create(scope: &Scope, path: &Path) -> Result<()> {
    if File::create_new(path).is_err() && !path.exists() {
        stockade_fs::state::create_folder(&folder(scope))?;
        File::create(path).doing("create", path)?;
    }
    Ok(())
}
