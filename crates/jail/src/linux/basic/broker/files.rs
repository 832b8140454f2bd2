//! Opens, makes and moves files by the rules, with substitutes for what full isolation mounts.

use std::collections::BTreeMap;
use std::ffi::OsString;
use std::fs::File;
use std::io::{self, Write};
use std::os::fd::{AsRawFd, BorrowedFd, OwnedFd};
use std::os::unix::fs::FileExt;
use std::path::{Path, PathBuf};
use std::sync::Mutex;

use rustix::fs::{self, AtFlags, FileType, MemfdFlags, Mode, OFlags, RenameFlags, Statx};
use rustix::io::{Errno, Result};
use stockade_fs::lock;
use stockade_policy::files::{Effect, Rule, system};
use stockade_policy::within;

use super::{Basic, CALLS};
use crate::linux::basic::claims::Made;
use crate::linux::broker::opening::{CHANGING, opened, writes};
use crate::linux::broker::{self, Answer, Caller, Entry, Identity, Named, Object, Reach, View};
use crate::linux::broker::{errno, kind, status};
use crate::linux::sys;
use crate::{PrivateCopy, Purpose};

/// No settings file is larger.
const MAX_BYTES: usize = 4 << 20;
const PTMX: (u32, u32) = (5, 2);

/// A file in memory with this content.
pub fn memory(content: &[u8]) -> io::Result<File> {
    let mut file = File::from(fs::memfd_create("substitute", MemfdFlags::CLOEXEC)?);
    // ssh refuses settings that others could write.
    fs::fchmod(&file, Mode::from_raw_mode(0o644))?;
    file.write_all(content).map(|()| file)
}

pub fn content(file: &File) -> io::Result<Vec<u8>> {
    let size = Some(file.metadata()?.len() as usize).filter(|&size| size <= MAX_BYTES);
    let mut bytes = vec![0; size.ok_or(Errno::FBIG)?];
    file.read_exact_at(&mut bytes, 0).map(|()| bytes)
}

/// The private copy of the file at one path.
struct CopyOf<'a>(&'a Mutex<BTreeMap<PathBuf, File>>, &'a Path);

impl PrivateCopy for CopyOf<'_> {
    fn read(&self) -> Option<Vec<u8>> {
        content(lock(self.0).get(self.1)?).ok()
    }

    fn replace(&self, old: &[u8], new: &[u8]) -> bool {
        let mut copies = lock(self.0);
        let copy = copies.get_mut(self.1).filter(|it| content(it).is_ok_and(|now| now == old));
        copy.zip(memory(new).ok()).map(|(copy, new)| *copy = new).is_some()
    }
}

impl View for Basic {
    fn answer(&self, caller: &Caller) -> Result<Answer> {
        self.write_drafts();
        match broker::handler(&CALLS, caller.number) {
            Some(handler) => handler(self, caller),
            None if caller.number == libc::SYS_ptrace => broker::debugging::ptrace(self, caller),
            None if caller.number == libc::SYS_ioctl => super::interfaces::list(caller),
            None => self.on_watched(caller).unwrap_or_else(|| self.signal(caller)),
        }
    }

