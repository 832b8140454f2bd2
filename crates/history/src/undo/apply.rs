//! Carries an undo's steps out. Every path is opened without following a symlink, and every file is
//! replaced by a rename, so nothing is written through a link of either kind.

use std::collections::{BTreeMap, BTreeSet};
use std::ffi::OsStr;
use std::fs::File;
use std::io;
use std::os::fd::AsFd;
use std::path::{Path, PathBuf};

use rustix::fs::{self, AtFlags, Gid, Mode, OFlags, Uid};
use rustix::io::Errno;
use stockade_fs::{self as confined, Context, Folder, Result, Unlocked, as_path};

use super::steps::{Steps, TEMPORARY};
use crate::scan::stamp_of;
use crate::store::Store;
use crate::tree::{self, Content, Edit, Node};

struct Applier<'a> {
    workspace: &'a Path,
    store: &'a Store,
    /// The folders whose permissions are lifted meanwhile.
    unlocked: BTreeMap<&'a [u8], Option<Unlocked>>,
}

pub(super) fn apply(steps: &Steps, workspace: &Path, store: &Store) -> Result<()> {
    let mut applier = Applier { workspace, store, unlocked: BTreeMap::new() };
    let outcome = applier.run(steps);
    applier.unlocked.into_values().rev().for_each(drop);
    outcome
}

impl<'a> Applier<'a> {
    fn run(&mut self, steps: &'a Steps) -> Result<()> {
        let is_folder = |node: &Option<Node>| node.as_ref().is_some_and(Node::is_folder);
        let moving: BTreeSet<_> = steps.moved.values().collect();
        let edits = || steps.edits.iter();
        // Files go first, which makes room on a full disk.
        for edit in edits().filter(|it| it.before.is_some() && !is_folder(&it.before)) {
            if (edit.after.is_none() || is_folder(&edit.after)) && !moving.contains(&edit.path) {
                self.at(&edit.path, "remove", |folder, name| {
                    require_unchanged(folder, name, edit).and_then(|()| folder.remove(name))
                })?;
            }
        }
        let mut set_aside = BTreeMap::new();
        for edit in edits().filter(|it| is_folder(&it.after) && !is_folder(&it.before)) {
            self.at(&edit.path, "make", |folder, name| {
                // The file that has the folder's name may have to go into it.
                if moving.contains(&edit.path) {
                    let aside = PathBuf::from(format!("{TEMPORARY}{}", confined::unique()));
                    folder.move_to(name, folder, aside.as_ref())?;
                    set_aside.insert(&edit.path, aside);
                }
                Ok(fs::mkdirat(folder, name, Mode::RWXU)?)
            })?;
        }
        for (to, from) in &steps.moved {
            let old_name = set_aside.get(from).map_or(as_path(tree::split(from).1), |it| it);
            let source = self.parent(from);
            self.at(to, "move back", |folder, name| {
                source?.move_to(old_name.as_ref(), folder, name)
            })?;
        }
        for edit in edits().rev().filter(|it| is_folder(&it.before) && !is_folder(&it.after)) {
            self.at(&edit.path, "remove", |folder, name| {
                Ok(fs::unlinkat(folder, name, AtFlags::REMOVEDIR)?)
            })?;
        }
        for edit in edits() {
            let Some(node) = edit.after.as_ref().filter(|node| !node.is_folder()) else { continue };
            let (store, is_there) =
                (self.store, !is_folder(&edit.before) && !moving.contains(&edit.path));
            self.at(&edit.path, "restore", |folder, name| match node.unkept() {
                Some(_) => set_mode(folder, name, node),
                None => put(
                    store,
                    folder,
                    name,
                    node,
                    edit.before.as_ref().filter(|_| is_there).map(|_| edit),
                ),
            })?;
        }
        for edit in edits().rev() {
            let Some(node) = edit.after.as_ref().filter(|node| node.is_folder()) else { continue };
            self.unlock(&edit.path);
            // The folders below it are locked again while they can still be reached.
            let below = |path: &&[u8]| {
                path.strip_prefix(&*edit.path).is_some_and(|it| it.starts_with(b"/"))
            };
            let inner = self.unlocked.range::<[u8], _>((
                std::ops::Bound::Excluded(&*edit.path),
                std::ops::Bound::Unbounded,
            ));
            let inner: Vec<_> = inner
                .map(|it| *it.0)
                .take_while(|it| it.starts_with(&edit.path))
                .filter(below)
                .collect();
            inner.iter().rev().for_each(|path| drop(self.unlocked.remove(path)));
            self.at(&edit.path, "restore", |folder, name| set_mode(folder, name, node))?;
            self.unlocked.remove(&*edit.path).flatten().into_iter().for_each(Unlocked::leave_open);
        }
        Ok(())
    }

