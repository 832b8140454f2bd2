//! What the commands of one run or session have made among the host's files, by path.
//!
//! It is a log in a memory file, so that the clients of a named session can share it.

use std::collections::HashMap;
use std::ffi::OsStr;
use std::fs::{self, File};
use std::io::{self, Write};
use std::os::fd::{AsFd, AsRawFd, BorrowedFd, OwnedFd, RawFd};
use std::os::unix::ffi::OsStrExt;
use std::path::{Path, PathBuf};
use std::sync::{Arc, Mutex, MutexGuard, OnceLock};

use rustix::fs::{MemfdFlags, OFlags};

use crate::linux::broker::Identity;
use crate::linux::sys;
use stockade_fs::state::remove_tree;
use stockade_fs::{Folder, now};
use stockade_policy::files::{VAR_TMP, system};

/// Starts the names that Stockade itself has in the temporary folders.
pub const PRIVATE_PREFIX: &str = "stockade-";
/// The key of the private folders' name. Of two processes that set it, the first wins.
const PRIVATE_NAME: &[u8] = b"private name";
/// A name is claimed within so many nanoseconds of the intent, unless making it has failed.
const CLAIM_WITHIN: u64 = 200_000_000;

/// The first byte of a key that is a path.
#[derive(Clone, Copy)]
pub enum Made {
    /// A name directly in a temporary folder, removed when the log's creator is done.
    Temporary = b'T' as isize,
    /// The same for a folder that the host's programs may use too, which goes only if it is empty.
    SharedFolder = b'F' as isize,
    /// Such a name is about to be made or replaced. The value is the time.
    Intent = b'I' as isize,
    Socket = b'S' as isize,
}

pub struct ClaimLog {
    file: File,
    pub is_creator: bool,
    known: Mutex<Known>,
    /// Takes the names in `/var/tmp`, where those last for a session.
    lasting: OnceLock<Arc<Self>>,
    /// One for each temporary folder, once a file tool has needed it.
    pub(super) private_folders: [OnceLock<Folder>; system::TEMPORARY.len()],
}

#[derive(Default)]
struct Known {
    read_to: u64,
    values: HashMap<Vec<u8>, Vec<u8>>,
}

fn key(made: Made, path: &Path) -> Vec<u8> {
    [&[made as u8], path.as_os_str().as_bytes()].concat()
}

/// A key and a value, each after its length, and what follows them.
fn record(bytes: &[u8]) -> Option<(&[u8], &[u8], &[u8])> {
    fn field(bytes: &[u8]) -> Option<(&[u8], &[u8])> {
        let (length, rest) = bytes.split_first_chunk()?;
        rest.split_at_checked(u16::from_ne_bytes(*length).into())
    }
    let (key, rest) = field(bytes)?;
    field(rest).map(|(value, rest)| (key, value, rest))
}

/// Visits each whole record from an offset on, and gives the offset after them. It doesn't allocate.
pub fn replay(log: RawFd, mut offset: u64, mut visit: impl FnMut(&[u8], &[u8])) -> u64 {
    let mut buffer = [0; 8192];
    loop {
        let count = sys::read_at(log, &mut buffer, offset).unwrap_or(0);
        let mut rest = &buffer[..count];
        while let Some((key, value, after)) = record(rest) {
            visit(key, value);
            rest = after;
        }
        offset += (count - rest.len()) as u64;
        if count < buffer.len() || rest.len() == count {
            return offset;
        }
    }
}

impl ClaimLog {
    pub fn create() -> io::Result<Self> {
        let file = rustix::fs::memfd_create("claims", MemfdFlags::CLOEXEC)?;
        rustix::fs::fcntl_setfl(&file, OFlags::APPEND)?;
        let mut log = Self::adopt(file);
        log.is_creator = true;
        Ok(log)
    }

    pub fn adopt(file: OwnedFd) -> Self {
        Self {
            file: file.into(),
            is_creator: false,
            known: Mutex::default(),
            lasting: OnceLock::new(),
            private_folders: Default::default(),
        }
    }

    /// Hands the names in `/var/tmp` over to a session's lasting log, and gives that.
    pub fn last_in(&self, log: impl FnOnce() -> io::Result<Arc<Self>>) -> io::Result<&Arc<Self>> {
        match self.lasting.get() {
            Some(lasting) => Ok(lasting),
            None => log().map(|log| self.lasting.get_or_init(|| log)),
        }
    }

    fn log_for(&self, made: Made, path: &Path) -> &Self {
        let lasts = matches!(made, Made::Temporary) && path.parent() == Some(Path::new(VAR_TMP));
        self.lasting.get().filter(|_| lasts).map_or(self, |lasting| lasting)
    }

