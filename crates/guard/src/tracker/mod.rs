//! Tells the secrets that the host creates or changes during a run from the command's own files.
//!
//! The broker tells of each write. A file is the command's as it stands when its last writer has
//! closed it, and the host's once its content is another.

mod assess;
mod broker;

use std::collections::{BTreeSet, HashMap, HashSet};
use std::fs::File;
use std::io;
use std::os::fd::AsFd;
use std::path::{Path, PathBuf};
use std::sync::{Arc, Condvar, Mutex, MutexGuard};
use std::time::{Duration, Instant};

use rustix::fs::OFlags;
use stockade_fs::watch::Waker;
use stockade_fs::{Identity, lock};
use stockade_jail::{Mask, has_writer};

use crate::area::Area;
use crate::own_secrets::checksum_of;
use crate::private_keys::{self, BY_CONTENT};
use crate::secrets::{Findings, name_of, rule};
use crate::{Deny, Hidden, Kind, Protection, ProtectionPlan, Scope, Writing};

/// Of the files that a command writes under ordinary names, so many a second are searched for a key.
const SEARCHED_A_SECOND: u32 = 128;

/// How soon a file that is being written is looked at again, at first and after a second.
const SOON: Duration = Duration::from_millis(2);
const LATER: Duration = Duration::from_millis(100);

pub(crate) struct Tracker {
    bounds: Mutex<Arc<Bounds>>,
    state: Mutex<TrackerState>,
    served: Condvar,
}

/// A scope, its plan, the files that have been hidden, and when the survey began.
type Surveyed<'a> = (Arc<Scope>, &'a ProtectionPlan, BTreeSet<Identity>, u64);

/// What the latest survey has settled.
pub(crate) struct Bounds {
    scope: Arc<Scope>,
    pub area: Area,
    deny: Deny,
    /// Every file that has been hidden.
    known: BTreeSet<Identity>,
    /// The secrets that had no copy at the start, and so get none later.
    closed: HashSet<PathBuf>,
    /// The survey has seen each file with an earlier ctime.
    pub since: u64,
}

#[derive(Default)]
struct TrackerState {
    masked: HashMap<PathBuf, Masked>,
    /// The former paths of the masked files that have been renamed, as in an editor's save.
    renamed: Vec<PathBuf>,
    /// The ctime at which each was found to be no secret.
    ordinary: HashMap<Identity, u64>,
    /// The checksum of each that was usable at the start, or that the command has made.
    own: HashMap<Identity, u64>,
    /// Where the latter were made.
    made: HashMap<Identity, PathBuf>,
    /// By folder, the files that only look like secrets. An edit can make one real.
    usable: HashMap<PathBuf, BTreeSet<PathBuf>>,
    /// The calls that are being made, by their threads.
    calls: Vec<(u32, PathBuf, Option<Writing>)>,
    open: HashMap<Identity, WrittenFile>,
    /// The files that another of the session's commands was writing, and since when.
    unfinished: HashMap<PathBuf, Instant>,
    /// The checksums of the other paths that the command has written.
    written: HashSet<u64>,
    /// The checksum of each path that it has changed, and whether it took the file away.
    changed: HashMap<u64, bool>,
    /// When the present second began, and how many files have been followed in it.
    searched: Option<(Instant, u32)>,
    /// The arguments of each `git add`.
    additions: BTreeSet<Vec<String>>,
    /// The paths whose events are held back.
    awaited: Vec<PathBuf>,
    /// How many events have been held back, and how many of them let go.
    asked: u64,
    released: u64,
    /// Wakes the supervisor, once that watches.
    waker: Option<Waker>,
    is_over: bool,
}

struct Masked {
    mask: Mask,
    rule: String,
    /// Of the file that it was made for. `None` while that is being written.
    version: Option<(Identity, u64)>,
    /// Set while it may yet turn out to be no secret, to when it was first seen.
    unconfirmed: Option<Instant>,
    /// Set if git lists it, and so may come to hold it, to when that was last checked.
    tracked: Option<Instant>,
    is_planned: bool,
}

/// A file that the command may still be writing.
struct WrittenFile {
    file: File,
    path: PathBuf,
    opened: Instant,
    writing: Option<Writing>,
}

