//! Puts content at a protected path, if it may be there.

use std::io;
use std::path::{Path, PathBuf};
use std::sync::Arc;

use rustix::fs::Timespec;
use stockade_fs::{Content, FileKind, as_path, resolve};

use super::merges::is_conflicted;
use super::{JudgeState, host_paths, refused};
use crate::git::store::{HashKind, Oid};
use crate::protected::{Class, Found, GitPart, HOOKS, ProtectedPath, git_files};

/// What `jj git init` writes to name the git folder of its own repository.
const JJ_TARGETS: [&[u8]; 2] = [b"git", b"../../../.git"];

/// Stands for this content at this path.
fn fingerprint(path: &Path, content: &Content) -> Oid {
    let mode = super::trust::mode_of(content).to_be_bytes();
    HashKind::Sha256.digest(&[stockade_fs::as_bytes(path), b"\0", &mode].concat(), &content.bytes)
}

impl JudgeState {
    /// What is at `path`, unless it is a file that the command may not read.
    pub(super) fn read(&self, path: &Path) -> io::Result<Content> {
        match stockade_fs::status(path)? {
            status if self.hidden.contains(&status.identity) => Err(refused()),
            _ => Content::read(path),
        }
    }

    /// An error of permission comes with a denial.
    pub(super) fn install(
        &mut self,
        path: &Path,
        class: &Class,
        content: Content,
        modified: Option<Timespec>,
    ) -> io::Result<()> {
        let present = match self.read(path) {
            Ok(present) => Some(present),
            Err(error) if stockade_fs::is_absent(&error) => None,
            // An index can be larger than any file that is compared.
            Err(_) if matches!(class, Class::Git(_, GitPart::Index)) => None,
            Err(_) if path.is_dir() => return Err(rustix::io::Errno::ISDIR.into()),
            Err(_) => return Err(self.refuse(path, class)),
        };
        let content =
            host_paths::respelled(&self.protected, (path, class), content, present.as_ref());
        let is_same =
            |it: &Content| it.bytes == content.bytes && it.is_symlink() == content.is_symlink();
        let is_unchanged = present.as_ref().is_some_and(is_same);
        let admitted = match class {
            Class::Git(_, GitPart::Index) => {
                self.admit_part(path, class, content, present.as_ref())?
            }
            _ if present.as_ref().is_some_and(|it| it.same_as(&content)) => None,
            Class::File(item) | Class::Ancestor(item) if self.admits(path, item, &content) => {
                Some(content)
            }
            Class::File(item) if is_conflicted(&content) && !is_unchanged => {
                let conflict = self.conflict_like(path, item, &content);
                Some(conflict.ok_or_else(|| self.refuse(path, class))?)
            }
            // A hook that is written again gets its mode a moment later.
            Class::File(_) | Class::Git(_, GitPart::Hook) if is_unchanged => None,
            Class::File(_) | Class::Ancestor(_) | Class::Free => {
                return Err(self.refuse(path, class));
            }
            Class::Git(..) | Class::DotGit => {
                self.admit_part(path, class, content, present.as_ref())?
            }
        };
        if let Some(content) = admitted {
            self.log.put_with(path, || content.put_dated(path, modified))?;
            if matches!(class, Class::File(_) | Class::Ancestor(_)) {
                let identity = stockade_fs::identity(path).ok();
                self.removals.installed.extend(identity);
                self.removals.added.extend(identity.filter(|_| present.is_none()));
                self.displaced.extend(present.map(|it| fingerprint(path, &it)));
            }
        }
        self.removals.cancel(path);
        if matches!(class, Class::Git(_, GitPart::Index | GitPart::Ref)) {
            self.finish_checkouts();
        }
        Ok(())
    }

    fn admits(&mut self, path: &Path, item: &ProtectedPath, content: &Content) -> bool {
        let is_standard = match &*item.rule {
            HOOKS => git_files::is_lfs_hook(&self.protected, path, content),
            _ => {
                path.ends_with(".jj/repo/store/git_target") && JJ_TARGETS.contains(&&*content.bytes)
            }
        };
        let is_copy = |this: &Self| {
            let original = this.original(path, item).and_then(|it| this.read(&it).ok());
            original.is_some_and(|original| original.same_as(content))
        };
        // As when pre-commit sets the user's unstaged edits aside.
        let was_there = self.displaced.contains(&fingerprint(path, content));
        (is_standard || was_there || self.trusts(path, item, content) || is_copy(self))
            && (!content.is_symlink() || self.protect_target(path, item, content))
    }

    /// The workspace's own file, where `path` is its like in a copy of the project.
    fn original(&self, path: &Path, item: &ProtectedPath) -> Option<PathBuf> {
        let (tree, rest) = (&self.protected.work_tree, path.strip_prefix(&item.owner).ok()?);
        let original = tree.join(rest);
        let is_judged = matches!(self.protected.classify(&original), Class::File(_));
        (item.owner != *tree && is_judged && item.rule != HOOKS).then_some(original)
    }

    /// Whether a copy of a trusted file could be meant.
    pub(super) fn has_original(&self, path: &Path, class: &Class) -> bool {
        match class {
            Class::File(item) => self.original(path, item).is_some_and(|it| it.exists()),
            _ => true,
        }
    }

    /// What a protected symlink leads to is protected too. Tells whether all that is there is trusted.
    pub(super) fn protect_target(
        &mut self,
        link: &Path,
        item: &ProtectedPath,
        text: &Content,
    ) -> bool {
        let (mut steps, mut files, area) = (Vec::new(), Vec::new(), self.protected.area.clone());
        let target = link.with_file_name("").join(as_path(&text.bytes));
        if item.owner.starts_with(resolve(&target).end) && item.path != link {
            return false;
        }
        crate::protected::walk(vec![item.at(target)], &area, |found| match found {
            Found::Route(_, route) => steps.extend(route.links.iter().chain([&route.end]).cloned()),
            Found::Entry(_, FileKind::Folder) => {}
            Found::Entry(entry, _) => files.push(entry.path.clone()),
        });
        for path in files.iter().filter(|path| area.contains(path)) {
            if self.protected.classify(path) != Class::Free {
                continue;
            }
            let content = self.read(path).ok().filter(|it| self.trusts(path, item, it));
            // The command may have it open.
            if content.is_none_or(|content| self.log.put(&content, path).is_err()) {
                return false;
            }
        }
        let protected = Arc::make_mut(&mut self.protected);
        protected.pointers.insert(link.into());
        for step in steps.into_iter().filter(|step| area.contains(step)) {
            if protected.classify(&step) == Class::Free {
                protected.add_named(item.at(step));
            }
        }
        true
    }
}
