//! The private copies of git's config files, each in a folder of its own among the private files.

use std::fs::File;
use std::io::Write;
use std::os::fd::BorrowedFd;
use std::path::Path;

use rustix::fs::{self, AtFlags, Mode, OFlags};
use stockade_fs::CheckedPath;

use crate::PrivateCopy;
use crate::linux::mounts::scratch::MAX_COPY_BYTES;

const NAME: &str = "config";
const LOCK: &str = "config.lock";

pub struct CopyIn<'a>(pub BorrowedFd<'a>);

impl PrivateCopy for CopyIn<'_> {
    fn read(&self) -> Option<Vec<u8>> {
        let read = CheckedPath::under(self.0, Path::new(NAME)).read(0, MAX_COPY_BYTES);
        read.ok().filter(|it| it.1 <= MAX_COPY_BYTES).map(|it| it.0)
    }

    /// It takes git's own lock.
    fn replace(&self, old: &[u8], new: &[u8]) -> bool {
        let flags = OFlags::WRONLY | OFlags::CREATE | OFlags::EXCL | OFlags::CLOEXEC;
        let Ok(lock) = fs::openat(self.0, LOCK, flags, Mode::from_raw_mode(0o644)) else {
            return false;
        };
        let is_done = self.read().is_some_and(|now| now == old)
            && File::from(lock).write_all(new).is_ok()
            && fs::renameat(self.0, LOCK, self.0, NAME).is_ok();
        if !is_done {
            let _ = fs::unlinkat(self.0, LOCK, AtFlags::empty());
        }
        is_done
    }
}
