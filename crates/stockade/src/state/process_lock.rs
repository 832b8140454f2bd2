//! Tells which processes are alive, by a file that each keeps locked. The kernel drops the lock
//! however the process ends, and no process id is trusted.

use std::fs::{self, File, TryLockError};
use std::io;
use std::path::{Path, PathBuf};

pub struct ProcessLock {
    pub name: String,
    path: PathBuf,
    _lock: File,
}

impl ProcessLock {
    pub fn new(folder: &Path) -> io::Result<Self> {
        stockade_fs::state::private_folders(folder)?;
        // This clears away the files of the dead.
        living(folder);
        let name = super::id::new();
        let path = lock_file(folder, &name);
        // Under its own name, a file that is not locked yet would pass for a dead one's.
        let unlocked = path.with_extension("new");
        let file = File::create_new(&unlocked)?;
        file.lock()?;
        fs::rename(unlocked, &path)?;
        Ok(Self { name, path, _lock: file })
    }
}

impl Drop for ProcessLock {
    fn drop(&mut self) {
        let _ = fs::remove_file(&self.path);
    }
}

fn lock_file(folder: &Path, name: &str) -> PathBuf {
    folder.join(format!("{name}.lock"))
}

/// The names of the locks in a folder whose processes are alive.
pub fn living(folder: &Path) -> Vec<String> {
    let files = fs::read_dir(folder).into_iter().flatten().flatten();
    let names =
        files.filter_map(|it| Some(it.file_name().to_str()?.strip_suffix(".lock")?.to_owned()));
    names.filter(|name| is_alive(folder, name).unwrap_or(false)).collect()
}

/// Removes the file of one that is dead.
pub fn is_alive(folder: &Path, name: &str) -> io::Result<bool> {
    let path = lock_file(folder, name);
    match File::open(&path).map(|file| file.try_lock_shared()) {
        Ok(Ok(())) => {
            let _ = fs::remove_file(path);
            Ok(false)
        }
        Ok(Err(TryLockError::WouldBlock)) => Ok(true),
        Err(error) if error.kind() == io::ErrorKind::NotFound => Ok(false),
        Ok(Err(TryLockError::Error(error))) | Err(error) => Err(error),
    }
}