    fn root(&self) -> Option<BorrowedFd<'_>> {
        None
    }

    fn as_seen(&self, printed: PathBuf) -> std::result::Result<PathBuf, PathBuf> {
        Ok(printed)
    }

    fn as_ruled(&self, path: &Path) -> PathBuf {
        path.strip_prefix(&self.level.root).map_or(path.into(), |it| Path::new("/").join(it))
    }

    fn is_inside(&self, pid: i32) -> bool {
        self.descends_from_init(pid)
    }

    fn has_claimed(&self, path: &Path) -> bool {
        let private = self.private_way(path).filter(|it| it.symlink_metadata().is_ok());
        self.files.effect_at(path) == Some(&Effect::Temporary)
            && self.reach(private.as_deref().unwrap_or(path)) == Reach::Write
            || within(path, &lock(&self.level.caches).0) && self.reach(path) == Reach::Write
    }

    fn divert_path(&self, path: &dyn Fn() -> Option<PathBuf>) -> Option<PathBuf> {
        let path = path()?;
        self.private_way(&path).or_else(|| self.layers_way(&path))
    }

    fn divert_name(&self, path: &Path) -> Result<Option<OwnedFd>> {
        self.private_holder(path)
    }

    fn divert_folder(&self, entry: &Entry, mode: u64) -> Option<Result<()>> {
        let mode = Mode::from_raw_mode(mode as u32);
        self.is_shared_folder(&entry.path).then(|| self.make_shared_folder(entry, mode))
    }

    fn symlink_target(
        &self,
        target: &Path,
        place: &dyn Fn() -> Option<PathBuf>,
    ) -> Option<OsString> {
        self.lasting_target(target, place)
    }

    fn is_plainly_writable(&self, path: &Path) -> bool {
        let is_granted = |(at, rule): (&Path, &Rule)| at != path && rule.effect == Effect::Write;
        within(path, &self.level.tmpdir)
            || !system::is_virtual(path)
                && !within(path, &self.level.root)
                && self.files.rule_for(path).is_some_and(is_granted)
    }

    fn shows_link(&self, link: &Path) -> bool {
        self.has_link(link)
    }

    fn open_existing(&self, caller: &Caller, mut object: Object, flags: OFlags) -> Result<Answer> {
        // A granted folder is a symlink in the private home, and `mkdir -p` follows none that it made.
        let ruled = object.kind().is_symlink().then(|| self.as_ruled(&object.path));
        if let Some(granted) = ruled.filter(|it| self.files.missing_grants.contains_key(it)) {
            object = self.object(caller, &Named::absolute(granted), false)?;
        }
        let mut reach = self.reach_to_read(&object)?;
        if !flags.intersects(CHANGING) {
            if self.has_listing(&object, &reach) {
                return self.open_listing(caller, &object.path, flags);
            }
            let changed = self.with_substitute_home(caller, &object, &reach);
            if let Some(text) = changed.or_else(|| self.own_rows(&object.path)) {
                return self.open_stand_in(&text, flags);
            }
        }
        if reach == Reach::Cache && writes(flags) {
            (object, reach) = (self.own_file(caller, object)?, Reach::Write);
        } else if let Some(in_layer) = self.written_copy(caller, &object.path) {
            (object, reach) = (in_layer, Reach::Write);
        }
        match &reach {
            Reach::Write if writes(flags) => self.note_write(&object.path)?,
            Reach::Write | Reach::Use => {}
            Reach::Read | Reach::Cache if !writes(flags) => {}
            Reach::StandIn(text) if !writes(flags) => return self.open_stand_in(text, flags),
            Reach::Redacted(text) if !writes(flags) => {
                lock(&self.level.read_copies).insert(object.path);
                return self.open_stand_in(text, flags);
            }
            Reach::Copy => {
                if let Some(judge) = &self.judge {
                    judge.refresh_copy(&object.path, &CopyOf(&self.level.copies, &object.path));
                }
                let copies = lock(&self.level.copies);
                let copy = copies.get(&object.path).ok_or(Errno::NOENT)?;
                return opened(self.reopen(copy, flags), flags);
            }
            _ if self.is_stdio(&object, flags) => {}
            Reach::Absent if self.has_stdio_on(&object) => return Err(Errno::ACCESS),
            _ => {
                let purpose = if writes(flags) { Purpose::Write } else { Purpose::Read };
                return Err(self.refuse(&object.path, &reach, purpose));
            }
        }
        match (object.kind(), (object.status.stx_rdev_major, object.status.stx_rdev_minor)) {
            (FileType::CharacterDevice, PTMX) => opened(self.open_pty(&object, flags), flags),
            _ => self.open_allowed(caller, object, flags),
        }
    }

    fn open_missing(&self, _: &Caller, named: &Named, flags: OFlags) -> Result<Answer> {
        let path = Path::new(&named.path);
        // A substitute needs no file of the host's behind it.
        match self.files.rule_for(path).map(|(at, rule)| (at == path, &rule.effect)) {
            Some((true, Effect::Generated(text))) if !writes(flags) => {
                self.open_stand_in(text, flags)
            }
            _ => Err(Errno::NOENT),
        }
    }

    fn temporary_folder(&self, caller: &Caller, folder: Object) -> Result<Object> {
        match self.is_shared_folder(&folder.path) {
            true => self.object(caller, &Named::absolute(&self.level.tmpdir), true),
            false => Ok(folder),
        }
    }

    /// Only a cache's layer may have it.
    fn second_way(&self, path: &Path) -> Result<Option<Named>> {
        (self.reach(path) == Reach::Cache).then(|| self.taken_over(path)).transpose()
    }

    fn writable(&self, caller: &Caller, object: Object) -> Result<Object> {
        self.own_file(caller, object)
    }

    /// A second name must not give more than the first. Programs copy when they meet `EXDEV`.
    fn linkable(&self, object: &Object) -> Result<()> {
        match self.reach_of(object)? {
            Reach::Write if !self.is_hosts_socket(&object.status) => self.note_write(&object.path),
            reach @ (Reach::Absent | Reach::Unclaimed) => {
                Err(self.refuse(&object.path, &reach, Purpose::Read))
            }
            _ => Err(Errno::XDEV),
        }
    }

    fn changeable(&self, caller: &Caller, entry: Entry, purpose: Purpose) -> Result<Entry> {
        self.own_name(caller, entry, purpose)
    }

    fn removable(&self, caller: &Caller, entry: Entry) -> Result<Entry> {
        if entry.status.is_none() && self.reach(&entry.path) != Reach::Cache {
            return Err(Errno::NOENT);
        }
        self.own_name(caller, entry, Purpose::Remove)
    }

    fn divert_rename(
        &self,
        caller: &Caller,
        (from, to): (Entry, Entry),
        flags: RenameFlags,
    ) -> Result<Option<(Entry, Entry)>> {
        if flags.is_empty() && self.reach(&to.path) == Reach::Copy {
            return self.replace_copy(caller, from, to).map(|()| None);
        }
        let moved = [from.status, to.status.filter(|_| flags.contains(RenameFlags::EXCHANGE))];
        if moved.iter().flatten().any(|status| self.is_hosts_socket(status)) {
            return Err(Errno::BUSY);
        }
        if self.is_shared_folder(&from.path) {
            return Err(Errno::BUSY);
        }
        if self.is_shared_folder(&to.path) {
            return self.move_to_shared_folder(&from, &to).map(|()| None);
        }
        Ok(Some((from, to)))
    }

    fn created(&self, entry: &Entry) -> Result<()> {
        if entry.is_claim { self.claim(Made::Temporary, entry) } else { Ok(()) }
    }

    fn removed(&self, entry: &Entry) {
        self.release(entry);
    }

    fn renamed(&self, from: &Entry, to: &Entry, flags: RenameFlags) -> Result<()> {
        self.release(to);
        if self.release(from) {
            self.claim(Made::Socket, to)?;
        }
        let filled = [Some(to), flags.contains(RenameFlags::EXCHANGE).then_some(from)];
        let mut claims = filled.into_iter().flatten().filter(|it| self.is_top_temporary(it));
        claims.try_for_each(|entry| self.claim(Made::Temporary, entry))
    }

    fn tidy(&self) -> bool {
        self.prune_sockets() | self.write_drafts()
    }
}

