//! Makes, links, moves and removes names in folders.

use std::ffi::{OsStr, OsString};
use std::fs::File;
use std::io::Write;
use std::os::fd::{AsFd, OwnedFd};
use std::path::Path;

use libc::{AT_FDCWD, c_long};
use rustix::fs::{self, AtFlags, CWD, FileType, Mode, OFlags, RenameFlags};
use rustix::io::{Errno, Result};
use stockade_fs::overlay::Overlay;
use stockade_policy::files::{Effect, Rule};

use super::opening::flags_of;
use super::umask::NewMode;
use super::verdicts::AGAIN_ALONE;
use super::walk::HOLD;
use super::{
    Answer, Broker, Caller, Calls, Entry, Named, Object, Target, View, errno, kind, known_flags,
    status,
};
use crate::{Change, Operation, Purpose, Source};

/// `libc` has no name for it on AArch64.
const RENAMEAT: c_long = if cfg!(target_arch = "x86_64") { 264 } else { 38 };

fn at(caller: &Caller, index: usize) -> Result<Named> {
    Named::of(caller, caller.int(index), index + 1)
}

#[cfg_attr(not(target_arch = "x86_64"), allow(dead_code))]
fn here(caller: &Caller, index: usize) -> Result<Named> {
    Named::of(caller, AT_FDCWD, index)
}

