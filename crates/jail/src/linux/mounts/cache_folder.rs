//! The workspace's own `~/.cache`, which is kept in its layer. Commands write there too, so what is
//! in the way of a known cache is removed, and no symlink is followed.

use std::fs::{self, DirBuilder, File};
use std::io;
use std::os::unix::fs::{DirBuilderExt, symlink};
use std::path::Path;
use std::sync::Arc;

use stockade_fs::state::remove_tree;

/// Something that Stockade puts among a command's private files.
#[derive(Debug, Hash, PartialEq, Eq)]
pub enum Item {
    Folder,
    Link(std::path::PathBuf),
    File(Arc<[u8]>),
}

impl Item {
    pub fn create(&self, path: &Path) -> io::Result<()> {
        match self {
            Self::Folder => DirBuilder::new().mode(0o700).create(path),
            Self::Link(target) => symlink(target, path),
            Self::File(text) => io::Write::write_all(&mut File::create_new(path)?, text),
        }
    }

    /// The folder above must have been put in place, and no command be using it.
    pub fn put(&self, path: &Path) -> io::Result<()> {
        let Ok(found) = path.symlink_metadata() else { return self.create(path) };
        match self {
            Self::Folder if found.is_dir() => return Ok(()),
            Self::Link(target) if fs::read_link(path).is_ok_and(|it| it == *target) => {
                return Ok(());
            }
            _ if found.is_dir() => remove_tree(path)?,
            _ => fs::remove_file(path)?,
        }
        self.create(path)
    }
}
