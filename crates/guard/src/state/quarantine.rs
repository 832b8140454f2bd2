//! Keeps what a command wrote to a protected file, for the user to look at. Nothing here is deleted.
//!
//! Each item has a folder in `quarantine/`, holding `record` and the `item` itself.

use std::ffi::OsStr;
use std::io::{self, ErrorKind};
use std::path::{Path, PathBuf};
use std::time::{Duration, SystemTime};

use serde::{Deserialize, Serialize};
use stockade_fs::{Content, Context, Folder, unique};

use super::format::{self, StoredPath};
use crate::{Error, Result};

const VERSION: u64 = 1;

/// One workspace's quarantine.
#[derive(Clone, Debug)]
pub struct Quarantine {
    folder: PathBuf,
}

/// One thing in quarantine.
#[derive(Clone, Debug)]
#[non_exhaustive]
pub struct Quarantined {
    /// Where it was.
    pub path: PathBuf,
    /// Where it is now.
    pub stored: PathBuf,
    /// Why it was taken.
    pub rule: String,
    /// The run that took it.
    pub run: String,
    /// When.
    pub time: SystemTime,
    folder: PathBuf,
    replacement: Option<Content>,
}

#[derive(Serialize, Deserialize)]
struct ItemRecord {
    path: StoredPath,
    rule: String,
    run: String,
    seconds: u64,
    /// What was left in its place.
    replacement: Option<Content>,
}

impl Quarantine {
    /// The quarantine in a workspace's state folder.
    pub fn new(state: &Path) -> Self {
        Self { folder: state.join("quarantine") }
    }

    /// Everything in it, oldest first.
    pub fn list(&self) -> Result<Vec<Quarantined>> {
        let mut items = Vec::new();
        for folder in stockade_fs::state::list(&self.folder)? {
            let Ok(bytes) = std::fs::read(folder.join("record")) else { continue };
            let ItemRecord { path, rule, run, seconds, replacement } =
                format::decode(VERSION, &bytes)
                    .map_err(|_| stockade_fs::Error::Format(folder.join("record")))?;
            let path = PathBuf::from(path);
            let places = [folder.join("item"), beside(&path, &folder)];
            if let Some(stored) = places.into_iter().find(|place| place.symlink_metadata().is_ok())
            {
                let time = SystemTime::UNIX_EPOCH + Duration::from_secs(seconds);
                items.push(Quarantined { path, stored, rule, run, time, folder, replacement });
            }
        }
        items.sort_by(|a, b| a.folder.cmp(&b.folder));
        Ok(items)
    }

    /// Puts back the latest item taken from `path`. If the content that was left there still is, that goes
    /// to quarantine in exchange. Any other file there is an error.
    pub fn restore(&self, path: &Path) -> Result<()> {
        let item = self.list()?.into_iter().rfind(|item| item.path == path);
        let item = item.ok_or_else(|| Error::NotQuarantined(path.into()))?;
        if stockade_fs::status(path).is_ok() {
            let present = Content::read(path).ok();
            if !present.zip(item.replacement).is_some_and(|(present, left)| present.same_as(&left))
            {
                return Err(Error::Occupied(path.into()));
            }
            self.take(path, "replaced by a restored file", &item.run)?;
        }
        let stored = real_path(&item.stored).doing("find", &item.stored)?;
        Folder::create(path.parent().unwrap_or(path))
            .and_then(|_| transfer(&stored, path))
            .doing("restore", path)?;
        // A record without its item is never listed.
        let removed = std::fs::remove_file(item.folder.join("record"));
        drop(removed.and_then(|()| std::fs::remove_dir(&item.folder)));
        Ok(())
    }

    /// Keeps what a command wrote for `path`. `present` is what stays there instead.
    pub(crate) fn keep(
        &self,
        (path, written): (&Path, &Content),
        present: Option<Content>,
        rule: &str,
        run: &str,
    ) -> Result<()> {
        let folder = self.record(path, rule, run, present)?;
        let real = folder.canonicalize().and_then(|real| Folder::open(&real));
        Ok(real
            .and_then(|real| written.write_new(&real, "item".as_ref()))
            .doing("write in", &folder)?)
    }

    /// Moves `path` here.
    pub(crate) fn take(&self, path: &Path, rule: &str, run: &str) -> Result<()> {
        let folder = self.record(path, rule, run, None)?;
        if real_path(&folder.join("item")).and_then(|stored| transfer(path, &stored)).is_ok() {
            return Ok(());
        }
        // With the disk full or a folder on another device, a new name still keeps it from being used.
        Ok(transfer(path, &beside(path, &folder)).doing("quarantine", path)?)
    }

    fn record(
        &self,
        path: &Path,
        rule: &str,
        run: &str,
        replacement: Option<Content>,
    ) -> stockade_fs::Result<PathBuf> {
        let folder = self.folder.join(unique());
        let seconds = SystemTime::UNIX_EPOCH.elapsed().unwrap_or_default().as_secs();
        let (path, rule, run) = (path.into(), rule.into(), run.into());
        let record = ItemRecord { path, rule, run, seconds, replacement };
        stockade_fs::state::save(&folder.join("record"), &format::encode(VERSION, &record))
            .map(|()| folder)
    }
}

/// The suffix makes git ignore it in a hooks folder.
fn beside(path: &Path, folder: &Path) -> PathBuf {
    let id = folder.file_name().unwrap_or_default();
    path.with_file_name(format!("quarantined-{}.sample", id.display()))
}

/// The state folder may be reached through the user's own symlinks.
fn real_path(path: &Path) -> io::Result<PathBuf> {
    let folder = path.parent().unwrap_or(path).canonicalize()?;
    Ok(folder.join(path.file_name().unwrap_or(OsStr::new("."))))
}

fn transfer(from: &Path, to: &Path) -> io::Result<()> {
    let ((source, name), (target, new_name)) = (Folder::parent_of(from)?, Folder::parent_of(to)?);
    match source.move_to(name, &target, new_name) {
        Err(error) if error.kind() == ErrorKind::CrossesDevices => {
            Content::read(from)?.write_new(&target, new_name).and_then(|()| source.remove(name))
        }
        moved => moved,
    }
}
