//! Watches the folders in which the user might put a secret, a few at a time and the top ones first.
//! What can get no watch is searched now and then.

use std::collections::{HashMap, VecDeque};
use std::ffi::OsStr;
use std::os::unix::fs::MetadataExt;
use std::path::{Path, PathBuf};
use std::sync::Arc;
use std::time::{Duration, Instant};

use stockade_fs::watch::{EventKind, Interest, Quota, WatchEvent, WatchId};
use stockade_fs::{FileKind, changed_at, earliest_ctime};
use stockade_policy::secret_names::BUILD_FOLDERS;
use stockade_policy::within;

use super::Watches;
use super::event_log::EventLog;
use crate::Scope;
use crate::area::is_searched_for_keys;
use crate::secrets::name_of;
use crate::tracker::{Bounds, Tracker};

/// So many names are listed at a time, with this pause after them. A folder's watch counts as eight.
const AT_ONCE: usize = 4096;
const PAUSE: Duration = Duration::from_millis(25);

/// So many are listed with no pause: at the start, and in a folder that the host has made.
const URGENT: usize = 256;

/// A search of the whole tree is repeated no sooner than this, and after a pause so many
/// times as long as it took.
const SEARCH_EVERY: Duration = Duration::from_secs(2);
const SEARCH_PAUSE_FACTOR: u32 = 200;

pub(super) struct FolderWatch {
    scope: Arc<Scope>,
    tracker: Arc<Tracker>,
    bounds: Arc<Bounds>,
    paths: HashMap<WatchId, PathBuf>,
    /// Each folder to visit, with the ctime from which on a file in it is new.
    queue: VecDeque<(PathBuf, u64)>,
    /// Whether some are visited at the next call, whenever that is.
    is_urgent: bool,
    resume: Instant,
    quota: Quota,
    pub event_log: Option<EventLog>,
    /// When the last search began, and how long its visits have taken.
    search: (u64, Duration),
    /// Whether it has met a folder that has no watch of this run's.
    is_partial: bool,
    is_quota_spent: bool,
}

impl FolderWatch {
    pub fn new(scope: Arc<Scope>, tracker: Arc<Tracker>) -> Self {
        let (quota, since) = (Quota::new(&scope.shared_state), tracker.bounds().since);
        let (paths, queue, event_log) = Default::default();
        let (resume, search) = (Instant::now() + PAUSE, (since, Duration::ZERO));
        let mut folders = Self {
            scope,
            bounds: tracker.bounds(),
            tracker,
            paths,
            queue,
            is_urgent: true,
            resume,
            quota,
            event_log,
            search,
            is_partial: false,
            is_quota_spent: false,
        };
        folders.begin_search();
        folders
    }

    fn begin_search(&mut self) {
        let since = std::mem::replace(&mut self.search, (earliest_ctime(), Duration::ZERO)).0;
        self.queue.extend(self.bounds.area.roots.iter().map(|root| (root.clone(), since)));
        if let Some(event_log) = &mut self.event_log {
            event_log.take_over();
        }
        (self.is_partial, self.is_quota_spent) = (false, false);
    }

    fn is_wanted(&self, folder: &Path) -> bool {
        let area = &self.bounds.area;
        let is_build = |name: &OsStr| BUILD_FOLDERS.iter().any(|it| name == *it);
        area.contains(folder)
            && !folder.file_name().is_some_and(is_build)
            && is_searched_for_keys(&folder.join("file"), area)
    }

