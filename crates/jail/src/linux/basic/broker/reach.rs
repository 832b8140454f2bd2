//! What the command may do with a file, by the policy's rule for its real path.

use std::ffi::OsStr;
use std::os::unix::ffi::OsStrExt;
use std::path::{Path, PathBuf};

use rustix::fs::FileType;
use rustix::io::{Errno, Result};
use stockade_fs::lock;
use stockade_policy::files::{Effect, system};
use stockade_policy::within;

use super::Basic;
use crate::linux::basic::claims::Made;
use crate::linux::basic::home::INTACT;
use crate::linux::basic::temporary::Owner;
use crate::linux::broker::{Caller, Entry, Identity, Named, Object, Reach, View};
use crate::linux::broker::{errno, former_path, is_in_proc, process_of, status};
use crate::linux::mounts::plan::REVEALING;
use crate::{Mask, Purpose};

/// Folders outside the grants whose names tell nothing of the user's.
const LISTED: &[&str] = &["/", "/dev", "/dev/pts"];

/// Whether `ps` and `pkill` read this of a process.
fn is_listed(path: &Path) -> bool {
    let names = Vec::from_iter(path.iter().skip(3).map(|name| name.as_bytes()));
    matches!(
        names[..],
        [] | [b"cmdline" | b"comm" | b"stat" | b"statm" | b"status"] | [b"task", _, b"children"]
    )
}

impl Basic {
    pub(super) fn reach(&self, path: &Path) -> Reach {
        if self.level.own.iter().any(|own| within(path, own)) {
            let is_read_only = within(path, &self.level.root)
                && self.files.is_in_read_only_home(&self.as_ruled(path));
            return if is_read_only { Reach::Read } else { Reach::Write };
        }
        let rule = self.files.rule_for(path);
        let rule = rule.filter(|(at, _)| system::is_virtual(at) || !system::is_virtual(path));
        let Some((at, rule)) = rule else { return self.reach_unruled(path) };
        let is_shown = || at.parent().is_some_and(|folder| self.files.shows_host(folder));
        match &rule.effect {
            Effect::Write => Reach::Write,
            Effect::Read | Effect::Socket => Reach::Read,
            Effect::Protected if is_shown() => Reach::Read,
            Effect::Discarded if self.files.is_merged(path) => Reach::Read,
            Effect::Device => Reach::Use,
            Effect::Layered if rule.kind.is_some() => Reach::Cache,
            Effect::Generated(text) if at == path => Reach::StandIn(text.clone()),
            Effect::PrivateCopy(_) if at == path && is_shown() => Reach::Copy,
            Effect::Secret | Effect::Denied if is_shown() => Reach::Hidden,
            Effect::Temporary => match self.owner(path) {
                Some(Owner::Commands) => Reach::Write,
                Some(Owner::Shared) if self.level.shared.claims.has(Made::SharedFolder, path) => {
                    Reach::Write
                }
                Some(Owner::Nobody(top)) if top == path => Reach::Unclaimed,
                _ => Reach::Absent,
            },
            _ => Reach::Absent,
        }
    }

    /// Whether the command would have this symlink under full isolation.
    pub(super) fn has_link(&self, link: &Path) -> bool {
        system::is_virtual(link)
            || self.files.links.contains_key(link)
            || matches!(
                self.reach(link),
                Reach::Write | Reach::Read | Reach::Cache | Reach::StandIn(_)
            )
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
            _ if !self.level.has_proc => Reach::Absent,
            Some(pid) if !self.is_inside(pid) => match is_listed(path) && self.is_peer(pid) {
                true => Reach::Read,
                false => Reach::Absent,
            },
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
        if self.level.is_hidden(&object.identity()) {
            return Ok(Reach::Hidden);
        }
        if !bytes.starts_with(b"/") || bytes.starts_with(b"/memfd:") && status.stx_nlink == 0 {
            return Ok(Reach::Write);
        }
        let reach = self.reach(&object.path);
        if former_path(&object.path).is_some_and(|former| self.reach(former) != reach) {
            return Ok(Reach::Hidden);
        }
        // Only file systems with no disk can be a second `/proc`.
        let is_second_proc = status.stx_dev_major == 0
            && !within(&object.path, Path::new("/proc"))
            && is_in_proc(&object.fd)?;
        Ok(match object.kind() {
            _ if is_second_proc => Reach::Hidden,
            FileType::CharacterDevice if self.is_own_terminal(object) => Reach::Use,
            FileType::CharacterDevice | FileType::BlockDevice => match reach {
                Reach::Use | Reach::Absent => reach,
                _ => Reach::Hidden,
            },
            _ => reach,
        })
    }

