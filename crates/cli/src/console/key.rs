//! The secret that outlasts a console, by which an open page knows the next one.

use std::fs::{DirBuilder, OpenOptions};
use std::io::{self, Read, Write};
use std::os::unix::fs::{DirBuilderExt, OpenOptionsExt};
use std::path::Path;

pub type Key = [u8; 32];

pub fn random() -> io::Result<Key> {
    let mut key = Key::default();
    getrandom::fill(&mut key).map_err(|cause| io::Error::other(cause.to_string()))?;
    Ok(key)
}

/// Makes one if `folder` has none.
pub fn load(folder: &Path) -> io::Result<Key> {
    DirBuilder::new().recursive(true).mode(0o700).create(folder)?;
    let mut options = OpenOptions::new();
    let mut file =
        options.read(true).append(true).create(true).mode(0o600).open(folder.join("key"))?;
    file.lock()?;
    let mut key = Key::default();
    if file.read_exact(&mut key).is_err() {
        key = random()?;
        file.set_len(0)?;
        file.write_all(&key)?;
    }
    Ok(key)
}
