//! Carries an undo's actions out. Every file that comes back is first made under a temporary name, so
//! that a full disk or a damaged copy stops the undo before it has changed anything.
//!
//! No path is opened through a symlink.

use std::collections::{BTreeMap, BTreeSet, HashMap};
use std::ffi::OsStr;
use std::fs::File;
use std::io;
use std::os::unix::fs::FileExt;
use std::path::{Path, PathBuf};
use std::time::{Duration, UNIX_EPOCH};

use rustix::fs::{self, AtFlags, Gid, Mode, OFlags, Uid, XattrFlags};
use rustix::io::Errno;
use stockade_fs::{Context, Folder, Result, TEMPORARY, Unlocked};
use stockade_jail::Operation;

use super::links::Origin;
use super::plan::{RevertPlan, UndoAction, below};
use crate::Recording;
use crate::contents::Contents;
use crate::node::{Node, NodeKind, attributes_of};
use crate::paths::{self, Name};
use crate::tool_folders::is_built;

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

pub(super) fn apply(plan: &RevertPlan, contents: &Contents, recording: &Recording) -> Result<()> {
    let actions = plan.actions.iter().map(|(name, action)| (name.clone(), action)).collect();
    let (moves, prepared, unlocked) = Default::default();
    let mut applier = Applier { contents, recording, actions, moves, prepared, unlocked };
    applier.find_moves();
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

    /// A folder that was moved, with nothing in it changed, is moved back in one step.
    fn find_moves(&mut self) {
        let left = self.actions.iter().filter(|(_, it)| it.has_folder() && it.wanted.is_none());
        let left = HashMap::<_, _>::from_iter(
            left.filter_map(|(name, it)| Some((it.now.as_ref()?.stamp.inode, name.clone()))),
        );
        let returning =
            self.actions.iter().filter(|(_, action)| action.wants_folder() && action.now.is_none());
        let pairs = returning.filter_map(|(to, it)| {
            Some((left.get(&it.wanted.as_ref()?.stamp.inode)?.clone(), to.clone()))
        });
        for (from, to) in Vec::from_iter(pairs) {
            let tree = |top: &Name| {
                Vec::from_iter(
                    self.actions.get_key_value(top).into_iter().chain(below(&self.actions, top)),
                )
            };
            let (now, wanted) = (tree(&from), tree(&to));
            let is_moved =
                |((at, gone), (name, action)): (&(&Name, &&UndoAction), &(&Name, &&UndoAction))| {
                    let is_same = gone.now.as_ref().zip(action.wanted.as_ref()).is_some_and(
                        |(now, wanted)| {
                            now.looks_like(wanted)
                                && (!wanted.is_file() || action.origin.name() == Some(*at))
                        },
                    );
                    is_same && at[from.len()..] == name[to.len()..]
                };
            if !now.is_empty() && now.len() == wanted.len() && now.iter().zip(&wanted).all(is_moved)
            {
                let names = Vec::from_iter(now.iter().chain(&wanted).map(|it| it.0.clone()));
                names.iter().for_each(|name| _ = self.actions.remove(name));
                self.moves.push((from, to));
            }
        }
    }

    /// Gives the owner leave to change each folder that an action is in, and to reach it.
    fn unlock(&mut self) -> Result<()> {
        let (mut needed, moved) =
            (BTreeMap::new(), self.moves.iter().flat_map(|(from, to)| [from, to]));
        needed.extend(self.moves.iter().map(|(from, _)| (&from[..], 0o700)));
        needed.extend(
            self.actions.iter().filter(|it| it.1.has_folder()).map(|it| (&it.0[..], 0o700)),
        );
        for name in self.actions.keys().chain(moved) {
            let top = (!paths::is_outside(name) && name != b".").then_some(&b"."[..]);
            let folders = paths::above(name).rev().chain(top);
            for (folder, bits) in folders.zip([0o700].into_iter().chain(std::iter::repeat(0o100))) {
                let known = needed.entry(folder).or_insert(0);
                if std::mem::replace(known, *known | bits) != 0 && bits == 0o100 {
                    break;
                }
            }
        }
        let top = needed.remove_entry(&b"."[..]);
        for (name, bits) in top.into_iter().chain(needed) {
            let path = self.absolute(name);
            let Ok(Some(node)) = Node::look(&path) else { continue };
            if node.is_folder() && node.mode & bits != bits {
                let unlock = || {
                    if let Some(folder) = Unlocked::new(&path) {
                        folder.leave_open();
                    }
                    Ok(())
                };
                self.recording
                    .record(&path, Operation::Attributes, unlock)
                    .doing("unlock", &path)?;
                self.unlocked.insert(name.into(), node.clone());
            }
            if node.is_folder() && bits == 0o700 {
                let folder = Folder::open(&path).doing("open", &path)?;
                fs::accessat(folder, ".", fs::Access::WRITE_OK, AtFlags::empty())
                    .doing("write to", &path)?;
            }
        }
        for (from, to) in &self.moves {
            if let Some(node) = self.unlocked.get(from).cloned() {
                self.unlocked.insert(to.clone(), node);
            }
        }
        Ok(())
    }

    fn prepare(&mut self, plan: &RevertPlan) -> Result<()> {
        self.unlock()?;
        let exists = |name: &&Name| self.actions.get(*name).is_some_and(|it| it.now.is_some());
        for name in plan.conflicts.iter().filter(exists) {
            self.recording.preserve(name).doing("keep a copy of", &self.absolute(name))?;
        }
        let (unique, mut firsts, mut has_made_room) =
            (stockade_fs::unique(), HashMap::new(), false);
        for (number, (name, action)) in self.actions.clone().into_iter().enumerate() {
            let wanted = action.wanted.as_ref().filter(|_| action.origin != Origin::Same);
            let Some(wanted) = wanted.filter(|it| !it.is_folder()) else { continue };
            let stays = |folder: &&[u8]| {
                let is_moved = self.moves.iter().any(|(from, to)| {
                    paths::is_within(folder, from) || paths::is_within(folder, to)
                });
                let action = self.actions.get(*folder);
                !is_moved && action.is_none_or(|it| it.has_folder() && it.wants_folder())
            };
            let top = if paths::is_outside(&name) { &b""[..] } else { b"." };
            let holder = paths::above(&name).rev().find(stays).unwrap_or(top);
            let temporary =
                paths::join(holder, format!("{TEMPORARY}undo-{unique}-{number}").as_bytes());
            let is_shared = wanted.links > 1 && wanted.is_file() && action.origin == Origin::Copy;
            let first = is_shared.then(|| firsts.get(&wanted.stamp.identity())).flatten();
            let linked = action.origin.name().or(first).map(|from| self.link(from, &temporary));
            if !matches!(linked, Some(Ok(()))) {
                match self.make(&name, wanted, &temporary) {
                    // What the runs made may be what fills the disk.
                    Err(error) if error.is_disk_full() && !has_made_room => {
                        has_made_room = true;
                        self.remove_files(true)?;
                        self.make(&name, wanted, &temporary)?;
                    }
                    made => made?,
                }
                firsts.extend(is_shared.then(|| (wanted.stamp.identity(), temporary.clone())));
            }
            self.prepared.insert(name, temporary);
        }
        Ok(())
    }

    fn link(&self, from: &[u8], temporary: &[u8]) -> Result<()> {
        let from = self.absolute(from);
        self.at(temporary, Operation::Link(&from), "link", |folder, name| {
            let (source, old_name) = Folder::parent_of(&from)?;
            Ok(fs::linkat(source, old_name, folder, name, AtFlags::empty())?)
        })
    }

    fn make(&self, path: &[u8], node: &Node, temporary: &[u8]) -> Result<()> {
        let absolute = self.absolute(temporary);
        let fill = |folder: &Folder, name: &OsStr| match &node.kind {
            NodeKind::File(content) => {
                let copy =
                    self.contents.open(path, node).map_err(|it| io::Error::other(it.describe()))?;
                if content.digest.is_some_and(|digest| copy.digest().ok() != Some(digest)) {
                    return Err(io::Error::other("its stored copy is damaged"));
                }
                let flags = OFlags::RDWR | OFlags::CREATE | OFlags::EXCL | OFlags::CLOEXEC;
                let file = File::from(fs::openat(folder, name, flags, Mode::RUSR | Mode::WUSR)?);
                copy.copy_to(&file)?;
                // A source gets the present time, so that a build notices. What a build made keeps
                // its own, or it would pass for fresh.
                let mut start = [0; 4];
                if is_built(path)
                    || file.read_exact_at(&mut start, 0).is_ok() && start == *b"\x7fELF"
                {
                    file.set_modified(UNIX_EPOCH + Duration::from_nanos(node.stamp.modified))?;
                }
                set_attributes(&file, &absolute, node)
            }
            NodeKind::Symlink(target) => {
                fs::symlinkat(&**target, folder, name)?;
                let (user, group) = (Uid::from_raw(node.owner.0), Gid::from_raw(node.owner.1));
                // Only root can give a file away.
                _ = fs::chownat(folder, name, Some(user), Some(group), AtFlags::SYMLINK_NOFOLLOW);
                Ok(())
            }
            NodeKind::Fifo => {
                folder.make_fifo(name)?;
                set_attributes(&open(folder, name)?, &absolute, node)
            }
            _ => Err(Errno::NOTSUP.into()),
        };
        let made = self.at(temporary, Operation::Create, "restore", |folder, name| {
            fill(folder, name).inspect_err(|_| drop(folder.remove(name)))
        });
        made.map_err(|error| match error {
            stockade_fs::Error::Io { step, source, .. } => {
                stockade_fs::Error::Io { step, path: self.absolute(path), source }
            }
            other => other,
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
        for (name, _) in self.actions.iter().filter(|(_, it)| it.wants_folder() && !it.has_folder())
        {
            self.at(name, Operation::Create, "make", |folder, name| {
                Ok(fs::mkdirat(folder, name, Mode::RWXU)?)
            })?;
        }
        self.moves.iter().try_for_each(|(from, to)| self.rename(from, to, None))?;
        for (name, _) in
            self.actions.iter().rev().filter(|(_, it)| it.has_folder() && !it.wants_folder())
        {
            self.at(name, Operation::Replace, "remove", |folder, name| {
                Ok(fs::unlinkat(folder, name, AtFlags::REMOVEDIR)?)
            })?;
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
            if !stockade_fs::Stamp::of(&file.metadata()?).is_same_file(&wanted.stamp) {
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
            Err(io::Error::other("it changed during the undo"))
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
        // They can be changed only with leave to write.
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
