//! Decides what each kind of call does to each class of path.

use std::io;
use std::os::unix::ffi::OsStrExt;
use std::os::unix::fs::MetadataExt;
use std::path::Path;
use std::time::Duration;

use rustix::fs::FileType;
use rustix::io::Errno;
use stockade_fs::{Content, TEMPORARY};
use stockade_jail::{Change, Opening, Source, Verdict, Write};

use super::source::read_source;
use super::{JudgeState, host_paths, index_and_refs, moves, read_only, refused};
use crate::caller;
use crate::protected::{After, Class, GitPart, HOOKS, MARKER_NAMES, POINTER, Protected};

/// Git holds the lock of a config file for well under a millisecond.
const STALE_LOCK: Duration = Duration::from_secs(1);

fn name(path: &Path) -> &[u8] {
    path.file_name().unwrap_or_default().as_bytes()
}

fn creates(change: &Change<'_>) -> bool {
    !matches!(
        change,
        Change::Open(Opening { new_mode: None, .. }) | Change::Remove { .. } | Change::Mode(_)
    )
}

/// Whether the call could turn the folder above its path into a git folder.
fn adds_marker(protected: &Protected, Write { path, change, .. }: &Write<'_>) -> bool {
    creates(change)
        && MARKER_NAMES.iter().any(|marker| name(path).eq_ignore_ascii_case(marker.as_bytes()))
        && path.parent().is_some_and(|folder| {
            protected.area.contains(folder) && !protected.is_git_folder(folder, After::default())
        })
}

fn class_of(protected: &Protected, write: &Write<'_>) -> Class {
    let is_thorough = !matches!(write.change, Change::Open(_) | Change::Folder | Change::Mode(_));
    protected.classify_after(write.path, After { is_thorough, ..After::default() })
}

/// The first look, which nearly every write passes.
pub(super) fn concerns(protected: &Protected, write: &Write<'_>) -> bool {
    let by_change = match &write.change {
        Change::Open(opening) => opening.is_linked && !protected.linked.is_empty(),
        Change::Link(source) | Change::Rename(source) | Change::Exchange(source) => {
            index_and_refs::new_object(write.path, source.path).is_some()
                || name(source.path).starts_with(TEMPORARY.as_bytes())
                || !matches!(
                    protected.classify(source.path),
                    Class::Free | Class::Git(_, GitPart::Other)
                )
                || moves::brings_unjudged(protected, source.path, write.path)
                || matches!(write.change, Change::Exchange(_))
                    && protected.area.contains(source.path)
        }
        // It may be the folder of a project whose protected files have been removed.
        Change::Remove { is_folder } => *is_folder && protected.has_removals,
        _ => false,
    };
    let by_path = match (class_of(protected, write), &write.change) {
        (class, _) if host_paths::is_path_list(protected, write.path, &class) => true,
        (Class::Git(_, GitPart::Other), Change::Open(_) | Change::Mode(_) | Change::Node) => false,
        (class, _) => class != Class::Free,
    };
    by_change
        || by_path
        || read_only::concerns(protected, write)
        || adds_marker(protected, write)
        || name(write.path).starts_with(TEMPORARY.as_bytes()) && protected.area.contains(write.path)
}

