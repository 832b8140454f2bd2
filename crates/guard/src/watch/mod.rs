//! Tells when the host has replaced a file that has a mount on it, or may have made a secret.

mod event_log;
mod folders;

use std::collections::{BTreeSet, HashMap};
use std::ffi::OsString;
use std::io;
use std::path::{Path, PathBuf};
use std::sync::Arc;
use std::time::Duration;

use folders::FolderWatch;
use rustix::io::Errno;
use stockade_fs::watch::{EventKind, Interest, Poller, WatchId, Watcher};

use crate::Scope;
use crate::mounts::Mount;
use crate::tracker::Tracker;

/// How often every mount is checked once the kernel has no more watches to give.
const POLLING: Duration = Duration::from_millis(100);

pub(crate) struct RunWatch {
    pub poller: Poller,
    watches: Watches,
    /// Each mount's number, by its folder and name. `None` until the first call.
    mounts: Option<HashMap<(WatchId, OsString), usize>>,
    /// `None` with no broker, since nothing would tell whose a new file is.
    folders: Option<FolderWatch>,
    next_visit: Option<Duration>,
    /// The mounts whose files may have been written, until the caller takes them.
    pub written: BTreeSet<usize>,
}

struct Watches {
    /// `None` if the user has no instances left.
    watcher: Option<Watcher>,
    /// Whether something could not be watched for lack of resources.
    is_exhausted: bool,
}

impl Watches {
    fn add(&mut self, path: &Path, interest: Interest) -> Option<WatchId> {
        let added = self.watcher.as_ref()?.add(path, interest);
        self.is_exhausted |= matches!(added, Err(Errno::NOSPC | Errno::NOMEM));
        added.ok()
    }
}

impl RunWatch {
    /// It is readable at once, for what changed before the watch began.
    pub fn new(scope: &Arc<Scope>, tracker: &Arc<Tracker>) -> io::Result<Self> {
        let watcher = Watcher::new();
        let poller = Poller::new(watcher.as_ref())?;
        poller.wake_after(Some(Duration::ZERO))?;
        let watches = Watches { is_exhausted: watcher.is_none(), watcher };
        let folders = scope.has_broker.then(|| FolderWatch::new(scope.clone(), tracker.clone()));
        Ok(Self {
            poller,
            watches,
            mounts: None,
            folders,
            next_visit: None,
            written: BTreeSet::new(),
        })
    }

    pub fn has_started(&self) -> bool {
        self.mounts.is_some()
    }

    /// The mounts whose names have another file now, or `None` if any may have. Adds the paths of the
    /// files that are new or written.
    pub fn replaced(
        &mut self,
        mounts: &[Mount],
        found: &mut Vec<PathBuf>,
    ) -> Option<BTreeSet<usize>> {
        let mut is_unsure = !self.has_started();
        let known = self.mounts.get_or_insert_with(|| {
            let named = mounts.iter().enumerate().filter_map(|(number, mount)| {
                let path = &mount.protection.path;
                let folder = self.watches.add(path.parent()?, Interest::NewFiles)?;
                Some(((folder, path.file_name()?.into()), number))
            });
            named.collect()
        });
        let mut replaced = BTreeSet::new();
        self.poller.waker.reset();
        if let Some(watcher) = &self.watches.watcher {
            watcher.read(|event| {
                is_unsure |= event.kind == EventKind::Overflow;
                if let Some(folders) = &mut self.folders {
                    folders.note(event, found);
                }
                let mount = known.get(&(event.watch, event.name.into()));
                self.written.extend(mount);
                replaced.extend(mount.filter(|_| event.kind != EventKind::Closed));
            });
        }
        self.next_visit = self.folders.as_mut().and_then(|it| it.visit(&mut self.watches, found));
        is_unsure |= self.watches.is_exhausted;
        self.written.extend(0..if is_unsure { mounts.len() } else { 0 });
        (!is_unsure).then_some(replaced)
    }

    /// Tells the workspace's other runs of a file.
    pub fn publish(&mut self, path: &Path) {
        if let Some(event_log) = self.folders.as_mut().and_then(|it| it.event_log.as_mut()) {
            event_log.write(path);
        }
    }

    /// Makes it readable again after `delay`, or sooner if it has work of its own.
    pub fn wake_after(&self, delay: Option<Duration>) -> io::Result<()> {
        let delays = [delay, self.next_visit, self.watches.is_exhausted.then_some(POLLING)];
        self.poller.wake_after(delays.into_iter().flatten().min())
    }
}
