//! Makes a new file or folder in few system calls, where its path has no symlink and no `..`.
//!
//! Such a path is its own real path. So it is judged as text, and the call that follows it fails
//! at any symlink. Whatever is unusual is left to the usual way.

use std::ffi::OsStr;
use std::os::fd::OwnedFd;
use std::os::unix::ffi::OsStrExt;
use std::path::{Path, PathBuf};

use rustix::fs::{self, Mode, OFlags, ResolveFlags};
use rustix::io::Errno;

use super::walk::HOLD;
use super::{Answer, Broker, Caller, Target, View, former_path, opening};
use crate::{Change, Opening, Operation, Write};

/// Any other path may seem to be missing only because the folder that it starts from has just moved.
fn is_absolute(path: &OsStr) -> bool {
    path.as_bytes().starts_with(b"/")
}

impl<L> Broker<L>
where
    Self: View,
{
    /// The text of a path that starts at the caller's descriptor `from`, from the root down.
    pub fn whole_path(&self, caller: &Caller, from: i32, path: &OsStr) -> Option<PathBuf> {
        if is_absolute(path) {
            return Some(path.into());
        }
        let folder = self.as_seen(caller.path_of(from).ok()?).ok()?;
        (folder.is_absolute() && former_path(&folder).is_none()).then(|| folder.join(path))
    }

    /// Opens a path that has no symlink, from the command's root.
    fn open_plainly(&self, path: &Path, flags: OFlags, mode: Mode) -> Result<OwnedFd, Errno> {
        let (root, bounds) =
            self.root().map_or((fs::CWD, ResolveFlags::empty()), |it| (it, ResolveFlags::IN_ROOT));
        fs::openat2(root, path, flags, mode, bounds | ResolveFlags::NO_SYMLINKS)
    }

    /// The whole path of a new name, if nothing but the kernel could refuse it.
    fn plain_path(
        &self,
        caller: &Caller,
        from: i32,
        path: &OsStr,
        change: Change<'_>,
    ) -> Option<PathBuf> {
        let mut names = path.as_bytes().split(|&byte| byte == b'/');
        if matches!(names.clone().next_back()?, b"" | b".") || names.any(|name| name == b"..") {
            return None;
        }
        let whole = PathBuf::from_iter(self.whole_path(caller, from, path)?.components());
        let whole = self.files.placement.to_host(whole).into_owned();
        let write =
            Write { path: &whole, change, thread: caller.thread, is_alone: caller.is_alone };
        let is_free = self.is_plainly_writable(&whole)
            && !stockade_fs::aliases::covers(&whole)
            && !whole.starts_with(stockade_policy::files::system::GENERATED)
            && self.files.missing_grants.is_empty()
            && super::lock(&self.removed_grants).is_empty()
            && !self.judge.as_ref().is_some_and(|judge| judge.concerns(&write))
            && self.admits(&write);
        is_free.then_some(whole)
    }

    pub fn create_plainly(
        &self,
        caller: &Caller,
        from: i32,
        path: &OsStr,
    ) -> Option<Result<Answer, Errno>> {
        let flags = OFlags::from_bits_retain(caller.int(2) as u32);
        flags.contains(OFlags::CREATE).then_some(())?;
        let mode =
            self.creation_mode(caller, caller.args[3]).ok().filter(|it| !it.needs_correction)?;
        let opening =
            Opening { new_mode: Some(mode.wanted.as_raw_mode()), ..opening::opening(flags) };
        let is_final = is_absolute(path);
        let path = self.plain_path(caller, from, path, Change::Open(opening))?;
        let all = flags | OFlags::EXCL | OFlags::CLOEXEC | OFlags::NOCTTY;
        let open = || self.open_plainly(&self.files.placement.to_sandbox(&path), all, mode.given);
        let file = self.recorded(Target::Path(&path), opening::creation(flags), open);
        (file.is_ok() || is_final && matches!(file, Err(Errno::NOENT)))
            .then(|| opening::created(file, flags, mode.wanted))
    }

    pub(super) fn make_folder_plainly(
        &self,
        caller: &Caller,
        (from, path): (i32, &OsStr),
        mode: u64,
    ) -> Option<Result<Answer, Errno>> {
        let is_final = is_absolute(path);
        let path = self.plain_path(caller, from, path, Change::Folder)?;
        let mode = self.creation_mode(caller, mode).ok().filter(|it| !it.needs_correction)?;
        let shown = self.files.placement.to_sandbox(&path);
        let (above, name) = shown.parent().zip(shown.file_name())?;
        let made = self.recorded(Target::Path(&path), Operation::Create, || {
            fs::mkdirat(self.open_plainly(above, HOLD, Mode::empty())?, name, mode.given)
        });
        (matches!(made, Ok(()) | Err(Errno::EXIST)) || is_final && made == Err(Errno::NOENT))
            .then(|| made.map(|()| Answer::Done))
    }
}