    fn at(
        &mut self,
        path: &'a [u8],
        step: &'static str,
        act: impl FnOnce(&Folder, &OsStr) -> io::Result<()>,
    ) -> Result<()> {
        let name = as_path(tree::split(path).1).as_os_str();
        self.parent(path).and_then(|folder| act(&folder, name)).doing(step, &self.absolute(path))
    }

    fn parent(&mut self, path: &'a [u8]) -> io::Result<Folder> {
        [&[][..]].into_iter().chain(tree::above(path)).for_each(|folder| self.unlock(folder));
        Folder::open(&self.absolute(tree::split(path).0))
    }

    fn unlock(&mut self, folder: &'a [u8]) {
        if !self.unlocked.contains_key(folder) {
            self.unlocked.insert(folder, Unlocked::new(&self.absolute(folder)));
        }
    }

    fn absolute(&self, path: &[u8]) -> PathBuf {
        self.workspace.join(as_path(path))
    }
}

/// What changed since the undo's own snapshot is not in the store, so it is not destroyed.
fn require_unchanged(folder: &Folder, name: &OsStr, edit: &Edit) -> io::Result<()> {
    let now = stamp_of(&fs::statat(folder, name, AtFlags::SYMLINK_NOFOLLOW)?).identity();
    match edit.before.as_ref().is_some_and(|node| node.stamp.identity() == now) {
        true => Ok(()),
        false => Err(io::Error::other("it changed during the undo; run `undo` again")),
    }
}

/// Makes `node` under a temporary name, and renames it to `name`, which is free unless `replaced`.
fn put(
    store: &Store,
    folder: &Folder,
    name: &OsStr,
    node: &Node,
    replaced: Option<&Edit>,
) -> io::Result<()> {
    // A command may have left something of that name, which is not this undo's to remove.
    let taken = name == TEMPORARY || folder.status(TEMPORARY.as_ref()).is_ok();
    let temporary =
        if taken { format!("{TEMPORARY}{}", confined::unique()) } else { TEMPORARY.into() };
    let temporary = OsStr::new(&temporary);
    let done = make(store, folder, temporary, node).and_then(|()| match replaced {
        None => folder.move_to(temporary, folder, name),
        Some(edit) => {
            require_unchanged(folder, name, edit)?;
            Ok(fs::renameat(folder, temporary, folder, name)?)
        }
    });
    done.inspect_err(|_| drop(folder.remove(temporary)))
}

fn make(store: &Store, folder: &Folder, name: &OsStr, node: &Node) -> io::Result<()> {
    match &node.content {
        Content::File(hash) => {
            let flags = OFlags::WRONLY | OFlags::CREATE | OFlags::EXCL | OFlags::CLOEXEC;
            let mut file = File::from(fs::openat(folder, name, flags, Mode::RUSR | Mode::WUSR)?);
            store.copy_blob(hash, &mut file)?;
            set_owner_and_mode(&file, node)
        }
        Content::Symlink(target) => {
            fs::symlinkat(&**target, folder, name)?;
            let (user, group) = (Uid::from_raw(node.owner.0), Gid::from_raw(node.owner.1));
            // Only root can give a file away.
            _ = fs::chownat(folder, name, Some(user), Some(group), AtFlags::SYMLINK_NOFOLLOW);
            Ok(())
        }
        #[cfg(target_os = "linux")]
        Content::Fifo => {
            fs::mknodat(folder, name, fs::FileType::Fifo, Mode::RUSR | Mode::WUSR, 0)?;
            set_mode(folder, name, node)
        }
        _ => Err(Errno::NOTSUP.into()),
    }
}

fn set_mode(folder: &Folder, name: &OsStr, node: &Node) -> io::Result<()> {
    let found = fs::statat(folder, name, AtFlags::SYMLINK_NOFOLLOW)?;
    if Mode::from_raw_mode(found.st_mode) == Mode::from_raw_mode(node.mode as _)
        && (found.st_uid, found.st_gid) == node.owner
    {
        return Ok(());
    }
    let flags =
        OFlags::RDONLY | OFlags::NOFOLLOW | OFlags::NONBLOCK | OFlags::NOCTTY | OFlags::CLOEXEC;
    let file = fs::openat(folder, name, flags, Mode::empty())?;
    // A link swapped in could lead to a file outside.
    if node.unkept().is_some() && stamp_of(&fs::fstat(&file)?).inode != node.stamp.inode {
        return Err(Errno::STALE.into());
    }
    set_owner_and_mode(file, node)
}

fn set_owner_and_mode(file: impl AsFd, node: &Node) -> io::Result<()> {
    let (user, group) = (Uid::from_raw(node.owner.0), Gid::from_raw(node.owner.1));
    // Under another owner, a set-id bit would lend that one's rights.
    let mask = if fs::fchown(&file, Some(user), Some(group)).is_ok() { 0o7777 } else { 0o1777 };
    Ok(fs::fchmod(&file, Mode::from_raw_mode((node.mode & mask) as _))?)
}
