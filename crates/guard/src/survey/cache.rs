//! What a survey keeps of each folder, and the file that carries that to the next run.
//!
//! Every start reads it, so a path is stored without the start that it shares with the last, and
//! each folder is decoded straight into its place.

use std::collections::BTreeMap;

use serde::{Deserialize, Serialize};

use super::Flags;
use crate::state::format::{self, Unreadable};

pub(super) const VERSION: u64 = 4;

/// By absolute path, so a folder sorts before everything in it.
pub(super) type Listings = BTreeMap<Vec<u8>, ListedFolder>;

/// A flagged name in a folder.
#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub(crate) struct FlaggedName {
    pub name: Vec<u8>,
    pub flags: Flags,
}

#[derive(Debug, PartialEq, Serialize, Deserialize)]
pub(super) struct ListedFolder {
    pub inode: u64,
    /// Its ctime, or 0 if it must be listed again.
    pub changed: u64,
    /// Each file with an earlier ctime has been searched for a key.
    pub searched: u64,
    pub entries: Vec<FlaggedName>,
    #[serde(skip)]
    pub watch: Watch,
}

/// Whether a session's watch tells of a folder's changes.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub(super) enum Watch {
    #[default]
    Unknown,
    Watched,
    Needless,
}

pub(super) fn encode(version: u64, folders: &Listings) -> Vec<u8> {
    let (mut body, mut last) = (Vec::new(), &[][..]);
    format::append(&folders.len(), &mut body);
    for (path, listed) in folders {
        let shared = path.iter().zip(last).take_while(|(own, other)| own == other).count();
        format::append(&(shared, &path[shared..], listed), &mut body);
        last = path;
    }
    format::wrap(version, &body)
}

pub(super) fn decode(version: u64, file: &[u8]) -> Result<Listings, Unreadable> {
    let input = &mut format::unwrap(version, file)?;
    let count: usize = format::take(input)?;
    let mut folders: Vec<(Vec<u8>, _)> = Vec::with_capacity(count.min(input.len()));
    for _ in 0..count {
        let (shared, rest, listed): (usize, &[u8], _) = format::take(input)?;
        let last = folders.last().map_or(&[][..], |it| &it.0);
        folders.push(([last.get(..shared).ok_or(Unreadable)?, rest].concat(), listed));
    }
    Ok(folders.into_iter().collect())
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn cache_is_read_back_as_it_was_written() {
        let listed = |inode| {
            let entries = vec![FlaggedName { name: b".env".into(), flags: Flags::SECRET }];
            ListedFolder { inode, changed: u64::MAX, searched: 1, entries, watch: Watch::Unknown }
        };
        let paths = [&b"/a"[..], b"/a/\xff", b"/b"].map(Vec::from);
        let folders = Listings::from_iter(paths.into_iter().zip((1..).map(listed)));
        assert_eq!(decode(VERSION, &encode(VERSION, &folders)), Ok(folders));
    }
}
