//! Where planted files go. Nothing here is ever deleted, since the user may have written it.
//!
//! Each item has a folder in `quarantine/`, holding `record` and the `item` itself.

use std::ffi::OsStr;
use std::io::{self, ErrorKind};
use std::path::{Path, PathBuf};
use std::time::{Duration, SystemTime};

use super::record::{self, fields};
use crate::confined::{self, Content, Folder, unique};
use crate::error::Context;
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

struct Record {
    path: PathBuf,
    rule: String,
    run: String,
    seconds: u64,
    /// What Stockade put in its place.
    replacement: Option<Content>,
}

fields!(Record: path, rule, run, seconds, replacement);

impl Quarantine {
    /// The quarantine in a workspace's state folder.
    pub fn new(state: &Path) -> Self {
        Self { folder: state.join("quarantine") }
    }

    /// Everything in it, oldest first.
    pub fn list(&self) -> Result<Vec<Quarantined>> {
        let folders = match std::fs::read_dir(&self.folder) {
            Err(error) if error.kind() == ErrorKind::NotFound => return Ok(Vec::new()),
            listed => listed.doing("list", &self.folder)?,
        };
        let mut items = Vec::new();
        for folder in folders {
            let folder = folder.doing("list", &self.folder)?.path();
            let Ok(bytes) = std::fs::read(folder.join("record")) else { continue };
            let Record { path, rule, run, seconds, replacement } = record::decode(VERSION, &bytes)
                .map_err(|_| Error::Format(folder.join("record")))?;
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

    /// Puts back the latest item taken from `path`. If Stockade left earlier content there, that goes
    /// to quarantine in exchange. Any other file there is an error.
    pub fn restore(&self, path: &Path) -> Result<()> {
        let item = self.list()?.into_iter().rfind(|item| item.path == path);
        let item = item.ok_or_else(|| Error::NotQuarantined(path.into()))?;
        if confined::status(path).is_ok() {
            let present = Content::read(path).ok();
            if !present.zip(item.replacement).is_some_and(|(present, left)| present.same_as(&left))
            {
                return Err(Error::Occupied(path.into()));
            }
            self.take(path, "replaced by a restored file", &item.run, None)?;
        }
        let stored = real_path(&item.stored).doing("find", &item.stored)?;
        Folder::create(path.parent().unwrap_or(path))
            .and_then(|_| transfer(&stored, path))
            .doing("restore", path)?;
        // A record without its item is never listed.
        drop(
            std::fs::remove_file(item.folder.join("record"))
                .and_then(|()| std::fs::remove_dir(&item.folder)),
        );
        Ok(())
    }

    /// Moves `path` here, and puts `replacement` in its place.
    pub(crate) fn take(
        &self,
        path: &Path,
        rule: &str,
        run: &str,
        replacement: Option<&Content>,
    ) -> Result<()> {
        let folder = self.folder.join(unique());
        let seconds = SystemTime::UNIX_EPOCH.elapsed().unwrap_or_default().as_secs();
        let (rule, run) = (rule.into(), run.into());
        let record =
            Record { path: path.into(), rule, run, seconds, replacement: replacement.cloned() };
        let recorded = super::save(&folder.join("record"), &record::encode(VERSION, &record));
        let stored = recorded.ok().and_then(|()| real_path(&folder.join("item")).ok());
        // With a replacement the name is never vacant, so git never finds its config missing. A link
        // also keeps what an editor is still writing.
        let keep = |stored: &PathBuf| link(path, stored).or_else(|_| copy(path, stored)).is_ok();
        let copied = replacement.and(stored.as_ref()).is_some_and(keep);
        if !copied && stored.is_none_or(|stored| transfer(path, &stored).is_err()) {
            // With the disk full or a folder on another device, a new name still disarms it.
            match transfer(path, &beside(path, &folder)) {
                Err(error) if confined::is_absent(&error) => {}
                moved => moved.doing("quarantine", path)?,
            }
        }
        replacement.map_or(Ok(()), |content| content.put(path).doing("repair", path))
    }
}

/// The suffix makes git ignore it in a hooks folder.
fn beside(path: &Path, folder: &Path) -> PathBuf {
    path.with_file_name(format!(
        "quarantined-{}.sample",
        folder.file_name().unwrap_or_default().display()
    ))
}

/// The state folder may be reached through the user's own symlinks.
fn real_path(path: &Path) -> io::Result<PathBuf> {
    Ok(path
        .parent()
        .unwrap_or(path)
        .canonicalize()?
        .join(path.file_name().unwrap_or(OsStr::new("."))))
}

fn link(from: &Path, to: &Path) -> io::Result<()> {
    let ((source, name), (target, new_name)) = (Folder::parent_of(from)?, Folder::parent_of(to)?);
    Ok(rustix::fs::linkat(source, name, target, new_name, rustix::fs::AtFlags::empty())?)
}

fn copy(from: &Path, to: &Path) -> io::Result<()> {
    let (folder, name) = Folder::parent_of(to)?;
    Content::read(from)?.write_new(&folder, name)
}

fn transfer(from: &Path, to: &Path) -> io::Result<()> {
    let ((source, name), (target, new_name)) = (Folder::parent_of(from)?, Folder::parent_of(to)?);
    match source.move_to(name, &target, new_name) {
        Err(error) if error.kind() == ErrorKind::CrossesDevices => {
            copy(from, to).and_then(|()| source.remove(name))
        }
        moved => moved,
    }
}