    /// Adds the files that the event may be about.
    pub fn note(
        &mut self,
        WatchEvent { watch, name, kind, is_folder }: WatchEvent<'_>,
        found: &mut Vec<PathBuf>,
    ) {
        if let Some(event_log) =
            self.event_log.as_mut().filter(|event_log| event_log.watch == Some(watch))
        {
            found.extend(event_log.read());
            if kind == EventKind::Closed && event_log.take_over() {
                self.resume = Instant::now();
                self.begin_search();
            }
        } else if kind == EventKind::Overflow {
            self.begin_search();
        } else if kind == EventKind::Unwatched {
            self.paths.remove(&watch);
        } else if let Some(path) = self.paths.get(&watch).map(|folder| folder.join(name)) {
            if is_folder && self.is_wanted(&path) {
                match self.tracker.has_written(&path) {
                    true => {
                        if self.queue.is_empty() {
                            self.resume = Instant::now() + PAUSE;
                        }
                        self.queue.push_back((path.clone(), self.bounds.since));
                    }
                    false => {
                        self.queue.push_front((path.clone(), 0));
                        self.is_urgent = true;
                    }
                }
            }
            found.push(path);
        }
    }

    /// Visits the folders that are due, and gives the time after which to be called again.
    pub fn visit(&mut self, watches: &mut Watches, found: &mut Vec<PathBuf>) -> Option<Duration> {
        let started = Instant::now();
        let is_due = started >= self.resume;
        if is_due && self.queue.is_empty() && self.is_partial {
            self.begin_search();
        }
        let is_urgent = std::mem::take(&mut self.is_urgent);
        let (max, mut work) = (if is_due { AT_ONCE } else { URGENT }, 0);
        while (is_due || is_urgent)
            && work < max
            && let Some((folder, since)) = self.queue.pop_front()
        {
            work += 8 + self.visit_one(folder, since, watches, found);
        }
        if work > 0 {
            self.search.1 += started.elapsed();
            let pause = if self.queue.is_empty() {
                SEARCH_EVERY.max(self.search.1 * SEARCH_PAUSE_FACTOR)
            } else {
                PAUSE
            };
            self.resume = Instant::now() + pause;
        }
        (self.is_partial || !self.queue.is_empty())
            .then(|| self.resume.saturating_duration_since(Instant::now()))
    }

    fn may_watch(&mut self, folder: &Path, watches: &mut Watches) -> bool {
        if self.paths.len() < self.quota.free() {
            return true;
        }
        if within(folder, &self.scope.workspace) {
            self.event_log =
                self.event_log.take().or_else(|| EventLog::open(&self.scope.state, watches));
            if self.event_log.as_ref().is_some_and(|event_log| !event_log.is_writer) {
                return false;
            }
        }
        self.is_quota_spent = self.is_quota_spent || !self.quota.allows(self.paths.len() + 1);
        !self.is_quota_spent
    }

    /// Gives the number of names that it has listed.
    fn visit_one(
        &mut self,
        folder: PathBuf,
        since: u64,
        watches: &mut Watches,
        found: &mut Vec<PathBuf>,
    ) -> usize {
        let may_watch = self.may_watch(&folder, watches);
        let watch = may_watch.then(|| watches.add(&folder, Interest::NewFiles)).flatten();
        let Ok(status) = folder.symlink_metadata() else { return 0 };
        self.is_partial |= watch.is_none();
        // An edit in place leaves the folder's ctime as it is.
        found.extend(self.tracker.usable_in(&folder));
        let is_changed = changed_at(&folder).is_some_and(|changed| changed >= since);
        // With two links, a folder has no other in it.
        let entries =
            (is_changed || status.nlink() != 2).then(|| stockade_fs::list(&folder).ok()).flatten();
        let count = entries.as_ref().map_or(0, Vec::len);
        for (name, kind) in
            entries.into_iter().flatten().filter(|it| is_changed || it.1 == FileKind::Folder)
        {
            let path = folder.join(name);
            let is_new = || {
                !self.tracker.has_written(&path) && changed_at(&path).is_some_and(|it| it >= since)
            };
            if is_changed && (name_of(&path).is_some() || is_new()) {
                found.push(path.clone());
            }
            if kind == FileKind::Folder && self.is_wanted(&path) {
                if since == 0 {
                    self.queue.push_front((path, 0))
                } else {
                    self.queue.push_back((path, since))
                }
            }
        }
        self.paths.extend(watch.map(|watch| (watch, folder)));
        count
    }
}
