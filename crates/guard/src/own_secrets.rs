//! The files that commands made, which stay usable although they look like secrets.

mod shared;

use std::collections::BTreeMap;
use std::fs::File;
use std::os::unix::fs::{FileExt, MetadataExt};
use std::path::Path;
use std::sync::{Arc, Mutex};

use rustix::fs::OFlags;
use stockade_fs::{Identity, lock};

use self::shared::SharedFiles;
pub use self::shared::Writing;
use crate::checksum::checksum;

/// A larger file is known by its size and mtime.
const MAX_READ: u64 = 4 << 20;

/// Each file with a checksum of the content that a command gave it.
pub(crate) type OwnChecksums = BTreeMap<Identity, u64>;

/// Those of one run, or of all the commands of a session.
#[derive(Clone, Debug, Default)]
pub struct OwnSecrets {
    known: Arc<Mutex<OwnChecksums>>,
    shared: Option<Arc<SharedFiles>>,
}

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
    /// Those of the session that keeps them in `folder`, whichever process runs its commands.
    pub fn of_session(folder: &Path) -> std::io::Result<Self> {
        Ok(Self { shared: Some(Arc::new(SharedFiles::open(folder)?)), ..Self::default() })
    }

    pub(crate) fn is_of_session(&self) -> bool {
        self.shared.is_some()
    }

    pub(crate) fn get(&self, identity: &Identity) -> Option<u64> {
        let mut known = lock(&self.known);
        known.extend(self.shared.iter().flat_map(|shared| shared.read_new()));
        known.get(identity).copied()
    }

    pub(crate) fn insert(&self, identity: Identity, sum: u64) {
        if self.get(&identity) == Some(sum) {
            return;
        }
        lock(&self.known).insert(identity, sum);
        if let Some(shared) = &self.shared {
            shared.add(identity, sum);
        }
    }

    /// Notes a file that has just been written for a command, as it is now.
    pub fn add(&self, path: &Path) {
        if let Some((status, sum)) = stockade_fs::status(path).ok().zip(checksum_at(path)) {
            self.insert(status.identity, sum);
        }
    }

    /// Tells the session's other commands that whatever appears at `path` is not the host's.
    pub fn begin_writing(&self, path: &Path) -> Option<Writing> {
        self.shared.as_ref().map(|shared| Writing::begin(shared, path))
    }

    /// Whether one of the session's commands or tools has yet to finish this file. Ask it before
    /// [`Self::get`], since the writer notes the file first and ends its writing then.
    pub(crate) fn is_being_written(&self, path: &Path, identity: Identity) -> bool {
        self.shared.as_ref().is_some_and(|shared| shared.is_being_written(path, identity))
    }
}
