//! Carries an undo's actions out. Every file that comes back is first made under a temporary name, so
//! that a full disk or a damaged copy stops the undo before it has changed anything.
//!
//! No path is opened through a symlink.

mod prepare;

use std::collections::{BTreeMap, BTreeSet};
use std::ffi::OsStr;
use std::fs::File;
use std::io;
use std::path::{Path, PathBuf};

use rustix::fs::{self, AtFlags, Gid, Mode, OFlags, Uid, XattrFlags};
use rustix::io::Errno;
use stockade_fs::{Context, Folder, Result, aliases};
use stockade_jail::Operation;

use super::links::Origin;
use super::plan::{RevertPlan, UndoAction};
use crate::Recording;
use crate::contents::Contents;
use crate::node::{Node, attributes_of};
use crate::paths::Name;

struct Applier<'a> {
    contents: &'a Contents,
    recording: &'a Recording,
    actions: BTreeMap<Name, &'a UndoAction>,
    /// The folders that go back whole, each with the path that it is at.
    moves: Vec<(Name, Name)>,
    /// The temporary name of each file that has been made, by its path.
    prepared: BTreeMap<Name, Name>,
    /// The folders whose permissions have been lifted, as they were.
    unlocked: BTreeMap<Name, Node>,
}

pub(crate) fn apply(plan: &RevertPlan, contents: &Contents, recording: &Recording) -> Result<()> {
    let actions = plan.actions.iter().map(|(name, action)| (name.clone(), action)).collect();
    let (moves, prepared, unlocked) = Default::default();
    let mut applier = Applier { contents, recording, actions, moves, prepared, unlocked };
    if !applier.has_taken_name() {
        applier.find_moves();
    }
    let outcome = applier.prepare(plan).and_then(|()| applier.commit());
    for temporary in std::mem::take(&mut applier.prepared).into_values() {
        drop(applier.at(&temporary, Operation::Replace, "remove", Folder::remove));
    }
    let folders = applier.actions.iter().filter(|_| outcome.is_ok());
    let folders = folders.filter_map(|(name, action)| {
        Some((name.clone(), action.wanted.clone().filter(Node::is_folder)?))
    });
    let folders =
        BTreeMap::from_iter(std::mem::take(&mut applier.unlocked).into_iter().chain(folders));
    // A folder is locked after those in it.
    let mut folders =
        folders.iter().rev().filter(|(name, _)| Folder::open(&applier.absolute(name)).is_ok());
    outcome.and(folders.try_for_each(|(name, node)| applier.set_attributes(name, node)))
}

