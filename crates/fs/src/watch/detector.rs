//! Tells a session, in two system calls, that nothing it has looked at has changed since, or
//! only some files in a surveyed tree.
//!
//! A user gets few inotify instances, so all the detectors of a process share one watcher. Its
//! events are read when someone asks, and an overflow or a new mount counts as a change of everything.

use std::collections::{HashMap, HashSet};
use std::ffi::{OsStr, OsString};
use std::fs::File;
use std::path::{Path, PathBuf};
use std::sync::Mutex;

use rustix::event::{PollFd, PollFlags, Timespec, poll};
use rustix::io::Errno;

use super::{EventKind, Interest, Quota, WatchEvent, WatchId, Watcher};
use crate::{lock, remote};

/// So many watches are not counted against the user's limit.
const UNCOUNTED: usize = 128;

/// Judging more edited files than this would take longer than a new survey.
const MAX_EDITS: usize = 256;

static SHARED: Mutex<Option<SharedWatcher>> = Mutex::new(None);

/// How many changes a detector had seen at some moment.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub struct Generation(u64);

/// A moment in the life of a detector's trees.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, PartialOrd, Ord)]
pub struct Mark(u64);

/// What a detector has seen in its trees between two moments.
#[derive(Debug, Default)]
pub struct TreeChanges {
    /// The second moment.
    pub until: Mark,
    /// Those in which a name or a file has changed.
    pub folders: Vec<PathBuf>,
    /// False if others may have, too.
    pub is_whole: bool,
}

/// What one detector covers.
#[derive(Default)]
struct Subscription {
    /// The surveyed folders, each with its last change.
    folders: HashMap<WatchId, (PathBuf, Mark)>,
    mark: Mark,
    /// The last time that any of them may have changed unseen.
    unsure: Mark,
    /// The files in them that have changed, until they are taken.
    edits: HashSet<PathBuf>,
    /// Single names, or with an empty name the whole folder.
    names: HashMap<WatchId, HashSet<OsString>>,
    generation: Generation,
    /// Whether something could not be watched.
    is_incomplete: bool,
}

/// No watch tells of a file system that is mounted over its folder.
struct MountTable(File);

impl MountTable {
    fn open() -> Option<Self> {
        File::open("/proc/self/mountinfo").ok().map(Self)
    }

    /// Since the last call.
    fn has_changed(&self) -> bool {
        poll(&mut [PollFd::new(&self.0, PollFlags::PRI)], Some(&Timespec::default())) != Ok(0)
    }
}

#[derive(Default)]
struct SharedWatcher {
    watcher: Option<Watcher>,
    mounts: Option<MountTable>,
    /// Forgotten whenever a folder moves or goes.
    known: HashMap<PathBuf, WatchId>,
    subscriptions: HashMap<u64, Subscription>,
    last_key: u64,
    quota: Option<Quota>,
}

/// Detects changes for one session. What it can't watch always counts as changed.
#[derive(Debug)]
pub struct ChangeDetector(u64);

impl Default for ChangeDetector {
    fn default() -> Self {
        let mut shared = lock(&SHARED);
        let shared = shared.get_or_insert_default();
        shared.watcher = shared.watcher.take().or_else(Watcher::new);
        shared.mounts = shared.mounts.take().or_else(MountTable::open);
        shared.last_key += 1;
        let is_incomplete = shared.watcher.is_none() || shared.mounts.is_none();
        let own = Subscription { is_incomplete, ..Default::default() };
        shared.subscriptions.insert(shared.last_key, own);
        Self(shared.last_key)
    }
}

impl ChangeDetector {
    fn with<T>(&self, work: impl FnOnce(&mut SharedWatcher, &mut Subscription) -> T) -> T {
        let mut shared = lock(&SHARED);
        let shared = shared.get_or_insert_default();
        shared.read_events();
        let mut own = shared.subscriptions.remove(&self.0).unwrap_or_default();
        let result = work(shared, &mut own);
        shared.subscriptions.insert(self.0, own);
        result
    }

    /// Two equal generations mean that nothing covered has changed in between, except for the files
    /// in trees that were given with them. Each change of such a file is given once.
    pub fn changes(&self) -> (Generation, HashSet<PathBuf>) {
        self.with(|_, own| {
            own.generation.0 += u64::from(own.is_incomplete);
            (own.generation, std::mem::take(&mut own.edits))
        })
    }

    /// What has happened in the covered trees since an earlier moment.
    pub fn tree_changes(&self, since: Option<Mark>) -> TreeChanges {
        self.with(|_, own| {
            let is_new = |mark: Mark| since.is_some_and(|since| mark >= since);
            let changed = own.folders.values().filter(|(_, last)| is_new(*last));
            let folders = changed.map(|(folder, _)| folder.clone()).collect();
            let is_whole = since.is_some() && !is_new(own.unsure) && !own.is_incomplete;
            own.mark.0 += 1;
            TreeChanges { until: own.mark, folders, is_whole }
        })
    }

    /// False once something could not be watched.
    pub fn is_complete(&self) -> bool {
        self.with(|_, own| !own.is_incomplete)
    }

