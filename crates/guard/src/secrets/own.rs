//! The files that commands made, which stay usable although they look like secrets.

use std::collections::{BTreeMap, BTreeSet};
use std::fs::File;
use std::os::unix::fs::{FileExt, MetadataExt};
use std::path::Path;
use std::sync::{Arc, Mutex};

use rustix::fs::OFlags;
use stockade_fs::{self as confined, Identity, lock};

use crate::Scope;
use crate::checksum::checksum;
use crate::state::{format, register};

const VERSION: u64 = 1;
const NAME: &str = "own";

/// Beyond this many, the oldest are forgotten.
const CAPACITY: usize = 10_000;

/// A larger file is known by its size and mtime.
const LARGEST_READ: u64 = 4 << 20;

/// Each file with a checksum of the content that a command gave it.
pub(crate) type Made = BTreeMap<Identity, u64>;

/// Those of one session, shared by its commands.
#[derive(Clone, Debug, Default)]
pub struct OwnSecrets(Arc<Mutex<Made>>);

pub(crate) fn sum_of(file: &File) -> Option<u64> {
    let found = file.metadata().ok()?;
    if found.len() > LARGEST_READ {
        return Some(checksum(
            [found.size() as i64, found.mtime(), found.mtime_nsec()]
                .map(i64::to_le_bytes)
                .as_flattened(),
        ));
    }
    let mut bytes = vec![0; found.len() as usize];
    file.read_exact_at(&mut bytes, 0).ok().map(|()| checksum(&bytes))
}

pub(crate) fn sum_at(path: &Path) -> Option<u64> {
    sum_of(&confined::open(path, OFlags::RDONLY).ok()?.0)
}

impl OwnSecrets {
    pub(crate) fn get(&self, identity: &Identity) -> Option<u64> {
        lock(&self.0).get(identity).copied()
    }

    pub(crate) fn insert(&self, identity: Identity, sum: u64) {
        lock(&self.0).insert(identity, sum);
    }

    /// Notes a file that has just been written for a command, as it is now.
    pub fn add(&self, path: &Path) {
        let found = confined::status(path).ok().zip(sum_at(path));
        lock(&self.0).extend(found.map(|(status, sum)| (status.identity, sum)));
    }
}

/// Those that are usable in every run, each with every content that it was given. If the list is
/// damaged, they are hidden.
pub(crate) fn load(state: &Path) -> BTreeSet<(Identity, u64)> {
    let bytes = std::fs::read(state.join(NAME)).ok();
    bytes.and_then(|bytes| format::decode(VERSION, &bytes).ok()).unwrap_or_default()
}

/// Makes the files of a run that could know no secret usable in every later one, unless their paths
/// were hidden before `started`.
pub(crate) fn keep<'a>(
    scope: &Scope,
    started: u64,
    files: impl Iterator<Item = (&'a Path, Identity, u64)>,
) -> stockade_fs::Result<()> {
    let files = files.filter(|(path, ..)| !register::was_hidden_before(scope, path, started));
    let files = Made::from_iter(files.map(|(_, identity, sum)| (identity, sum)));
    if files.is_empty() {
        return Ok(());
    }
    crate::state::locked(&scope.state, || {
        let mut all = Vec::from_iter(load(&scope.state).into_iter().chain(files.clone()));
        all.sort_by_key(|(identity, _)| identity.born);
        let newest = BTreeSet::from_iter(all.split_off(all.len().saturating_sub(CAPACITY)));
        stockade_fs::state::save(&scope.state.join(NAME), &format::encode(VERSION, &newest))
    })?;
    lock(&scope.own.0).retain(|identity, _| !files.contains_key(identity));
    Ok(())
}
