//! Copies files with their modes, times and extended attributes, sharing blocks where it can.

use std::ffi::OsStr;
use std::fs::File;
use std::io::{self, Read, Seek, SeekFrom};
use std::os::fd::AsFd;
use std::path::Path;

use rustix::fs::{self, AtFlags, FileType, Gid, Mode, OFlags, Stat, Timespec, Timestamps, Uid};
use rustix::io::Errno;

use crate::{Folder, Stamp};

/// The longest list of attributes' names, and the longest value.
pub const MAX_ATTRIBUTE_BYTES: usize = 1 << 16;

const READ: OFlags =
    OFlags::NOFOLLOW.union(OFlags::NONBLOCK).union(OFlags::NOCTTY).union(OFlags::CLOEXEC);

/// Fills an empty file with the first `size` bytes of another. It keeps the holes.
pub fn content(mut from: &File, mut to: &File, size: u64) -> io::Result<()> {
    if crate::reflink(from, to) {
        return to.set_len(size);
    }
    let mut done = 0;
    while done < size {
        let start = match fs::seek(from, fs::SeekFrom::Data(done)) {
            Err(Errno::NXIO) => break,
            start => start?.min(size),
        };
        done = fs::seek(from, fs::SeekFrom::Hole(start))?.min(size);
        from.seek(SeekFrom::Start(start))?;
        to.seek(SeekFrom::Start(start))?;
        io::copy(&mut from.take(done - start), &mut to)?;
    }
    to.set_len(size)
}

/// Copies a file, a symlink or a FIFO to the same name in another folder, and nothing else.
pub fn entry(from: &Folder, name: &OsStr, to: &Folder) -> io::Result<()> {
    known_entry((from, name), &fs::statat(from, name, AtFlags::SYMLINK_NOFOLLOW)?, to).map(drop)
}

/// The same for one whose status is known. It tells whether that still holds afterwards, and
/// fails with `ESTALE` if another file has the name.
pub fn known_entry((from, name): (&Folder, &OsStr), found: &Stat, to: &Folder) -> io::Result<bool> {
    match FileType::from_raw_mode(found.st_mode) {
        FileType::RegularFile => return file((from, name), found, to),
        FileType::Symlink => symlink(&from.read_link(name)?, found, (to, name)),
        FileType::Fifo => {
            to.make_fifo(name)?;
            set_status(&File::from(fs::openat(to, name, READ, Mode::empty())?), found)
        }
        _ => Ok(()),
    }
    .map(|()| true)
}

/// Makes a symlink with the owner and the times of another.
pub fn symlink(target: &Path, like: &Stat, (to, name): (&Folder, &OsStr)) -> io::Result<()> {
    fs::symlinkat(target, to, name)?;
    if let Some((user, group)) = other_owner(like) {
        _ = fs::chownat(to, name, Some(user), Some(group), AtFlags::SYMLINK_NOFOLLOW);
    }
    Ok(fs::utimensat(to, name, &times(like), AtFlags::SYMLINK_NOFOLLOW)?)
}

/// Makes a file with these bytes, and the mode, the owner and the times of another.
pub fn replaced(bytes: &[u8], like: &Stat, (to, name): (&Folder, &OsStr)) -> io::Result<()> {
    let mut file = create(to, name)?;
    io::Write::write_all(&mut file, bytes)?;
    set_status(&file, like)
}

fn create(folder: &Folder, name: &OsStr) -> io::Result<File> {
    let flags = OFlags::WRONLY | OFlags::CREATE | OFlags::EXCL | OFlags::CLOEXEC;
    Ok(fs::openat(folder, name, flags, Mode::RUSR | Mode::WUSR)?.into())
}

