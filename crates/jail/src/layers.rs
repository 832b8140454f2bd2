//! A workspace's cache layers: numbered folders, each used by one sandbox at a time.
//!
//! Each platform's `open` locks a folder, and gives `None` if it is in use.

use std::path::{Path, PathBuf};
use std::{fs, io};

use crate::Error;

type Open<L> = fn(PathBuf) -> io::Result<Option<L>>;

pub fn take<L>(layers: &Path, open: Open<L>) -> Result<L, Error> {
    let mut numbered = (0..).map(|number: u32| open(layers.join(number.to_string())));
    let found =
        numbered.find_map(Result::transpose).unwrap_or(Err(io::ErrorKind::WouldBlock.into()));
    found.map_err(|cause| Error::new(format!("open a cache layer in {layers:?}"), cause))
}

pub fn clear<L>(
    layers: &Path,
    open: Open<L>,
    empty: fn(&L) -> io::Result<()>,
) -> Result<usize, Error> {
    let mut in_use = 0;
    for folder in fs::read_dir(layers).into_iter().flatten().flatten().map(|entry| entry.path()) {
        let cleared = open(folder.clone()).and_then(|layer| layer.as_ref().map(empty).transpose());
        let cleared = cleared.map_err(|cause| Error::new(format!("clear {folder:?}"), cause))?;
        in_use += usize::from(cleared.is_none());
    }
    Ok(in_use)
}