    fn current(&self) -> MutexGuard<'_, Known> {
        let mut known = stockade_fs::lock(&self.known);
        let Known { read_to, values } = &mut *known;
        *read_to = replay(self.file.as_raw_fd(), *read_to, |key, value| match value.is_empty() {
            _ if key == PRIVATE_NAME && values.contains_key(key) => {}
            true => _ = values.remove(key),
            false => _ = values.insert(key.into(), value.into()),
        });
        known
    }

    /// What `parse` makes of each key and its value.
    pub fn find_all<T>(&self, parse: impl Fn(&[u8], &[u8]) -> Option<T>) -> Vec<T> {
        self.current().values.iter().filter_map(|(key, value)| parse(key, value)).collect()
    }

    pub fn get(&self, key: &[u8]) -> Option<Vec<u8>> {
        self.current().values.get(key).cloned()
    }

    /// An empty value removes the key. One write keeps the record whole.
    pub fn set(&self, key: &[u8], value: &[u8]) -> io::Result<()> {
        let length = |bytes: &[u8]| (bytes.len() as u16).to_ne_bytes();
        (&self.file).write_all(&[&length(key), key, &length(value), value].concat())
    }

    /// A name that no other log has while this one lasts.
    pub fn mark(&self) -> String {
        format!("stockade-{}/", rustix::fs::fstat(&self.file).map_or(0, |file| file.st_ino))
    }

    pub fn claim(&self, made: Made, path: &Path, identity: Identity) {
        // Without its record, the file is merely out of reach.
        let _ = self.log_for(made, path).set(&key(made, path), identity.0.as_flattened());
    }

    /// Says whether there was a claim.
    pub fn release(&self, made: Made, path: &Path) -> bool {
        let (log, key) = (self.log_for(made, path), key(made, path));
        log.get(&key).is_some() && log.set(&key, &[]).is_ok()
    }

    /// Whether the file that is now at `path` is the one that was claimed.
    pub fn has(&self, made: Made, path: &Path) -> bool {
        self.log_for(made, path).get(&key(made, path)).is_some_and(|claimed| is_at(&claimed, path))
    }

    pub fn has_temporary(&self, path: &Path) -> bool {
        self.has(Made::Temporary, path)
    }

    /// Keeps the other threads and commands from taking the name for the host's before it is claimed.
    pub fn intend(&self, path: &Path) {
        let _ = self.set(&key(Made::Intent, path), &now().to_ne_bytes());
    }

    /// Tells whether the name is claimed, after waiting for a claim that is under way.
    pub fn await_claim(&self, path: &Path) -> bool {
        let since =
            || Some(u64::from_ne_bytes(self.get(&key(Made::Intent, path))?.try_into().ok()?));
        while since().is_some_and(|since| now().abs_diff(since) < CLAIM_WITHIN) {
            if self.has_temporary(path) {
                return true;
            }
            std::thread::sleep(std::time::Duration::from_micros(200));
        }
        self.has_temporary(path)
    }

    /// The path of the folder in `top` that has the private names. If none has been chosen yet,
    /// it `chooses` one.
    pub fn private_folder(&self, top: &Path, chooses: bool) -> Option<PathBuf> {
        let log = self.log_for(Made::Temporary, &top.join(PRIVATE_PREFIX));
        if chooses && log.get(PRIVATE_NAME).is_none() {
            // It is short, as the sockets made in it need.
            let name = format!("{PRIVATE_PREFIX}{}", &stockade_fs::unique()[14..]);
            log.set(PRIVATE_NAME, name.as_bytes()).ok()?;
        }
        Some(top.join(OsStr::from_bytes(&log.get(PRIVATE_NAME)?)))
    }

    /// The claimed names that still have their files.
    fn paths(&self, made: Made) -> Vec<PathBuf> {
        let known = self.current();
        let claims = known.values.iter().filter(|(key, _)| key.first() == Some(&(made as u8)));
        let paths = claims.map(|(key, claimed)| (Path::new(OsStr::from_bytes(&key[1..])), claimed));
        paths.filter(|(path, claimed)| is_at(claimed, path)).map(|(path, _)| path.into()).collect()
    }

    pub fn temporaries(&self) -> Vec<PathBuf> {
        self.paths(Made::Temporary)
    }

    pub fn remove_temporaries(&self) {
        for path in self.temporaries() {
            let _ = fs::remove_file(&path).or_else(|_| remove_tree(&path));
        }
        let mut shared = self.paths(Made::SharedFolder);
        shared.sort();
        for folder in shared.iter().rev() {
            let _ = fs::remove_dir(folder);
        }
    }

    /// Forgets everything, for whoever opens the file next.
    pub fn clear(&self) -> io::Result<()> {
        let mut known = self.current();
        if std::mem::take(&mut *known).read_to > 0 { self.file.set_len(0) } else { Ok(()) }
    }

    pub fn has_socket(&self, identity: Identity) -> bool {
        let is_it = |(key, value): (&Vec<u8>, &Vec<u8>)| {
            key[0] == Made::Socket as u8 && value == identity.0.as_flattened()
        };
        self.current().values.iter().any(is_it)
    }
}

fn is_at(claimed: &[u8], path: &Path) -> bool {
    Identity::at(path).is_some_and(|found| found.0.as_flattened() == claimed)
}

impl AsFd for ClaimLog {
    fn as_fd(&self) -> BorrowedFd<'_> {
        self.file.as_fd()
    }
}

impl Drop for ClaimLog {
    fn drop(&mut self) {
        if self.is_creator {
            self.remove_temporaries();
            self.remove_objects();
        }
    }
}
