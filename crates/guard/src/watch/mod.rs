//! Tells when the host has replaced a file that has a mount on it. It watches only their folders.

pub(crate) mod inotify;
mod lookout;

use std::collections::{BTreeSet, HashMap};
use std::ffi::OsString;
use std::io;
use std::os::fd::{AsFd, BorrowedFd};
use std::time::Duration;

use inotify::{Inotify, WatchId};
pub use lookout::{Lookout, Tally};
use rustix::fs::inotify::ReadFlags;

use crate::masks::Mask;

/// How often every mask is checked once the kernel has no more watches to give.
const POLLING: Duration = Duration::from_millis(100);

pub(crate) struct Watch {
    inotify: Inotify,
    /// Each mask's number, by its folder and name. `None` until the first call.
    masks: Option<HashMap<(WatchId, OsString), usize>>,
}

impl Watch {
    /// It is readable at once, for what changed before the watch began.
    pub fn new() -> io::Result<Self> {
        let inotify = Inotify::new()?;
        inotify.wake_after(Some(Duration::ZERO))?;
        Ok(Self { inotify, masks: None })
    }

    pub fn has_started(&self) -> bool {
        self.masks.is_some()
    }

    /// The masks whose names have another file now, or `None` if any may have.
    pub fn replaced(&mut self, masks: &[Mask]) -> io::Result<Option<BTreeSet<usize>>> {
        let mut is_unsure = !self.has_started();
        let known = self.masks.get_or_insert_with(|| {
            let named = masks.iter().enumerate().filter_map(|(number, mask)| {
                let path = &mask.protection.path;
                Some(((self.inotify.add(path.parent()?)?, path.file_name()?.into()), number))
            });
            named.collect()
        });
        self.inotify.wake_after(self.inotify.exhausted.then_some(POLLING))?;
        let mut replaced = BTreeSet::new();
        for notice in self.inotify.drain() {
            is_unsure |= notice.flags.contains(ReadFlags::QUEUE_OVERFLOW);
            replaced.extend(known.get(&(notice.folder, notice.name)));
        }
        Ok((!is_unsure && !self.inotify.exhausted).then_some(replaced))
    }
}

impl AsFd for Watch {
    fn as_fd(&self) -> BorrowedFd<'_> {
        self.inotify.as_fd()
    }
}
