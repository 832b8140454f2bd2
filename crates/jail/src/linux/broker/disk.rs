//! Counts the disk space that a command adds, where it has a limit.
//!
//! The broker makes every name and opens every file that is written, so it needs no walk. It counts
//! a name when it is made or removed, and measures a file for as long as it is open for writing.

use std::collections::HashMap;
use std::ffi::OsStr;
use std::os::fd::{AsFd, AsRawFd, BorrowedFd, OwnedFd};
use std::sync::Mutex;
use std::time::SystemTime;

use rustix::fs::{self, Mode, OFlags, Stat};
use rustix::io::{Errno, Result};
use stockade_fs::lock;
use stockade_policy::files::Effect;

use super::walk::HOLD;
use super::{Answer, Broker, Caller, Target};
use crate::linux::lease::{has_writer, is_open_elsewhere};
use crate::linux::seccomp::{self, TO_BROKER};
use crate::{Error, Operation};

/// The least that a file, a folder or a symlink counts for, since even an empty one takes an inode.
const BLOCK: i64 = 4096;
/// Another name of a file.
const NAME: i64 = 256;
/// So many files are measured of which the kernel won't say whether they are still open.
const MAX_UNSURE: usize = 1024;
/// With fewer, the closed ones are left for the monitor's next check.
const MIN_SWEPT: usize = 64;

pub struct DiskMeter {
    limit: i64,
    started: i64,
    /// Held while a name changes or a file is opened, so that what the history saves is counted
    /// together with what that frees.
    turn: Mutex<()>,
    state: Mutex<State>,
}

#[derive(Default)]
struct State {
    /// Less what it has freed.
    added: i64,
    /// By the history.
    saved: i64,
    open: HashMap<(u64, u64), OpenFile>,
    /// How many were left after the last sweep.
    kept: usize,
    has_refused: bool,
}

struct OpenFile {
    /// It can neither read nor write.
    held: OwnedFd,
    /// What `added` has of it.
    bytes: i64,
    /// The judge throws it away once it is closed.
    is_staged: bool,
}

/// `fallocate` takes any amount at once, so it can't wait for a measurement.
pub fn add_to(filter: Vec<libc::sock_filter>) -> Vec<libc::sock_filter> {
    seccomp::chain(
        filter,
        seccomp::program(&[seccomp::when_call(&[libc::SYS_fallocate], TO_BROKER)]),
    )
}

pub fn needs_broker() -> Error {
    let cause = std::io::Error::other("this host can't run the broker, which measures writes");
    Error::new("enforce the disk limit", cause).remedy("see `stockade doctor`, or leave it out")
}

fn size(status: &Stat) -> i64 {
    if is_file(status) { (status.st_blocks * 512).max(BLOCK) } else { BLOCK }
}

fn is_file(status: &Stat) -> bool {
    fs::FileType::from_raw_mode(status.st_mode).is_file()
}

fn key(status: &Stat) -> (u64, u64) {
    (status.st_dev, status.st_ino)
}

fn handle(file: BorrowedFd<'_>) -> String {
    format!("/proc/self/fd/{}", file.as_raw_fd())
}

impl OpenFile {
    /// Whether it can still grow, or takes space though it has no name.
    fn is_in_use(&self, has_name: bool) -> Option<bool> {
        let path = handle(self.held.as_fd());
        let open = || fs::open(&path, OFlags::NONBLOCK | OFlags::CLOEXEC, Mode::empty());
        if has_name {
            return has_writer(open().ok()?.as_fd());
        }
        let file = open().or_else(|_| fs::chmod(&path, Mode::RUSR).and_then(|()| open()));
        // Holding it any longer would keep its space from being freed.
        Some(file.ok().and_then(|file| is_open_elsewhere(file.as_fd())) == Some(true))
    }
}