impl Applier<'_> {
    fn absolute(&self, name: &[u8]) -> PathBuf {
        self.contents.store.absolute(name)
    }

    fn at(
        &self,
        name: &[u8],
        operation: Operation<'_>,
        step: &'static str,
        mut act: impl FnMut(&Folder, &OsStr) -> io::Result<()>,
    ) -> Result<()> {
        let path = self.absolute(name);
        let (folder, name) = Folder::parent_of(&path).doing(step, &path)?;
        self.recording.record(&path, operation, || act(&folder, name)).doing(step, &path)
    }

    /// Whether something that is to go holds, in another spelling, a name that is to come back.
    fn has_taken_name(&self) -> bool {
        let returning = self.actions.iter().filter(|(_, action)| action.now.is_none());
        returning.map(|(name, _)| self.absolute(name)).any(|path| !aliases::is_stored(&path))
    }

    fn remove_folders(&self) -> Result<()> {
        let mut going =
            self.actions.iter().rev().filter(|it| it.1.has_folder() && !it.1.wants_folder());
        going.try_for_each(|(name, _)| {
            self.at(name, Operation::Replace, "remove", |folder, name| {
                Ok(fs::unlinkat(folder, name, AtFlags::REMOVEDIR)?)
            })
        })
    }

    /// Removes what is no folder, where nothing but a folder takes its place.
    fn remove_files(&self, spares_origins: bool) -> Result<()> {
        let origins =
            BTreeSet::from_iter(self.actions.values().filter_map(|action| action.origin.name()));
        for (name, action) in &self.actions {
            let goes = action.wanted.is_none() || action.wants_folder();
            let is_spared = spares_origins && origins.contains(name);
            if action.now.is_some() && !action.has_folder() && goes && !is_spared {
                let path = self.absolute(name);
                self.at(name, Operation::Replace, "remove", |folder, name| {
                    if require_unchanged(&path, action)? { folder.remove(name) } else { Ok(()) }
                })?;
            }
        }
        Ok(())
    }

    fn rename(&self, from: &[u8], to: &[u8], replaced: Option<&UndoAction>) -> Result<()> {
        let (from, path) = (self.absolute(from), self.absolute(to));
        self.at(to, Operation::Rename(&from), "restore", |folder, name| {
            let (source, old_name) = Folder::parent_of(&from)?;
            match replaced.map(|action| require_unchanged(&path, action)).transpose()? {
                Some(true) => Ok(fs::renameat(source, old_name, folder, name)?),
                _ => source.move_to(old_name, folder, name),
            }
        })
    }

    fn commit(&mut self) -> Result<()> {
        self.remove_files(false)?;
        // That frees their names, but must wait for what is moved out of them.
        if self.moves.is_empty() {
            self.remove_folders()?;
        }
        for (name, _) in self.actions.iter().filter(|(_, it)| it.wants_folder() && !it.has_folder())
        {
            self.at(name, Operation::Create, "make", |folder, name| {
                Ok(fs::mkdirat(folder, name, Mode::RWXU)?)
            })?;
        }
        self.moves.iter().try_for_each(|(from, to)| self.rename(from, to, None))?;
        if !self.moves.is_empty() {
            self.remove_folders()?;
        }
        let actions = self.actions.clone();
        for (name, action) in
            actions.iter().filter(|(_, action)| action.origin != Origin::Overwrite)
        {
            let Some(temporary) = self.prepared.get(name) else { continue };
            let replaced = Some(*action).filter(|it| it.now.is_some() && !it.has_folder());
            self.rename(temporary, name, replaced)?;
            self.prepared.remove(name);
        }
        let mut written = BTreeSet::new();
        for (name, action) in actions.iter().filter(|(_, action)| action.origin != Origin::Copy) {
            let Some(wanted) = &action.wanted else { continue };
            if action.origin == Origin::Overwrite && written.insert(wanted.stamp.identity()) {
                self.overwrite(name, action, wanted)?;
            }
            self.set_attributes(name, wanted)?;
        }
        Ok(())
    }

    fn overwrite(&self, name: &[u8], action: &UndoAction, wanted: &Node) -> Result<()> {
        let path = self.absolute(name);
        require_unchanged(&path, action).doing("restore", &path)?;
        self.set_attributes(name, &Node { mode: wanted.mode | 0o600, ..wanted.clone() })?;
        self.at(name, Operation::Open { truncates: true }, "restore", |_, _| {
            let copy =
                self.contents.open(name, wanted).map_err(|it| io::Error::other(it.describe()))?;
            let (file, _) = stockade_fs::open(&path, OFlags::WRONLY)?;
            // A link swapped in could lead to a file outside.
            if !stockade_fs::Stamp::of_opened(&path, &file)?.is_same_file(&wanted.stamp) {
                return Err(Errno::STALE.into());
            }
            file.set_len(0).and_then(|()| copy.copy_to(&file))
        })
    }

    fn set_attributes(&self, name: &[u8], node: &Node) -> Result<()> {
        let path = self.absolute(name);
        let now = Node::look(&path).doing("restore", &path)?;
        if now.as_ref().is_some_and(|now| now.looks_like(node) && now.owner == node.owner) {
            return Ok(());
        }
        self.at(name, Operation::Attributes, "restore", |folder, name| {
            // Its owner may have locked it.
            let file = open(folder, name).or_else(|error| {
                now.as_ref().filter(|it| it.is_file() && it.mode & 0o400 == 0).ok_or(error)?;
                folder.unlock_file(name).and_then(|()| open(folder, name))
            })?;
            set_attributes(&file, &path, node)
        })
    }
}

/// Tells whether it is still there. What changed since the plan may not be destroyed.
fn require_unchanged(path: &Path, action: &UndoAction) -> io::Result<bool> {
    match Node::look(path)?.zip(action.now.as_ref()) {
        Some((now, planned)) if now.stamp.version() != planned.stamp.version() => {
            Err(io::Error::other("it changed meanwhile"))
        }
        found => Ok(found.is_some()),
    }
}

fn open(folder: &Folder, name: &OsStr) -> io::Result<File> {
    let flags =
        OFlags::RDONLY | OFlags::NOFOLLOW | OFlags::NONBLOCK | OFlags::NOCTTY | OFlags::CLOEXEC;
    Ok(fs::openat(folder, name, flags, Mode::empty())?.into())
}

fn set_attributes(file: &File, path: &Path, node: &Node) -> io::Result<()> {
    let present = attributes_of(path);
    if present != node.attributes {
        // They can be changed only with write permission.
        fs::fchmod(file, Mode::RWXU)?;
        present.iter().try_for_each(|(name, _)| fs::fremovexattr(file, &name[..]))?;
        for (name, value) in &node.attributes {
            fs::fsetxattr(file, &name[..], value, XattrFlags::empty())?;
        }
    }
    let (user, group) = (Uid::from_raw(node.owner.0), Gid::from_raw(node.owner.1));
    // Under another owner, a set-id bit would lend that one's rights.
    let mask = if fs::fchown(file, Some(user), Some(group)).is_ok() { 0o7777 } else { 0o1777 };
    Ok(fs::fchmod(file, Mode::from_raw_mode((node.mode & mask) as _))?)
}
