//! Private copies of a workspace, under `forks/1` in its state folder. The number is the format's.
//!
//! | Name | Holds |
//! |---|---|
//! | `.layers/` | The frozen layers that forks share, each with the manifest of its source |
//! | `NAME/record` | Which layers the fork was made of, and what of it has been applied |
//! | `NAME/upper`, `NAME/work` | What an overlay's commands have changed |
//! | `NAME/files` | A copy's files, or the way to a mounted overlay's |
//! | `NAME/manifest` | A copy's files as they were made |
//! | `NAME/applying` | The id of the run that is applying it, or was when it stopped |
//! | `NAME/used` | A lock that its users share |
//!
//! The fork's history and its guard's lists are in its folder too.

mod applied;
mod changes;
mod create;
mod index;
mod layer;
mod manifest;
mod merge;
mod refs;
mod relocate;
mod scan;
mod stack;
mod withheld;

use std::collections::BTreeSet;
use std::fs::{self, File};
use std::io::ErrorKind;
use std::path::{Path, PathBuf};
use std::time::Duration;

use serde::{Deserialize, Serialize};
use stockade_fs::overlay::{ROOT, UPPER};
use stockade_fs::state::{create_folder, disk_bytes, list, remove_tree};
use stockade_fs::{Context, FileLock, as_path};

pub use self::changes::ForkChanges;
pub use self::create::NewFork;
use self::layer::{LayerId, Layers};
#[cfg(any(test, fuzzing))]
pub(crate) use self::merge::text::merge_text;
pub use self::merge::{Applying, Merge, MergeRules};
pub use self::refs::RefUpdate;
pub use self::withheld::Withheld;
use crate::paths::Name;
use crate::{Error, History, Result, store};

const FOLDER: &str = "forks/1";
const RECORD: &str = "record";
const USED: &str = "used";
const LARGE_MANIFEST_BYTES: u64 = 200_000;
const MAX_NAME_BYTES: usize = 64;

/// A listing has each fork open for a moment.
const IN_USE_AFTER: Duration = Duration::from_millis(200);

/// How a fork keeps its files.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Serialize, Deserialize)]
pub enum Storage {
    /// Only its changes, over the layers that it was made of. It has to be mounted.
    #[default]
    Overlay,
    /// All of them.
    Copy,
}

/// The forks of one workspace.
#[derive(Clone, Debug)]
pub struct Forks {
    folder: PathBuf,
    layers: Layers,
    /// The real tree's.
    history: History,
}

/// A fork, which can't be dropped while this lives.
#[derive(Debug)]
pub struct Fork {
    /// Its name.
    pub name: String,
    /// Its own part of the state folder.
    pub folder: PathBuf,
    /// Whether another command or session had it open already.
    pub was_in_use: bool,
    forks: Forks,
    record: Record,
    _lock: FileLock,
}

/// Each list of layers has the topmost first, and goes on top of the one before it.
#[derive(Clone, Debug, Default, Serialize, Deserialize)]
struct Record {
    /// Tells it from an earlier fork of its name.
    id: String,
    created: u64,
    /// When the copying of its base began.
    copied: u64,
    parent: Option<String>,
    storage: Storage,
    trees: Vec<Name>,
    /// The files that stood for secrets when the real tree was copied.
    stand_ins: Vec<Name>,
    /// The real tree as it was.
    base: Vec<LayerId>,
    /// What the forks that it descends from had changed.
    inherited: Vec<LayerId>,
    /// Its own changes, when it was last forked or applied.
    frozen: Vec<LayerId>,
    /// The latest first.
    applied: Vec<Applied>,
}

#[derive(Clone, Debug, Serialize, Deserialize)]
struct Applied {
    /// In the real tree's history.
    run: String,
    /// The whole fork as it was then.
    layers: Vec<LayerId>,
    /// The paths and the git folders whose changes did not arrive.
    skipped: BTreeSet<Name>,
}

impl Record {
    fn load(folder: &Path) -> Result<Option<Self>> {
        Ok(store::load(&folder.join(RECORD))?)
    }

    fn save(&self, folder: &Path) -> Result<()> {
        let path = folder.join(RECORD);
        store::save(&path, &Some(self))?;
        // Without it, a crash would leave work that no fork names.
        Ok(File::open(&path).and_then(|file| file.sync_all()).doing("write", &path)?)
    }

