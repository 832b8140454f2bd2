//! Opens and creates files.

use std::ffi::OsString;
use std::os::fd::{AsFd, AsRawFd, OwnedFd};
use std::os::unix::ffi::{OsStrExt, OsStringExt};
use std::path::Path;

use libc::AT_FDCWD;
use rustix::fs::{self, FileType, Mode, OFlags, ResolveFlags};
use rustix::io::{Errno, Result};

use super::walk::MAX_LINKS;
use super::{Answer, Broker, Caller, Calls, Entry, Named, Object, Target, View};
use super::{fifo, kind, proc_text};
use crate::linux::sys;
use crate::{Change, Opening, Operation, Purpose, Verdict};

/// With any of these, an `open` can change a file.
pub const CHANGING: OFlags =
    OFlags::WRONLY.union(OFlags::RDWR).union(OFlags::CREATE).union(OFlags::TRUNC);
/// The least and the most that `openat2` takes for its `open_how`.
const HOW_BYTES: u64 = 24;
const MAX_HOW_BYTES: u64 = 4096;
const TTY: (u32, u32) = (5, 0);
const FIRST_PTS_MAJOR: u32 = 136;

/// The flags of an `open` that has them in a register.
pub fn flags_of(caller: &Caller) -> Option<OFlags> {
    let index = match caller.number {
        libc::SYS_openat => 2,
        #[cfg(target_arch = "x86_64")]
        libc::SYS_open => 1,
        _ => return None,
    };
    Some(OFlags::from_bits_retain(caller.int(index) as u32))
}

/// Whether a call could change a file, as far as its registers tell.
pub fn may_change(caller: &Caller) -> bool {
    match caller.number {
        libc::SYS_ptrace | libc::SYS_umask | libc::SYS_connect | libc::SYS_socket => false,
        libc::SYS_sendto | libc::SYS_sendmsg | libc::SYS_sendmmsg => false,
        libc::SYS_semop | libc::SYS_semtimedop | libc::SYS_msgsnd | libc::SYS_msgrcv => false,
        libc::SYS_write | libc::SYS_writev => false,
        libc::SYS_inotify_init1 | libc::SYS_inotify_add_watch | libc::SYS_inotify_rm_watch => false,
        _ => flags_of(caller).is_none_or(|flags| flags.intersects(CHANGING)),
    }
}

pub fn writes(flags: OFlags) -> bool {
    flags.intersects(CHANGING - OFlags::CREATE)
}

pub fn opened(file: Result<OwnedFd>, flags: OFlags) -> Result<Answer> {
    let answer = if flags.intersects(CHANGING) { Answer::Sole } else { Answer::File };
    file.map(|file| answer(file, flags.contains(OFlags::CLOEXEC)))
}

/// What creating a file with these flags is to the recorder.
pub(super) fn creation(flags: OFlags) -> Operation<'static> {
    if writes(flags - OFlags::TRUNC) { Operation::OpenNew } else { Operation::Create }
}

/// Most new files are neither run nor locked, and come by the thousand.
pub(super) fn created(file: Result<OwnedFd>, flags: OFlags, mode: Mode) -> Result<Answer> {
    let is_plain = flags.contains(OFlags::WRONLY) && mode.as_raw_mode() & 0o111 == 0;
    opened(file, if is_plain { flags - CHANGING } else { flags })
}

