//! What the broker needs to know of the file system that a command sees at one isolation level.

use std::ffi::OsString;
use std::os::fd::{BorrowedFd, OwnedFd};
use std::path::{Path, PathBuf};
use std::sync::Arc;

use rustix::fs::{OFlags, RenameFlags};
use rustix::io::{Errno, Result};

use super::{Answer, Caller, Entry, Named, Object};
use crate::Purpose;

/// What the rules let a command do with a file.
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
    /// A secret that reads as this.
    Redacted(Arc<[u8]>),
    /// A file that has a private copy.
    Copy,
    Hidden,
    Absent,
}

/// The defaults suit a level whose mounts do the rest.
pub trait View: Send + Sync {
    /// Answers one call.
    fn answer(&self, caller: &Caller) -> Result<Answer>;

    /// The command's root folder, if that is not the host's.
    fn root(&self) -> Option<BorrowedFd<'_>>;

    /// The command's path for one that the kernel prints. The error is a path beyond its root.
    fn as_seen(&self, printed: PathBuf) -> std::result::Result<PathBuf, PathBuf>;

    /// The path by which the rules know a file.
    fn as_ruled(&self, path: &Path) -> PathBuf {
        path.into()
    }

    /// Whether this process, as the command numbers it, is one of its own.
    fn is_inside(&self, pid: i32) -> bool;

    /// The id that init has for a thread that the command names.
    fn id_for_init(&self, thread: i32) -> Option<i32> {
        Some(thread)
    }

    /// Whether this path is the command's own, though it lies among the host's temporary files or
    /// in the state folder.
    fn has_claimed(&self, _: &Path) -> bool {
        false
    }

    /// Whether a path may lead through this symlink.
    fn shows_link(&self, _: &Path) -> bool {
        true
    }

    /// The path to follow in place of the whole one that a call names.
    fn divert_path(&self, _: &dyn Fn() -> Option<PathBuf>) -> Option<PathBuf> {
        None
    }

    /// The folder that holds the name at this real path, if that isn't the one above it.
    fn divert_name(&self, _: &Path) -> Result<Option<OwnedFd>> {
        Ok(None)
    }

    /// Makes a folder that is not to be the command's own.
    fn divert_folder(&self, _: &Entry, _mode: u64) -> Option<Result<()>> {
        None
    }

    /// The text that a new symlink gets in place of this one, given a way to learn its real path.
    fn symlink_target(&self, _: &Path, _place: &dyn Fn() -> Option<PathBuf>) -> Option<OsString> {
        None
    }

    /// Opens a file that is there.
    fn open_existing(&self, caller: &Caller, object: Object, flags: OFlags) -> Result<Answer>;

    /// Opens a file that isn't there, without creating it.
    fn open_missing(&self, _: &Caller, _: &Named, _: OFlags) -> Result<Answer> {
        Err(Errno::NOENT)
    }

    /// The folder in which to make a file with no name.
    fn temporary_folder(&self, _: &Caller, folder: Object) -> Result<Object> {
        Ok(folder)
    }

    /// The content of a private copy, if a symlink with this text stands for one. A copy of that
    /// link would lead nowhere on the host, so it is made a file.
    fn private_copy(&self, _: &Caller, _text: &Path) -> Option<Vec<u8>> {
        None
    }

    /// Another way to a name that turned out to be taken.
    fn second_way(&self, _: &Path) -> Result<Option<Named>> {
        Ok(None)
    }

    /// A file whose content or attributes may be changed.
    fn writable(&self, caller: &Caller, object: Object) -> Result<Object>;

    /// Whether a new name at this real path needs no more than the kernel's leave.
    fn is_plainly_writable(&self, _: &Path) -> bool {
        false
    }

    /// A file that may get another name.
    fn linkable(&self, object: &Object) -> Result<()>;

    /// A name that may be made, or with [`Purpose::Remove`] taken away or replaced.
    fn changeable(&self, caller: &Caller, entry: Entry, purpose: Purpose) -> Result<Entry>;

    /// A name that is there, and may be taken away.
    fn removable(&self, caller: &Caller, entry: Entry) -> Result<Entry> {
        entry.status.ok_or(Errno::NOENT)?;
        self.changeable(caller, entry, Purpose::Remove)
    }

    /// Carries out a rename that the file system is not to see. Gives the names back otherwise.
    fn divert_rename(
        &self,
        _: &Caller,
        names: (Entry, Entry),
        _: RenameFlags,
    ) -> Result<Option<(Entry, Entry)>> {
        Ok(Some(names))
    }

    fn created(&self, _: &Entry) -> Result<()> {
        Ok(())
    }

    fn removed(&self, _: &Entry) {}

    fn renamed(&self, _from: &Entry, _to: &Entry, _: RenameFlags) -> Result<()> {
        Ok(())
    }

    /// Shows the command a granted path that has just been made on the host.
    fn show_granted(&self, _: &Path, _is_folder: bool) -> Result<()> {
        Ok(())
    }

    /// Work to do when no call has come for a moment. Tells whether to be called again.
    fn tidy(&self) -> bool {
        false
    }
}
