//! Opens and creates files.

use std::ffi::OsString;
use std::fs::File;
use std::io::{self, Write};
use std::os::fd::{AsFd, AsRawFd, OwnedFd};
use std::os::unix::ffi::OsStringExt;
use std::os::unix::fs::FileExt;
use std::path::Path;
use std::sync::Arc;

use libc::{AT_FDCWD, c_long};
use rustix::fs::{self, FileType, MemfdFlags, Mode, OFlags};
use rustix::io::{Errno, Result};
use stockade_policy::files::Effect;

use super::caller::{Answer, Caller};
use super::processes::Stat;
use super::reach::Reach;
use super::walk::{MOST_LINKS, Named, Object, kind};
use super::{Broker, Handler, errno};
use crate::Purpose;
use crate::linux::basic::ledger::status;
use crate::linux::sys;

pub const CALLS: &[(c_long, Handler)] = &[
    (libc::SYS_openat, |b, c| b.open(c, Named::of(c, c.int(0), 1)?, c.int(2), c.args[3])),
    #[cfg(target_arch = "x86_64")]
    (libc::SYS_open, |b, c| b.open(c, Named::of(c, AT_FDCWD, 0)?, c.int(1), c.args[2])),
    #[cfg(target_arch = "x86_64")]
    (libc::SYS_creat, |b, c| {
        let flags = libc::O_CREAT | libc::O_WRONLY | libc::O_TRUNC;
        b.open(c, Named::of(c, AT_FDCWD, 0)?, flags, c.args[1])
    }),
    (libc::SYS_truncate, |b, c| {
        let object = b.writable(c, b.object(c, &Named::of(c, AT_FDCWD, 0)?, true)?)?;
        let file = reopen(&b.descriptors, &object.fd, OFlags::WRONLY | OFlags::NONBLOCK)?;
        fs::ftruncate(file, c.args[1]).map(|()| Answer::Done)
    }),
];

/// No settings file is larger.
const MOST_BYTES: usize = 4 << 20;
const TTY: (u32, u32) = (5, 0);
const PTMX: (u32, u32) = (5, 2);
const FIRST_PTS_MAJOR: u32 = 136;

/// A file in memory with this content.
pub fn memory(content: &[u8]) -> io::Result<File> {
    let mut file = File::from(fs::memfd_create("stand-in", MemfdFlags::CLOEXEC)?);
    // ssh refuses settings that others could write.
    fs::fchmod(&file, Mode::from_raw_mode(0o644))?;
    file.write_all(content).map(|()| file)
}

pub fn content(file: &File) -> io::Result<Vec<u8>> {
    let size = Some(file.metadata()?.len() as usize).filter(|&size| size <= MOST_BYTES);
    let mut bytes = vec![0; size.ok_or(Errno::FBIG)?];
    file.read_exact_at(&mut bytes, 0).map(|()| bytes)
}

/// Opens the very file that `held` is on.
pub fn reopen(descriptors: &OwnedFd, held: impl AsFd, flags: OFlags) -> Result<OwnedFd> {
    let flags = flags - (OFlags::NOFOLLOW | OFlags::CREATE | OFlags::EXCL);
    let number = held.as_fd().as_raw_fd().to_string();
    fs::openat(descriptors, number, flags | OFlags::CLOEXEC | OFlags::NOCTTY, Mode::empty())
}

fn writes(flags: OFlags) -> bool {
    flags.intersects(OFlags::WRONLY | OFlags::RDWR | OFlags::TRUNC)
}

fn opened(file: Result<OwnedFd>, flags: OFlags) -> Result<Answer> {
    file.map(|file| Answer::File(file, flags.contains(OFlags::CLOEXEC)))
}