    /// What it started as.
    fn start(&self) -> Vec<LayerId> {
        [&self.inherited[..], &self.base].concat()
    }

    /// What it was when it was last frozen.
    fn whole(&self) -> Vec<LayerId> {
        [&self.frozen[..], &self.start()].concat()
    }

    fn layers(&self) -> impl Iterator<Item = &LayerId> {
        let applied = self.applied.iter().flat_map(|it| &it.layers);
        [&self.base, &self.inherited, &self.frozen].into_iter().flatten().chain(applied)
    }
}

impl Forks {
    /// `workspace` is canonical, and `state` is its own folder in the state folder.
    pub fn new(workspace: &Path, state: &Path) -> Self {
        let folder = state.join(FOLDER);
        Self { layers: Layers::in_folder(&folder), folder, history: History::new(workspace, state) }
    }

    /// Their names, sorted.
    pub fn names(&self) -> Result<Vec<String>> {
        let forks = list(&self.folder)?.into_iter().filter(|it| it.join(RECORD).exists());
        let names = forks.filter_map(|it| Some(it.file_name()?.to_str()?.to_owned()));
        Ok(Vec::from_iter(BTreeSet::from_iter(names.filter(|name| is_name(name)))))
    }

    /// The history of the commands that ran in a fork. Its runs can be listed with no mount.
    pub fn history_of(&self, name: &str) -> Option<History> {
        let folder = self.folder_of(name).ok()?;
        History::kept_in(&folder).or_else(|| Some(History::new(self.history.workspace(), &folder)))
    }

    fn folder_of(&self, name: &str) -> Result<PathBuf> {
        if is_name(name) {
            Ok(self.folder.join(name))
        } else {
            Err(Error::BadForkName(name.into()))
        }
    }

    /// Gives `None` if there is no such fork.
    pub fn find(&self, name: &str) -> Result<Option<Fork>> {
        let folder = self.folder_of(name)?;
        let path = folder.join(USED);
        let file = match File::open(&path) {
            Err(error) if error.kind() == ErrorKind::NotFound => return Ok(None),
            opened => opened.doing("open", &path)?,
        };
        let was_in_use = file.try_lock().is_err();
        let lock = FileLock::shared(file).doing("lock", &path)?;
        let locked = stockade_fs::Stamp::of(&lock.metadata().doing("lock", &path)?);
        // It may have been dropped meanwhile, and even made again.
        if !stockade_fs::Stamp::at(&path).is_some_and(|it| it.is_same_file(&locked)) {
            return self.find(name);
        }
        let record = Record::load(&folder)?;
        record.iter().flat_map(|it| it.base.first()).for_each(|id| self.layers.mark_if_old(id));
        Ok(record.map(|record| self.fork(name, record, (lock, was_in_use))))
    }

    /// Fails if there is no such fork.
    pub fn open(&self, name: &str) -> Result<Fork> {
        self.find(name)?.ok_or_else(|| Error::UnknownFork(name.into()))
    }

    /// Held while layers are made or removed, and while a record changes.
    fn lock(&self) -> Result<FileLock> {
        create_folder(&self.folder)?;
        Ok(File::open(&self.folder).and_then(FileLock::exclusive).doing("lock", &self.folder)?)
    }

    /// Deletes a fork that nobody is using. Without `force` it must have no unapplied work.
    pub fn remove(&self, name: &str, force: bool) -> Result<()> {
        let folder = self.folder_of(name)?;
        let turn = self.folder.exists().then(|| self.lock()).transpose()?;
        if turn.is_none() || !folder.join(RECORD).exists() {
            // A drop that was killed may have left the fork's files.
            turn.map(|_held| self.collect()).transpose()?;
            return Err(Error::UnknownFork(name.into()));
        }
        // A damaged record must not keep it from being dropped by force.
        let (lock, record) = (self.lock_alone(name)?, Record::load(&folder));
        let record = if force { None } else { record? };
        let fork = self.fork(name, record.unwrap_or_default(), (lock, false));
        if !(force || fork.changes().is_ok_and(|changes| !changes.has_work())) {
            return Err(Error::Unapplied(name.into()));
        }
        let dropped = self.folder.join(format!(".dropped-{}", stockade_fs::unique()));
        fs::rename(&folder, dropped).doing("remove", &folder)?;
        drop(fork);
        self.collect()
    }

