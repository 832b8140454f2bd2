//! One recorder's log: its snapshot as a series of differences, and where in it each run began.
//!
//! A command costs an append of what it changed. Whoever finds the slot unlocked with a run begun
//! and not ended has the snapshot from before that run, and can finish the record.

use std::fs::File;
use std::io::ErrorKind;
use std::os::unix::fs::FileExt;
use std::path::{Path, PathBuf};
use std::sync::Arc;

use stockade_fs::{Context, Result};

use super::codec::{Coded, coded, encode, put_frame, take_frame};
use super::{Lock, Store};
use crate::tree::{self, Listing, Name, Node, Stamp, Tree};

const DIFFERENCE: u8 = 1;
const BEGIN: u8 = 2;
const END: u8 = 3;

/// The log is rewritten once it has grown by this much, and by a quarter.
const SLACK: u64 = 64 << 10;

/// A folder's new stamp and its changed entries, or `None` if it is gone.
type FolderEdit = (Name, Option<(Stamp, Vec<(Name, Option<Node>)>)>);

/// A run that has begun.
#[derive(Clone)]
pub(crate) struct Begun {
    pub id: String,
    pub command: String,
    pub undoes: Option<String>,
    pub started: u64,
    pub overlapped: bool,
}

coded!(Begun: id, command, undoes, started, overlapped);

/// What a log says.
#[derive(Default)]
pub(crate) struct Logged {
    pub tree: Arc<Tree>,
    /// The runs that have not ended, oldest first, each with the snapshot from before it.
    pub open: Vec<(Begun, Arc<Tree>)>,
    length: u64,
    first_frame: u64,
}

pub(crate) struct Slot {
    pub number: usize,
    pub logged: Logged,
    path: PathBuf,
    file: File,
    _lock: Lock,
}

impl Slot {
    /// Takes the first slot that is free. An empty one starts from the first slot's snapshot.
    pub fn claim_any(store: &Store) -> Result<Self> {
        let mut number = 0;
        loop {
            if let Some(mut slot) = Self::claim(store, number)? {
                if number > 0 && slot.logged.length == 0 {
                    let _held = store.hold()?;
                    slot.save(Logged::read(&store.path.join("slots/0"))?.tree)?;
                }
                return Ok(slot);
            }
            number += 1;
        }
    }

    pub fn claim(store: &Store, number: usize) -> Result<Option<Self>> {
        let path = store.path.join(format!("slots/{number}"));
        let Some(lock) = Lock::exclusive(&path.with_extension("lock"))? else { return Ok(None) };
        let (file, logged) = (super::open(&path)?, Logged::read(&path)?);
        if file.metadata().doing("read", &path)?.len() != logged.length {
            file.set_len(logged.length).doing("write", &path)?;
        }
        Ok(Some(Self { number, logged, path, file, _lock: lock }))
    }

    pub fn is_free(store: &Store, number: usize) -> bool {
        Lock::exclusive(&store.path.join(format!("slots/{number}.lock")))
            .is_ok_and(|it| it.is_some())
    }

    pub fn save(&mut self, tree: Arc<Tree>) -> Result<()> {
        self.append(&difference(&self.logged.tree, &tree))?;
        self.logged.tree = tree;
        Ok(())
    }

    pub fn begin(&mut self, run: Begun) -> Result<()> {
        self.append(&frame(BEGIN, &run))?;
        self.logged.open.push((run, self.logged.tree.clone()));
        Ok(())
    }

    pub fn end(&mut self, id: &str) -> Result<()> {
        self.logged.open.retain(|(run, _)| run.id != id);
        self.append(&frame(END, &id.to_owned()))
    }

    /// Rewrites a log that has grown long.
    pub fn shorten(&mut self) -> Result<()> {
        let Logged { tree, open, length, first_frame } = &mut self.logged;
        if !open.is_empty() || *length < *first_frame + *first_frame / 4 + SLACK {
            return Ok(());
        }
        let (bytes, temporary) = (difference(&Tree::new(), tree), self.path.with_extension("new"));
        let file = super::open(&temporary)?;
        let written = file.set_len(0).and_then(|()| file.write_all_at(&bytes, 0));
        written
            .and_then(|()| std::fs::rename(&temporary, &self.path))
            .doing("write", &self.path)?;
        (self.file, *length, *first_frame) = (file, bytes.len() as u64, bytes.len() as u64);
        Ok(())
    }

    /// Lets go of the snapshot, and so of its blobs.
    pub(super) fn clear(self) -> Result<()> {
        self.file.set_len(0).doing("write", &self.path)
    }

    fn append(&mut self, bytes: &[u8]) -> Result<()> {
        let length = self.logged.length;
        let written = self.file.write_all_at(bytes, length);
        written.inspect_err(|_| drop(self.file.set_len(length))).doing("write", &self.path)?;
        self.logged.length += bytes.len() as u64;
        if length == 0 {
            self.logged.first_frame = self.logged.length;
        }
        Ok(())
    }
}

impl Logged {
    /// Reads up to the first frame that is cut short or damaged.
    pub(super) fn read(path: &Path) -> Result<Self> {
        let bytes = match std::fs::read(path) {
            Err(error) if error.kind() == ErrorKind::NotFound => Vec::new(),
            read => read.doing("read", path)?,
        };
        let (mut logged, mut rest) = (Self::default(), &bytes[..]);
        while take_frame(&mut rest).and_then(|frame| logged.replay(frame)).is_some() {
            logged.length = (bytes.len() - rest.len()) as u64;
            if logged.first_frame == 0 {
                logged.first_frame = logged.length;
            }
        }
        Ok(logged)
    }

    fn replay(&mut self, mut frame: &[u8]) -> Option<()> {
        let input = &mut frame;
        match u8::take(input)? {
            DIFFERENCE => {
                let folders = Vec::<FolderEdit>::take(input)?;
                let tree = Arc::make_mut(&mut self.tree);
                for (path, edit) in folders {
                    let listing = edit.map(|(stamp, edits)| match tree.get(&path) {
                        Some(old) => old.edited(stamp, &edits),
                        None => {
                            let set = edits.into_iter().filter_map(|(name, to)| Some((name, to?)));
                            Listing::new(stamp, set.collect())
                        }
                    });
                    match listing {
                        Some(listing) => tree.insert(path, Arc::new(listing)),
                        None => tree.remove(&path),
                    };
                }
            }
            BEGIN => self.open.push((Begun::take(input)?, self.tree.clone())),
            END => {
                let id = String::take(input)?;
                self.open.retain(|(run, _)| run.id != id);
            }
            _ => return None,
        }
        Some(())
    }

    pub(super) fn trees(&self) -> impl Iterator<Item = &Arc<Tree>> {
        self.open.iter().map(|(_, before)| before).chain([&self.tree])
    }
}

fn frame(kind: u8, value: &impl Coded) -> Vec<u8> {
    let mut out = Vec::new();
    put_frame(&[&[kind], &encode(value)[..]].concat(), &mut out);
    out
}

/// Gives no bytes if nothing differs.
fn difference(old: &Tree, new: &Tree) -> Vec<u8> {
    let edit = |(path, old, new): (&Name, _, Option<&Listing>)| {
        let entries = tree::differing_entries(old, new);
        let entries = entries.map(|(name, _, node)| (name.clone(), node.cloned()));
        (path.clone(), new.map(|new| (new.stamp, entries.collect())))
    };
    let folders: Vec<FolderEdit> = tree::differing_listings(old, new).map(edit).collect();
    if folders.is_empty() { Vec::new() } else { frame(DIFFERENCE, &folders) }
}