impl Broker {
    fn open(&mut self, caller: &Caller, mut named: Named, flags: i32, mode: u64) -> Result<Answer> {
        let flags = OFlags::from_bits_retain(flags as u32);
        let (creates, is_exclusive) =
            (flags.contains(OFlags::CREATE), flags.contains(OFlags::CREATE | OFlags::EXCL));
        let follows = !flags.contains(OFlags::NOFOLLOW) && !is_exclusive;
        if flags.contains(OFlags::TMPFILE) {
            return self.open_unnamed(caller, &named, flags, mode);
        }
        for _ in 0..MOST_LINKS {
            match self.object(caller, &named, follows) {
                Ok(_) if is_exclusive => return Err(Errno::EXIST),
                Ok(object) => return self.open_existing(caller, object, flags),
                Err(Errno::NOENT) if creates => {}
                Err(Errno::NOENT) => return self.open_missing(named.path.as_ref(), flags),
                Err(errno) => return Err(errno),
            }
            let entry =
                self.entry(caller, &named).inspect_err(|_| self.miss(&named, Purpose::Write))?;
            if follows && entry.status.is_some_and(|status| kind(&status).is_symlink()) {
                if !self.shows_link(&entry.path) {
                    return Err(Errno::NOENT);
                }
                let target = fs::readlinkat(&entry.folder, &entry.name, Vec::new())?.into_bytes();
                named = Named { from: Some(entry.folder), path: OsString::from_vec(target) };
                continue;
            }
            let created = self.create(caller, entry, Some(mode), |entry, mode| {
                let flags = flags | OFlags::EXCL | OFlags::CLOEXEC | OFlags::NOCTTY;
                fs::openat(&entry.folder, &entry.name, flags, mode)
            });
            match created {
                // It has appeared meanwhile, or only a cache's layer has it.
                Err(Errno::EXIST) if !is_exclusive => {
                    let path = self.entry(caller, &named)?.path;
                    if self.reach(&path) == Reach::Cache {
                        named = self.taken_over(&path)?;
                    }
                }
                other => return opened(other, flags),
            }
        }
        Err(Errno::LOOP)
    }

    /// What the private home folder lacks, the real one may have.
    fn miss(&mut self, named: &Named, purpose: Purpose) {
        if self.observer.is_some() && Path::new(&named.path).starts_with(&self.root) {
            self.observe(named.path.as_ref(), purpose);
        }
    }

    /// A stand-in needs no file of the host's behind it.
    fn open_missing(&mut self, path: &Path, flags: OFlags) -> Result<Answer> {
        self.miss(&Named::absolute(path), Purpose::Read);
        match self.files.rule_for(path).map(|(at, rule)| (at == path, &rule.effect)) {
            Some((true, Effect::Generated(text))) if !writes(flags) => {
                self.open_stand_in(text, flags)
            }
            _ => Err(Errno::NOENT),
        }
    }

    fn open_stand_in(&self, text: &[u8], flags: OFlags) -> Result<Answer> {
        opened(reopen(&self.descriptors, memory(text).map_err(errno)?, flags), flags)
    }

    fn open_unnamed(
        &mut self,
        caller: &Caller,
        named: &Named,
        flags: OFlags,
        mode: u64,
    ) -> Result<Answer> {
        let mut folder = self.object(caller, named, true)?;
        if self.is_shared_folder(&folder.path) {
            folder = self.object(caller, &Named::absolute(&self.tmpdir), true)?;
        }
        let (folder, mode) = (self.writable(caller, folder)?, caller.masked(mode)?);
        opened(fs::openat(&folder.fd, ".", flags | OFlags::CLOEXEC, mode), flags)
    }