impl State {
    /// Measures one file, and forgets it if it is closed. Tells whether that can't be known.
    fn settle(&mut self, key: (u64, u64)) -> bool {
        let Some(file) = self.open.get(&key) else { return false };
        let has_name = fs::fstat(&file.held).is_ok_and(|status| status.st_nlink > 0);
        // It is asked first, so that no write can follow the last measurement.
        let (is_in_use, is_freed) = (file.is_in_use(has_name), file.is_staged || !has_name);
        self.measure(key);
        if is_in_use == Some(false) {
            self.added -= self.open.remove(&key).filter(|_| is_freed).map_or(0, |file| file.bytes);
        }
        is_in_use.is_none()
    }

    fn measure(&mut self, key: (u64, u64)) {
        if let Some(file) = self.open.get_mut(&key)
            && let Ok(status) = fs::fstat(&file.held)
        {
            self.added += size(&status) - std::mem::replace(&mut file.bytes, size(&status));
        }
    }

    fn exceeds(&self, limit: i64) -> bool {
        self.has_refused || self.added + self.saved > limit
    }

    fn keys(&self) -> Vec<(u64, u64)> {
        self.open.keys().copied().collect()
    }

    fn sweep(&mut self) {
        let mut unsure = self.keys();
        unsure.retain(|key| self.settle(*key));
        unsure.sort_by_key(|key| std::cmp::Reverse(self.open[key].bytes));
        unsure.iter().skip(MAX_UNSURE).for_each(|key| drop(self.open.remove(key)));
        self.kept = self.open.len();
    }

    /// A file has lost its last name. It was as `before` says.
    fn remove(&mut self, held: OwnedFd, before: &Stat) {
        let file = OpenFile { held, bytes: size(before), is_staged: false };
        // The history has taken it, and counts it from here on.
        if !is_file(before) || fs::fstat(&file.held).is_ok_and(|now| now.st_nlink > 0) {
            self.added -= self.open.remove(&key(before)).unwrap_or(file).bytes;
        } else {
            self.open.entry(key(before)).or_insert(file);
            self.settle(key(before));
        }
    }
}

impl DiskMeter {
    pub fn new(limit: u64) -> Self {
        let started = SystemTime::UNIX_EPOCH.elapsed().unwrap_or_default().as_secs() as i64;
        let (turn, state) = Default::default();
        Self { limit: limit.try_into().unwrap_or(i64::MAX), started, turn, state }
    }
}

impl<L> Broker<L> {
    pub fn is_over_disk_limit(&self) -> bool {
        let Some(meter) = &self.disk else { return false };
        // The turn may be long in coming, so it is waited for only to confirm an excess.
        let turn = meter.turn.try_lock().ok().or_else(|| {
            let mut state = lock(&meter.state);
            state.keys().into_iter().for_each(|key| state.measure(key));
            let is_over = state.exceeds(meter.limit);
            drop(state);
            is_over.then(|| lock(&meter.turn))
        });
        turn.is_some_and(|_turn| {
            let (saved, state) = (self.saved_bytes(), &mut *lock(&meter.state));
            state.saved = saved;
            state.sweep();
            state.exceeds(meter.limit)
        })
    }

    fn saved_bytes(&self) -> i64 {
        self.recorder.as_ref().map_or(0, |recorder| recorder.saved_bytes() as i64)
    }