fn file((from, name): (&Folder, &OsStr), known: &Stat, to: &Folder) -> io::Result<bool> {
    let source = File::from(fs::openat(from, name, READ, Mode::empty())?);
    let found = &fs::fstat(&source)?;
    if found.st_ino != known.st_ino || !FileType::from_raw_mode(found.st_mode).is_file() {
        return Err(Errno::STALE.into());
    }
    let is_unchanged = || Ok(Stamp::of_stat(&fs::fstat(&source)?) == Stamp::of_stat(known));
    #[cfg(target_os = "macos")]
    if fs::fclonefileat(&source, to, name, fs::CloneFlags::empty()).is_ok() {
        return is_unchanged();
    }
    let (target, size) = (create(to, name)?, found.st_size as u64);
    // Most files have no holes, and the kernel shares their blocks by itself where it can.
    match found.st_blocks as u64 * 512 >= size {
        true => whole(&source, &target, size)?,
        false => content(&source, &target, size)?,
    }
    attributes(&source, &target);
    set_status(&target, found).and_then(|()| is_unchanged())
}

fn whole(from: &File, mut to: &File, size: u64) -> io::Result<()> {
    if size == 0 { Ok(()) } else { io::copy(&mut from.take(size), &mut to).map(drop) }
}

/// Gives the folder `to` a mode, an owner and times, and the extended attributes of `from`.
pub fn folder_attributes(like: &Stat, from: Option<&Path>, to: &Path) -> io::Result<()> {
    let open = |path| crate::folder::open_at(fs::CWD, path, OFlags::DIRECTORY).map(File::from);
    let unlocked = crate::Unlocked::new(to);
    let target = open(to)?;
    if let Some(unlocked) = unlocked {
        unlocked.leave_open();
    }
    if let Some(Ok(source)) = from.map(open) {
        attributes(&source, &target);
    }
    set_status(&target, like)
}

/// Whether an extended attribute is a label such as SELinux's, or one of an overlay's marks.
pub fn is_systems_attribute(name: &[u8]) -> bool {
    name.starts_with(b"security.") || name.starts_with(b"user.overlay.")
}

/// Those that the target's file system refuses are left out.
fn attributes(from: &File, to: &File) {
    if !fs::flistxattr(from, &mut [0u8; 0][..]).is_ok_and(|length| length > 0) {
        return;
    }
    let (mut names, mut value) = (vec![0; MAX_ATTRIBUTE_BYTES], vec![0; MAX_ATTRIBUTE_BYTES]);
    let length = fs::flistxattr(from, &mut names[..]).unwrap_or(0);
    let is_files = |name: &&[u8]| !(name.is_empty() || is_systems_attribute(name));
    for name in names[..length].split(|&byte| byte == 0).filter(is_files) {
        if let Ok(length) = fs::fgetxattr(from, name, &mut value[..]) {
            _ = fs::fsetxattr(to, name, &value[..length], fs::XattrFlags::empty());
        }
    }
}

/// Only root can give a file away.
fn other_owner(found: &Stat) -> Option<(Uid, Gid)> {
    let owner = (Uid::from_raw(found.st_uid), Gid::from_raw(found.st_gid));
    (owner != (Uid::ROOT, Gid::ROOT) && rustix::process::geteuid().is_root()).then_some(owner)
}

fn set_status(file: &impl AsFd, like: &Stat) -> io::Result<()> {
    if let Some((user, group)) = other_owner(like) {
        _ = fs::fchown(file, Some(user), Some(group));
    }
    // Under another owner, a set-id bit would lend that one's rights.
    let lends = like.st_mode & 0o6000 != 0 && like.st_uid != fs::fstat(file)?.st_uid;
    fs::fchmod(file, Mode::from_raw_mode(like.st_mode & if lends { 0o1777 } else { 0o7777 }))?;
    Ok(fs::futimens(file, &times(like))?)
}

fn times(found: &Stat) -> Timestamps {
    let time = |tv_sec, tv_nsec| Timespec { tv_sec, tv_nsec };
    Timestamps {
        last_access: time(found.st_atime as _, found.st_atime_nsec as _),
        last_modification: time(found.st_mtime as _, found.st_mtime_nsec as _),
    }
}
