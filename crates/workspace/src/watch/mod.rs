//! Reacts during a run: masks again what the host replaced, and sweeps when a name that matters changes.

pub(crate) mod inotify;
pub(crate) mod lookout;

use std::collections::{BTreeSet, HashMap};
use std::ffi::OsString;
use std::io;
use std::os::fd::{AsFd, BorrowedFd};
use std::os::unix::ffi::OsStrExt;
use std::path::{Path, PathBuf};
use std::time::{Duration, Instant};

use inotify::{Inotify, Notice, WatchId};
use rustix::fs::inotify::ReadFlags;

use crate::confined::{self, FileKind};
use crate::error::Context;
use crate::guard::{Reapply, Run};
use crate::masks::Event;
use crate::survey::{Changes, Marks};
use crate::sweep::{Moment, SETTLING};
use crate::{Kind, Result};

/// Folders are added a few at a time, so a command that ends meanwhile is not kept waiting.
const BATCH: usize = 256;

/// Only the first batch is watched at once. Watching 5,000 folders takes about 40 ms of a core, which
/// would slow a short command by several percent.
const REST_AFTER: Duration = Duration::from_secs(1);

/// A write through a hard link or `mmap` raises no event, so everything is checked this often.
const ROUTINE: Duration = Duration::from_secs(1);

/// How often everything is checked once the kernel has no more watches to give.
const POLLING: Duration = Duration::from_millis(100);

/// Sweeps are spaced so that they take at most this fraction of the time.
const DUTY: u32 = 8;

/// A command that keeps replacing a file must not hold the caller in one call.
const MOST_ROUNDS: usize = 16;

pub(crate) struct Watch {
    inotify: Inotify,
    /// Each mask's number, by its folder and name.
    masks: HashMap<(WatchId, OsString), usize>,
    /// For a mask whose lock file exists, how many writers have closed it. Git is only one.
    lock_writers: HashMap<usize, u32>,
    started: bool,
    /// Folders to watch next, from the end.
    unwatched: Vec<PathBuf>,
    /// When the folders that the first batch left out are due.
    rest_due: Option<Instant>,
    /// The folders whose files' contents are watched.
    close: BTreeSet<PathBuf>,
    /// Folders to list again. `true` means that another folder may have taken the name.
    stale: BTreeSet<(PathBuf, bool)>,
    overflowed: bool,
    needs_refresh: bool,
    needs_sweep: bool,
    /// The earliest time for the next sweep, and the latest.
    next_sweep: (Instant, Instant),
}

impl Watch {
    pub fn new() -> io::Result<Self> {
        let inotify = Inotify::new()?;
        inotify.wake_after(Duration::ZERO)?;
        Ok(Self {
            inotify,
            masks: HashMap::new(),
            lock_writers: HashMap::new(),
            started: false,
            unwatched: Vec::new(),
            rest_due: None,
            close: BTreeSet::new(),
            stale: BTreeSet::new(),
            overflowed: false,
            needs_refresh: false,
            needs_sweep: true,
            next_sweep: (Instant::now(), Instant::now() + ROUTINE),
        })
    }

    pub fn on_events(&mut self, run: &mut Run, reapply: &mut Reapply<'_>) -> Result<()> {
        if !std::mem::replace(&mut self.started, true) {
            self.start(run);
        }
        let mut busy = self.keep_masks(run, reapply)?;
        let now = Instant::now();
        let is_routine = now >= self.next_sweep.1;
        if is_routine || self.overflowed {
            self.read_events(run);
            run.catch_up(std::mem::take(&mut self.overflowed) || self.inotify.exhausted);
            busy |= self.keep_masks(run, reapply)?;
            self.needs_refresh |= self.inotify.exhausted;
        }
        if self.rest_due.take_if(|due| *due <= now).is_some() {
            self.unwatched = shallowest(run, usize::MAX);
        }
        self.keep_survey(run);
        if is_routine || (self.needs_sweep && now >= self.next_sweep.0) {
            self.sweep(run)?;
            let (end, pause) = (Instant::now(), now.elapsed() * DUTY);
            self.next_sweep = (
                end + pause,
                end + pause.max(if self.inotify.exhausted { POLLING } else { ROUTINE }),
            );
        }
        let suspects = run.sweep.suspects.values().min().map(|since| *since + SETTLING);
        let wake = match (
            busy || !self.unwatched.is_empty() || !self.stale.is_empty(),
            self.needs_sweep,
        ) {
            (true, _) => now,
            (_, true) => self.next_sweep.0,
            _ => self.next_sweep.1,
        };
        self.next_sweep.1 = suspects.map_or(self.next_sweep.1, |due| due.min(self.next_sweep.1));
        let wake = self.rest_due.into_iter().fold(wake.min(self.next_sweep.1), Instant::min);
        let delay = wake.saturating_duration_since(Instant::now());
        self.inotify.wake_after(delay).doing("set the timer for", Path::new("inotify"))
    }

