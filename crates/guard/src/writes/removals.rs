//! Removing a file of settings takes its restrictions away.
//!
//! But git removes each file that it is about to write again, and a project may go as a whole. So
//! such a removal is only noted, and the file stays until what follows shows which was meant.

use std::collections::{BTreeMap, BTreeSet};
use std::io;
use std::path::{Path, PathBuf};
use std::sync::Arc;

use rustix::fs::AtFlags;
use rustix::io::Errno;
use stockade_fs::{FileKind, Folder, Identity, Stamp};
use stockade_jail::{Operation, Verdict, Write};

use super::{JudgeState, VerdictLog};
use crate::caller;
use crate::git::{Repository, Tracking, linked_pointer, work_tree_of};
use crate::protected::{Class, GitPart, HOOKS, Protected, ProtectedPath};

#[derive(Default)]
pub(super) struct Removals {
    files: BTreeMap<PathBuf, (ProtectedPath, Option<Stamp>)>,
    /// The folders that hold nothing else, and that the command believes it has removed too.
    folders: BTreeSet<PathBuf>,
    /// The files that this command has checked out.
    pub installed: BTreeSet<Identity>,
    /// Those of them that took the place of no other, so that nothing is lost with them.
    pub added: BTreeSet<Identity>,
    /// The git folders of the work trees that this command has added, wherever those lie.
    pub own_work_trees: BTreeSet<PathBuf>,
}

impl Removals {
    pub fn has(&self, path: &Path) -> bool {
        self.files.contains_key(path)
    }

    /// Something is at `path` again, and so are the folders above it.
    pub fn cancel(&mut self, path: &Path) {
        self.files.remove(path);
        self.folders.retain(|folder| !path.starts_with(folder));
    }

    pub fn cancel_folder(&mut self, path: &Path) -> bool {
        self.folders.remove(path)
    }

    /// Removes a file for good, unless the host has changed it, and the folders that that empties.
    fn carry_out(&mut self, path: &Path, log: &VerdictLog) {
        let unlink = |path: &Path, flags| {
            let (folder, name) = Folder::parent_of(path)?;
            log.record(path, Operation::Replace, || Ok(rustix::fs::unlinkat(&folder, name, flags)?))
        };
        if self.files.remove(path).is_some_and(|(_, noted)| noted == Stamp::at(path)) {
            drop(unlink(path, AtFlags::empty()));
        }
        for folder in path.ancestors().skip(1) {
            if !self.folders.contains(folder) || unlink(folder, AtFlags::REMOVEDIR).is_err() {
                break;
            }
            self.folders.remove(folder);
        }
    }
}

impl JudgeState {
    pub(super) fn remove(&mut self, write: &Write<'_>, class: Class) -> io::Result<Verdict> {
        let path = write.path;
        if self.removals.has(path) {
            return Err(Errno::NOENT.into());
        }
        let item = match &class {
            Class::File(item) => item.clone(),
            Class::Ancestor(item) if path.is_symlink() => item.clone(),
            Class::Git(folder, GitPart::Hook) if !self.protected.is_commands(folder) => {
                ProtectedPath::new(folder.join("hooks"), HOOKS, folder)
            }
            _ => return self.release(path, &class).map(|()| Verdict::Allow),
        };
        let identity = stockade_fs::identity(path)?;
        if self.removals.added.remove(&identity) {
            return Ok(Verdict::Allow);
        }
        let is_tracked = || {
            self.protected.tracked.contains(&identity)
                || self.removals.installed.contains(&identity)
                || Tracking::new(work_tree_of(path).into_iter().collect()).lists(path)
        };
        let can_go_whole =
            || item.owner.parent().is_some_and(|above| self.protected.area.contains(above));
        if !(item.rule == HOOKS
            || is_tracked() && (can_go_whole() || caller::is_version_control(write.thread)))
        {
            return Err(self.refuse(path, &class));
        }
        self.removals.files.insert(path.into(), (item, Stamp::at(path)));
        if !self.protected.has_removals {
            Arc::make_mut(&mut self.protected).has_removals = true;
        }
        Ok(Verdict::Done)
    }

