//! What the command may do with a file, by the policy's rule for its real path.

use std::ffi::OsStr;
use std::os::unix::ffi::OsStrExt;
use std::path::Path;
use std::sync::Arc;

use rustix::fs::FileType;
use rustix::io::{Errno, Result};
use stockade_policy::files::{Effect, system};
use stockade_policy::within;

use super::caller::Caller;
use super::walk::{Entry, Named, Object, is_in_proc, process_of};
use super::{Broker, errno};
use crate::linux::basic::home::{INTACT, is_shared};
use crate::linux::basic::ledger::{Identity, status};
use crate::linux::plan::REVEALING;
use crate::{Call, Purpose};

/// Folders outside the grants whose names tell nothing of the user's.
const LISTED: &[&str] = &["/", "/dev", "/dev/pts"];

#[derive(Clone, PartialEq, Eq)]
pub enum Reach {
    Write,
    Read,
    /// It can be read and written, and its name and attributes can't be changed.
    Use,
    /// The host's part of a package cache.
    Cache,
    /// A name directly in a temporary folder, which the command may take if it is free.
    Unclaimed,
    StandIn(Arc<[u8]>),
    /// A file that has a private copy.
    Copy,
    Hidden,
    Absent,
}

impl Broker {
    pub(super) fn reach(&self, path: &Path) -> Reach {
        if self.own.iter().any(|own| within(path, own)) {
            return Reach::Write;
        }
        let rule = self.files.rule_for(path);
        let rule = rule.filter(|(at, _)| system::is_virtual(at) || !system::is_virtual(path));
        let Some((at, rule)) = rule else { return self.reach_unruled(path) };
        let is_shown = || at.parent().is_some_and(|folder| self.files.shows_host(folder));
        match &rule.effect {
            Effect::Write => Reach::Write,
            Effect::Read | Effect::Socket => Reach::Read,
            Effect::Protected if is_shown() => Reach::Read,
            Effect::Device => Reach::Use,
            Effect::Layered if rule.kind.is_some() => Reach::Cache,
            Effect::Generated(text) if at == path => Reach::StandIn(text.clone()),
            Effect::PrivateCopy(_) if at == path && is_shown() => Reach::Copy,
            Effect::Secret | Effect::Denied if is_shown() => Reach::Hidden,
            Effect::Temporary if is_shared(at) => {
                match path.ancestors().find(|top| top.parent() == Some(at)) {
                    Some(top) if self.yard.ledger.has_temporary(top) => Reach::Write,
                    // Git and others obey such a name in any folder above their own.
                    Some(top) if top == path && !is_dotted(top) => Reach::Unclaimed,
                    _ => Reach::Absent,
                }
            }
            _ => Reach::Absent,
        }
    }

    /// Whether the command would have this symlink under full isolation.
    pub(super) fn shows_link(&self, link: &Path) -> bool {
        system::is_virtual(link)
            || self.files.links.contains_key(link)
            || matches!(
                self.reach(link),
                Reach::Write | Reach::Read | Reach::Cache | Reach::StandIn(_)
            )
    }

    /// Whether this is a temporary folder of the host's, in which names are claimed.
    pub(super) fn is_shared_folder(&self, path: &Path) -> bool {
        is_shared(path) && self.files.effect_at(path) == Some(&Effect::Temporary)
    }

    fn reach_unruled(&self, path: &Path) -> Reach {
        let is_among = |list: &[&str]| list.iter().any(|it| path.as_os_str() == *it);
        if !within(path, Path::new("/proc")) {
            let is_device = is_among(system::DEVICES) || is_among(&["/dev/ptmx", "/dev/pts/ptmx"]);
            return match (is_device, is_among(LISTED)) {
                (true, _) => Reach::Use,
                (_, true) => Reach::Read,
                _ => Reach::Absent,
            };
        }
        match process_of(path) {
            _ if !self.has_proc => Reach::Absent,
            Some(pid) if !self.is_inside(pid) => Reach::Absent,
            // These are about the host's network, and about the whole session's scheduling.
            Some(_) if path.iter().any(|part| part == "net" || part == "autogroup") => {
                Reach::Hidden
            }
            Some(_) => Reach::Use,
            None if is_among(REVEALING) => Reach::Hidden,
            None => Reach::Read,
        }
    }

    /// The same for a file that is there, which may be known by more than its path.
    pub(super) fn reach_of(&self, object: &Object) -> Result<Reach> {
        let (bytes, status) = (object.path.as_os_str().as_bytes(), &object.status);
        if self.hidden.contains(&object.identity()) {
            return Ok(Reach::Hidden);
        }
        if !bytes.starts_with(b"/") || bytes.starts_with(b"/memfd:") && status.stx_nlink == 0 {
            return Ok(Reach::Write);
        }
        let reach = self.reach(&object.path);
        // A descriptor outlasts its file's name, which the kernel then marks.
        if let Some(former) = bytes.strip_suffix(b" (deleted)")
            && self.reach(Path::new(OsStr::from_bytes(former))) != reach
        {
            return Ok(Reach::Hidden);
        }
        // Only file systems with no disk can be a second `/proc`.
        let is_astray = status.stx_dev_major == 0
            && !within(&object.path, Path::new("/proc"))
            && is_in_proc(&object.fd)?;
        Ok(match object.kind() {
            _ if is_astray => Reach::Hidden,
            FileType::CharacterDevice if self.is_own_terminal(object) => Reach::Use,
            FileType::CharacterDevice | FileType::BlockDevice => match reach {
                Reach::Use | Reach::Absent => reach,
                _ => Reach::Hidden,
            },
            _ => reach,
        })
    }

