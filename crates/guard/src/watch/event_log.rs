//! Lets the runs in one workspace share one set of watches.
//!
//! The run that holds this file's lock watches the whole tree, and appends the path of each secret
//! that appears. The others watch the file.

use std::fs::File;
use std::io::{Read, Seek, Write};
use std::path::{Path, PathBuf};

use stockade_fs::watch::{Interest, WatchId};
use stockade_fs::{as_bytes, as_path};

use super::Watches;

pub(super) struct EventLog {
    file: File,
    pub watch: Option<WatchId>,
    pub is_writer: bool,
}

impl EventLog {
    pub fn open(state: &Path, watches: &mut Watches) -> Option<Self> {
        let path = state.join("arrivals");
        stockade_fs::state::create_folder(state).ok()?;
        let mut file = File::options().read(true).append(true).create(true).open(&path).ok()?;
        file.seek(std::io::SeekFrom::End(0)).ok()?;
        let mut event_log =
            Self { file, watch: watches.add(&path, Interest::Writes), is_writer: false };
        event_log.take_over();
        Some(event_log)
    }

    /// Becomes the writer, if there is none.
    pub fn take_over(&mut self) -> bool {
        let has_taken = !self.is_writer && self.file.try_lock().is_ok();
        self.is_writer |= has_taken;
        if has_taken {
            drop(self.file.set_len(0));
        }
        has_taken
    }

    pub fn write(&mut self, path: &Path) {
        if self.is_writer {
            drop(self.file.write_all(&[as_bytes(path), b"\0"].concat()));
        }
    }

    pub fn read(&mut self) -> Vec<PathBuf> {
        let length = self.file.metadata().map_or(0, |found| found.len());
        let mut bytes = Vec::new();
        if self.file.stream_position().is_ok_and(|at| at > length) {
            drop(self.file.rewind());
        }
        if !self.is_writer {
            drop(self.file.read_to_end(&mut bytes));
        }
        let paths = bytes.split(|&byte| byte == 0).filter(|it| !it.is_empty());
        paths.map(|it| as_path(it).into()).collect()
    }
}

impl Drop for EventLog {
    fn drop(&mut self) {
        // The others hear of the close before the kernel would have let go of the lock.
        drop(self.file.unlock());
    }
}