    /// The same for a call that would read it. It may be a secret that has a copy, or a new one.
    pub(super) fn reach_to_read(&self, object: &Object) -> Result<Reach> {
        let reach = self.reach_of(object)?;
        let is_checked = match reach {
            Reach::Hidden => {
                self.files.redacted.contains_key(&object.path)
                    && self.files.effect_at(&object.path) == Some(&Effect::Secret)
            }
            Reach::Write | Reach::Read => object.kind().is_file(),
            _ => false,
        };
        let Some(secrets) = self.secrets.as_ref().filter(|_| is_checked) else { return Ok(reach) };
        let is_unlinked = || status(&object.fd, "".as_ref()).is_ok_and(|it| it.stx_nlink == 0);
        let path = former_path(&object.path).filter(|_| is_unlinked()).unwrap_or(&object.path);
        Ok(match secrets.mask(path).or(Err(Errno::NOENT))? {
            Some(Mask::Copy(text)) => Reach::Redacted(text),
            Some(Mask::Closed) => Reach::Hidden,
            None => reach,
        })
    }

    /// A pseudo-terminal's number passes to another once it is closed, which unlinks it.
    fn is_own_terminal(&self, object: &Object) -> bool {
        let terminals = lock(&self.level.terminals);
        let mut held = terminals.iter().filter_map(|fd| status(fd, "".as_ref()).ok());
        held.any(|held| held.stx_nlink > 0 && Identity::of(&held) == object.identity())
    }

    /// The error that full isolation would give.
    pub(super) fn refuse(&self, path: &Path, reach: &Reach, purpose: Purpose) -> Errno {
        match reach {
            // psutil fails on ENOENT from a file that `stat` finds, and skips a process on ESRCH.
            Reach::Absent if process_of(path).is_some() && path.ends_with("stat") => Errno::SRCH,
            Reach::Absent
                if !matches!(purpose, Purpose::Look | Purpose::Read)
                    && path.parent().is_some_and(|it| self.is_unseen(it)) =>
            {
                Errno::NOENT
            }
            _ => self.errno_for(path, reach, purpose),
        }
    }

    fn is_unseen(&self, folder: &Path) -> bool {
        self.reach(folder) != Reach::Read && !self.files.has_rules_under(folder)
    }

    /// The layer's own copy of a path in the host's part of a cache.
    pub(super) fn taken_over(&self, path: &Path) -> Result<Named> {
        *lock(&self.level.has_taken_over) = true;
        let caches = lock(&self.level.caches);
        caches.take_over(&self.files, path).map_err(errno)?;
        caches.in_layer(&self.files, path).map(Named::absolute).ok_or(Errno::ROFS)
    }

    /// Where such a path leads once the layer differs there. The command may have it from
    /// `realpath`, or start at a folder that it opened before its first write.
    pub(super) fn layers_way(&self, path: &Path) -> Option<PathBuf> {
        let path = lock(&self.level.has_taken_over).then(|| PathBuf::from_iter(path))?;
        let is_cached = self.reach(&path) == Reach::Cache;
        is_cached.then(|| lock(&self.level.caches).changed(&self.files, &path))?
    }

