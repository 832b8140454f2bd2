//! Tells one state of a file from the next, without reading it.

use std::fs::{File, Metadata};
use std::io;
use std::os::unix::fs::MetadataExt;
use std::path::Path;
use std::time::UNIX_EPOCH;

use serde::{Deserialize, Serialize};

use crate::Identity;
use crate::overlay::Overlay;

const SECOND: u64 = 1_000_000_000;

/// A file's inode, size and times, which are in nanoseconds since 1970. It is stored.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Serialize, Deserialize)]
pub struct Stamp {
    /// Its inode number.
    pub inode: u64,
    /// Its birth time, or 0 where that is not known.
    pub born: u64,
    /// In bytes.
    pub size: u64,
    /// Its mtime.
    pub modified: u64,
    /// Its ctime, which no command can set back.
    pub changed: u64,
}

fn nanoseconds(seconds: i64, rest: i64) -> u64 {
    seconds.wrapping_mul(SECOND as i64).wrapping_add(rest) as u64
}

impl Stamp {
    /// Of what is at `path`, if anything is. Only its last component is not followed.
    pub fn at(path: &Path) -> Option<Self> {
        path.symlink_metadata().ok().map(|found| Self::of_path(path, &found))
    }

    /// From the status of what is at `path`. In a fork, this stays the same from mount to mount.
    pub fn of_path(path: &Path, found: &Metadata) -> Self {
        let stamp = Self::of(found);
        match found.is_dir() {
            true if Overlay::has_device(found.dev()) => Self { born: 0, ..stamp },
            true => stamp,
            false => Self { inode: Overlay::lasting_inode(path).unwrap_or(stamp.inode), ..stamp },
        }
    }

    /// Of a file that was opened at `path`.
    pub fn of_opened(path: &Path, file: &File) -> io::Result<Self> {
        let found = file.metadata()?;
        // Another may be there by now, whose number it must not get.
        let is_there = || path.symlink_metadata().is_ok_and(|it| it.ino() == found.ino());
        let stamp = Self::of_path(path, &found);
        Ok(if stamp.inode == found.ino() || is_there() { stamp } else { Self::of(&found) })
    }

    /// From the standard library's status.
    pub fn of(found: &Metadata) -> Self {
        // On macOS, setting the mtime can move the birth time.
        let born = found.created().ok().filter(|_| cfg!(target_os = "linux"));
        let born = born.and_then(|born| born.duration_since(UNIX_EPOCH).ok());
        Self {
            inode: found.ino(),
            born: born.map_or(0, |born| born.as_nanos() as u64),
            size: found.len(),
            modified: nanoseconds(found.mtime(), found.mtime_nsec()),
            changed: nanoseconds(found.ctime(), found.ctime_nsec()),
        }
    }

    /// From a plain `stat`, which has no birth time.
    #[inline]
    pub fn of_stat(found: &rustix::fs::Stat) -> Self {
        Self {
            inode: found.st_ino,
            born: 0,
            size: found.st_size as u64,
            modified: nanoseconds(found.st_mtime as _, found.st_mtime_nsec as _),
            changed: nanoseconds(found.st_ctime as _, found.st_ctime_nsec as _),
        }
    }

    /// A second change within this long may leave the same ctime. The clock for files moves in
    /// ticks, and some file systems keep only whole seconds, or even ones.
    pub fn tick(&self) -> u64 {
        if self.changed.is_multiple_of(SECOND) { 2 * SECOND } else { SECOND / 50 }
    }

    /// Which file it is.
    pub fn identity(&self) -> Identity {
        Identity { inode: self.inode, born: self.born }
    }

    /// Whether the two are of one file, as far as their birth times are known.
    pub fn is_same_file(&self, other: &Self) -> bool {
        self.inode == other.inode && (self.born == other.born || self.born.min(other.born) == 0)
    }

    /// What stays the same when a file is moved or gets another mode.
    pub fn version(&self) -> (u64, u64, u64) {
        (self.inode, self.size, self.modified)
    }

    /// Whether at most its times have been set since `earlier`. A write makes the two equal.
    pub fn is_unwritten_since(&self, earlier: &Self) -> bool {
        self.is_same_file(earlier)
            && self.size == earlier.size
            && (self.modified == earlier.modified || self.modified != self.changed)
    }
}

/// The ctime of what is at `path`.
pub fn changed_at(path: &Path) -> Option<u64> {
    Stamp::at(path).map(|stamp| stamp.changed)
}

/// The present time, in a stamp's units.
pub fn now() -> u64 {
    UNIX_EPOCH.elapsed().unwrap_or_default().as_nanos() as u64
}

/// No file that is changed from now on gets an earlier ctime. That clock lags by up to a tick.
pub fn earliest_ctime() -> u64 {
    now().saturating_sub(SECOND / 100)
}

/// When the host last started, in a stamp's units.
pub fn booted() -> u64 {
    #[cfg(target_os = "linux")]
    let clock = rustix::time::ClockId::Boottime;
    #[cfg(not(target_os = "linux"))]
    let clock = rustix::time::ClockId::Monotonic;
    let up = rustix::time::clock_gettime(clock);
    now().saturating_sub(nanoseconds(up.tv_sec, up.tv_nsec as _))
}