impl<L: 'static> Broker<L>
where
    Self: View,
{
    pub const OPENING_CALLS: &'static Calls<L> = &[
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
            // Opening a FIFO would wake its reader.
            if !object.kind().is_file() && !object.kind().is_dir() {
                return Err(Errno::INVAL);
            }
            let (Answer::Sole(file, _) | Answer::Staged(file, _)) =
                b.open_judged(c, &object, OFlags::WRONLY | OFlags::NONBLOCK)?
            else {
                return Err(Errno::INVAL);
            };
            fs::ftruncate(file, c.args[1]).map(|()| Answer::Done)
        }),
    ];

    /// `openat2`, whose flags lie in memory. `None` if it would change nothing.
    pub fn open_how(&self, caller: &Caller) -> Result<Option<Answer>> {
        // The kernel refuses any other size, unless the rest is zeros.
        if !(HOW_BYTES..=MAX_HOW_BYTES).contains(&caller.args[3]) {
            return Ok(None);
        }
        let bytes = caller.bytes(2, caller.args[3] as usize)?;
        let [flags, mode, resolve] =
            std::array::from_fn(|index| u64::from_ne_bytes(bytes.as_chunks().0[index]));
        if !OFlags::from_bits_retain(flags as u32).intersects(CHANGING) {
            return Ok(None);
        }
        if bytes[HOW_BYTES as usize..].iter().any(|&byte| byte != 0) {
            return Err(Errno::TOOBIG);
        }
        // It checks the flags and the mode before it looks at the path.
        match sys::openat2(-1, c".", &[flags, mode, resolve]) {
            Err(Errno::BADF) if flags <= u32::MAX.into() => {}
            Err(Errno::AGAIN) => return Err(Errno::AGAIN),
            _ => return Err(Errno::INVAL),
        }
        let resolve = ResolveFlags::from_bits(resolve).ok_or(Errno::INVAL)?;
        let (path, is_rooted) = (caller.text(1)?, resolve.contains(ResolveFlags::IN_ROOT));
        let named = match is_rooted {
            true => Named::within(caller.descriptor(caller.int(0))?, path),
            false => Named::from(caller, caller.int(0), path)?,
        };
        if resolve.contains(ResolveFlags::BENEATH) && named.path.as_bytes().starts_with(b"/") {
            return Err(Errno::XDEV);
        }
        self.open(caller, Named { resolve, ..named }, flags as i32, mode).map(Some)
    }

    pub fn open(&self, caller: &Caller, mut named: Named, flags: i32, mode: u64) -> Result<Answer> {
        let flags = OFlags::from_bits_retain(flags as u32);
        let is_exclusive = flags.contains(OFlags::CREATE | OFlags::EXCL);
        let follows = !flags.contains(OFlags::NOFOLLOW) && !is_exclusive;
        if let Some(marked) = self.mark_call(&named.path, flags) {
            return marked;
        }
        if flags.contains(OFlags::TMPFILE) {
            return self.open_unnamed(caller, &named, flags, mode);
        }
        for _ in 0..MAX_LINKS {
            // An exclusive `open` follows no symlink, so the name is all that matters.
            match (!is_exclusive).then(|| self.object(caller, &named, follows)) {
                Some(Ok(object)) => return self.open_existing(caller, object, flags),
                Some(Err(Errno::NOENT)) if !flags.contains(OFlags::CREATE) => {
                    return self.open_missing(caller, &named, flags);
                }
                Some(Err(Errno::NOENT)) | None => {}
                Some(Err(errno)) => return Err(errno),
            }
            let entry = self.new_entry(caller, &named)?;
            let entry = self.missing_grants(caller, &entry.path)?.unwrap_or(entry);
            if follows && entry.status.is_some_and(|status| kind(&status).is_symlink()) {
                if !self.shows_link(&entry.path) {
                    return Err(Errno::NOENT);
                }
                let target = fs::readlinkat(&entry.folder, &entry.name, Vec::new())?.into_bytes();
                let target = OsString::from_vec(target);
                // The bounds stay those of the folder that the caller has named.
                if named.resolve.intersects(ResolveFlags::BENEATH | ResolveFlags::IN_ROOT) {
                    named.path = Path::new(&named.path).with_file_name("").join(target).into();
                } else {
                    named = Named { resolve: named.resolve, ..Named::within(entry.folder, target) };
                }
                continue;
            }
            let path = entry.path.clone();
            match self.create_file(caller, entry, flags, mode) {
                // It has appeared meanwhile.
                Err(Errno::EXIST) if !is_exclusive => {
                    named = self.second_way(&path)?.unwrap_or(named);
                }
                other => return other,
            }
        }
        Err(Errno::LOOP)
    }

    fn create_file(&self, caller: &Caller, at: Entry, flags: OFlags, mode: u64) -> Result<Answer> {
        let (at, mode) = (self.creatable(caller, at)?, self.creation_mode(caller, mode)?);
        let opening = Opening {
            new_mode: Some(mode.wanted.as_raw_mode()),
            is_exclusive: flags.contains(OFlags::EXCL),
            ..opening(flags | OFlags::TRUNC)
        };
        if let Verdict::Stage(file) = self.verdict(caller, &at.path, Change::Open(opening))? {
            return Ok(Answer::Staged(file, flags.contains(OFlags::CLOEXEC)));
        }
        let all = flags | OFlags::EXCL | OFlags::CLOEXEC | OFlags::NOCTTY;
        let open = || fs::openat(&at.folder, &at.name, all, mode.given);
        let file = self.recorded(Target::Entry(&at), creation(flags), open);
        let wanted = mode.wanted;
        created(self.finish_creation(caller, at, Some(mode), file), flags, wanted)
    }

    fn open_unnamed(
        &self,
        caller: &Caller,
        named: &Named,
        flags: OFlags,
        mode: u64,
    ) -> Result<Answer> {
        let follows = !flags.contains(OFlags::NOFOLLOW);
        let folder = self.temporary_folder(caller, self.object(caller, named, follows)?)?;
        let (folder, mode) = (self.writable(caller, folder)?, self.creation_mode(caller, mode)?);
        opened(fs::openat(&folder.fd, ".", flags | OFlags::CLOEXEC, mode.given), flags)
    }

    /// Opens a file that the rules allow to be opened so.
    pub fn open_allowed(&self, caller: &Caller, object: Object, flags: OFlags) -> Result<Answer> {
        let is_named = object.path.is_absolute();
        match (object.kind(), (object.status.stx_rdev_major, object.status.stx_rdev_minor)) {
            (FileType::Symlink, _) => Err(Errno::LOOP),
            (FileType::Directory, _) if flags.contains(OFlags::CREATE) => Err(Errno::ISDIR),
            (FileType::CharacterDevice, TTY) => self.open_own_terminal(caller, object, flags),
            (FileType::Fifo, _)
                if is_named && !flags.intersects(OFlags::NONBLOCK | OFlags::RDWR) =>
            {
                fifo::open(caller, object.fd, flags, self.init.shared.clone())
            }
            (FileType::RegularFile, _) if writes(flags) => self.open_judged(caller, &object, flags),
            _ => opened(self.reopen(&object.fd, flags), flags),
        }
    }

    fn open_judged(&self, caller: &Caller, object: &Object, flags: OFlags) -> Result<Answer> {
        // The kernel finds a free descriptor before it touches the file.
        if flags.contains(OFlags::TRUNC) && object.status.stx_size > 0 && caller.is_table_full() {
            return Err(Errno::MFILE);
        }
        let has_this_name = self.check_name(caller, object)?;
        let opening = Opening {
            is_linked: object.status.stx_nlink > u32::from(has_this_name),
            inode: object.status.stx_ino,
            ..opening(flags)
        };
        let verdict = match object.is_foreign {
            true => Verdict::Allow,
            false => self.verdict(caller, &object.path, Change::Open(opening))?,
        };
        match verdict {
            Verdict::Stage(file) => Ok(Answer::Staged(file, flags.contains(OFlags::CLOEXEC))),
            _ => {
                let operation = Operation::Open { truncates: opening.truncates };
                let open = || self.reopen(&object.fd, flags);
                opened(self.recorded(Target::Object(caller, object), operation, open), flags)
            }
        }
    }

    /// Opens the very file that `held` is on.
    pub fn reopen(&self, held: impl AsFd, flags: OFlags) -> Result<OwnedFd> {
        let flags = flags - (OFlags::NOFOLLOW | OFlags::CREATE | OFlags::EXCL);
        let (number, always) = (held.as_fd().as_raw_fd(), OFlags::CLOEXEC | OFlags::NOCTTY);
        fs::openat(&self.descriptors, number.to_string(), flags | always, Mode::empty())
    }

    /// Whether the file is one that stdio is on.
    pub fn has_stdio_on(&self, object: &Object) -> bool {
        self.stdio.iter().any(|(identity, _)| *identity == object.identity())
    }

    /// `/dev/stdout` and its like give what the descriptor could do already.
    pub fn is_stdio(&self, object: &Object, flags: OFlags) -> bool {
        let reads = |flags: OFlags| !flags.contains(OFlags::WRONLY) || flags.contains(OFlags::RDWR);
        self.stdio.iter().any(|&(identity, given)| {
            identity == object.identity()
                && (!writes(flags) || writes(given))
                && (!reads(flags) || reads(given))
        })
    }

    /// `/dev/tty` means the opener's controlling terminal, which may not be the broker's.
    fn open_own_terminal(&self, caller: &Caller, tty: Object, flags: OFlags) -> Result<Answer> {
        let device = caller.validate(terminal_of(caller.thread))?;
        if device != 0 && device == terminal_of(std::process::id())? {
            return opened(self.reopen(&tty.fd, flags), flags);
        }
        let above = fs::major(device).checked_sub(FIRST_PTS_MAJOR).ok_or(Errno::NXIO)?;
        let named = Named::absolute(format!("/dev/pts/{}", above * 256 + fs::minor(device)));
        // The sandbox's own pseudo-terminals don't include one that the host has made for it.
        let object = self.object(caller, &named, false).or_else(|errno| match self.root() {
            Some(_) => self.object(caller, &Named::absolute("/dev/console"), false),
            None => Err(errno),
        });
        self.open_existing(caller, object?, flags)
    }

    /// The name that a call is to create.
    pub(super) fn new_entry(&self, caller: &Caller, named: &Named) -> Result<Entry> {
        let entry = self.entry(caller, named);
        if entry.as_ref().is_err_and(|errno| *errno == Errno::NOENT) {
            // Its folder may be one of the host's, in the home folder.
            let path = self.as_ruled(named.path.as_ref());
            if path.is_absolute() && path.parent().is_some_and(Path::is_dir) {
                self.refuse_if_lost(&path)?;
            }
        }
        entry
    }

    /// A name that may be made. One that is taken is left for the judge, who may know better.
    pub(super) fn creatable(&self, caller: &Caller, entry: Entry) -> Result<Entry> {
        if let Some(granted) = self.missing_grants(caller, &entry.path)? {
            return Ok(granted);
        }
        let is_taken = entry.status.is_some();
        self.changeable(caller, entry, Purpose::Create)
            .map_err(|errno| if is_taken { Errno::EXIST } else { errno })
    }
}

pub(super) fn opening(flags: OFlags) -> Opening {
    let (truncates, appends) = (flags.contains(OFlags::TRUNC), flags.contains(OFlags::APPEND));
    Opening { new_mode: None, is_exclusive: false, truncates, appends, is_linked: false, inode: 0 }
}

/// The device of a thread's controlling terminal, or 0.
fn terminal_of(thread: u32) -> Result<u64> {
    // The name, in parentheses, may hold any byte.
    let text = proc_text(&format!("/proc/{thread}/stat"))?;
    let field = text.rsplit(')').next().and_then(|rest| rest.split(' ').nth(5));
    Ok((field.and_then(|it| it.parse::<i32>().ok()).ok_or(Errno::SRCH)? as u32).into())
}
