//! Keeps the copies in an agent's folder up to date with the user's files.
//!
//! A record of what was given tells the user's edits from the agent's. Nothing goes the other way.

use std::collections::{BTreeMap, BTreeSet};
use std::io;
use std::os::unix::fs::MetadataExt;
use std::path::{Path, PathBuf};

use rustix::fs::{AtFlags, Timespec, Timestamps};
use serde::{Deserialize, Serialize};
use sha1::{Digest, Sha1};
use stockade_fs::{FileLock, Folder, Stamp};

use super::folders::KeptFolder;
use super::notes::Notes;

/// A file is held in memory to be searched for tokens.
pub const MAX_BYTES: u64 = 512 << 20;

/// Agents add to these at the end, so both sides' additions can be kept.
const APPENDED: [&str; 4] = [".md", ".jsonl", ".rules", "auto-saved.toml"];

#[derive(Clone, Serialize, Deserialize)]
struct Given {
    /// The inode, size and ctime of the user's file. `None` if more than that decides the copy.
    source: Option<(u64, u64, u64)>,
    size: usize,
    digest: String,
}

#[derive(Default, Serialize, Deserialize)]
struct Record {
    given: BTreeMap<String, Given>,
    /// Files that were found to be another project's, and need not be read again.
    foreign: BTreeSet<String>,
    #[serde(default)]
    has_additions: bool,
}

/// What a copy is to hold.
pub struct Copied {
    pub bytes: Vec<u8>,
    /// Whether it must be made anew at each start, as when a grant would change it.
    pub is_derived: bool,
}

/// One set of copies. Only one run at a time has it.
pub struct Copies {
    path: PathBuf,
    record: Record,
    has_changed: bool,
    _lock: FileLock,
}

fn digest(bytes: &[u8]) -> String {
    format!("{:x}", Sha1::digest(bytes))
}

impl Copies {
    /// Waits for any other run that has the set called `name`.
    pub fn open(folder: &KeptFolder, name: &str) -> io::Result<Self> {
        let path = folder.given(name);
        let lock = stockade_fs::state::open_to_append(&path.with_extension("lock"));
        let lock = FileLock::exclusive(lock.map_err(io::Error::other)?)?;
        let record = std::fs::read(&path).ok().and_then(|it| serde_json::from_slice(&it).ok());
        Ok(Self { path, record: record.unwrap_or_default(), has_changed: false, _lock: lock })
    }

    pub fn save(&mut self) -> io::Result<()> {
        if std::mem::take(&mut self.has_changed) {
            let record = serde_json::to_vec(&self.record)?;
            stockade_fs::state::save(&self.path, &record).map_err(io::Error::other)?;
        }
        Ok(())
    }

    /// Whether a new file has been copied since this was last asked.
    pub fn take_additions(&mut self) -> bool {
        self.has_changed |= self.record.has_additions;
        std::mem::take(&mut self.record.has_additions)
    }

    pub fn has(&self, name: &Path) -> bool {
        self.record.given.contains_key(&*name.to_string_lossy())
    }

    /// Whether the file is another project's. `is_ours` is asked until it knows.
    pub fn is_foreign(&mut self, name: &Path, is_ours: impl FnOnce() -> Option<bool>) -> bool {
        let key = name.to_string_lossy();
        if self.has(name) || self.record.foreign.contains(&*key) {
            return !self.has(name);
        }
        let is_ours = is_ours();
        self.has_changed |= is_ours == Some(false) && self.record.foreign.insert(key.into());
        is_ours != Some(true)
    }

    /// Copies the user's file at `real` to `name` if it has changed, or if the copy is gone.
    pub fn update(
        &mut self,
        folder: &KeptFolder,
        (name, real): (&Path, &Path),
        notes: &mut Notes,
        adapt: impl FnOnce(Vec<u8>, &mut Notes) -> Copied,
    ) {
        if let Err(error) = self.try_update(folder, (name, real), notes, adapt) {
            notes.left_out(&notes.short(&folder.users.join(name)), &error.to_string());
        }
    }