    fn start(&mut self, run: &mut Run) {
        self.follow_moved_secrets(run);
        for (number, mask) in run.masks.iter().enumerate() {
            let path = &mask.protection.path;
            let writes = !matches!(mask.protection.kind, Kind::Hidden(_) | Kind::Socket);
            let folder = path.parent().and_then(|parent| self.inotify.add(parent, writes));
            self.masks.extend(
                folder.zip(path.file_name()).map(|(folder, name)| ((folder, name.into()), number)),
            );
        }
        run.catch_up(false);
        self.unwatched = shallowest(run, BATCH);
        self.rest_due = (self.unwatched.len() == BATCH).then(|| Instant::now() + REST_AFTER);
    }

    /// Finds the secrets whose folders were moved before the watch began. Their mounts went along.
    fn follow_moved_secrets(&mut self, run: &mut Run) {
        let identity = |path: &Path| confined::status(path).ok().map(|status| status.identity);
        let hidden =
            run.masks.iter_mut().filter(|mask| matches!(mask.protection.kind, Kind::Hidden(_)));
        let mut strays =
            hidden.filter(|mask| identity(&mask.protection.path) != mask.identity).peekable();
        if strays.peek().is_none() {
            return;
        }
        run.survey.refresh();
        let places: HashMap<_, _> =
            run.survey.marked(Marks::SECRET).map(|(path, _)| (identity(&path), path)).collect();
        for mask in strays {
            // An editor renames the file itself away, and then the old name is the one to watch.
            let place = places
                .get(&mask.identity)
                .filter(|place| place.file_name() == mask.protection.path.file_name());
            place.into_iter().for_each(|place| mask.protection.path.clone_from(place));
        }
    }

    /// Mounts first, reads second, and judges only when no event has come since the reading.
    /// Says whether work is left.
    fn keep_masks(&mut self, run: &mut Run, reapply: &mut Reapply<'_>) -> Result<bool> {
        for _ in 0..MOST_ROUNDS {
            self.read_events(run);
            if !run.remask(reapply)? && !run.judge_masks()? {
                return Ok(false);
            }
            self.needs_sweep = true;
        }
        Ok(true)
    }

    pub fn read_events(&mut self, run: &mut Run) {
        for notice in self.inotify.drain() {
            if notice.flags.contains(ReadFlags::QUEUE_OVERFLOW) {
                (self.overflowed, self.needs_refresh) = (true, true);
                run.catch_up(true);
            } else if let Some(folder) = self.inotify.path(notice.folder).map(Path::to_owned) {
                self.note_for_masks(&notice, &folder, run);
                self.note_for_survey(&notice, folder, run);
            }
        }
    }

    fn note_for_masks(&mut self, notice: &Notice, folder: &Path, run: &mut Run) {
        let event = match notice.flags {
            flags if flags.contains(ReadFlags::MOVED_TO) => Event::Replaced,
            flags if flags.contains(ReadFlags::CREATE) => Event::Created,
            flags if flags.contains(ReadFlags::MODIFY) => Event::Written,
            flags if flags.contains(ReadFlags::CLOSE_WRITE) => Event::Closed,
            _ => Event::Vacated,
        };
        let number =
            |name: &[u8]| self.masks.get(&(notice.folder, confined::as_path(name).into())).copied();
        if let Some(number) = number(notice.name.as_bytes()) {
            let mask = &mut run.masks[number];
            if matches!(mask.protection.kind, Kind::Hidden(_)) {
                mask.protection.path = folder.join(&notice.name);
            }
            mask.note(event);
            if event == Event::Replaced
                && self.lock_writers.remove(&number).is_some_and(|writers| writers > 1)
            {
                mask.distrust();
            }
        } else if let Some(number) = notice.name.as_bytes().strip_suffix(b".lock").and_then(number)
        {
            // The host's git fills a lock file that the command can reach, then renames it into place.
            let writers = self.lock_writers.entry(number).or_default();
            match event {
                Event::Closed => *writers += 1,
                Event::Replaced => *writers += 2,
                Event::Created => *writers = 0,
                Event::Written | Event::Vacated => {}
            }
        }
    }

