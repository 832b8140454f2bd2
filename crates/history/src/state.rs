//! What a recorder knows between runs, and the steps that change it.

use std::collections::{BTreeSet, HashSet};
use std::path::PathBuf;
use std::sync::{Arc, Mutex, PoisonError};

use stockade_fs::{Result, as_bytes};

use super::meanwhile::Meanwhile;
use super::scan::{self, Names, Rules, Scan, Watch, folders};
use super::store::{Activity, Begun, Garbage, Run, Slot, Store};
use super::tree::{self, Edit, Name, Tree};
use super::{Limits, Progress, Secrets, Start};

/// A file with a second name outside the workspace can change unreported, so this many such files
/// are looked at every time.
const MOST_LINKED: usize = 256;

/// With more entries than this, even one run gains: a second pass costs more than a watch.
const WORTH_WATCHING: usize = 25_000;

/// In nanoseconds since 1970.
pub(super) fn now() -> u64 {
    std::time::UNIX_EPOCH.elapsed().unwrap_or_default().as_nanos() as u64
}

/// A run whose command may still be going.
pub(super) struct Active {
    pub id: String,
    pub secrets: Secrets,
    /// What changed while another run of this recorder was going.
    pub shared: HashSet<Name>,
    /// What this recorder's later runs did, which may be dropped from the store before it ends.
    pub meanwhile: Meanwhile,
    /// Another run of this recorder overlapped it.
    pub accompanied: bool,
    /// A run of another process overlapped it, at a time unknown.
    pub foreign: bool,
}

pub(super) struct State {
    pub workspace: PathBuf,
    pub store: Store,
    pub slot: Slot,
    pub activity: Activity,
    pub active: Vec<Active>,
    pub limits: Limits,
    pub garbage: Garbage,
    /// What runs have kept since the last collection.
    pub uncollected: u64,
    /// The latest snapshot. The slot's lags behind it only while its disk is full.
    pub tree: Arc<Tree>,
    pub watch: Option<Watch>,
    /// The watch knows of every change since `tree`.
    is_current: bool,
    hidden: BTreeSet<Name>,
    linked: Names,
}

impl State {
    pub fn open(workspace: PathBuf, store: Store, live: bool) -> Result<Self> {
        store.create(&workspace)?;
        let slot = Slot::claim_any(&store)?;
        let entries: usize = slot.logged.tree.values().map(|listing| listing.entries.len()).sum();
        let watch = (live || entries > WORTH_WATCHING).then(|| Watch::new(&workspace)).flatten();
        Ok(Self {
            activity: Activity::open(&store, slot.number)?,
            tree: slot.logged.tree.clone(),
            workspace,
            store,
            slot,
            watch,
            active: Vec::new(),
            limits: Limits::default(),
            garbage: Garbage::new(),
            uncollected: 0,
            is_current: false,
            hidden: BTreeSet::new(),
            linked: Names::new(),
        })
    }

    /// Brings the snapshot up to date. `start` is the run that is about to begin, if one is.
    pub fn refresh(&mut self, start: Option<&Start<'_>>, strict: bool) -> Result<()> {
        let secrets = self.active.iter().map(|run| &run.secrets);
        let secrets: Vec<_> = secrets.chain(start.map(|start| &start.secrets)).cloned().collect();
        let hidden = secrets.iter().flat_map(|secrets| secrets.hidden.iter());
        let hidden = hidden.filter_map(|path| path.strip_prefix(&self.workspace).ok());
        let hidden: BTreeSet<Name> = hidden.map(|path| as_bytes(path).into()).collect();

        let (mut suspects, mut is_all) = self.watch.as_mut().map(Watch::drain).unwrap_or_default();
        is_all &= std::mem::take(&mut self.is_current);
        for path in hidden.symmetric_difference(&self.hidden) {
            is_all &= !self.tree.contains_key(path);
            scan::add_path(&mut suspects, path);
        }
        if !is_all || !suspects.is_empty() || !self.linked.is_empty() {
            let _held = self.store.hold()?;
            let progress = start.and_then(|start| start.progress);
            let shortage = stockade_fs::Shortage::watch();
            let new = self.scan(&secrets, &hidden, strict, progress, &suspects, is_all)?;
            shortage.check(&self.workspace)?;
            self.replace_tree(new);
            // Unsaved, the blobs could be collected. So they are looked for again next time.
            self.slot.save(self.tree.clone())?;
        }
        self.watch.take_if(|watch| !watch.is_complete());
        (self.hidden, self.is_current) = (hidden, true);
        Ok(())
    }

