//! A workspace's cache layers: numbered folders, each used by one sandbox at a time.
//!
//! Each platform's `open` locks a folder, and gives `None` if it is in use. A sandbox that only waits
//! for a command doesn't count as a user: its process holds a [`LayerLease`](crate::LayerLease), and gives way.

use std::fs::File;
use std::path::{Path, PathBuf};
use std::{fs, io};

use stockade_fs::as_path;

use crate::Error;
use crate::layer_lease::reclaim;

type Open<L> = fn(PathBuf) -> io::Result<Option<L>>;

pub fn take<L>(layers: &Path, open: Open<L>) -> Result<L, Error> {
    let first_free = |count: u32| {
        (0..count).find_map(|number| open(layers.join(number.to_string())).transpose())
    };
    let found = first_free(1).or_else(|| {
        let _reclaimed = reclaim(layers);
        first_free(u32::MAX)
    });
    let found = found.unwrap_or(Err(io::ErrorKind::WouldBlock.into()));
    found.map_err(|cause| Error::new(format!("open a cache layer in {layers:?}"), cause))
}

pub fn clear<L>(
    layers: &Path,
    open: Open<L>,
    empty: fn(&L) -> io::Result<()>,
) -> Result<usize, Error> {
    let (_reclaimed, mut in_use) = (reclaim(layers), 0);
    for folder in fs::read_dir(layers).into_iter().flatten().flatten().map(|entry| entry.path()) {
        let cleared = open(folder.clone()).and_then(|layer| layer.as_ref().map(empty).transpose());
        let cleared = cleared.map_err(|cause| Error::new(format!("clear {folder:?}"), cause))?;
        in_use += usize::from(cleared.is_none());
    }
    Ok(in_use)
}

/// A layer that the sandboxes of one session can use together. Without mounts, their one home folder
/// has one set of links to the caches.
pub trait Shareable: Sized {
    /// One whose lock is shared already.
    fn with_lock(folder: PathBuf, lock: File) -> Self;
    fn parts(&self) -> (&Path, &File);

    /// The layer that the file `note` names, while sandboxes share that. Otherwise it is this one.
    fn shared(self, note: &Path) -> io::Result<Self> {
        let noted = fs::read(note).map(|name| self.parts().0.with_file_name(as_path(&name))).ok();
        let join = |folder: PathBuf| {
            let lock = File::open(folder.join("lock")).ok()?;
            let is_shared = lock.try_lock().is_err() && lock.try_lock_shared().is_ok();
            is_shared.then(|| Self::with_lock(folder, lock))
        };
        let other = noted.clone().filter(|folder| folder != self.parts().0).and_then(join);
        let layer = other.unwrap_or(self);
        let (folder, lock) = layer.parts();
        if noted.as_deref() != Some(folder) {
            fs::write(note, folder.file_name().unwrap_or_default().as_encoded_bytes())?;
        }
        lock.lock_shared().map(|()| layer)
    }
}
