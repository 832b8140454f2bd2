//! The first half of an undo, which unlocks folders and makes each file under a temporary name.

use std::collections::{BTreeMap, HashMap};
use std::ffi::OsStr;
use std::fs::File;
use std::io;
use std::time::{Duration, UNIX_EPOCH};

use rustix::fs::{self, AtFlags, Gid, Mode, OFlags, Uid};
use rustix::io::Errno;
use stockade_fs::{Context, Folder, Result, TEMPORARY, Unlocked};
use stockade_jail::Operation;

use super::{Applier, open, set_attributes};
use crate::node::{Node, NodeKind};
use crate::paths::{self, Name};
use crate::tool_folders::{is_built, is_program};
use crate::undo::links::Origin;
use crate::undo::plan::{RevertPlan, UndoAction, below};

impl Applier<'_> {
    /// A folder that was moved, with nothing in it changed, is moved back in one step.
    pub fn find_moves(&mut self) {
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

    /// Gives the owner permission to change each folder that an action is in, and to reach it.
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

    pub fn prepare(&mut self, plan: &RevertPlan) -> Result<()> {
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
                let own = (is_built(path) || is_program(&file)).then_some(node.stamp.modified);
                if let Some(time) = self.actions.get(path).and_then(|it| it.modified).or(own) {
                    file.set_modified(UNIX_EPOCH + Duration::from_nanos(time))?;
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
}
