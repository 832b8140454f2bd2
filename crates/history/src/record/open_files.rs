//! The files that a command has open for writing. The broker sees neither `write` nor `close`.
//!
//! Inotify tells of both in their order, so a write after the last close is somebody else's. A file
//! with no watch is probed with a lease, which the kernel gives only if nobody has it open for writing.

use std::collections::HashMap;
use std::os::fd::AsFd;
use std::path::Path;
use std::sync::Arc;
use std::time::{Duration, Instant};

use stockade_fs::watch::{EventKind, Interest, WatchEvent, WatchId, Watcher};
use stockade_fs::{Identity, Stamp};

use super::step::OpenStep;
use crate::paths::{self, Name};

/// A watch costs as much as a new file. So beyond this many files with no pause between them, one
/// gets a watch only if it is still open when the burst is over.
const MAX_WATCHES: u32 = 64;
const PAUSE: Duration = Duration::from_millis(20);

/// How long after a close's event the kernel may still count the writer, on a busy machine.
const MAX_CLOSE_DELAY: Duration = Duration::from_millis(20);

#[derive(Default)]
pub(super) struct OpenFiles {
    /// `None` if the run has no worker, or the user no inotify instance left.
    pub watcher: Option<Arc<Watcher>>,
    files: HashMap<Identity, OpenFile>,
    watched: HashMap<WatchId, Identity>,
    /// Those with no watch that are yet to be probed, the latest last.
    unprobed: Vec<Identity>,
    /// Those that may have been closed, and still had a writer.
    unconfirmed: Vec<Identity>,
    /// When a file was last opened, and how many watches its burst has used.
    burst: Option<(Instant, u32)>,
    /// When an open file was last written in this step.
    pub last_write: Option<Instant>,
}

#[derive(Default)]
struct OpenFile {
    /// How often the command has opened it, less the closes that have been seen.
    count: u32,
    watch: Option<WatchId>,
    is_closed: bool,
}

impl OpenFiles {
    pub fn has(&self, file: &Identity) -> bool {
        self.files.contains_key(file)
    }

    pub fn has_watches(&self) -> bool {
        !self.watched.is_empty()
    }

    pub fn has_unprobed(&self) -> bool {
        !self.unprobed.is_empty()
    }

    pub fn has_unconfirmed(&self) -> bool {
        !self.unconfirmed.is_empty()
    }

    pub fn is_empty(&self) -> bool {
        self.files.is_empty()
    }

    pub fn add(&mut self, file: Identity, path: &Path, step: &mut OpenStep) {
        let open = self.files.entry(file).or_default();
        open.count += 1;
        if open.watch.is_some() {
            return;
        }
        let count = self.burst.filter(|(last, _)| last.elapsed() < PAUSE).map_or(0, |it| it.1);
        let is_watched = count < MAX_WATCHES
            && !step.is_rebuildable(&paths::name_of(&step.config.store.workspace, path))
            && self.watch(file, path);
        self.burst = Some((Instant::now(), count + u32::from(is_watched)));
        self.unprobed.extend((!is_watched).then_some(file));
    }

    fn watch(&mut self, file: Identity, path: &Path) -> bool {
        let watch =
            self.watcher.as_ref().and_then(|watcher| watcher.add(path, Interest::Writes).ok());
        self.watched.extend(watch.map(|watch| (watch, file)));
        self.files.entry(file).and_modify(|open| open.watch = watch);
        watch.is_some()
    }

    pub fn forget(&mut self, file: &Identity) {
        if let Some((watcher, watch)) =
            self.watcher.as_ref().zip(self.files.remove(file).and_then(|it| it.watch))
        {
            watcher.remove(watch);
            self.watched.remove(&watch);
        }
    }

    /// Takes the result of each watched file that has been closed.
    pub fn drain(&mut self, step: &mut OpenStep) {
        self.read_events(step);
        let mut closed = std::mem::take(&mut self.unconfirmed);
        closed.sort_unstable();
        closed.dedup();
        closed.retain(|file| {
            let Some(open) = self.files.get(file) else { return false };
            // The event comes a moment before the kernel has stopped counting the writer.
            let is_closed = has_writer(file, step).map_or(open.count == 0, |has| !has);
            self.unconfirmed.extend((!is_closed && open.count == 0).then_some(*file));
            is_closed
        });
        if !closed.is_empty() {
            // The command may have written and closed it since the events were read.
            self.read_events(step);
            for file in &closed {
                self.files.entry(*file).and_modify(|open| open.is_closed = true);
                step.take_result(file);
            }
            // What has been read may be a later edit already, whose event is yet to come.
            let reopened = closed.iter().filter(|file| has_writer(file, step) == Some(true));
            Vec::from_iter(reopened).into_iter().for_each(|file| step.mark_mixed(file));
            self.read_events(step);
            closed.iter().for_each(|file| self.forget(file));
        }
    }