impl WrittenFile {
    fn at(path: PathBuf, writing: Option<Writing>) -> Option<(Identity, Self)> {
        let identity = stockade_fs::identity(&path).ok()?;
        let file = stockade_fs::open(&path, OFlags::RDONLY).ok()?.0;
        let writing = writing.map(|it| it.of_file(identity));
        Some((identity, Self { file, path, opened: Instant::now(), writing }))
    }
}

impl TrackerState {
    fn add_usable(&mut self, path: &Path) {
        self.usable.entry(path.parent().unwrap_or(path).into()).or_default().insert(path.into());
    }

    fn wake_supervisor(&self) {
        if let Some(waker) = &self.waker {
            waker.wake();
        }
    }

    fn may_search(&mut self) -> bool {
        let present = self.searched.filter(|it| it.0.elapsed().as_secs() == 0);
        let (began, count) = present.unwrap_or_else(|| (Instant::now(), 0));
        self.searched = Some((began, count + 1));
        count < SEARCHED_A_SECOND
    }
}

impl TrackerState {
    /// Takes in the survey's findings, but for the secrets at the paths that a change `keeps`.
    fn take_in(
        &mut self,
        (scope, plan, known, since): Surveyed<'_>,
        keeps: impl Fn(&Path) -> bool,
    ) -> Bounds {
        let Findings { ordinary, own, usable, .. } = &plan.secrets;
        let secrets = plan.protections().iter().filter(|it| it.is_secret() && !scope.is_open);
        for it in secrets.filter(|it| !keeps(&it.path)) {
            let (mask, rule) = (it.copy.clone().map_or(Mask::Closed, Mask::Copy), it.rule.clone());
            let (version, unconfirmed, tracked) = (None, None, None);
            let masked = Masked { mask, rule, version, unconfirmed, tracked, is_planned: true };
            self.masked.insert(it.path.clone(), masked);
        }
        self.ordinary.extend(ordinary.iter().copied());
        self.own.extend(own);
        usable.iter().for_each(|path| self.add_usable(path));
        let closed = self.masked.iter().filter(|it| it.1.is_planned && it.1.mask == Mask::Closed);
        let closed = closed.map(|it| it.0.clone()).collect();
        Bounds { scope, area: plan.area.clone(), deny: plan.deny.clone(), known, closed, since }
    }
}

impl Tracker {
    pub fn new(surveyed: Surveyed<'_>) -> Self {
        let mut state = TrackerState::default();
        let bounds = Mutex::new(Arc::new(state.take_in(surveyed, |_| false)));
        Self { bounds, state: Mutex::new(state), served: Condvar::new() }
    }

    /// Goes on with a later survey. A secret that is new to it has no copy.
    pub fn follow(&self, surveyed: Surveyed<'_>, keeps: &dyn Fn(&Path) -> bool) {
        let state = &mut *self.state();
        let area = &surveyed.1.area;
        state.masked.retain(|path, it| keeps(path) || !it.is_planned && area.contains(path));
        let mut bounds = state.take_in(surveyed, keeps);
        for (path, masked) in state.masked.iter_mut().filter(|it| !keeps(it.0)) {
            if masked.is_planned {
                masked.mask = Mask::Closed;
                bounds.closed.insert(path.clone());
            } else {
                // It may have been granted, so the supervisor looks at it again.
                (masked.version, masked.unconfirmed) = (None, Some(Instant::now()));
            }
        }
        *lock(&self.bounds) = Arc::new(bounds);
        // The watch begins anew.
        state.waker = None;
    }

    pub fn bounds(&self) -> Arc<Bounds> {
        lock(&self.bounds).clone()
    }

