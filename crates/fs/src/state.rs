//! Files in the state folder.

use std::fs::{self, DirBuilder, File};
use std::io;
use std::os::unix::fs::{DirBuilderExt, MetadataExt, OpenOptionsExt, PermissionsExt};
use std::path::{Path, PathBuf};

use crate::{Context, Error, Result, unique};

/// Makes a folder that only its owner can enter, and those above it.
pub fn private_folders(path: &Path) -> io::Result<()> {
    DirBuilder::new().recursive(true).mode(0o700).create(path)
}

/// The same, with an error that names the folder.
pub fn create_folder(path: &Path) -> Result<()> {
    private_folders(path).doing("create", path)
}

/// Reads a state file, or gives the default if there is none. `decode` gives `None` for damage.
pub fn load<T: Default>(path: &Path, decode: impl FnOnce(&[u8]) -> Option<T>) -> Result<T> {
    match fs::read(path) {
        Err(error) if error.kind() == io::ErrorKind::NotFound => Ok(T::default()),
        read => decode(&read.doing("read", path)?).ok_or_else(|| Error::Format(path.into())),
    }
}

/// Replaces a state file in one step. No command can reach the state folder, so plain paths do.
pub fn save(path: &Path, bytes: &[u8]) -> Result<()> {
    create_folder(path.parent().unwrap_or(path))?;
    let temporary = path.with_extension(unique());
    let saved = fs::write(&temporary, bytes).and_then(|()| fs::rename(&temporary, path));
    saved.inspect_err(|_| drop(fs::remove_file(&temporary))).doing("write", path)
}

/// Opens a state file to be read and added to, and makes it and its folder if need be.
pub fn open_to_append(path: &Path) -> Result<File> {
    let open = || File::options().read(true).append(true).create(true).mode(0o600).open(path);
    open().or_else(|_| {
        create_folder(path.parent().unwrap_or(path)).and_then(|()| open().doing("open", path))
    })
}

/// An empty file on the disk of `folder`. It has no name, so it goes when it is closed.
pub fn unnamed_file(folder: &Path) -> Result<File> {
    create_folder(folder)?;
    let path = folder.join(crate::folder::temporary_name());
    let made = File::options().read(true).write(true).create_new(true).mode(0o600).open(&path);
    made.and_then(|file| fs::remove_file(&path).map(|()| file)).doing("create", &path)
}

/// Removes a tree that may hold read-only folders, as Go's module cache does.
pub fn remove_tree(root: &Path) -> io::Result<()> {
    match fs::remove_dir_all(root) {
        Err(error) if error.kind() == io::ErrorKind::NotFound => return Ok(()),
        Err(error) if error.kind() == io::ErrorKind::PermissionDenied => {}
        other => return other,
    }
    let mut folders = vec![root.to_owned()];
    while let Some(folder) = folders.pop() {
        fs::set_permissions(&folder, fs::Permissions::from_mode(0o700))?;
        let entries = fs::read_dir(folder)?.flatten();
        let inner = entries.filter(|entry| entry.file_type().is_ok_and(|kind| kind.is_dir()));
        folders.extend(inner.map(|entry| entry.path()));
    }
    fs::remove_dir_all(root)
}

/// The paths in a folder of state files, which may not exist yet.
pub fn list(folder: &Path) -> Result<Vec<PathBuf>> {
    match fs::read_dir(folder) {
        Err(error) if error.kind() == io::ErrorKind::NotFound => Ok(Vec::new()),
        entries => entries
            .and_then(|entries| entries.map(|entry| Ok(entry?.path())).collect())
            .doing("list", folder),
    }
}

/// What the files in a folder take on disk.
pub fn disk_bytes(top: &Path) -> u64 {
    let (mut paths, mut bytes) = (vec![top.to_owned()], 0);
    while let Some(path) = paths.pop() {
        let Ok(found) = path.symlink_metadata() else { continue };
        match found.is_dir() {
            true => {
                paths.extend(path.read_dir().into_iter().flatten().flatten().map(|it| it.path()))
            }
            false => bytes += found.blocks() * 512,
        }
    }
    bytes
}
