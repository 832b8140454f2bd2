//! Makes, links, moves and removes names in folders.

use std::fs::File;

use libc::{AT_FDCWD, c_long};
use rustix::fs::{self, AtFlags, CWD, FileType, Mode, OFlags, RenameFlags, Statx};
use rustix::io::{Errno, Result};

use super::caller::{Answer, Caller, status_field};
use super::opening::{content, memory, reopen};
use super::reach::Reach;
use super::walk::{Entry, Named, kind};
use super::{Broker, Handler, errno};
use crate::Purpose;
use crate::linux::basic::ledger::{Identity, Made, status};

/// `libc` has no name for it on AArch64.
const RENAMEAT: c_long = if cfg!(target_arch = "x86_64") { 264 } else { 38 };

fn at(caller: &Caller, index: usize) -> Result<Named> {
    Named::of(caller, caller.int(index), index + 1)
}

#[cfg_attr(not(target_arch = "x86_64"), allow(dead_code))]
fn here(caller: &Caller, index: usize) -> Result<Named> {
    Named::of(caller, AT_FDCWD, index)
}

pub const CALLS: &[(c_long, Handler)] = &[
    (libc::SYS_mkdirat, |b, c| b.make_folder(c, at(c, 0)?, c.args[2])),
    (libc::SYS_mknodat, |b, c| b.make_node(c, at(c, 0)?, c.args[2])),
    (libc::SYS_symlinkat, |b, c| b.make_symlink(c, at(c, 1)?)),
    (libc::SYS_linkat, |b, c| b.link(c, at(c, 0)?, at(c, 2)?, c.int(4))),
    (libc::SYS_unlinkat, |b, c| b.remove(c, at(c, 0)?, c.int(2))),
    (libc::SYS_renameat2, |b, c| b.rename(c, at(c, 0)?, at(c, 2)?, c.int(4))),
    (RENAMEAT, |b, c| b.rename(c, at(c, 0)?, at(c, 2)?, 0)),
    #[cfg(target_arch = "x86_64")]
    (libc::SYS_mkdir, |b, c| b.make_folder(c, here(c, 0)?, c.args[1])),
    #[cfg(target_arch = "x86_64")]
    (libc::SYS_mknod, |b, c| b.make_node(c, here(c, 0)?, c.args[1])),
    #[cfg(target_arch = "x86_64")]
    (libc::SYS_symlink, |b, c| b.make_symlink(c, here(c, 1)?)),
    #[cfg(target_arch = "x86_64")]
    (libc::SYS_link, |b, c| b.link(c, here(c, 0)?, here(c, 1)?, 0)),
    #[cfg(target_arch = "x86_64")]
    (libc::SYS_unlink, |b, c| b.remove(c, here(c, 0)?, 0)),
    #[cfg(target_arch = "x86_64")]
    (libc::SYS_rmdir, |b, c| b.remove(c, here(c, 0)?, libc::AT_REMOVEDIR)),
    #[cfg(target_arch = "x86_64")]
    (libc::SYS_rename, |b, c| b.rename(c, here(c, 0)?, here(c, 1)?, 0)),
];

fn done(result: Result<()>) -> Result<Answer> {
    result.map(|()| Answer::Done)
}

impl Broker {
    /// Has `make` create a name, which must fail if that is taken, with `mode` less the caller's umask.
    pub(super) fn create<T>(
        &mut self,
        caller: &Caller,
        entry: Entry,
        mode: Option<u64>,
        make: impl FnOnce(&Entry, Mode) -> Result<T>,
    ) -> Result<T> {
        let (entry, is_claim) = self.changeable(caller, entry, Purpose::Create)?;
        let mode = mode.map_or(Ok(Mode::empty()), |mode| caller.masked(mode))?;
        let made = make(&entry, mode)?;
        if is_claim {
            self.claim(Made::Temporary, &entry)?;
        }
        // A thread has no umask of its own, so the host's has been applied too.
        let own = self.own_umask.get_or_init(|| status_field("self", "Umask:", 8).unwrap_or(0));
        if mode.as_raw_mode() & own != 0 {
            self.set_new_mode(caller, entry, mode)?;
        }
        Ok(made)
    }

    fn set_new_mode(&mut self, caller: &Caller, entry: Entry, mode: Mode) -> Result<()> {
        let object =
            self.object(caller, &Named { from: Some(entry.folder), path: entry.name }, false)?;
        let inherited = Mode::from_raw_mode(object.status.stx_mode.into()) & Mode::SGID;
        let object = self.writable(caller, object)?;
        // Some file systems have no modes.
        let _ = fs::chmod(object.handle(), mode | inherited);
        Ok(())
    }

    fn claim(&self, made: Made, entry: &Entry) -> Result<()> {
        let identity = Identity::of(&status(&entry.folder, &entry.name)?);
        self.yard.ledger.claim(made, &entry.path, identity);
        // A named session outlives a guest that is killed.
        if self.yard.ledger.is_creator {
            self.journal.claim(made, &entry.path, identity);
        }
        Ok(())
    }

    fn make_folder(&mut self, caller: &Caller, named: Named, mode: u64) -> Result<Answer> {
        let entry = self.entry(caller, &named)?;
        done(self.create(caller, entry, Some(mode & 0o1777), |at, mode| {
            fs::mkdirat(&at.folder, &at.name, mode)
        }))
    }