    fn state(&self) -> MutexGuard<'_, TrackerState> {
        lock(&self.state)
    }

    pub fn usable_in(&self, folder: &Path) -> BTreeSet<PathBuf> {
        self.state().usable.get(folder).cloned().unwrap_or_default()
    }

    pub fn has_written(&self, path: &Path) -> bool {
        self.state().has_written(path)
    }

    /// Takes each file that has been closed for the command's own.
    fn settle(&self, state: &mut TrackerState) {
        let is_over = state.is_over;
        let is_closed = |_: &Identity, open: &mut WrittenFile| {
            // A server's log stays open all day.
            let is_stale = name_of(&open.path).is_none() && open.opened.elapsed().as_secs() > 0;
            is_over
                || is_stale
                || has_writer(open.file.as_fd()).map_or(open.opened.elapsed() > LATER, |has| !has)
        };
        for (identity, open) in Vec::from_iter(state.open.extract_if(is_closed)) {
            self.adopt(state, identity, open);
        }
    }

    fn adopt(
        &self,
        state: &mut TrackerState,
        identity: Identity,
        WrittenFile { file, path, writing: _until_noted, .. }: WrittenFile,
    ) {
        let sum = (name_of(&path).is_some() || private_keys::is_in_file(&path))
            .then(|| checksum_of(&file));
        let Some(sum) = sum.flatten() else { return };
        state.own.insert(identity, sum);
        state.add_usable(&path);
        let bounds = self.bounds();
        if !bounds.known.contains(&identity) {
            bounds.scope.own.insert(identity, sum);
            state.made.insert(identity, path);
        }
    }

    /// Has `put` write the command's bytes at `path`, before anything can take them for the host's.
    pub fn put(&self, path: &Path, put: impl FnOnce() -> io::Result<()>) -> io::Result<()> {
        if name_of(path).is_none() {
            return put();
        }
        let state = &mut *self.state();
        let writing = self.bounds().scope.own.begin_writing(path);
        put()?;
        if let Some((identity, open)) = WrittenFile::at(path.into(), writing) {
            self.adopt(state, identity, open);
        }
        Ok(())
    }

    /// What the file at `path` needs, for the supervisor. `None` if it has no mask and needs none.
    pub fn look_at(&self, path: &Path) -> Option<Option<Mask>> {
        self.reassess(&mut self.state(), path)
    }

    /// Gives the supervisor the paths to look at, and how many events wait for that.
    pub fn due(&self, waker: &Waker) -> (Vec<PathBuf>, u64) {
        let state = &mut *self.state();
        state.waker.get_or_insert_with(|| waker.clone());
        self.settle(state);
        let due = state.masked.iter().filter(|it| it.1.unconfirmed.or(it.1.tracked).is_some());
        let count = state.awaited.len() as u64;
        let due = due.map(|it| it.0).chain(state.unfinished.keys()).cloned();
        (state.awaited.drain(..).chain(due).collect(), count)
    }

    /// Lets `count` events go on. Gives the time after which [`Self::due`] may have more.
    pub fn release(&self, count: u64) -> Option<Duration> {
        let mut state = self.state();
        state.released += count;
        self.served.notify_all();
        let opened =
            state.open.values().map(|it| it.opened).chain(state.unfinished.values().copied());
        let times = opened.chain(state.masked.values().filter_map(|it| it.unconfirmed));
        let soon = times.max().map(|latest| (latest.elapsed() / 4).clamp(SOON, LATER));
        soon.or(state.masked.values().any(|it| it.tracked.is_some()).then_some(LATER))
    }

    /// Call it once the command has ended.
    pub fn close(&self) {
        let state = &mut *self.state();
        state.is_over = true;
        self.settle(state);
        self.served.notify_all();
    }

    /// The secrets that are hidden for certain, and were not at the start.
    pub fn hidden(&self) -> Vec<(Protection, Identity, bool)> {
        let state = self.state();
        let found = state.masked.iter().filter(|it| !it.1.is_planned).filter_map(|(path, it)| {
            let why =
                if self.denial(&state, path).is_some() { Hidden::Denied } else { Hidden::Secret };
            let protection = Protection::new(path, Kind::Hidden(why), &it.rule);
            Some((protection, it.version?.0, it.rule == rule(BY_CONTENT)))
        });
        found.collect()
    }

    /// The paths that have left [`Self::hidden`] since the last call, because of a rename.
    pub fn renamed(&self) -> Vec<PathBuf> {
        std::mem::take(&mut self.state().renamed)
    }

    /// The command's own files, each with its checksum.
    pub fn made(&self) -> Vec<(PathBuf, Identity, u64)> {
        let state = self.state();
        let made = state.made.iter();
        made.map(|(identity, path)| (path.clone(), *identity, state.own[identity])).collect()
    }

    pub fn additions(&self) -> BTreeSet<Vec<String>> {
        std::mem::take(&mut self.state().additions)
    }
}