    /// Marks a file as mixed if it still has a writer after as many closes as the command's opens.
    pub fn confirm_close(&mut self, file: &Identity, step: &mut OpenStep) {
        let started = Instant::now();
        while self.files.get(file).is_some_and(|open| open.count == 0) {
            if started.elapsed() >= MAX_CLOSE_DELAY {
                return step.mark_mixed(file);
            }
            std::thread::sleep(Duration::from_millis(1));
            self.drain(step);
        }
    }

    fn read_events(&mut self, step: &mut OpenStep) {
        let Some(watcher) = self.watcher.clone() else { return };
        let mut has_written = false;
        watcher.read(|WatchEvent { watch, kind, .. }| {
            match kind {
                EventKind::Written | EventKind::Closed => {}
                EventKind::Overflow => return self.unconfirmed.extend(self.watched.values()),
                _ => return,
            }
            let Some(file) = self.watched.get(&watch) else { return };
            let Some(open) = self.files.get_mut(file) else { return };
            if open.count == 0 || open.is_closed {
                step.mark_mixed(file);
            }
            if kind == EventKind::Closed {
                open.count = open.count.saturating_sub(1);
                self.unconfirmed.push(*file);
            }
            has_written = true;
        });
        if has_written {
            self.last_write = Some(Instant::now());
            step.journal.touch();
        }
    }

    /// Probes so many of the files with no watch.
    pub fn probe(&mut self, step: &mut OpenStep, max: usize) {
        for file in self.unprobed.split_off(self.unprobed.len().saturating_sub(max)) {
            if self.files.get(&file).is_none_or(|open| open.watch.is_some()) {
                continue;
            }
            let is_open = |step: &OpenStep| has_writer(&file, step) != Some(false);
            let name = step.files.get(&file).and_then(|it| it.names.first());
            // It may be closed just before it gets its watch.
            let is_watched =
                is_open(step) && name.is_some_and(|it| self.watch(file, &step.absolute(it)));
            if is_watched {
                self.unconfirmed.push(file);
            } else if !is_open(step) {
                step.take_result(&file);
                self.forget(&file);
            }
        }
    }

    /// Has the files that could get no watch probed again.
    pub fn probe_again(&mut self) {
        if self.unprobed.is_empty() && self.files.len() > self.watched.len() {
            self.unprobed
                .extend(self.files.iter().filter(|it| it.1.watch.is_none()).map(|it| *it.0));
        }
    }

    /// The size of the open files together.
    pub fn bytes(&self, step: &OpenStep) -> u64 {
        let names = self.files.keys().filter_map(|file| step.files.get(file)?.names.first());
        names.filter_map(|name| Stamp::at(&step.absolute(name))).map(|stamp| stamp.size).sum()
    }

    /// Takes each file's result as it stands, and gives the names of those that stay open.
    pub fn take_results(&mut self, step: &mut OpenStep, is_over: bool) -> Vec<Name> {
        step.unlocking = is_over.then(Default::default);
        self.drain(step);
        if !is_over {
            self.probe(step, usize::MAX);
        }
        let mut names = Vec::new();
        for file in Vec::from_iter(self.files.keys().copied()) {
            let is_there = is_over || step.look_at(&file).is_some();
            step.take_result(&file);
            let Some(tracked) = step.files.get_mut(&file).filter(|_| is_there) else {
                self.forget(&file);
                continue;
            };
            tracked.is_final = true;
            names.extend(tracked.names.iter().filter(|_| !is_over).cloned());
        }
        self.last_write = None;
        names
    }
}

/// A file that is no longer at its path can't be the result, so it counts as closed.
fn has_writer(file: &Identity, step: &OpenStep) -> Option<bool> {
    let name = step.files.get(file).and_then(|it| it.names.first());
    let Some((name, node)) =
        name.and_then(|name| Some((name, step.edits.get(name)?.after.as_ref()?)))
    else {
        return Some(false);
    };
    match node.open(&step.absolute(name)) {
        Ok((opened, _)) => stockade_jail::has_writer(opened.as_fd()),
        Err(error) => stockade_fs::is_absent(&error).then_some(false),
    }
}