impl JudgeState {
    pub(super) fn judge(&mut self, write: &Write<'_>) -> io::Result<Verdict> {
        let Write { path, change, .. } = *write;
        let is_ours = |path: &Path| name(path).starts_with(TEMPORARY.as_bytes());
        if let Some(verdict) = self.judge_read_only(write)? {
            return Ok(verdict);
        }
        self.note_made();
        self.begin_judgement(!write.is_alone);
        if let Change::Link(source) | Change::Rename(source) | Change::Exchange(source) = &change {
            if is_ours(source.path) {
                return Err(refused());
            }
            self.note_authored(write, source)?;
        }
        if is_ours(path) && !matches!(change, Change::Remove { .. }) {
            return Err(refused());
        }
        let mut class = class_of(&self.protected, write);
        if adds_marker(&self.protected, write)
            && !matches!(class, Class::Git(_, GitPart::Ref) | Class::File(_))
        {
            if !write.is_alone {
                return Ok(Verdict::Alone);
            }
            class = self.adopt(write)?.unwrap_or(class);
        }
        if class == Class::DotGit && creates(&change) && stockade_fs::status(path).is_err() {
            if !write.is_alone {
                return Ok(Verdict::Alone);
            }
            self.add_work_tree(path, matches!(change, Change::Folder))?;
        }
        match change {
            Change::Open(opening) => self.open(write, class, opening),
            Change::Folder => self.make_folder(path, class),
            Change::Node => match class {
                Class::Free | Class::Ancestor(_) | Class::Git(_, GitPart::Other) => {
                    Ok(Verdict::Allow)
                }
                class => Err(self.refuse(path, &class)),
            },
            Change::Symlink(target) => {
                let link = Content { bytes: target.as_os_str().as_bytes().into(), mode: None };
                self.make_link(write, class, link)
            }
            Change::Link(source) => self.link(write, class, &source),
            Change::Rename(source) => self.rename(write, class, &source),
            Change::Exchange(source) => self.exchange(write, class, &source),
            Change::Remove { is_folder: true } => self.remove_folder(path, class),
            Change::Remove { .. } => self.remove(write, class),
            Change::Mode(mode) => self.change_mode(path, class, mode),
        }
    }

    /// Notes the denial, with the smallest grant that is sure to help, and gives the error.
    pub(super) fn refuse(&mut self, path: &Path, class: &Class) -> io::Error {
        match class {
            Class::File(item) => self.log.refuse(path, &item.rule, &item.path),
            Class::Ancestor(item) => self.log.refuse(path, &item.rule, path),
            Class::Git(folder, GitPart::Hook) => {
                self.log.refuse(path, HOOKS, &folder.join("hooks"))
            }
            Class::Git(_, part) => self.log.refuse(path, part.rule(), path),
            Class::DotGit | Class::Free => self.log.refuse(path, POINTER, path),
        }
    }

    fn open(&mut self, write: &Write<'_>, class: Class, opening: Opening) -> io::Result<Verdict> {
        let path = write.path;
        let is_same = |it: &&std::path::PathBuf| {
            *it != path && it.symlink_metadata().is_ok_and(|found| found.ino() == opening.inode)
        };
        let protected = self.protected.clone();
        if let Some(other) = protected.linked.iter().filter(|_| opening.is_linked).find(is_same) {
            return Err(self.refuse(other, &protected.classify(other)));
        }
        let exists = stockade_fs::status(path).is_ok();
        let is_taken =
            exists && !self.removals.has(path) && !self.staging.placeholders.contains(path);
        if opening.new_mode.is_some() && is_taken {
            return Err(Errno::EXIST.into());
        }
        let could_be_trusted = match &class {
            _ if host_paths::is_path_list(&protected, path, &class) => true,
            Class::Free | Class::Ancestor(_) | Class::Git(_, GitPart::Other) => {
                return Ok(Verdict::Allow);
            }
            Class::Git(_, GitPart::Lock) if exists && !self.locks.contains(path) => false,
            Class::Git(_, GitPart::Lock) => {
                self.locks.insert(path.into());
                return Ok(Verdict::Allow);
            }
            Class::Git(_, GitPart::RemoteFile | GitPart::Hooks) => false,
            Class::File(_) | Class::Git(_, GitPart::Hook) => {
                let is_hook = !matches!(&class, Class::File(it) if it.rule != HOOKS);
                is_hook && exists && !opening.appends
                    || caller::is_version_control(write.thread)
                    || caller::is_copier(write.thread) && self.has_original(path, &class)
            }
            Class::Git(..) | Class::DotGit => true,
        };
        match could_be_trusted {
            true => self.stage(path, opening).map(Verdict::Stage),
            false => Err(self.refuse(path, &class)),
        }
    }

