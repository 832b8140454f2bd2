//! The files that were ever hidden, in any workspace: an empty file for each, named after its
//! identity. It keeps a secret hidden when its project is renamed, or entered from another folder.

use std::fs::File;
use std::path::{Path, PathBuf};

use stockade_fs::{Context, Identity};

use crate::{Result, Scope};

fn folder(scope: &Scope) -> PathBuf {
    scope.shared_state.join("hidden")
}

fn entry(register: &Path, identity: &Identity) -> PathBuf {
    register.join(format!("{:x}-{:x}", identity.inode, identity.born))
}

/// With no birth time an inode number says too little: it is soon used again.
pub(crate) fn has(scope: &Scope, identity: &Identity) -> bool {
    identity.born != 0 && entry(&folder(scope), identity).exists()
}

pub(crate) fn add<'a>(scope: &Scope, identities: impl Iterator<Item = &'a Identity>) -> Result<()> {
    let register = &folder(scope);
    for path in
        identities.filter(|identity| identity.born != 0).map(|identity| entry(register, identity))
    {
        if File::create(&path).is_err() {
            stockade_fs::state::create_folder(register)?;
            File::create(&path).doing("create", &path)?;
        }
    }
    Ok(())
}
