//! Watches the folders in which the user might put a secret, a few at a time and the top ones first.
//! What can get no watch is searched now and then.

use std::collections::{HashMap, VecDeque};
use std::ffi::OsStr;
use std::os::unix::fs::MetadataExt;
use std::path::{Path, PathBuf};
use std::sync::Arc;
use std::time::{Duration, Instant};

use stockade_fs::watch::{Event, EventKind, Interest, Quota, WatchId};
use stockade_fs::{self as confined, FileKind, changed_at, earliest_ctime};
use stockade_policy::secret_names::BUILD_FOLDERS;
use stockade_policy::within;

use super::Watches;
use super::feed::Feed;
use crate::Scope;
use crate::area::is_searched_for_keys;
use crate::secrets::name_of;
use crate::tracker::Arrivals;

/// So many names are listed at a time, with this pause after them. A folder's watch counts as eight.
const AT_ONCE: usize = 4096;
const PAUSE: Duration = Duration::from_millis(25);

/// So many are listed with no pause: at the start, and in a folder that the host has made.
const URGENT: usize = 256;

/// A search of the whole tree is repeated no sooner than this, and takes at most this share of the time.
const SEARCH_EVERY: Duration = Duration::from_secs(2);
const SEARCH_SHARE: u32 = 200;

pub(super) struct Folders {
    scope: Arc<Scope>,
    arrivals: Arc<Arrivals>,
    paths: HashMap<WatchId, PathBuf>,
    /// Each folder to visit, with the ctime from which on a file in it is new.
    queue: VecDeque<(PathBuf, u64)>,
    /// Whether some are visited at the next call, whenever that is.
    is_urgent: bool,
    resume: Instant,
    quota: Quota,
    pub feed: Option<Feed>,
    /// When the last search began, and how long its visits have taken.
    search: (u64, Duration),
    /// Whether it has met a folder that has no watch of this run's.
    is_partial: bool,
    is_quota_spent: bool,
}

impl Folders {
    pub fn new(scope: Arc<Scope>, arrivals: Arc<Arrivals>) -> Self {
        let (quota, since) = (Quota::new(&scope.shared_state), arrivals.since);
        let (paths, queue, feed) = Default::default();
        let (resume, search) = (Instant::now() + PAUSE, (since, Duration::ZERO));
        let mut folders = Self {
            scope,
            arrivals,
            paths,
            queue,
            is_urgent: true,
            resume,
            quota,
            feed,
            search,
            is_partial: false,
            is_quota_spent: false,
        };
        folders.begin_search();
        folders
    }

    fn begin_search(&mut self) {
        let since = std::mem::replace(&mut self.search, (earliest_ctime(), Duration::ZERO)).0;
        self.queue.extend(self.arrivals.area().roots.iter().map(|root| (root.clone(), since)));
        if let Some(feed) = &mut self.feed {
            feed.take_over();
        }
        (self.is_partial, self.is_quota_spent) = (false, false);
    }

    fn is_wanted(&self, folder: &Path) -> bool {
        let area = self.arrivals.area();
        let is_build = |name: &OsStr| BUILD_FOLDERS.iter().any(|it| name == *it);
        area.contains(folder)
            && !folder.file_name().is_some_and(is_build)
            && is_searched_for_keys(&folder.join("file"), area)
    }

    /// Adds the files that the event may be about.
    pub fn note(
        &mut self,
        Event { watch, name, kind, is_folder }: Event<'_>,
        found: &mut Vec<PathBuf>,
    ) {
        if let Some(feed) = self.feed.as_mut().filter(|feed| feed.watch == Some(watch)) {
            found.extend(feed.read());
            if kind == EventKind::Closed && feed.take_over() {
                self.resume = Instant::now();
                self.begin_search();
            }
        } else if kind == EventKind::Overflow {
            self.begin_search();
        } else if kind == EventKind::Unwatched {
            self.paths.remove(&watch);
        } else if let Some(path) = self.paths.get(&watch).map(|folder| folder.join(name)) {
            if is_folder && self.is_wanted(&path) {
                match self.arrivals.has_written(&path) {
                    true => {
                        self.resume = if self.queue.is_empty() {
                            Instant::now() + PAUSE
                        } else {
                            self.resume
                        };
                        self.queue.push_back((path.clone(), self.arrivals.since));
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
        let (most, mut work) = (if is_due { AT_ONCE } else { URGENT }, 0);
        while (is_due || is_urgent)
            && work < most
            && let Some((folder, since)) = self.queue.pop_front()
        {
            work += 8 + self.visit_one(folder, since, watches, found);
        }
        if work > 0 {
            self.search.1 += started.elapsed();
            let pause = if self.queue.is_empty() {
                SEARCH_EVERY.max(self.search.1 * SEARCH_SHARE)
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
            self.feed = self.feed.take().or_else(|| Feed::open(&self.scope.state, watches));
            if self.feed.as_ref().is_some_and(|feed| !feed.is_writer) {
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
        let watch = self
            .may_watch(&folder, watches)
            .then(|| watches.add(&folder, Interest::NewFiles))
            .flatten();
        let Ok(status) = folder.symlink_metadata() else { return 0 };
        self.is_partial |= watch.is_none();
        // An edit in place leaves the folder's ctime as it is.
        found.extend(self.arrivals.usable_in(&folder));
        let is_changed = changed_at(&folder).is_some_and(|changed| changed >= since);
        // With two links, a folder has no other in it.
        let entries =
            (is_changed || status.nlink() != 2).then(|| confined::list(&folder).ok()).flatten();
        let count = entries.as_ref().map_or(0, Vec::len);
        for (name, kind) in
            entries.into_iter().flatten().filter(|it| is_changed || it.1 == FileKind::Folder)
        {
            let path = folder.join(name);
            let is_new = || {
                !self.arrivals.has_written(&path) && changed_at(&path).is_some_and(|it| it >= since)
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
