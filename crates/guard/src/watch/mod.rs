//! Tells when the host has replaced a file that has a mount on it, or may have made a secret.

mod feed;
mod folders;
mod inotify;
mod lookout;
mod quota;

use std::collections::{BTreeSet, HashMap};
use std::ffi::OsString;
use std::io;
use std::os::fd::{AsFd, BorrowedFd, OwnedFd};
use std::path::{Path, PathBuf};
use std::sync::Arc;
use std::time::Duration;

use folders::Folders;
use inotify::{Inotify, WatchId};
pub use lookout::{Generation, Watcher};
use rustix::fs::inotify::ReadFlags;

use crate::Scope;
use crate::masks::Mask;
use crate::secrets::Arrivals;

/// How often every mask is checked once the kernel has no more watches to give.
const POLLING: Duration = Duration::from_millis(100);

pub(crate) struct Watch {
    inotify: Inotify,
    /// Each mask's number, by its folder and name. `None` until the first call.
    masks: Option<HashMap<(WatchId, OsString), usize>>,
    /// `None` with no broker, since nothing would tell whose a new file is.
    folders: Option<Folders>,
    next_visit: Option<Duration>,
}

impl Watch {
    /// It is readable at once, for what changed before the watch began.
    pub fn new(scope: &Arc<Scope>, arrivals: &Arc<Arrivals>) -> io::Result<Self> {
        let inotify = Inotify::new()?;
        inotify.wake_after(Some(Duration::ZERO))?;
        let folders = scope.has_broker.then(|| Folders::new(scope.clone(), arrivals.clone()));
        Ok(Self { inotify, masks: None, folders, next_visit: None })
    }

    pub fn has_started(&self) -> bool {
        self.masks.is_some()
    }

    /// Writing a count to it makes the watch readable.
    pub fn bell(&self) -> &Arc<OwnedFd> {
        &self.inotify.bell
    }

    /// The masks whose names have another file now, or `None` if any may have. Adds the paths of the
    /// files that are new or written.
    pub fn replaced(
        &mut self,
        masks: &[Mask],
        found: &mut Vec<PathBuf>,
    ) -> Option<BTreeSet<usize>> {
        let mut is_unsure = !self.has_started();
        let known = self.masks.get_or_insert_with(|| {
            let named = masks.iter().enumerate().filter_map(|(number, mask)| {
                let path = &mask.protection.path;
                Some(((self.inotify.add(path.parent()?)?, path.file_name()?.into()), number))
            });
            named.collect()
        });
        let mut replaced = BTreeSet::new();
        for notice in self.inotify.drain() {
            is_unsure |= notice.flags.contains(ReadFlags::QUEUE_OVERFLOW);
            self.folders.iter_mut().for_each(|folders| folders.note(&notice, found));
            if !notice.flags.contains(ReadFlags::CLOSE_WRITE) {
                replaced.extend(known.get(&(notice.folder, notice.name)));
            }
        }
        self.next_visit = self.folders.as_mut().and_then(|it| it.visit(&mut self.inotify, found));
        (!is_unsure && !self.inotify.exhausted).then_some(replaced)
    }

    /// Tells the workspace's other runs of a file.
    pub fn publish(&mut self, path: &Path) {
        self.folders.iter_mut().for_each(|folders| folders.publish(path));
    }

    /// Makes it readable again after `delay`, or sooner if it has work of its own.
    pub fn wake_after(&self, delay: Option<Duration>) -> io::Result<()> {
        let delays = [delay, self.next_visit, self.inotify.exhausted.then_some(POLLING)];
        self.inotify.wake_after(delays.into_iter().flatten().min())
    }
}

impl AsFd for Watch {
    fn as_fd(&self) -> BorrowedFd<'_> {
        self.inotify.as_fd()
    }
}