    fn open_existing(
        &mut self,
        caller: &Caller,
        mut object: Object,
        flags: OFlags,
    ) -> Result<Answer> {
        let mut reach = self.reach_of(&object)?;
        if reach == Reach::Cache && writes(flags) {
            (object, reach) = (self.writable(caller, object)?, Reach::Write);
        }
        match &reach {
            Reach::Write if writes(flags) => self.note_write(&object.path)?,
            Reach::Write | Reach::Use => {}
            Reach::Read | Reach::Cache if !writes(flags) => {}
            Reach::StandIn(text) if !writes(flags) => {
                return self.open_stand_in(text, flags);
            }
            Reach::Copy => {
                let copy = self.copies.get(&object.path).ok_or(Errno::NOENT)?;
                return opened(reopen(&self.descriptors, copy, flags), flags);
            }
            _ if self.is_stdio(&object, flags) => {}
            Reach::Absent if self.stdio.iter().any(|(it, _)| *it == object.identity()) => {
                return Err(Errno::ACCESS);
            }
            _ => {
                let purpose = if writes(flags) { Purpose::Write } else { Purpose::Read };
                return Err(self.refuse(&object.path, &reach, purpose));
            }
        }
        match (object.kind(), (object.status.stx_rdev_major, object.status.stx_rdev_minor)) {
            (FileType::Symlink, _) => Err(Errno::LOOP),
            (FileType::Directory, _) if flags.contains(OFlags::CREATE) => Err(Errno::ISDIR),
            (FileType::CharacterDevice, TTY) => self.open_own_terminal(caller, object, flags),
            (FileType::CharacterDevice, PTMX) => opened(self.open_pty(&object, flags), flags),
            (FileType::Fifo, _)
                if object.path.is_absolute() && !flags.contains(OFlags::NONBLOCK) =>
            {
                let (descriptors, fifo) = (self.descriptors.clone(), Arc::new(object.fd));
                self.fifos.retain(|fifo| fifo.strong_count() > 0);
                self.fifos.push(Arc::downgrade(&fifo));
                caller.defer(move || opened(reopen(&descriptors, &*fifo, flags), flags))
            }
            _ => opened(reopen(&self.descriptors, &object.fd, flags), flags),
        }
    }

    /// `/dev/stdout` and its like give what the descriptor could do already.
    pub(super) fn is_stdio(&self, object: &Object, flags: OFlags) -> bool {
        let reads = |flags: OFlags| !flags.contains(OFlags::WRONLY) || flags.contains(OFlags::RDWR);
        self.stdio.iter().any(|&(identity, given)| {
            identity == object.identity()
                && (!writes(flags) || writes(given))
                && (!reads(flags) || reads(given))
        })
    }

    /// `/dev/tty` means the opener's controlling terminal, which may not be the broker's.
    fn open_own_terminal(&mut self, caller: &Caller, tty: Object, flags: OFlags) -> Result<Answer> {
        let device = caller.vouch(Stat::of(caller.thread as i32))?.terminal;
        if device != 0 && device == Stat::of(std::process::id() as i32)?.terminal {
            return opened(reopen(&self.descriptors, &tty.fd, flags), flags);
        }
        let above = fs::major(device).checked_sub(FIRST_PTS_MAJOR).ok_or(Errno::NXIO)?;
        let path = format!("/dev/pts/{}", above * 256 + fs::minor(device));
        self.open_existing(caller, self.object(caller, &Named::absolute(path), false)?, flags)
    }

    fn open_pty(&mut self, ptmx: &Object, flags: OFlags) -> Result<OwnedFd> {
        let (master, mut number) = (reopen(&self.descriptors, &ptmx.fd, flags)?, 0);
        sys::pty_number(master.as_raw_fd(), &mut number)?;
        self.terminals.retain(|held| status(held, "".as_ref()).is_ok_and(|it| it.stx_nlink > 0));
        let flags = OFlags::PATH | OFlags::CLOEXEC;
        self.terminals.push(fs::open(format!("/dev/pts/{number}"), flags, Mode::empty())?);
        Ok(master)
    }

    /// Lets the threads that wait for a FIFO's other end finish.
    pub(super) fn release_fifos(&mut self) {
        for fifo in self.fifos.drain(..).filter_map(|fifo| fifo.upgrade()) {
            let _ = reopen(&self.descriptors, &*fifo, OFlags::RDWR | OFlags::NONBLOCK);
        }
    }
}
