//! The files that commands made, which stay usable although they look like secrets.

use std::collections::BTreeMap;
use std::fs::File;
use std::os::unix::fs::{FileExt, MetadataExt};
use std::path::Path;
use std::sync::{Arc, Mutex};

use rustix::fs::OFlags;
use stockade_fs::{Identity, lock};

use crate::checksum::checksum;

/// A larger file is known by its size and mtime.
const MAX_READ: u64 = 4 << 20;

/// Each file with a checksum of the content that a command gave it.
pub(crate) type OwnChecksums = BTreeMap<Identity, u64>;

/// Those of one session, shared by its commands.
#[derive(Clone, Debug, Default)]
pub struct OwnSecrets(Arc<Mutex<OwnChecksums>>);

pub(crate) fn checksum_of(file: &File) -> Option<u64> {
    let found = file.metadata().ok()?;
    if found.len() > MAX_READ {
        let fields = [found.size() as i64, found.mtime(), found.mtime_nsec()];
        return Some(checksum(fields.map(i64::to_le_bytes).as_flattened()));
    }
    let mut bytes = vec![0; found.len() as usize];
    file.read_exact_at(&mut bytes, 0).ok().map(|()| checksum(&bytes))
}

pub(crate) fn checksum_at(path: &Path) -> Option<u64> {
    checksum_of(&stockade_fs::open(path, OFlags::RDONLY).ok()?.0)
}

impl OwnSecrets {
    pub(crate) fn get(&self, identity: &Identity) -> Option<u64> {
        lock(&self.0).get(identity).copied()
    }

    pub(crate) fn insert(&self, identity: Identity, sum: u64) {
        lock(&self.0).insert(identity, sum);
    }

    pub(crate) fn remove_all(&self, files: &OwnChecksums) {
        lock(&self.0).retain(|identity, _| !files.contains_key(identity));
    }

    /// Notes a file that has just been written for a command, as it is now.
    pub fn add(&self, path: &Path) {
        let found = stockade_fs::status(path).ok().zip(checksum_at(path));
        lock(&self.0).extend(found.map(|(status, sum)| (status.identity, sum)));
    }
}
