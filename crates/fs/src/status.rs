//! What a file is.

use std::ffi::OsStr;
use std::io;
use std::os::fd::BorrowedFd;

use rustix::fs::{AtFlags, FileType, Stat};
use serde::{Deserialize, Serialize};

/// A file's type.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum FileKind {
    /// A regular file.
    File,
    /// A folder.
    Folder,
    /// A symlink.
    Symlink,
    /// A Unix socket.
    Socket,
    /// A FIFO or a device.
    Other,
}

/// Tells a file from every other, wherever it is moved. Device numbers are left out because they
/// change from one boot to the next.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Hash, Serialize, Deserialize)]
pub struct Identity {
    /// Its inode number.
    pub inode: u64,
    /// In nanoseconds, or 0 where the file system keeps none. Inode numbers are reused.
    pub born: u64,
}

/// The facts about one name in a folder.
#[derive(Clone, Copy, Debug)]
pub struct Status {
    /// Its type.
    pub kind: FileKind,
    /// Its identity.
    pub identity: Identity,
    /// Its permission bits.
    pub mode: u32,
    /// Whether it is a file that has another name too.
    pub shared: bool,
}

/// What `stat` says of a file.
#[derive(Clone, Copy, Debug)]
pub struct FileInfo {
    /// Its type.
    pub kind: FileKind,
    /// Its file system.
    pub device: u64,
    /// Its inode number.
    pub inode: u64,
    /// How many names it has.
    pub links: u64,
    /// Its permission bits.
    pub mode: u32,
    /// Its user and group.
    pub owner: (u32, u32),
    /// In bytes.
    pub size: u64,
    /// When it was last written, in milliseconds since 1970.
    pub modified_ms: i64,
}

impl FileInfo {
    /// Whether both are of one file.
    pub fn is_same_file(&self, other: &Self) -> bool {
        (self.kind, self.device, self.inode) == (other.kind, other.device, other.inode)
    }
}

impl From<Stat> for FileInfo {
    // The widths of `stat`'s fields differ between platforms.
    #[allow(clippy::unnecessary_cast)]
    fn from(found: Stat) -> Self {
        let (seconds, nanos) = (found.st_mtime as i64, found.st_mtime_nsec as i64);
        Self {
            kind: FileType::from_raw_mode(found.st_mode as _).into(),
            device: found.st_dev as u64,
            inode: found.st_ino as u64,
            links: found.st_nlink as u64,
            mode: found.st_mode as u32 & 0o7777,
            owner: (found.st_uid, found.st_gid),
            size: found.st_size as u64,
            modified_ms: seconds.saturating_mul(1000).saturating_add(nanos / 1_000_000),
        }
    }
}

impl From<FileType> for FileKind {
    fn from(kind: FileType) -> Self {
        match kind {
            FileType::RegularFile => Self::File,
            FileType::Directory => Self::Folder,
            FileType::Symlink => Self::Symlink,
            FileType::Socket => Self::Socket,
            _ => Self::Other,
        }
    }
}

impl Status {
    // The widths of `stat`'s fields differ between platforms.
    #[allow(clippy::unnecessary_cast)]
    pub(crate) fn at(folder: BorrowedFd<'_>, name: &OsStr) -> io::Result<Self> {
        #[cfg(target_os = "linux")]
        {
            use rustix::fs::StatxFlags as Want;
            let want = Want::TYPE | Want::MODE | Want::NLINK | Want::INO | Want::BTIME;
            match rustix::fs::statx(folder, name, AtFlags::SYMLINK_NOFOLLOW, want) {
                Ok(found) => {
                    let (seconds, nanos) = (found.stx_btime.tv_sec as u64, found.stx_btime.tv_nsec);
                    let born = seconds.wrapping_mul(1_000_000_000).wrapping_add(nanos.into());
                    let device = rustix::fs::makedev(found.stx_dev_major, found.stx_dev_minor);
                    let is_known = found.stx_mask & Want::BTIME.bits() != 0
                        && !(FileType::from_raw_mode(found.stx_mode.into()).is_dir()
                            && crate::overlay::Overlay::has_device(device));
                    let identity =
                        Identity { inode: found.stx_ino, born: if is_known { born } else { 0 } };
                    return Ok(Self::new(found.stx_mode.into(), found.stx_nlink > 1, identity));
                }
                Err(rustix::io::Errno::NOSYS) => {}
                Err(errno) => return Err(errno.into()),
            }
        }
        let found = rustix::fs::statat(folder, name, AtFlags::SYMLINK_NOFOLLOW)?;
        // macOS has a birth time, but anyone can set it. APFS reuses no inode number.
        let identity = Identity { inode: found.st_ino as u64, born: 0 };
        Ok(Self::new(found.st_mode as u32, found.st_nlink > 1, identity))
    }

    fn new(mode: u32, linked: bool, identity: Identity) -> Self {
        let kind = FileKind::from(FileType::from_raw_mode(mode as _));
        Self { kind, identity, mode: mode & 0o7777, shared: linked && kind != FileKind::Folder }
    }
}