    fn try_update(
        &mut self,
        folder: &KeptFolder,
        (name, real): (&Path, &Path),
        notes: &mut Notes,
        adapt: impl FnOnce(Vec<u8>, &mut Notes) -> Copied,
    ) -> io::Result<()> {
        let (found, key, place) =
            (real.symlink_metadata()?, name.to_string_lossy(), folder.kept.join(name));
        let (stamp, given) = (Stamp::of(&found), self.record.given.get(&*key));
        let source = Some((stamp.inode, stamp.size, stamp.changed));
        let is_there =
            stockade_fs::status(&place).is_ok_and(|it| it.kind == stockade_fs::FileKind::File);
        if is_there && given.is_some_and(|given| given.source == source) {
            return Ok(());
        }
        // A second write within the same tick would leave the same stamp.
        let is_settled = stamp.changed + stamp.tick() < stockade_fs::now();
        let Copied { mut bytes, is_derived } = adapt(stockade_fs::read(real, MAX_BYTES)?, notes);
        let source = source.filter(|_| is_settled && !is_derived);
        let now = Given { source, size: bytes.len(), digest: digest(&bytes) };
        let is_same = given.is_some_and(|given| given.digest == now.digest);
        let mode = found.mode() & 0o700 | 0o600;
        let has_mode =
            || stockade_fs::status(&place).is_ok_and(|it| it.mode & 0o100 >= mode & 0o100);
        if !is_there || !is_same || !has_mode() {
            let (parent, last) = folder.folder_for(name)?;
            let own = stockade_fs::read(&place, MAX_BYTES).ok().filter(|own| *own != bytes);
            match own.as_deref().map(|own| additions(name, given, own)) {
                None | Some(Some([])) => {}
                Some(Some(added)) => {
                    bytes.extend(bytes.last().is_some_and(|it| *it != b'\n').then_some(b'\n'));
                    bytes.extend_from_slice(added)
                }
                Some(None) => set_aside(folder, name, &own.unwrap_or_default(), notes)?,
            }
            // Agents list conversations by this time.
            let time = Timespec { tv_sec: found.mtime(), tv_nsec: found.mtime_nsec() as _ };
            let times = Timestamps { last_access: time, last_modification: time };
            parent.replace(last, |draft| {
                parent.write_new(draft, &bytes, mode)?;
                Ok(rustix::fs::utimensat(&parent, draft, &times, AtFlags::SYMLINK_NOFOLLOW)?)
            })?;
        }
        self.has_changed |= !is_same || given.is_some_and(|given| given.source != now.source);
        self.record.has_additions |= self.record.given.insert(key.into(), now).is_none();
        Ok(())
    }

    /// Removes the copies of files that the user no longer has, or no longer lets it have.
    pub fn keep_only(&mut self, folder: &KeptFolder, names: &BTreeSet<String>, notes: &mut Notes) {
        let gone =
            Vec::from_iter(self.record.given.keys().filter(|it| !names.contains(*it)).cloned());
        for name in gone {
            let (name, given) = (Path::new(&name), self.record.given.get(&name));
            match remove(folder, name, given, notes) {
                Err(error) if !stockade_fs::is_absent(&error) => {
                    notes.add(format!("cannot remove {:?}: {error}", folder.kept.join(name)))
                }
                _ => {
                    self.has_changed |= self.record.given.remove(&*name.to_string_lossy()).is_some()
                }
            }
        }
    }
}

/// What the agent has added to what it was given, or `None` if it has changed the file otherwise.
fn additions<'a>(name: &Path, given: Option<&Given>, own: &'a [u8]) -> Option<&'a [u8]> {
    let (start, added) = own.split_at_checked(given.map_or(0, |given| given.size))?;
    let can_append = APPENDED.iter().any(|end| name.to_string_lossy().ends_with(end));
    let is_intact = given.is_none_or(|given| given.digest == digest(start));
    (is_intact && (added.is_empty() || can_append)).then_some(added)
}

/// The user's edit wins, and the agent's version is kept where no agent loads it.
fn set_aside(folder: &KeptFolder, name: &Path, own: &[u8], notes: &mut Notes) -> io::Result<()> {
    let aside = Path::new("replaced").join(name);
    folder.write(&aside, own)?;
    let (users, aside) =
        (notes.short(&folder.users.join(name)), notes.short(&folder.kept.join(aside)));
    notes.add(format!("both you and the agent changed {users}; its version is now {aside}"));
    Ok(())
}

fn remove(
    folder: &KeptFolder,
    name: &Path,
    given: Option<&Given>,
    notes: &mut Notes,
) -> io::Result<()> {
    let place = folder.kept.join(name);
    let own = stockade_fs::read(&place, MAX_BYTES)?;
    match additions(name, given, &own) {
        Some([]) => {}
        // The agent has carried this conversation on.
        Some(_) if name.extension().is_some_and(|it| it == "jsonl") => return Ok(()),
        Some(added) => return folder.write(name, added),
        None => set_aside(folder, name, &own, notes)?,
    }
    let (parent, last) = Folder::parent_of(&place)?;
    parent.remove(last)?;
    for emptied in place.ancestors().skip(1).take_while(|it| *it != folder.kept) {
        let (parent, last) = Folder::parent_of(emptied)?;
        if rustix::fs::unlinkat(parent, last, AtFlags::REMOVEDIR).is_err() {
            break;
        }
    }
    Ok(())
}
