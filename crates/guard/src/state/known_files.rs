//! What earlier runs learnt that a command must not be able to erase.

use std::collections::{BTreeMap, BTreeSet};
use std::path::{Path, PathBuf};

use stockade_fs::{Identity, Result};

use super::format::{self, StoredPath, Unreadable};

const VERSION: u64 = 1;

/// Far more than a workspace has at once. Beyond it, the oldest files that are absent are forgotten.
const CAPACITY: usize = 20_000;

#[derive(Clone, Debug, Default, PartialEq, Eq)]
pub(crate) struct KnownFiles {
    /// The files that are hidden, where they were last seen.
    pub hidden: BTreeMap<PathBuf, Identity>,
    /// Every file that has been hidden. One may be in a folder that this run was not granted.
    pub identities: BTreeSet<Identity>,
    /// Git folders that commands made.
    pub made: BTreeSet<Identity>,
    /// Git folders whose config holds a credential, however little they look like one now.
    pub credentials: BTreeSet<PathBuf>,
}

/// Its fields, in their order.
type Stored =
    (Vec<(StoredPath, Identity)>, BTreeSet<Identity>, BTreeSet<Identity>, Vec<StoredPath>);

impl KnownFiles {
    pub fn load(state: &Path) -> Result<Self> {
        stockade_fs::state::load(&state.join("hidden"), |bytes| Self::decode(bytes).ok())
    }

    fn decode(file: &[u8]) -> std::result::Result<Self, Unreadable> {
        let (hidden, identities, made, credentials): Stored = format::decode(VERSION, file)?;
        let hidden = hidden.into_iter().map(|(path, identity)| (path.into(), identity)).collect();
        let credentials = credentials.into_iter().map(PathBuf::from).collect();
        Ok(Self { hidden, identities, made, credentials })
    }

    fn encode(self) -> Vec<u8> {
        let hidden = self.hidden.iter().map(|(path, identity)| (path.into(), *identity)).collect();
        let credentials = self.credentials.iter().map(StoredPath::from).collect();
        let stored: Stored = (hidden, self.identities, self.made, credentials);
        format::encode(VERSION, &stored)
    }

    /// Notes where hidden files are now. The list may lack one that is still being moved, so no file
    /// loses its entry to another: the next survey would not know to look for it.
    pub fn add_moved(&mut self, moved: Vec<(PathBuf, Identity)>) {
        for (path, identity) in moved {
            self.hidden.entry(path).or_insert(identity);
        }
    }

    /// Stores how this differs from `earlier`, keeping what other runs have stored since.
    pub fn save(&self, earlier: &Self, state: &Path) -> Result<()> {
        if self == earlier {
            return Ok(());
        }
        let _lock = super::lock_lists(state)?;
        let mut stored = Self::load(state)?;
        stored
            .hidden
            .retain(|path, _| self.hidden.contains_key(path) || !earlier.hidden.contains_key(path));
        stored.hidden.extend(self.hidden.clone());
        stored.identities.extend(&self.identities);
        stored.made.extend(&self.made);
        stored.credentials.extend(self.credentials.iter().cloned());
        trim(&mut stored.identities, &stored.hidden.values().copied().collect());
        trim(&mut stored.made, &BTreeSet::new());
        stockade_fs::state::save(&state.join("hidden"), &stored.encode())
    }
}

fn trim(identities: &mut BTreeSet<Identity>, present: &BTreeSet<Identity>) {
    let mut unseen: Vec<_> = identities.difference(present).copied().collect();
    unseen.sort_by_key(|identity| std::cmp::Reverse(identity.born));
    for forgotten in unseen.iter().skip(CAPACITY) {
        identities.remove(forgotten);
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn file_of_version_0_1_is_read_and_written_byte_for_byte() {
        let file = b"stockade\x01.\xbe\xb4\xa1\xf2\xe6\xf3\xb9\x8e\x08\x01\x07/\xff/.env\xac\x02\
            \xff\xff\xff\xff\xff\xff\xff\xff\xff\x01\x01\xac\x02\xff\xff\xff\xff\xff\xff\
            \xff\xff\xff\x01\x01\x01\x00\x01\x07/a/.git";
        let identity = Identity { inode: 300, born: u64::MAX };
        let known_files = KnownFiles {
            hidden: [(stockade_fs::as_path(b"/\xff/.env").into(), identity)].into(),
            identities: [identity].into(),
            made: [Identity { inode: 1, born: 0 }].into(),
            credentials: ["/a/.git".into()].into(),
        };
        assert_eq!(KnownFiles::decode(file).as_ref(), Ok(&known_files));
        assert_eq!(known_files.encode(), file);
    }

    #[test]
    fn secret_that_was_missed_keeps_its_entry_when_another_takes_its_place() {
        let [missed, seen] = [1, 2].map(|inode| Identity { inode, born: 0 });
        let hidden = [("a/.env".into(), missed), ("b/.env".into(), seen)].into();
        let mut known_files = KnownFiles { hidden, ..KnownFiles::default() };
        known_files.add_moved(vec![("a/.env".into(), seen), ("c/.env".into(), seen)]);
        assert_eq!(Vec::from_iter(known_files.hidden.into_values()), [missed, seen, seen]);
    }
}
