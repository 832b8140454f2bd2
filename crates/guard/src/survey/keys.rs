//! Searches a folder's small files for private keys, and reads as few as it can.

use std::ffi::OsString;
use std::os::unix::ffi::OsStrExt;
use std::path::Path;

use rustix::fs::{AtFlags, Stat};
use stockade_fs::{Folder, Stamp, as_path};

use super::{FlaggedName, Flags};
use crate::git::Tracking;
use crate::private_keys::{MAX_BYTES, is_in_file};

/// No key fits in less.
const MIN_BYTES: u64 = 32;

/// Reading this many files costs about as much as reading a small index.
const WORTH_THE_INDEX: usize = 16;

/// More new files in a folder than this were not made by hand.
const MAX_NEW: usize = 3;

#[derive(Default)]
pub(super) struct KeySearch {
    read: usize,
    tracking: Option<Tracking>,
}

impl KeySearch {
    /// A file with a ctime before `since` has a key if `earlier` says so.
    pub fn entries(
        &mut self,
        folder: &Path,
        names: Vec<OsString>,
        (since, earlier): (u64, &[FlaggedName]),
    ) -> Vec<FlaggedName> {
        let Some(Ok(opened)) = (!names.is_empty()).then(|| Folder::open(folder)) else {
            return Vec::new();
        };
        let (mut found, mut new) = (Vec::new(), Vec::new());
        for name in names {
            let Ok(status) = rustix::fs::statat(&opened, &name, AtFlags::SYMLINK_NOFOLLOW) else {
                continue;
            };
            let is_flagged =
                |it: &FlaggedName| it.flags.intersects(Flags::KEY) && it.name == name.as_bytes();
            if Stamp::of_stat(&status).changed < since {
                found.extend(earlier.iter().any(is_flagged).then_some(name));
            } else if (MIN_BYTES..=MAX_BYTES).contains(&(status.st_size as u64))
                && self.search(&folder.join(as_path(name.as_bytes())), &status)
            {
                found.push(name);
            } else if since > 0 {
                new.push((status.st_size == 0).then_some(name));
            }
        }
        // An editor makes a file empty, and saving a key into it leaves the folder as it is.
        if new.len() <= MAX_NEW {
            found.extend(new.into_iter().flatten());
        }
        let entry =
            |name: OsString| FlaggedName { name: name.into_encoded_bytes(), flags: Flags::KEY };
        found.into_iter().map(entry).collect()
    }

    fn search(&mut self, path: &Path, found: &Stat) -> bool {
        self.read += 1;
        if self.read == WORTH_THE_INDEX {
            self.tracking = Some(Tracking::around(path));
        }
        !self.tracking.as_mut().is_some_and(|it| it.has_cached(path, found)) && is_in_file(path)
    }
}