impl Basic {
    fn open_stand_in(&self, text: &[u8], flags: OFlags) -> Result<Answer> {
        opened(self.reopen(memory(text).map_err(errno)?, flags), flags)
    }

    fn open_pty(&self, ptmx: &Object, flags: OFlags) -> Result<OwnedFd> {
        let (master, mut number) = (self.reopen(&ptmx.fd, flags)?, 0);
        sys::pty_number(master.as_raw_fd(), &mut number)?;
        let mut terminals = lock(&self.level.terminals);
        terminals.retain(|held| status(held, "".as_ref()).is_ok_and(|it| it.stx_nlink > 0));
        let flags = OFlags::PATH | OFlags::CLOEXEC;
        terminals.push(fs::open(format!("/dev/pts/{number}"), flags, Mode::empty())?);
        Ok(master)
    }

    fn is_hosts_socket(&self, status: &Statx) -> bool {
        kind(status).is_socket() && !self.level.shared.claims.has_socket(Identity::of(status))
    }

    /// Git writes its settings to a lock file, and renames that. The real file stays as it is.
    fn replace_copy(&self, caller: &Caller, from: Entry, to: Entry) -> Result<()> {
        let named = Named::within(from.folder.try_clone().map_err(errno)?, &from.name);
        let object = self.own_file(caller, self.object(caller, &named, false)?)?;
        if !object.kind().is_file() {
            return Err(Errno::BUSY);
        }
        let file = File::from(self.reopen(&object.fd, OFlags::RDONLY)?);
        let copy = content(&file).and_then(|text| memory(&text)).map_err(errno)?;
        if self.permit(caller, &from.path, crate::Change::Remove { is_folder: false })? {
            self.unlink(&from, AtFlags::empty())?;
        }
        self.release(&from);
        lock(&self.level.copies).insert(to.path.clone(), copy);
        if let Some(judge) = &self.judge {
            judge.publish_copy(&to.path, &CopyOf(&self.level.copies, &to.path));
        }
        Ok(())
    }
}
