//! Two files through which a session's commands tell each other of their own secrets.
//!
//! They are opened ahead, since a broker's threads may open nothing in the state folder. What can't
//! be written or read there only leaves a file hidden.

use std::fs::File;
use std::io::{self, Write};
use std::os::unix::fs::FileExt;
use std::path::Path;
use std::sync::Arc;
use std::sync::atomic::{AtomicU64, Ordering::Relaxed};

use rustix::io::Errno;
use rustix::process::{Pid, test_kill_process};
use stockade_fs::{Identity, as_bytes};

use crate::checksum::checksum;

/// A log of records: a file's inode, its birth time and its checksum.
const MADE: &str = "own-1";
/// A table of records, each placed by its first field: the checksum of a path that is being
/// written, the file's inode or 0, and the writer's process id and number.
const WRITING: &str = "writing-1";
const SLOTS: u64 = 1024;

type Record = [u64; 3];
const RECORD_BYTES: usize = size_of::<Record>();

#[derive(Debug)]
pub struct SharedFiles {
    made: File,
    read_to: AtomicU64,
    writing: File,
}

fn encode(record: Record) -> Vec<u8> {
    record.map(u64::to_le_bytes).concat()
}

fn read(file: &File, offset: u64) -> Option<Record> {
    let mut fields = [[0; 8]; 3];
    file.read_exact_at(fields.as_flattened_mut(), offset).ok()?;
    Some(fields.map(u64::from_le_bytes))
}

fn slot(key: u64) -> u64 {
    key % SLOTS * RECORD_BYTES as u64
}

impl SharedFiles {
    pub fn open(folder: &Path) -> io::Result<Self> {
        let mut options = File::options();
        let writing = options.read(true).write(true).create(true).open(folder.join(WRITING))?;
        let made = options.append(true).open(folder.join(MADE))?;
        Ok(Self { made, read_to: AtomicU64::new(0), writing })
    }

    pub fn add(&self, Identity { inode, born }: Identity, sum: u64) {
        let _ = (&self.made).write_all(&encode([inode, born, sum]));
    }

    /// What has been added since the last call. Only one thread may call it at a time.
    pub fn read_new(&self) -> impl Iterator<Item = (Identity, u64)> {
        std::iter::from_fn(|| {
            let [inode, born, sum] = read(&self.made, self.read_to.load(Relaxed))?;
            self.read_to.fetch_add(RECORD_BYTES as u64, Relaxed);
            Some((Identity { inode, born }, sum))
        })
    }

    pub fn is_being_written(&self, path: &Path, identity: Identity) -> bool {
        let key = checksum(as_bytes(path));
        read(&self.writing, slot(key)).is_some_and(|[found, inode, writer]| {
            let is_alive = |pid| test_kill_process(pid) != Err(Errno::SRCH);
            found == key
                && [0, identity.inode].contains(&inode)
                && Pid::from_raw((writer >> 32) as i32).is_some_and(is_alive)
        })
    }
}

/// Until it is dropped, the session's commands take the file at one path for their own.
#[derive(Debug)]
pub struct Writing {
    shared: Arc<SharedFiles>,
    record: Record,
}

impl Writing {
    pub(super) fn begin(shared: &Arc<SharedFiles>, path: &Path) -> Self {
        static COUNT: AtomicU64 = AtomicU64::new(0);
        let writer =
            u64::from(std::process::id()) << 32 | COUNT.fetch_add(1, Relaxed) & 0xffff_ffff;
        let writing =
            Self { shared: shared.clone(), record: [checksum(as_bytes(path)), 0, writer] };
        writing.put(writing.record);
        writing
    }

    /// Leaves out any other file that the host puts at the path from now on.
    pub(crate) fn of_file(mut self, identity: Identity) -> Self {
        self.record[1] = identity.inode;
        self.put(self.record);
        self
    }

    fn put(&self, record: Record) {
        let _ = self.shared.writing.write_all_at(&encode(record), slot(self.record[0]));
    }
}

impl Drop for Writing {
    fn drop(&mut self) {
        // A later writer may have taken the slot.
        if read(&self.shared.writing, slot(self.record[0])) == Some(self.record) {
            self.put(Record::default());
        }
    }
}
