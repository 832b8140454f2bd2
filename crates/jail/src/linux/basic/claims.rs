//! What the commands of one run or session have made among the host's files, by path.
//!
//! It is a log in a memory file, so that the clients of a named session can share it.

use std::collections::HashMap;
use std::ffi::OsStr;
use std::fs::{self, File};
use std::io::{self, Write};
use std::os::fd::{AsFd, BorrowedFd, OwnedFd};
use std::os::unix::ffi::OsStrExt;
use std::os::unix::fs::FileExt;
use std::path::{Path, PathBuf};
use std::sync::{Arc, Mutex, MutexGuard, OnceLock};

use rustix::fs::{MemfdFlags, OFlags};

use crate::TemporaryNames;
use crate::linux::broker::Identity;
use stockade_fs::state::remove_tree;
use stockade_policy::files::VAR_TMP;

/// The first byte of a key that is a path.
#[derive(Clone, Copy)]
pub enum Made {
    /// A name directly in a temporary folder, removed when the log's creator is done.
    Temporary = b'T' as isize,
    Socket = b'S' as isize,
}

pub struct ClaimLog {
    file: File,
    pub is_creator: bool,
    known: Mutex<Known>,
    /// Takes the names in `/var/tmp`, where those last for a session.
    lasting: OnceLock<Arc<Self>>,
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
        let mut buffer = [0; 8192];
        loop {
            let count = self.file.read_at(&mut buffer, known.read_to).unwrap_or(0);
            let mut rest = &buffer[..count];
            while let Some((key, value, after)) = record(rest) {
                match value.is_empty() {
                    true => known.values.remove(key),
                    false => known.values.insert(key.into(), value.into()),
                };
                rest = after;
            }
            known.read_to += (count - rest.len()) as u64;
            if count < buffer.len() || rest.len() == count {
                return known;
            }
        }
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
    pub fn has_temporary(&self, path: &Path) -> bool {
        self.log_for(Made::Temporary, path)
            .get(&key(Made::Temporary, path))
            .is_some_and(|claimed| is_at(&claimed, path))
    }

    /// The claimed names in the temporary folders that still have their files.
    pub fn temporaries(&self) -> Vec<PathBuf> {
        let known = self.current();
        let claims =
            known.values.iter().filter(|(key, _)| key.first() == Some(&(Made::Temporary as u8)));
        let paths = claims.map(|(key, claimed)| (Path::new(OsStr::from_bytes(&key[1..])), claimed));
        paths.filter(|(path, claimed)| is_at(claimed, path)).map(|(path, _)| path.into()).collect()
    }

    pub fn remove_temporaries(&self) {
        for path in self.temporaries() {
            let _ = fs::remove_file(&path).or_else(|_| remove_tree(&path));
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

/// Git and others act on a name with a leading dot in any folder above their own. None that they
/// look for has a run of hex digits, as the names that are made to be unique do.
pub fn can_be_claimed(path: &Path) -> bool {
    let name = path.file_name().unwrap_or_default().as_bytes();
    !name.starts_with(b".") || name.windows(8).any(|part| part.iter().all(u8::is_ascii_hexdigit))
}

impl TemporaryNames for ClaimLog {
    fn is_own(&self, path: &Path) -> bool {
        self.has_temporary(path)
    }

    fn is_free(&self, path: &Path) -> bool {
        can_be_claimed(path) && path.symlink_metadata().is_err()
    }

    fn add(&self, path: &Path) {
        if let Some(made) = Identity::at(path).filter(|_| !self.has_temporary(path)) {
            self.claim(Made::Temporary, path, made);
        }
    }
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
        }
    }
}
