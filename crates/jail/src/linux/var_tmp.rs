//! A session's part of `/var/tmp` under basic isolation, where that is the host's folder.
//!
//! While any process has the session, its names are there, and claimed in a log that they share.
//! Once none has, they are put away, so that they are free for others until it is resumed.

use std::fs::{self, File};
use std::io;
use std::path::Path;

use stockade_fs::Folder;
use stockade_fs::state::{private_folders, remove_tree};
use stockade_policy::files::VAR_TMP;

use super::basic::claims::{ClaimLog, Made};
use super::broker::Identity;
use super::mounts::layer::copy_tree;

const CLAIMS: &str = "claims";
const PUT_AWAY: &str = "var-tmp";

/// The log of the session whose lasting folders are in `home`.
pub fn claims(home: &Path) -> io::Result<ClaimLog> {
    let file = File::options().read(true).append(true).create(true).open(home.join(CLAIMS))?;
    Ok(ClaimLog::adopt(file.into()))
}

/// Clears a session's files out of the host's `/var/tmp`. If it `keeps` them, they move to its
/// `home`, and what can't be moved stays claimed. Call it only while no process has the session.
pub fn clear_var_tmp(home: &Path, keeps: bool) {
    let Some(Ok(claims)) = home.join(CLAIMS).exists().then(|| claims(home)) else { return };
    if !keeps {
        return claims.remove_temporaries();
    }
    let kept = home.join(PUT_AWAY);
    for path in claims.temporaries() {
        let to = kept.join(path.file_name().unwrap_or_default());
        let _ = private_folders(&kept).and(remove_any(&to)).and_then(|()| move_tree(&path, &to));
    }
    if claims.temporaries().is_empty() {
        let _ = fs::remove_file(home.join(CLAIMS));
    }
}

/// Gives a warning for each name that can't be brought back.
pub fn bring_back(home: &Path, claims: &ClaimLog) -> Vec<String> {
    let bring = |kept: std::path::PathBuf| {
        let path = Path::new(VAR_TMP).join(kept.file_name()?);
        if let Err(cause) = move_tree(&kept, &path) {
            return Some(format!("the session's {path:?} can't be brought back: {cause}"));
        }
        claims.claim(Made::Temporary, &path, Identity::at(&path)?);
        None
    };
    stockade_fs::children(&home.join(PUT_AWAY)).into_iter().filter_map(bring).collect()
}

fn remove_any(path: &Path) -> io::Result<()> {
    fs::remove_file(path).or_else(|_| remove_tree(path))
}

/// It never replaces what is at `to`. No command may be able to change either end.
fn move_tree(from: &Path, to: &Path) -> io::Result<()> {
    let rename = |from: &Path| {
        let ((source, name), (target, new_name)) =
            (Folder::parent_of(from)?, Folder::parent_of(to)?);
        source.move_to(name, &target, new_name)
    };
    match rename(from) {
        Err(error) if error.kind() == io::ErrorKind::CrossesDevices => {}
        renamed => return renamed,
    }
    if to.symlink_metadata().is_ok() {
        return Err(io::ErrorKind::AlreadyExists.into());
    }
    let staged = to.with_file_name(format!("{}{}", stockade_fs::TEMPORARY, stockade_fs::unique()));
    // Nothing is copied of a socket or a FIFO.
    let copied = copy_tree(from, &staged)
        .and_then(|()| staged.symlink_metadata().map_or(Ok(()), |_| rename(&staged)));
    copied.inspect_err(|_| drop(remove_any(&staged))).and_then(|()| remove_any(from))
}