    /// What the command has written at such a path.
    pub(super) fn written_copy(&self, caller: &Caller, path: &Path) -> Option<Object> {
        let object = self.object(caller, &Named::absolute(self.layers_way(path)?), true).ok()?;
        (self.reach_of(&object) == Ok(Reach::Write)).then_some(object)
    }

    /// Call it before the command gets to change what is at `path`.
    pub(super) fn note_write(&self, path: &Path) -> Result<()> {
        let mut has_written = lock(&self.level.has_written);
        if !*has_written && within(path, &self.level.root) {
            self.level.journal.set(INTACT, &[]).map_err(errno)?;
            *has_written = true;
        }
        Ok(())
    }

    /// A file whose content or attributes may be changed.
    pub(super) fn own_file(&self, caller: &Caller, mut object: Object) -> Result<Object> {
        // A listing's path leads to the folder that it stands for.
        if within(&object.path, &self.level.listings) {
            object = self.object(caller, &Named::absolute(&object.path), false)?;
        }
        let mut reach = self.reach_of(&object)?;
        if reach == Reach::Cache {
            object = self.object(caller, &self.taken_over(&object.path)?, false)?;
            reach = self.reach_of(&object)?;
        }
        if let Some(copy) =
            lock(&self.level.copies).get(&object.path).filter(|_| reach == Reach::Copy)
        {
            return self.hold(copy.try_clone().map_err(errno)?.into());
        }
        if reach != Reach::Write {
            return Err(self.refuse(&object.path, &reach, Purpose::Write));
        }
        self.note_write(&object.path).map(|()| object)
    }

    /// A name that may be made, or with [`Purpose::Remove`] taken away or replaced.
    pub(super) fn own_name(
        &self,
        caller: &Caller,
        mut entry: Entry,
        purpose: Purpose,
    ) -> Result<Entry> {
        let is_removal = purpose == Purpose::Remove;
        let mut reach = self.reach(&entry.path);
        let is_judged = self.files.effect_at(&entry.path) == Some(&Effect::Write);
        if entry.status.is_some() && !is_removal && !is_judged {
            return Err(Errno::EXIST);
        }
        if entry.status.is_none() && within(&entry.path, &self.level.root) {
            self.refuse_if_lost(&self.as_ruled(&entry.path))?;
        }
        if let Some(folder) = entry.path.parent().filter(|it| self.reach(it) == Reach::Cache) {
            let mut in_layer = self.taken_over(folder)?;
            in_layer.path.extend([OsStr::new("/"), &entry.name]);
            entry = self.entry(caller, &in_layer)?;
            reach = self.reach(&entry.path);
        }
        if entry.status.is_some_and(|status| self.level.is_hidden(&Identity::of(&status))) {
            reach = Reach::Hidden;
        }
        let is_claim = reach == Reach::Unclaimed && entry.status.is_none();
        if reach != Reach::Write && !is_claim {
            if entry.status.is_none() {
                self.refuse_if_lost(&entry.path)?;
            }
            return Err(self.refuse(&entry.path, &reach, purpose));
        }
        let is_own = self.level.own.iter().any(|own| within(own, &entry.path));
        // In place of the private home's link to a granted path, a file would be thrown away.
        let ruled = self.as_ruled(&entry.path);
        let is_grant = ruled != entry.path && self.files.effect_at(&ruled) == Some(&Effect::Write);
        // A session's other commands need the links that stand for mounts.
        let is_mount = || {
            ruled != entry.path
                && ruled.parent().is_some_and(|it| self.files.lasting_folder(it).is_some())
                && (self.files.lasting_folder(&ruled).is_none() || self.files.leads_to_host(&ruled))
        };
        if is_removal && is_mount() {
            return Err(Errno::BUSY);
        }
        if is_removal && (is_own || is_grant || self.is_pinned(&entry.path)) {
            return Err(Errno::BUSY);
        }
        if self.is_top_temporary(&entry) {
            self.level.shared.claims.intend(&entry.path);
        }
        self.note_write(&entry.path).map(|()| Entry { is_claim, ..entry })
    }
}