    fn scan(
        &mut self,
        secrets: &[Secrets],
        hidden: &BTreeSet<Name>,
        strict: bool,
        progress: Option<&(dyn Fn(Progress) + Sync)>,
        suspects: &Names,
        is_all: bool,
    ) -> Result<Arc<Tree>> {
        let (workspace, store, limits) = (&*self.workspace, &self.store, self.limits);
        let watched = self.watch.is_some();
        let rules = Rules { workspace, store, limits, secrets, hidden, strict, watched, progress };
        let saved = self.slot.logged.tree.clone();
        let scan = Scan::new(rules, &saved, suspects);
        if is_all && let Some(listings) = scan.named(&self.linked)? {
            let mut tree = saved.clone();
            if !listings.is_empty() {
                Arc::make_mut(&mut tree).extend(listings);
            }
            return Ok(tree);
        }
        let watch = Mutex::new(&mut self.watch);
        let tree = scan.everything(&|folder, inode| {
            if let Some(watch) = &mut **watch.lock().unwrap_or_else(PoisonError::into_inner) {
                watch.add(folder, inode);
            }
        })?;
        self.linked.clear();
        if watched {
            let linked = tree::nodes(&tree).filter(|(folder, name, node)| {
                node.linked
                    && node.blob().is_some()
                    && folders::summed_under(&tree::join(folder, name), false).is_none()
            });
            for (folder, name, _) in linked.take(MOST_LINKED) {
                self.linked.entry(folder.clone()).or_default().insert(name.clone());
            }
        }
        Ok(Arc::new(tree))
    }

    fn replace_tree(&mut self, new: Arc<Tree>) {
        for (_, old, new) in tree::differing_listings(&self.tree, &new) {
            for (_, old, new) in tree::differing_entries(old, new) {
                let [old, new] = [old, new].map(|node| node.and_then(|node| node.blob()));
                self.garbage.extend(old.filter(|_| old != new));
            }
        }
        if self.active.len() > 1 {
            let edits = tree::edits(&self.tree, &new);
            for run in &mut self.active {
                run.shared.extend(edits.iter().map(|edit| edit.path.clone()));
            }
        }
        self.tree = new;
    }

    /// Whether a run was begun and will never be finished. `busy` is the other slots that have one.
    pub fn has_abandoned(&self, busy: &[usize]) -> bool {
        self.slot.logged.open.len() > self.active.len()
            || busy.iter().any(|&number| Slot::is_free(&self.store, number))
    }

    /// Keeps the runs that were killed, with every change up to the present snapshot.
    pub fn keep_abandoned(&mut self, busy: &[usize]) -> Result<()> {
        let _held = self.store.hold()?;
        self.store.suspect_leftovers()?;
        let mut own = self.slot.logged.open.clone();
        own.retain(|(run, _)| self.active.iter().all(|active| active.id != run.id));
        let accompanied = self.slot.logged.open.len() > 1 || !busy.is_empty();
        for (run, before) in own {
            self.keep_interrupted(&run, &before, accompanied)?;
            self.slot.end(&run.id)?;
        }
        for &number in busy {
            let Some(mut slot) = Slot::claim(&self.store, number)? else { continue };
            let accompanied =
                slot.logged.open.len() > 1 || busy.len() > 1 || !self.active.is_empty();
            for (run, before) in slot.logged.open.clone() {
                self.keep_interrupted(&run, &before, accompanied)?;
                slot.end(&run.id)?;
            }
            self.activity.set_busy(number, false)?;
        }
        self.mark_if_idle()
    }

    fn keep_interrupted(&mut self, begun: &Begun, before: &Tree, accompanied: bool) -> Result<()> {
        let overlapped = begun.overlapped || accompanied;
        let mut edits = tree::edits(before, &self.tree);
        edits.iter_mut().for_each(|edit| edit.overlapped = overlapped);
        // It may have been killed between keeping its record and saying so.
        if edits.is_empty() || self.store.has_run(&begun.id)? {
            return Ok(());
        }
        let run = Run { interrupted: true, ..ended(begun, overlapped) };
        self.keep(&run, String::new(), &edits)
    }

    pub fn keep(&mut self, run: &Run, report: String, edits: &Vec<Edit>) -> Result<()> {
        self.uncollected += self.store.keep(run, report, edits)?;
        Ok(())
    }

    pub fn mark_if_idle(&self) -> Result<()> {
        match self.slot.logged.open.is_empty() {
            true => self.activity.set_busy(self.slot.number, false),
            false => Ok(()),
        }
    }
}

/// The record of a run that ends now.
pub(super) fn ended(begun: &Begun, overlapped: bool) -> Run {
    Run {
        id: begun.id.clone(),
        command: begun.command.clone(),
        undoes: begun.undoes.clone(),
        started: begun.started,
        ended: now(),
        overlapped,
        interrupted: false,
    }
}