    /// Has `make` carry out an operation on `target`, and counts what that takes or frees.
    pub(super) fn metered<T>(
        &self,
        (target, operation): (Target<'_>, Operation<'_>),
        make: impl FnOnce() -> Result<T>,
    ) -> Result<T> {
        let Some(meter) = &self.disk else { return make() };
        let _turn = lock(&meter.turn);
        let look = || {
            let held = match (target, operation) {
                (Target::Entry(entry), Operation::Replace | Operation::Rename(_)) => {
                    let name: &OsStr = &entry.name;
                    fs::openat(&entry.folder, name, HOLD | OFlags::NOFOLLOW, Mode::empty()).ok()?
                }
                (Target::Object(_, object), Operation::Open { .. }) => {
                    object.fd.try_clone().ok()?
                }
                _ => return None,
            };
            Some((fs::fstat(&held).ok()?, held))
        };
        let before = look();
        let made = make()?;
        let (saved, state) = (self.saved_bytes(), &mut *lock(&meter.state));
        state.saved = saved;
        match (operation, before) {
            (Operation::Create | Operation::OpenNew, _) => state.added += BLOCK,
            (Operation::Link(_), _) => state.added += NAME,
            (Operation::Open { .. }, Some((before, held))) => {
                let file = OpenFile { held, bytes: size(&before), is_staged: false };
                state.open.entry(key(&before)).or_insert(file);
                state.measure(key(&before));
            }
            // A file that is moved to its own name stays.
            (_, Some((before, _))) if look().is_some_and(|it| key(&it.0) == key(&before)) => {}
            (_, Some((before, _))) if is_file(&before) && before.st_nlink > 1 => {
                state.added -= NAME
            }
            // The host's part of a package cache is only covered up.
            (_, Some((before, _))) if before.st_ctime < meter.started && self.is_cache(target) => {}
            (_, Some((before, held))) => state.remove(held, &before),
            (_, None) => {}
        }
        if state.open.len() >= MIN_SWEPT.max(2 * state.kept) {
            state.sweep();
        }
        Ok(made)
    }

    fn is_cache(&self, target: Target<'_>) -> bool {
        matches!(target, Target::Entry(it) if self.files.effect_at(&it.path) == Some(&Effect::Layered))
    }

    /// Starts to measure a file that the command is about to be given.
    pub(super) fn meter_opened(&self, answer: &Result<Answer>) -> Option<()> {
        let meter = self.disk.as_ref()?;
        let Ok(Answer::File(file, _) | Answer::Sole(file, _) | Answer::Staged(file, _)) = answer
        else {
            return None;
        };
        fs::fcntl_getfl(file).ok().filter(|it| it.intersects(OFlags::WRONLY | OFlags::RDWR))?;
        let status = fs::fstat(file).ok().filter(is_file)?;
        let is_staged = matches!(answer, Ok(Answer::Staged(..)));
        let state = &mut *lock(&meter.state);
        if !state.open.contains_key(&key(&status)) {
            // No name of it has been counted.
            let bytes = if is_staged || status.st_nlink == 0 { 0 } else { size(&status) };
            let held = fs::open(handle(file.as_fd()), HOLD, Mode::empty());
            state.has_refused |= held.is_err();
            state.open.insert(key(&status), OpenFile { held: held.ok()?, bytes, is_staged });
        }
        Some(())
    }

    /// Refuses a `fallocate` that would pass the limit. `None` for any other call.
    pub(super) fn meter_allocation(&self, caller: &Caller) -> Option<Result<Answer>> {
        const TAKES_NONE: i32 = libc::FALLOC_FL_PUNCH_HOLE
            | libc::FALLOC_FL_COLLAPSE_RANGE
            | libc::FALLOC_FL_INSERT_RANGE;
        let meter = self.disk.as_ref().filter(|_| caller.number == libc::SYS_fallocate)?;
        let (offset, length) = (caller.args[2] as i64, caller.args[3] as i64);
        let status = caller.descriptor(caller.int(0)).and_then(fs::fstat);
        let Some(status) = status.ok().filter(|_| caller.int(1) & TAKES_NONE == 0 && offset >= 0)
        else {
            return Some(Ok(Answer::GoOn));
        };
        let allocated = status.st_blocks * 512;
        let past_end = offset.saturating_add(length).saturating_sub(status.st_size.max(allocated));
        let needed = past_end.min(length).max(length.saturating_sub(allocated)).max(0);
        let _turn = lock(&meter.turn);
        let state = &mut *lock(&meter.state);
        state.sweep();
        let Some(file) = state.open.get_mut(&key(&status)) else { return Some(Ok(Answer::GoOn)) };
        if needed.saturating_add(state.added + state.saved) > meter.limit {
            state.has_refused = true;
            return Some(Err(Errno::NOSPC));
        }
        // The next measurement corrects it.
        (file.bytes, state.added) = (file.bytes + needed, state.added + needed);
        Some(Ok(Answer::GoOn))
    }
}
