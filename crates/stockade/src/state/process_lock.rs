//! Tells which processes are alive, by a file that each keeps locked. The kernel drops the lock
//! however the process ends, and no process id is trusted.

use std::fs::{self, File, TryLockError};
use std::io;
use std::os::unix::fs::FileExt;
use std::path::{Path, PathBuf};

pub struct ProcessLock {
    pub name: String,
    path: PathBuf,
    file: File,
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
        Ok(Self { name, path, file })
    }

    /// Replaces what [`contents`] gives for it.
    pub fn write(&self, content: &[u8]) -> io::Result<()> {
        self.file.write_all_at(content, 0)?;
        self.file.set_len(content.len() as u64)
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

/// What those locks hold.
pub fn contents(folder: &Path) -> impl Iterator<Item = Vec<u8>> {
    living(folder).into_iter().filter_map(|name| fs::read(lock_file(folder, &name)).ok())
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
