//! Lets a folder of a lower layer be renamed, which an unprivileged overlay refuses with `EXDEV`.
//!
//! The folder is replaced by one that lies wholly in the upper layer. Its lower files are copied
//! while it is still whole. Its upper ones are moved, so that they stay open, locked and masked.

use std::ffi::OsStr;
use std::fs::File;
use std::io;
use std::os::unix::fs::MetadataExt;
use std::path::{Path, PathBuf};

use rustix::fs::{self, AtFlags, Mode, OFlags};
use rustix::io::Errno;

use crate::overlay::Overlay;
use crate::state::remove_tree;
use crate::{FileKind, Folder, Stamp, Unlocked, as_bytes, as_path, copy};

/// Beside the overlay's root. It names the folder that is being emptied, and its replacement.
const NOTE: &str = "moving";

/// Beyond so many files, syncing the whole file system is quicker.
#[cfg(target_os = "linux")]
const SYNCED_SINGLY: usize = 100;

impl Overlay {
    /// No command may write meanwhile.
    pub fn make_movable(&self, folder: &Path) -> io::Result<()> {
        if self.is_wholly_upper(folder) {
            return Ok(());
        }
        let staged = folder.with_file_name(crate::folder::temporary_name());
        let mut copies = Vec::new();
        let copied = self.copy_lower(folder, &staged, &mut copies).and_then(|()| sync(&copies));
        copied.inspect_err(|_| drop(remove_tree(&staged)))?;
        let note = [as_bytes(folder), as_bytes(&staged)].join(&0);
        crate::state::save(&self.root.with_file_name(NOTE), &note).map_err(io::Error::other)?;
        self.finish_move()
    }

    /// Also finishes what a killed process has left.
    pub fn finish_move(&self) -> io::Result<()> {
        let path = self.root.with_file_name(NOTE);
        let Ok(note) = std::fs::read(&path) else { return Ok(()) };
        if let [folder, staged] = Vec::from_iter(note.split(|&byte| byte == 0).map(as_path))[..]
            && Folder::open(staged).is_ok()
        {
            self.empty_into(folder, staged)?;
            let (parent, name) = Folder::parent_of(folder)?;
            fs::renameat(&parent, staged.file_name().unwrap_or_default(), &parent, name)?;
        }
        std::fs::remove_file(path)
    }

    /// Whether the file has never been in a lower layer, or has been copied up.
    fn is_upper(&self, path: &Path) -> bool {
        self.in_upper(path).symlink_metadata().is_ok()
    }

    /// Whether it has no part in a lower layer, whose inode number it would have.
    pub fn is_wholly_upper(&self, path: &Path) -> bool {
        let inode = |path: &Path| path.symlink_metadata().ok().map(|it| it.ino());
        inode(&self.in_upper(path)).is_some_and(|upper| Some(upper) == inode(path))
    }

    fn copy_lower(&self, from: &Path, to: &Path, copies: &mut Vec<PathBuf>) -> io::Result<()> {
        let _unlocked = Unlocked::new(from);
        let (parent, name) = Folder::parent_of(to)?;
        fs::mkdirat(parent, name, Mode::RWXU)?;
        let (source, target) = (Folder::open(from)?, Folder::open(to)?);
        for (name, kind) in crate::list(from)? {
            let (from, to) = (from.join(&name), to.join(&name));
            match kind {
                FileKind::Folder if self.is_wholly_upper(&from) => {}
                FileKind::Folder => self.copy_lower(&from, &to, copies)?,
                _ if self.is_upper(&from) => {}
                _ => {
                    copy::entry(&source, &name, &target)?;
                    copies.extend((kind == FileKind::File).then_some(to));
                }
            }
        }
        Ok(())
    }

    fn empty_into(&self, from: &Path, to: &Path) -> io::Result<()> {
        let original = fs::fstat(Folder::open(from)?)?;
        let _unlocked = [from, to].map(Unlocked::new);
        let (source, target) = (Folder::open(from)?, Folder::open(to)?);
        for (name, kind) in crate::list(from)? {
            let (from, to) = (from.join(&name), to.join(&name));
            let is_copied = Stamp::at(&to).is_some();
            match kind {
                FileKind::Folder if is_copied => {
                    self.empty_into(&from, &to)?;
                    fs::unlinkat(&source, &name, AtFlags::REMOVEDIR)?;
                }
                _ if is_copied && !self.is_upper(&from) => source.remove(&name)?,
                _ => move_entry(&source, &name, &target, &from)?,
            }
        }
        drop(_unlocked);
        copy::folder_attributes(&original, Some(from), to)
    }
}

/// A folder that changes its parent must be writable.
fn move_entry(source: &Folder, name: &OsStr, target: &Folder, path: &Path) -> io::Result<()> {
    let rename = || fs::renameat(source, name, target, name);
    match rename() {
        Err(Errno::ACCESS) => {
            let _unlocked = Unlocked::new(path);
            Ok(rename()?)
        }
        moved => Ok(moved?),
    }
}

/// After a crash, the removal of a lower file must not be on disk without its copy.
fn sync(files: &[PathBuf]) -> io::Result<()> {
    let open = |path: &PathBuf| crate::open(path, OFlags::RDONLY).map(|it| it.0);
    #[cfg(target_os = "linux")]
    if files.len() > SYNCED_SINGLY {
        return Ok(fs::syncfs(open(&files[0])?)?);
    }
    files.iter().try_for_each(|path| open(path).and_then(|file: File| file.sync_all()))
}