    fn fork(&self, name: &str, record: Record, (_lock, was_in_use): (FileLock, bool)) -> Fork {
        let (folder, forks) = (self.folder.join(name), self.clone());
        Fork { name: name.into(), folder, was_in_use, forks, record, _lock }
    }

    fn lock_alone(&self, name: &str) -> Result<FileLock> {
        let path = self.folder.join(name).join(USED);
        let lock = File::open(&path).and_then(|it| FileLock::exclusive_within(it, IN_USE_AFTER));
        lock.doing("lock", &path)?.ok_or_else(|| Error::ForkInUse(name.into()))
    }

    /// Removes what no fork needs, which a killed process may have left too. It needs the lock.
    fn collect(&self) -> Result<()> {
        let (names, mut needed) = (self.names()?, BTreeSet::new());
        for path in list(&self.folder)? {
            if !(self.layers.is_at(&path) || names.iter().any(|name| path.ends_with(name))) {
                remove_tree(&path).doing("remove", &path)?;
            }
        }
        for name in names {
            // A damaged record may name any layer.
            let Ok(record) = Record::load(&self.folder.join(name)) else { return Ok(()) };
            needed.extend(record.iter().flat_map(Record::layers).cloned());
        }
        self.layers.retain(&needed)
    }
}

/// It is also a file's name, a mount option and a part of a branch's name.
fn is_name(name: &str) -> bool {
    let is_plain = |byte: u8| byte.is_ascii_alphanumeric() || b"._-".contains(&byte);
    name.starts_with(|first: char| first.is_ascii_alphanumeric())
        && name.len() <= MAX_NAME_BYTES
        && name.bytes().all(is_plain)
        && !(name.contains("..") || name.ends_with('.') || name.ends_with(".lock"))
}

impl Fork {
    /// Tells it from an earlier fork of its name.
    pub fn id(&self) -> &str {
        &self.record.id
    }

    /// When it was made, in nanoseconds since 1970.
    pub fn created(&self) -> u64 {
        self.record.created
    }

    /// The fork that it was made from.
    pub fn parent(&self) -> Option<&str> {
        self.record.parent.as_deref()
    }

    /// How it keeps its files.
    pub fn storage(&self) -> Storage {
        self.record.storage
    }

    /// The folder that has the real tree's absolute paths under it.
    pub fn root(&self) -> PathBuf {
        self.folder.join(ROOT)
    }

    /// Where a copy has the workspace.
    pub fn copy(&self) -> Option<PathBuf> {
        let is_copy = self.record.storage == Storage::Copy;
        is_copy.then(|| stack::under(&self.root(), &self.record.trees[0]))
    }

    /// What it was made of: the workspace, and then a git folder outside that.
    pub fn trees(&self) -> Vec<PathBuf> {
        self.record.trees.iter().map(|tree| as_path(tree).into()).collect()
    }

    /// The real tree's secrets, for which it was given stand-ins.
    pub fn stand_ins(&self) -> Vec<PathBuf> {
        self.record.stand_ins.iter().map(|name| as_path(name).into()).collect()
    }

    /// An overlay's lower layers, the topmost first. They start at the folder above its own.
    pub fn lower(&self) -> Vec<PathBuf> {
        self.record.start().iter().map(Layers::relative).collect()
    }

    /// Whether its base has some ten thousand files or more.
    pub fn is_large(&self) -> bool {
        let manifests = self.record.base.iter().map(|id| self.forks.layers.manifest(id));
        manifests.filter_map(|it| it.metadata().ok()).any(|it| it.len() > LARGE_MANIFEST_BYTES)
    }

    /// What it takes on disk, without the layers that it shares.
    pub fn bytes(&self) -> u64 {
        disk_bytes(&self.folder)
    }

    /// The folder in which its commands change its files.
    fn live_root(&self) -> PathBuf {
        match self.record.storage {
            Storage::Overlay => self.folder.join(UPPER).join(ROOT),
            Storage::Copy => self.root(),
        }
    }

    /// Takes the lock, and reads what others have changed of the record.
    fn lock(&mut self) -> Result<FileLock> {
        let turn = self.forks.lock()?;
        self.record = Record::load(&self.folder)?.ok_or(Error::UnknownFork(self.name.clone()))?;
        Ok(turn)
    }
}