    fn note_for_survey(&mut self, notice: &Notice, folder: PathBuf, run: &Run) {
        let path = folder.join(&notice.name);
        let examined = &run.sweep.examined;
        let leads_to_examined =
            examined.range(path.clone()..).next().is_some_and(|next| next.starts_with(&path));
        self.needs_sweep |= leads_to_examined || examined.contains(&folder);
        if notice.flags.intersects(ReadFlags::MODIFY | ReadFlags::CLOSE_WRITE) {
            return;
        }
        let is_folder = notice.flags.contains(ReadFlags::ISDIR);
        let is_git_link = || {
            (crate::git::is_in_dot_git(&folder)
                || run
                    .survey
                    .area()
                    .roots
                    .iter()
                    .any(|root| crate::git::may_be_written_by_git(&folder, root)))
                && confined::status(&path).is_ok_and(|status| status.kind == FileKind::Symlink)
        };
        let marks = Marks::of(
            notice.name.as_bytes(),
            if is_folder { FileKind::Folder } else { FileKind::File },
        );
        if (marks != Marks::NONE && marks != Marks::SECRET) || is_git_link() {
            self.stale.insert((folder, false));
        }
        if is_folder {
            self.stale.insert((path, true));
        }
    }

    fn keep_survey(&mut self, run: &mut Run) {
        let mut changes = Changes::default();
        // A folder is listed again once it is watched, for the names that came in between.
        for folder in
            self.unwatched.split_off(self.unwatched.len().saturating_sub(BATCH)).iter().rev()
        {
            if self.inotify.add(folder, false).is_some() {
                run.survey.check(folder, &mut changes);
            }
        }
        for (folder, replaced) in std::mem::take(&mut self.stale) {
            if replaced {
                self.close.retain(|close| !close.starts_with(&folder));
            }
            run.survey.rescan(&folder, replaced, &mut changes);
        }
        if self.unwatched.is_empty() && std::mem::take(&mut self.needs_refresh) {
            let refreshed = run.survey.refresh();
            changes.added.extend(refreshed.added);
            self.needs_sweep = true;
        }
        self.needs_sweep |= changes.notable;
        self.unwatched.extend(changes.added);
    }

    fn sweep(&mut self, run: &mut Run) -> Result<()> {
        self.needs_sweep = false;
        if run.sweep.baseline.area.roots.is_empty() {
            return Ok(());
        }
        run.forget_moved()?;
        // The command can pull a file from under a repair. The next sweep, or the last, tries again.
        drop(run.sweep.run(&mut run.survey, Moment::Running));
        let folders = run.sweep.examined.iter().flat_map(|path| path.ancestors().take(2));
        for folder in folders.filter(|folder| run.sweep.baseline.is_open(folder)) {
            if !self.close.contains(folder) && self.inotify.add(folder, true).is_some() {
                self.needs_sweep |= self.close.insert(folder.into());
            }
        }
        Ok(())
    }
}

/// The `most` writable folders that lie nearest the roots, the nearest last.
fn shallowest(run: &Run, most: usize) -> Vec<PathBuf> {
    let depth = |path: &Path| confined::as_bytes(path).iter().filter(|&&byte| byte == b'/').count();
    let mut folders: Vec<_> = run.survey.folders().map(|path| (depth(path), path)).collect();
    folders.sort_by_key(|&(depth, _)| depth);
    let writable = folders.into_iter().filter(|(_, path)| run.sweep.baseline.area.contains(path));
    let mut chosen: Vec<_> = writable.take(most).map(|(_, path)| path.to_owned()).collect();
    chosen.reverse();
    chosen
}

impl AsFd for Watch {
    fn as_fd(&self) -> BorrowedFd<'_> {
        self.inotify.as_fd()
    }
}