    fn make_node(&mut self, caller: &Caller, named: Named, mode: u64) -> Result<Answer> {
        let kind = match FileType::from_raw_mode(mode as u32) {
            FileType::CharacterDevice | FileType::BlockDevice => return Err(Errno::PERM),
            FileType::Unknown => FileType::RegularFile,
            kind => kind,
        };
        let entry = self.entry(caller, &named)?;
        done(self.create(caller, entry, Some(mode), |at, mode| {
            fs::mknodat(&at.folder, &at.name, kind, mode, 0)
        }))
    }

    fn make_symlink(&mut self, caller: &Caller, named: Named) -> Result<Answer> {
        let (target, entry) = (caller.text(0)?, self.entry(caller, &named)?);
        done(self.create(caller, entry, None, |at, _| fs::symlinkat(target, &at.folder, &at.name)))
    }

    fn link(&mut self, caller: &Caller, from: Named, to: Named, flags: i32) -> Result<Answer> {
        let object =
            self.object_or_itself(caller, from, flags, flags & libc::AT_SYMLINK_FOLLOW != 0)?;
        // A second name must not give more than the first. Programs copy when they meet this error.
        match self.reach_of(&object)? {
            Reach::Write if !self.is_hosts_socket(&object.status) => {
                self.note_write(&object.path)?
            }
            reach @ (Reach::Absent | Reach::Unclaimed) => {
                return Err(self.refuse(&object.path, &reach, Purpose::Read));
            }
            _ => return Err(Errno::XDEV),
        }
        let entry = self.entry(caller, &to)?;
        done(self.create(caller, entry, None, |at, _| {
            fs::linkat(CWD, object.handle(), &at.folder, &at.name, AtFlags::SYMLINK_FOLLOW)
        }))
    }

    fn existing(&mut self, caller: &Caller, named: &Named) -> Result<Entry> {
        let entry = self.entry(caller, named)?;
        if entry.status.is_none() && self.reach(&entry.path) != Reach::Cache {
            return Err(Errno::NOENT);
        }
        self.changeable(caller, entry, Purpose::Remove).map(|(entry, _)| entry)
    }

    fn remove(&mut self, caller: &Caller, named: Named, flags: i32) -> Result<Answer> {
        let entry = self.existing(caller, &named)?;
        fs::unlinkat(&entry.folder, &entry.name, AtFlags::from_bits_retain(flags as u32))?;
        self.release(&entry);
        Ok(Answer::Done)
    }

    /// Says whether it was a socket of the command's own.
    fn release(&self, entry: &Entry) -> bool {
        if self.is_top_temporary(entry) {
            self.yard.ledger.release(Made::Temporary, &entry.path);
            self.journal.release(Made::Temporary, &entry.path);
        }
        let socket = entry.status.filter(|status| kind(status).is_socket());
        socket.is_some_and(|status| self.yard.ledger.has_socket(Identity::of(&status)))
            && self.yard.ledger.release(Made::Socket, &entry.path)
    }

    fn is_hosts_socket(&self, status: &Statx) -> bool {
        kind(status).is_socket() && !self.yard.ledger.has_socket(Identity::of(status))
    }

    fn is_top_temporary(&self, entry: &Entry) -> bool {
        entry.path.parent().is_some_and(|folder| self.is_shared_folder(folder))
    }

    fn rename(&mut self, caller: &Caller, from: Named, to: Named, flags: i32) -> Result<Answer> {
        let mut flags = RenameFlags::from_bits_retain(flags as u32);
        if flags.contains(RenameFlags::WHITEOUT) {
            return Err(Errno::PERM);
        }
        let (from, to) = (self.existing(caller, &from)?, self.entry(caller, &to)?);
        if flags.is_empty() && self.reach(&to.path) == Reach::Copy {
            return done(self.replace_copy(caller, from, to));
        }
        let (to, is_claim) = self.changeable(caller, to, Purpose::Remove)?;
        let moved = [from.status, to.status.filter(|_| flags.contains(RenameFlags::EXCHANGE))];
        if moved.iter().flatten().any(|status| self.is_hosts_socket(status)) {
            return Err(Errno::BUSY);
        }
        if is_claim {
            flags |= RenameFlags::NOREPLACE;
        }
        fs::renameat_with(&from.folder, &from.name, &to.folder, &to.name, flags)?;
        self.release(&to);
        if self.release(&from) {
            self.claim(Made::Socket, &to)?;
        }
        let filled = [Some(&to), flags.contains(RenameFlags::EXCHANGE).then_some(&from)];
        let mut claims = filled.into_iter().flatten().filter(|it| self.is_top_temporary(it));
        done(claims.try_for_each(|entry| self.claim(Made::Temporary, entry)))
    }

    /// Git writes its settings to a lock file, and renames that. The real file stays as it is.
    fn replace_copy(&mut self, caller: &Caller, from: Entry, to: Entry) -> Result<()> {
        let named =
            Named { from: Some(from.folder.try_clone().map_err(errno)?), path: from.name.clone() };
        let object = self.writable(caller, self.object(caller, &named, false)?)?;
        if !object.kind().is_file() {
            return Err(Errno::BUSY);
        }
        let file = File::from(reopen(&self.descriptors, &object.fd, OFlags::RDONLY)?);
        let copy = content(&file).and_then(|text| memory(&text)).map_err(errno)?;
        fs::unlinkat(&from.folder, &from.name, AtFlags::empty())?;
        self.release(&from);
        self.copies.insert(to.path, copy);
        Ok(())
    }
}