    /// Checks that a name which is no protected file's may go.
    pub(super) fn release(&mut self, path: &Path, class: &Class) -> io::Result<()> {
        let own = Repository::of(&self.protected.work_tree);
        let is_kept = match class {
            Class::Git(_, GitPart::Lock) => self.is_anothers_lock(path, class),
            Class::Git(folder, _) if self.protected.is_commands(folder) => false,
            Class::Git(folder, _) if self.removals.own_work_trees.contains(folder) => false,
            Class::Git(folder, part) if Protected::is_linked(folder) => {
                let is_own = own.is_some_and(|own| own.git_folder == *folder);
                // What git is in the middle of belongs to that work tree too, but for its locks.
                match linked_pointer(folder).filter(|it| !self.protected.area.contains(it)) {
                    Some(pointer)
                        if self.protected.git_folders.contains(folder) || pointer.exists() =>
                    {
                        let tree = pointer.with_file_name("").components().collect::<PathBuf>();
                        return Err(self.log.refuse(path, "the state of another work tree", &tree));
                    }
                    _ => is_own && matches!(part, GitPart::CommonFolder | GitPart::Config),
                }
            }
            Class::Git(
                _,
                GitPart::Config | GitPart::CommonFolder | GitPart::Hooks | GitPart::Hook,
            ) => true,
            Class::DotGit => path.parent() == Some(&self.protected.work_tree),
            Class::File(_) => true,
            _ => false,
        };
        if is_kept {
            return Err(self.refuse(path, class));
        }
        self.locks.remove(path);
        Ok(())
    }

    pub(super) fn remove_folder(&mut self, path: &Path, class: Class) -> io::Result<Verdict> {
        let Removals { files, folders, .. } = &self.removals;
        if folders.contains(path) {
            return Err(Errno::NOENT.into());
        }
        let inside = || files.range(path.to_owned()..).take_while(|(it, _)| it.starts_with(path));
        let is_gone =
            |(name, kind): (_, FileKind)| match (path.join::<std::ffi::OsString>(name), kind) {
                (entry, FileKind::Folder) => folders.contains(&entry),
                (entry, _) => files.contains_key(&entry),
            };
        if inside().next().is_none() || !stockade_fs::list(path)?.into_iter().all(is_gone) {
            let is_linked = matches!(&class, Class::Git(folder, _) if Protected::is_linked(folder));
            let released = if is_linked { self.release(path, &class) } else { Ok(()) };
            return released.map(|()| Verdict::Allow);
        }
        let whole = inside().filter(|(_, (item, _))| item.owner.starts_with(path));
        let whole = Vec::from_iter(whole.map(|(file, _)| file.clone()));
        // The broker removes a granted folder itself.
        let is_inner = path.parent().is_some_and(|above| self.protected.area.contains(above));
        self.removals.folders.extend(is_inner.then(|| path.into()));
        whole.iter().for_each(|file| self.removals.carry_out(file, &self.log));
        Ok(Verdict::Done)
    }

    /// Removes the files that git has left out of a checkout.
    pub(super) fn finish_checkouts(&mut self) {
        for (path, (item, _)) in self.removals.files.clone() {
            if self.is_checked_out_without(&path, &item) {
                self.removals.carry_out(&path, &self.log);
            }
        }
    }

    /// The removals that nothing has explained were refused.
    pub(super) fn report_removals(&mut self) {
        for (path, (item, noted)) in std::mem::take(&mut self.removals.files) {
            if Stamp::at(&path) == noted {
                let rule = format!("{}: the command removed it, and it is still there", item.rule);
                self.log.refuse(&path, &rule, &item.path);
            }
        }
    }
}
