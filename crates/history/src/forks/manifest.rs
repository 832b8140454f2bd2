//! What a tree's files were like when a layer was made of them, so that the next needs only the rest.

use std::collections::HashMap;
use std::path::Path;

use rustix::fs::Stat;
use serde::{Deserialize, Serialize};
use stockade_fs::{Result, Stamp};

use crate::paths::Name;
use crate::store;

/// Differs for each state of a file.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Serialize, Deserialize)]
pub(super) struct Fingerprint([u8; 8]);

impl Fingerprint {
    /// Stands for a file that may have changed since without its status showing it.
    pub const UNKNOWN: Self = Self([0; 8]);
    /// Stands for any folder. Its own listing has the rest.
    pub const FOLDER: Self = Self([1; 8]);

    /// Of a file that was looked at no earlier than `since`.
    pub fn of(found: &Stat, since: u64) -> Self {
        let stamp = Stamp::of_stat(found);
        let fields = [stamp.inode, stamp.size, stamp.modified, stamp.changed].map(u64::to_le_bytes);
        match stamp.changed.saturating_add(stamp.tick()) < since {
            true => Self::of_bytes(fields.as_flattened()),
            false => Self::UNKNOWN,
        }
    }

    pub fn of_bytes(bytes: &[u8]) -> Self {
        Self(std::array::from_fn({
            let hash = blake3::hash(bytes);
            move |at| hash.as_bytes()[at]
        }))
    }

    pub fn matches(self, other: Self) -> bool {
        self == other && self != Self::UNKNOWN
    }
}

/// One folder.
#[derive(Clone, Debug, Default, Serialize, Deserialize)]
pub(super) struct Listing {
    pub own: Fingerprint,
    pub is_opaque: bool,
    /// Sorted.
    pub entries: Vec<(Name, Fingerprint)>,
}

impl Listing {
    pub fn get(&self, name: &[u8]) -> Option<Fingerprint> {
        let at = self.entries.binary_search_by(|(known, _)| known[..].cmp(name)).ok()?;
        Some(self.entries[at].1)
    }
}

/// Listings by their folders' absolute paths in the real tree. A layer's has those that changed.
#[derive(Debug, Default, Serialize, Deserialize)]
pub(super) struct Manifest(pub HashMap<Name, Listing>);

impl Manifest {
    /// Of these files, of which the first is the latest.
    pub fn load(files: impl DoubleEndedIterator<Item = impl AsRef<Path>>) -> Result<Self> {
        let mut whole = Self::default();
        for file in files.rev() {
            whole.0.extend(store::load::<Self>(file.as_ref())?.0);
        }
        Ok(whole)
    }
}
