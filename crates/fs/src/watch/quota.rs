//! Keeps all of a user's runs and sessions together under a quarter of their inotify watches.
//!
//! A fifth of the limit is cut into slots, each a file that its holder locks. The rest is for the
//! few watches that every run has.

use std::fs::File;
use std::path::{Path, PathBuf};

const SLOTS: usize = 32;
const LIMITS: [&str; 2] =
    ["/proc/sys/fs/inotify/max_user_watches", "/proc/sys/user/max_inotify_watches"];

/// The slots that one run or process has locked.
#[derive(Debug)]
pub struct Quota {
    folder: PathBuf,
    limit: usize,
    locked: Vec<File>,
}

impl Quota {
    /// `shared_state` is the state folder.
    pub fn new(shared_state: &Path) -> Self {
        let read = |path| std::fs::read_to_string(path).ok()?.trim().parse().ok();
        let limit = LIMITS.into_iter().filter_map(read).min().unwrap_or(8192);
        Self { folder: shared_state.join("watches"), limit, locked: Vec::new() }
    }

    /// How many watches need no slot.
    pub fn free(&self) -> usize {
        (self.limit / 1024).clamp(1, 64)
    }

    /// Whether this many watches may be had in all. If not, it takes nothing more.
    pub fn allows(&mut self, count: usize) -> bool {
        let each = (self.limit / 5 / SLOTS).max(1);
        let lacking =
            count.saturating_sub(self.free()).div_ceil(each).saturating_sub(self.locked.len());
        let take = |number: usize| {
            let file = crate::state::open_to_append(&self.folder.join(number.to_string())).ok()?;
            file.try_lock().is_ok().then_some(file)
        };
        let taken =
            Vec::from_iter((0..SLOTS).filter(|_| lacking <= SLOTS).filter_map(take).take(lacking));
        let is_enough = taken.len() == lacking;
        self.locked.extend(taken.into_iter().filter(|_| is_enough));
        is_enough
    }
}