    fn make_folder(&mut self, path: &Path, class: Class) -> io::Result<Verdict> {
        if self.removals.cancel_folder(path) {
            return Ok(Verdict::Done);
        }
        if Protected::is_linked(path) && stockade_fs::status(path).is_err() {
            self.removals.own_work_trees.insert(path.into());
        }
        match class {
            // With objects of its own, its refs would mean other commits than those reviewed.
            Class::Git(folder, _) if path.ends_with("objects") && Protected::is_linked(&folder) => {
                Err(self.log.refuse(path, POINTER, path))
            }
            _ => Ok(Verdict::Allow),
        }
    }

    fn make_link(&mut self, write: &Write<'_>, class: Class, link: Content) -> io::Result<Verdict> {
        let path = write.path;
        // `git init` makes this for a moment, to see whether it can.
        let is_probe = link.bytes == b"testing" && matches!(name(path), [b't', _, _, _, _, _, _]);
        match class {
            Class::Free => Ok(Verdict::Allow),
            Class::Git(_, GitPart::Other) if is_probe => Ok(Verdict::Allow),
            _ if stockade_fs::status(path).is_ok() && !self.removals.has(path) => {
                Err(Errno::EXIST.into())
            }
            _ if !write.is_alone => Ok(Verdict::Alone),
            class => self.install(path, &class, link, None).map(|()| Verdict::Done),
        }
    }

    /// Through a second name, a protected file could be written unjudged.
    fn link(
        &mut self,
        write: &Write<'_>,
        class: Class,
        source: &Source<'_>,
    ) -> io::Result<Verdict> {
        match self.protected.classify(source.path) {
            Class::Free | Class::Ancestor(_) | Class::Git(_, GitPart::Other) => {}
            held => return Err(self.refuse(source.path, &held)),
        }
        let kind = FileType::from_raw_mode(rustix::fs::fstat(source.file)?.st_mode);
        match class {
            _ if kind.is_symlink() => self.make_link(write, class, read_source(source, 0)?.0),
            Class::Free | Class::Ancestor(_) | Class::Git(_, GitPart::Other) => Ok(Verdict::Allow),
            _ if stockade_fs::status(write.path).is_ok() && !self.removals.has(write.path) => {
                Err(Errno::EXIST.into())
            }
            class => self.install_from(write.path, &class, source),
        }
    }

    pub(super) fn install_from(
        &mut self,
        path: &Path,
        class: &Class,
        source: &Source<'_>,
    ) -> io::Result<Verdict> {
        let (content, modified) = read_source(source, index_and_refs::MAX_BYTES + 1)
            .map_err(|_| self.refuse(path, class))?;
        self.install(path, class, content, Some(modified)).map(|()| Verdict::Done)
    }

    /// Whether `path` is a lock of the host's git, whose content that will rename into place.
    pub(super) fn is_anothers_lock(&self, path: &Path, class: &Class) -> bool {
        let is_fresh = |found: std::fs::Metadata| {
            found.modified().is_ok_and(|it| it.elapsed().is_ok_and(|age| age < STALE_LOCK))
        };
        matches!(class, Class::Git(_, GitPart::Lock))
            && !self.locks.contains(path)
            && name(path).starts_with(b"config")
            && path.symlink_metadata().is_ok_and(is_fresh)
    }

    /// Making a file unreadable switches it off, and making a hook executable switches that on.
    fn change_mode(&mut self, path: &Path, class: Class, mode: Option<u32>) -> io::Result<Verdict> {
        let Ok(status) = stockade_fs::status(path) else { return Ok(Verdict::Allow) };
        let is_folder = status.kind == stockade_fs::FileKind::Folder;
        let kept = match &class {
            Class::File(_) | Class::Git(_, GitPart::Hooks | GitPart::Hook) if is_folder => 0o500,
            Class::File(item) if item.rule != HOOKS => 0o400,
            Class::File(_) | Class::Git(_, GitPart::Hook) => 0o500,
            _ => return Ok(Verdict::Allow),
        };
        let is_harmless = match mode {
            Some(mode) if is_folder => status.mode & !mode & kept == 0,
            Some(mode) => (status.mode ^ mode) & kept == 0,
            None => is_folder,
        };
        if is_harmless { Ok(Verdict::Allow) } else { Err(self.refuse(path, &class)) }
    }
}