    /// Watches these paths, and everything directly in these folders. What is new to the detector
    /// counts as changed, since it was not watched while the caller looked at it.
    pub fn cover_paths<'a>(
        &self,
        paths: impl Iterator<Item = &'a Path>,
        folders: impl Iterator<Item = &'a Path>,
    ) {
        let named = paths.filter_map(|path| path.parent().zip(path.file_name()));
        self.with(|shared, own| {
            for (folder, name) in named.chain(folders.map(|folder| (folder, OsStr::new("")))) {
                let Some(id) = shared.watch(folder, own) else { continue };
                let names = own.names.entry(id).or_default();
                if !names.contains(name) {
                    names.insert(name.into());
                    own.generation.0 += 1;
                }
            }
        });
    }

    /// The same for the many `folders` under `roots`, if the quota in `shared_state` allows it.
    pub fn cover_trees<'a>(
        &self,
        (roots, shared_state): (&[PathBuf], &Path),
        folders: impl Iterator<Item = &'a Path>,
    ) {
        self.with(|shared, own| {
            if shared.watcher.is_none() {
                return;
            }
            let folders = Vec::from_iter(folders);
            let new = folders.iter().filter(|it| !shared.known.contains_key(**it));
            let count = shared.known.len() + new.count();
            let is_allowed = count <= UNCOUNTED
                || shared.quota.get_or_insert_with(|| Quota::new(shared_state)).allows(count);
            own.is_incomplete |= roots.iter().any(|root| remote::is_remote(root)) || !is_allowed;
            for folder in folders.into_iter().filter(|_| is_allowed) {
                let Some(id) = shared.watch(folder, own) else { continue };
                if own.folders.get(&id).is_none_or(|it| it.0.as_os_str() != folder.as_os_str()) {
                    own.folders.insert(id, (folder.into(), Mark::default()));
                    (own.generation.0, own.unsure) = (own.generation.0 + 1, own.mark);
                }
            }
        });
    }
}

impl Subscription {
    fn has(&self, id: WatchId) -> bool {
        self.folders.contains_key(&id) || self.names.contains_key(&id)
    }

    fn note(&mut self, WatchEvent { watch, name, kind, is_folder }: WatchEvent<'_>) {
        let is_named = |names: &HashSet<OsString>| {
            name.is_empty() || names.contains(name) || names.contains(OsStr::new(""))
        };
        let is_edit = !is_folder && !name.is_empty() && self.edits.len() < MAX_EDITS;
        let folder = self.folders.get_mut(&watch).map(|(folder, last)| {
            *last = self.mark;
            &*folder
        });
        if folder.is_some() && matches!(kind, EventKind::Moved | EventKind::Unwatched) {
            self.unsure = self.mark;
        }
        match folder {
            _ if self.names.get(&watch).is_some_and(is_named) => self.generation.0 += 1,
            Some(folder) if is_edit => drop(self.edits.insert(folder.join(name))),
            Some(_) => self.generation.0 += 1,
            None => {}
        }
        if kind == EventKind::Unwatched {
            self.folders.remove(&watch);
            self.names.remove(&watch);
        }
    }
}

impl SharedWatcher {
    fn watch(&mut self, folder: &Path, subscription: &mut Subscription) -> Option<WatchId> {
        if let Some(&id) = self.known.get(folder) {
            return Some(id);
        }
        match self.watcher.as_ref()?.add(folder, Interest::AllChanges) {
            Ok(id) => return Some(*self.known.entry(folder.into()).or_insert(id)),
            // The folder above sees it come, or become readable.
            Err(Errno::NOENT | Errno::NOTDIR | Errno::ACCESS) => {}
            Err(_) => subscription.is_incomplete = true,
        }
        None
    }

    fn read_events(&mut self) {
        let (Some(watcher), mut has_overflowed) = (&self.watcher, false) else { return };
        let has_read_all = watcher.read(|event| {
            has_overflowed |= event.kind == EventKind::Overflow;
            if matches!(event.kind, EventKind::Moved | EventKind::Unwatched) {
                self.known.clear();
            }
            self.subscriptions.values_mut().for_each(|it| it.note(event));
        });
        if has_overflowed
            || !has_read_all
            || self.mounts.as_ref().is_some_and(MountTable::has_changed)
        {
            self.known.clear();
            for own in self.subscriptions.values_mut() {
                (own.generation.0, own.unsure) = (own.generation.0 + 1, own.mark);
            }
        }
    }
}

impl Drop for ChangeDetector {
    fn drop(&mut self) {
        let mut slot = lock(&SHARED);
        let Some(SharedWatcher { watcher, subscriptions, .. }) = slot.as_mut() else { return };
        let own = subscriptions.remove(&self.0).unwrap_or_default();
        if subscriptions.is_empty() {
            if let Some(watcher) = slot.take().and_then(|shared| shared.watcher) {
                watcher.discard();
            }
        } else if let Some(watcher) = watcher {
            let ids = own.folders.keys().chain(own.names.keys());
            for &id in ids.filter(|&&id| !subscriptions.values().any(|other| other.has(id))) {
                watcher.remove(id);
            }
        }
    }
}