impl<L: 'static> Broker<L>
where
    Self: View,
{
    pub const NAME_CALLS: &'static Calls<L> = &[
        (libc::SYS_umask, Self::set_umask),
        (libc::SYS_mkdirat, |b, c| b.make_folder(c, c.int(0), 1)),
        (libc::SYS_mknodat, |b, c| b.make_node(c, at(c, 0)?, c.args[2])),
        (libc::SYS_symlinkat, |b, c| b.make_symlink(c, at(c, 1)?)),
        (libc::SYS_linkat, |b, c| b.link(c, at(c, 0)?, at(c, 2)?, c.int(4))),
        (libc::SYS_unlinkat, |b, c| b.remove(c, at(c, 0)?, c.int(2))),
        (libc::SYS_renameat2, |b, c| b.rename(c, at(c, 0)?, at(c, 2)?, c.int(4))),
        (RENAMEAT, |b, c| b.rename(c, at(c, 0)?, at(c, 2)?, 0)),
        #[cfg(target_arch = "x86_64")]
        (libc::SYS_mkdir, |b, c| b.make_folder(c, AT_FDCWD, 0)),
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

    /// Has `make` create a name, with `mode` less the caller's umask. It must fail if that is taken.
    pub fn create(
        &self,
        caller: &Caller,
        named: &Named,
        (change, mode): (Change<'_>, Option<u64>),
        make: impl FnOnce(&Entry, Mode) -> Result<()>,
    ) -> Result<Answer> {
        let entry = self.new_entry(caller, named)?;
        if matches!(change, Change::Folder) && self.restore_granted(&entry.path) {
            return Ok(Answer::Done);
        }
        let folder_mode = mode.filter(|_| matches!(change, Change::Folder));
        if let Some(made) = folder_mode.and_then(|mode| self.divert_folder(&entry, mode)) {
            return made.map(|()| Answer::Done);
        }
        let entry = self.creatable(caller, entry)?;
        if self.permit(caller, &entry.path, change)? {
            let mode = mode.filter(|_| entry.status.is_none());
            let mode = mode.map(|mode| self.creation_mode(caller, mode)).transpose()?;
            let make = || make(&entry, mode.as_ref().map_or(Mode::empty(), |mode| mode.given));
            let made = match change {
                Change::Link(_) => make(),
                _ => self.recorded(Target::Entry(&entry), Operation::Create, make),
            };
            self.finish_creation(caller, entry, mode, made)?;
        }
        Ok(Answer::Done)
    }

    pub(super) fn finish_creation<T>(
        &self,
        caller: &Caller,
        entry: Entry,
        mode: Option<NewMode>,
        made: Result<T>,
    ) -> Result<T> {
        // The host may have made it meanwhile.
        if self.files.missing_grants.contains_key(&entry.path) {
            let is_folder = kind(&status(&entry.folder, &entry.name)?).is_dir();
            self.show_granted(&entry.path, is_folder)?;
        }
        let made = made?;
        self.created(&entry)?;
        if let Some(mode) = mode.filter(|mode| mode.needs_correction) {
            let object = self.object(caller, &Named::within(entry.folder, entry.name), false)?;
            let inherited = Mode::from_raw_mode(object.status.stx_mode.into()) & Mode::SGID;
            // Some file systems have no modes.
            let object = self.writable(caller, object)?;
            let correct = || fs::chmod(object.handle(), mode.wanted | inherited);
            let _ = self.recorded(Target::Object(caller, &object), Operation::Attributes, correct);
        }
        Ok(made)
    }

    fn make_folder(&self, caller: &Caller, from: i32, index: usize) -> Result<Answer> {
        let (path, mode) = (caller.text(index)?, caller.args[index + 1] & 0o1777);
        if let Some(made) = self.make_folder_plainly(caller, (from, &path), mode) {
            return made;
        }
        self.create(
            caller,
            &Named::from(caller, from, path)?,
            (Change::Folder, Some(mode)),
            |at, mode| fs::mkdirat(&at.folder, &at.name, mode),
        )
    }

    fn make_node(&self, caller: &Caller, named: Named, mode: u64) -> Result<Answer> {
        let kind = match FileType::from_raw_mode(mode as u32) {
            FileType::CharacterDevice | FileType::BlockDevice => return Err(Errno::PERM),
            FileType::Unknown if mode as u32 & libc::S_IFMT != 0 => return Err(Errno::INVAL),
            FileType::Unknown => FileType::RegularFile,
            kind => kind,
        };
        self.create(caller, &named, (Change::Node, Some(mode)), |at, mode| {
            fs::mknodat(&at.folder, &at.name, kind, mode, 0)
        })
    }

    fn make_symlink(&self, caller: &Caller, named: Named) -> Result<Answer> {
        let target = caller.text(0)?;
        if let Some(bytes) = self.private_copy(caller, target.as_ref()) {
            return self.make_file(caller, named, &bytes);
        }
        let place = || Some(self.entry(caller, &named).ok()?.path);
        let target = self.symlink_target(target.as_ref(), &place).unwrap_or(target);
        self.create(caller, &named, (Change::Symlink(target.as_ref()), None), |at, _| {
            fs::symlinkat(&target, &at.folder, &at.name)
        })
    }

    fn make_file(&self, caller: &Caller, named: Named, bytes: &[u8]) -> Result<Answer> {
        let flags = libc::O_WRONLY | libc::O_CREAT | libc::O_EXCL;
        if let Answer::File(file, _) | Answer::Sole(file, _) | Answer::Staged(file, _) =
            self.open(caller, named, flags, 0o666)?
        {
            File::from(file).write_all(bytes).map_err(errno)?;
        }
        if let Some(judge) = &self.judge {
            judge.settle();
        }
        Ok(Answer::Done)
    }

    fn link(&self, caller: &Caller, from: Named, to: Named, flags: i32) -> Result<Answer> {
        known_flags(flags, libc::AT_EMPTY_PATH | libc::AT_SYMLINK_FOLLOW)?;
        let object =
            self.object_or_itself(caller, from, flags, flags & libc::AT_SYMLINK_FOLLOW != 0)?;
        let object = Object { fd: self.in_first_mount(object.fd, &object.path)?, ..object };
        self.linkable(&object)?;
        // A local clone fails if a link has another inode number than its source had. It copies instead.
        if Overlay::of(&object.path).is_some_and(|it| !it.is_wholly_upper(&object.path))
            && caller.is_git()
        {
            return Err(Errno::XDEV);
        }
        self.check_name(caller, &object)?;
        let is_folder = object.kind().is_dir();
        let source = Source { path: &object.path, file: object.fd.as_fd(), is_folder };
        self.create(caller, &to, (Change::Link(source), None), |at, _| {
            self.recorded_pair(
                (Target::Object(caller, &object), at),
                |from| Operation::Link(from),
                || fs::linkat(CWD, object.handle(), &at.folder, &at.name, AtFlags::SYMLINK_FOLLOW),
            )
        })
    }

    fn is_temporary_cache(&self, path: &Path) -> bool {
        let is_cache = |(at, rule): (&Path, &Rule)| at == path && rule.effect == Effect::Layered;
        let is_named = || {
            let names = stockade_policy::temporary_caches(rustix::process::geteuid().as_raw());
            names.iter().any(|name| path.ends_with(name))
        };
        self.files.rule_for(path).is_some_and(is_cache) && is_named()
    }

    fn remove(&self, caller: &Caller, named: Named, flags: i32) -> Result<Answer> {
        known_flags(flags, libc::AT_REMOVEDIR)?;
        let (entry, is_folder) = (self.entry(caller, &named)?, flags & libc::AT_REMOVEDIR != 0);
        if entry.has_stray_slash() {
            return Err(Errno::NOTDIR);
        }
        let folder = entry.status.filter(|_| is_folder).map(|_| entry.path.clone());
        if folder.is_some() && self.is_temporary_cache(&entry.path) {
            // It is a mount point. Tools clear their cache by removing it, and make it as needed.
            let opened = fs::openat(
                &entry.folder,
                &entry.name,
                OFlags::DIRECTORY | OFlags::NOFOLLOW | OFlags::CLOEXEC,
                0.into(),
            );
            return match fs::Dir::new(opened?)?.nth(2) {
                None => Ok(Answer::Done),
                Some(_) => Err(Errno::NOTEMPTY),
            };
        }
        let entry = match (self.removable(caller, entry), folder) {
            (Err(_), Some(path)) if self.remove_granted(caller, &path)? => return Ok(Answer::Done),
            (entry, _) => entry?,
        };
        // The kernel refuses any other call, whatever the judge would say.
        let fits = entry.status.is_some_and(|status| kind(&status).is_dir() == is_folder);
        if !fits || self.permit(caller, &entry.path, Change::Remove { is_folder })? {
            self.unlink(&entry, AtFlags::from_bits_retain(flags as u32))?;
            self.removed(&entry);
        }
        Ok(Answer::Done)
    }

    /// Removes the file of an exclusive `open` that had no descriptor for it, so that the next
    /// attempt doesn't find its name taken.
    pub(super) fn take_back(&self, caller: &Caller, file: OwnedFd) -> Result<()> {
        if flags_of(caller).is_some_and(|it| it.contains(OFlags::CREATE | OFlags::EXCL)) {
            let made = self.hold(file)?;
            let named = Named::absolute(&made.path);
            let found = self.object(caller, &named, false)?;
            if found.identity() == made.identity() && found.status.stx_size == 0 {
                self.remove(caller, named, 0)?;
            }
        }
        Ok(())
    }

    pub fn unlink(&self, entry: &Entry, flags: AtFlags) -> Result<()> {
        let unlink = || fs::unlinkat(&entry.folder, &entry.name, flags);
        self.recorded(Target::Entry(entry), Operation::Replace, unlink)
    }

    fn rename(&self, caller: &Caller, from: Named, to: Named, flags: i32) -> Result<Answer> {
        let mut flags = RenameFlags::from_bits_retain(flags as u32);
        if flags.contains(RenameFlags::WHITEOUT) {
            return Err(Errno::PERM);
        }
        if ![RenameFlags::empty(), RenameFlags::NOREPLACE, RenameFlags::EXCHANGE].contains(&flags) {
            return Err(Errno::INVAL);
        }
        let entry = self.removable(caller, self.entry(caller, &from)?)?;
        let names = (entry, self.new_entry(caller, &to)?);
        if names.0.has_stray_slash() || names.1.has_stray_slash() {
            return Err(Errno::NOTDIR);
        }
        if names.0.path == names.1.path
            && names.0.status.is_some()
            && flags != RenameFlags::EXCHANGE
            && let [Some(old), Some(new)] = [&from, &to].map(|it| Path::new(&it.path).file_name())
            && old != new
            && stockade_fs::aliases::covers(&names.0.path)
        {
            return self.respell(caller, &names.0, new);
        }
        let Some((from, to)) = self.divert_rename(caller, names, flags)? else {
            return Ok(Answer::Done);
        };
        let to = match self.missing_grants(caller, &to.path)? {
            // It will be a mount of its own, so programs must copy.
            Some(_) if self.root().is_some() && to.status.is_none() => return Err(Errno::XDEV),
            Some(granted)
                if self.root().is_none()
                    && self.files.missing_grants.contains_key(&granted.path) =>
            {
                granted
            }
            _ => to,
        };
        let to = self.changeable(caller, to, Purpose::Remove)?;
        flags |= if to.is_claim { RenameFlags::NOREPLACE } else { RenameFlags::empty() };
        if flags.contains(RenameFlags::NOREPLACE) && to.status.is_some() {
            return Err(Errno::EXIST);
        }
        // The judge would put a copy in its place, and that would then be removed as the source.
        if from.path == to.path && from.status.is_some_and(|it| !kind(&it).is_dir()) {
            return Ok(Answer::Done);
        }
        let file = fs::openat(&from.folder, &from.name, HOLD | OFlags::NOFOLLOW, Mode::empty())?;
        let (moved, folder) = (status(&file, "".as_ref())?, status(&to.folder, "".as_ref())?);
        // The program will copy it, and the judge sees each file then.
        if moved.stx_mnt_id != folder.stx_mnt_id {
            return Err(Errno::XDEV);
        }
        let is_folder = kind(&moved).is_dir();
        let source = Source { path: &from.path, file: file.as_fd(), is_folder };
        let exchanges = flags.contains(RenameFlags::EXCHANGE);
        let change = if exchanges { Change::Exchange(source) } else { Change::Rename(source) };
        if self.permit(caller, &to.path, change)? {
            let rename =
                || fs::renameat_with(&from.folder, &from.name, &to.folder, &to.name, flags);
            let names = || (Target::Entry(&from), &to);
            let record = || match exchanges {
                true => self.recorded_pair(names(), |from| Operation::Exchange(from), rename),
                false => self.recorded_pair(names(), |from| Operation::Rename(from), rename),
            };
            match record() {
                Err(Errno::XDEV) => {
                    make_movable(caller, &from, exchanges.then_some(&to))?;
                    record()?
                }
                renamed => renamed?,
            }
            self.renamed(&from, &to, flags)?;
        } else {
            self.unlink(&from, AtFlags::empty())?;
            self.removed(&from);
        }
        Ok(Answer::Done)
    }

    /// Gives a file another spelling of its name, where both lead to it. The judge and the record
    /// know a file by one name, so it goes through a third.
    fn respell(&self, caller: &Caller, entry: &Entry, new: &OsStr) -> Result<Answer> {
        if !caller.is_alone {
            return Err(AGAIN_ALONE);
        }
        let named = |name: &OsStr| {
            Ok::<_, Errno>(Named::within(entry.folder.try_clone().map_err(errno)?, name))
        };
        let rename = |from, to| self.rename(caller, named(from)?, named(to)?, 0);
        let third = OsString::from(format!(".rename-{}", stockade_fs::unique()));
        rename(&entry.name, &third)?;
        rename(&third, new).or_else(|refusal| rename(&third, &entry.name).and(Err(refusal)))
    }
}

/// For the folders that a fork's overlay has refused to rename. Elsewhere the refusal stands.
fn make_movable(caller: &Caller, from: &Entry, exchanged: Option<&Entry>) -> Result<()> {
    let overlay = Overlay::of(&from.path).ok_or(Errno::XDEV)?;
    if !caller.is_alone {
        return Err(AGAIN_ALONE);
    }
    caller.may_take_long();
    let is_folder = |entry: &&Entry| entry.status.is_some_and(|it| kind(&it).is_dir());
    let mut folders = [from].into_iter().chain(exchanged).filter(is_folder);
    folders.try_for_each(|entry| overlay.make_movable(&entry.path).map_err(errno))
}