    /// A pseudo-terminal's number passes to another once it is closed, which unlinks it.
    fn is_own_terminal(&self, object: &Object) -> bool {
        let mut held = self.terminals.iter().filter_map(|fd| status(fd, "".as_ref()).ok());
        held.any(|held| held.stx_nlink > 0 && Identity::of(&held) == object.identity())
    }

    /// The error that full isolation would give, and a word to the observer.
    pub(super) fn refuse(&mut self, path: &Path, reach: &Reach, purpose: Purpose) -> Errno {
        self.observe(path, purpose);
        match (reach, purpose) {
            (Reach::Hidden, Purpose::Remove) if self.is_pinned(path) => Errno::BUSY,
            (Reach::Hidden, Purpose::Create) if self.is_pinned(path) => Errno::ROFS,
            (Reach::Hidden, _) => Errno::ACCESS,
            (_, Purpose::Look | Purpose::Read) if self.files.has_rules_under(path) => Errno::ACCESS,
            (_, Purpose::Look | Purpose::Read) | (Reach::Unclaimed, _) => Errno::NOENT,
            (Reach::Absent, _) if path.parent().is_some_and(|it| self.is_unseen(it)) => {
                Errno::NOENT
            }
            (_, Purpose::Remove) if self.files.rule_for(path).is_some_and(|(at, _)| at == path) => {
                Errno::BUSY
            }
            _ => Errno::ROFS,
        }
    }

    fn is_unseen(&self, folder: &Path) -> bool {
        self.reach(folder) != Reach::Read && !self.files.has_rules_under(folder)
    }

    pub(super) fn observe(&mut self, path: &Path, purpose: Purpose) {
        if let Some(observer) = &mut self.observer {
            let path =
                path.strip_prefix(&self.root).map_or(path.into(), |it| Path::new("/").join(it));
            observer(&Call::refused(path, purpose));
        }
    }

    /// Whether moving or removing this name would free or move a path that has a rule.
    pub(super) fn is_pinned(&self, path: &Path) -> bool {
        self.own.iter().any(|own| within(own, path))
            || self.files.pins.contains_key(path)
            || self.files.rule_for(path).is_some_and(|(at, _)| at == path)
            || self.files.has_rules_under(path)
    }

    /// The layer's own twin of a path in the host's part of a cache.
    pub(super) fn taken_over(&self, path: &Path) -> Result<Named> {
        self.caches.take_over(&self.files, path).map_err(errno)?;
        self.caches.twin(&self.files, path).map(Named::absolute).ok_or(Errno::ROFS)
    }

    /// Call it before the command gets to change what is at `path`.
    pub(super) fn note_write(&mut self, path: &Path) -> Result<()> {
        if !self.has_written && within(path, &self.root) {
            self.journal.set(INTACT, &[]).map_err(errno)?;
            self.has_written = true;
        }
        Ok(())
    }

    /// A file whose content or attributes may be changed.
    pub(super) fn writable(&mut self, caller: &Caller, mut object: Object) -> Result<Object> {
        let mut reach = self.reach_of(&object)?;
        if reach == Reach::Cache {
            object = self.object(caller, &self.taken_over(&object.path)?, false)?;
            reach = self.reach_of(&object)?;
        }
        if let Some(copy) = self.copies.get(&object.path).filter(|_| reach == Reach::Copy) {
            return self.hold(copy.try_clone().map_err(errno)?.into());
        }
        if reach != Reach::Write {
            return Err(self.refuse(&object.path, &reach, Purpose::Write));
        }
        self.note_write(&object.path).map(|()| object)
    }

    /// A name that may be made, or with [`Purpose::Remove`] taken away or replaced. The second
    /// value is true if it has to be claimed, and so must be new.
    pub(super) fn changeable(
        &mut self,
        caller: &Caller,
        mut entry: Entry,
        purpose: Purpose,
    ) -> Result<(Entry, bool)> {
        let is_removal = purpose == Purpose::Remove;
        if entry.status.is_some() && !is_removal {
            return Err(Errno::EXIST);
        }
        let mut reach = self.reach(&entry.path);
        if let Some(folder) = entry.path.parent().filter(|it| self.reach(it) == Reach::Cache) {
            let mut twin = self.taken_over(folder)?;
            twin.path.extend([OsStr::new("/"), &entry.name]);
            entry = self.entry(caller, &twin)?;
            reach = self.reach(&entry.path);
        }
        if entry.status.is_some_and(|status| self.hidden.contains(&Identity::of(&status))) {
            reach = Reach::Hidden;
        }
        let is_claim = reach == Reach::Unclaimed && entry.status.is_none();
        if reach != Reach::Write && !is_claim {
            return Err(self.refuse(&entry.path, &reach, purpose));
        }
        if is_removal && self.is_pinned(&entry.path) {
            self.observe(&entry.path, purpose);
            return Err(Errno::BUSY);
        }
        self.note_write(&entry.path).map(|()| (entry, is_claim))
    }
}

fn is_dotted(path: &Path) -> bool {
    path.file_name().is_some_and(|name| name.as_bytes().starts_with(b"."))
}
