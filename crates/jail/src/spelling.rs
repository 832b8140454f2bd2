//! How a file system that ignores case has stored a path.

use std::os::unix::fs::MetadataExt;
use std::path::{Path, PathBuf};

use stockade_fs::aliases;
use stockade_policy::files::DATA_VOLUME;

/// The path as the sandbox will see it, if that differs.
/// macOS's `realpath` gives each name as it is stored, but keeps the way through the data volume.
pub fn stored_spelling(path: &Path) -> Option<PathBuf> {
    if cfg!(not(target_os = "macos")) {
        let stored = aliases::covers(path).then(|| aliases::stored(path).ok());
        return stored.flatten().filter(|stored| stored != path);
    }
    let identity = |path: &Path| path.symlink_metadata().ok().map(|it| (it.dev(), it.ino()));
    // It is another file if a symlink has just been swapped in.
    let stored = std::fs::canonicalize(path)
        .ok()
        .filter(|stored| stored != path || stored.starts_with(DATA_VOLUME))?;
    let stored = Some(stored).filter(|stored| identity(stored) == identity(path))?;
    let linked = stored.strip_prefix(DATA_VOLUME).ok().map(|rest| Path::new("/").join(rest));
    Some(linked.filter(|linked| identity(linked) == identity(&stored)).unwrap_or(stored))
}
