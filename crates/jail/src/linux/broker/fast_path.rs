//! Makes a new file or folder in few system calls, where its path has no symlink and no `..`.
//!
//! Such a path is its own real path. So it is judged as text, and the call that follows it fails
//! at any symlink. Whatever is unusual is left to the usual way.

use std::ffi::OsStr;
use std::os::unix::ffi::OsStrExt;
use std::path::{Path, PathBuf};

use rustix::fs::{self, Mode, OFlags, ResolveFlags};
use rustix::io::Errno;

use super::walk::HOLD;
use super::{Answer, Broker, Caller, Target, View, opening};
use crate::{Change, Opening, Operation, Write};

const PLAINLY: ResolveFlags = ResolveFlags::IN_ROOT.union(ResolveFlags::NO_SYMLINKS);

impl<L> Broker<L>
where
    Self: View,
{
    /// The whole path of a new name, if nothing but the kernel could refuse it.
    fn plain_path(
        &self,
        caller: &Caller,
        from: i32,
        path: &OsStr,
        change: Change<'_>,
    ) -> Option<PathBuf> {
        let mut whole = match path.as_bytes().strip_prefix(b"/") {
            Some(_) => PathBuf::from("/"),
            None => self.as_seen(caller.path_of(from).ok()?).ok()?,
        };
        let mut names = path.as_bytes().split(|&byte| byte == b'/');
        if matches!(names.clone().next_back()?, b"" | b".") || names.any(|name| name == b"..") {
            return None;
        }
        whole.extend(Path::new(path).components().filter(|it| it.as_os_str() != "."));
        let whole = self.files.placement.to_host(whole).into_owned();
        let write =
            Write { path: &whole, change, thread: caller.thread, is_alone: caller.is_alone };
        let is_free = self.is_plainly_writable(&whole)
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
        let root = self.root().filter(|_| flags.contains(OFlags::CREATE))?;
        let mode =
            self.creation_mode(caller, caller.args[3]).ok().filter(|it| !it.needs_correction)?;
        let opening =
            Opening { new_mode: Some(mode.wanted.as_raw_mode()), ..opening::opening(flags) };
        let path = self.plain_path(caller, from, path, Change::Open(opening))?;
        let all = flags | OFlags::EXCL | OFlags::CLOEXEC | OFlags::NOCTTY;
        let open = || {
            fs::openat2(root, &*self.files.placement.to_sandbox(&path), all, mode.given, PLAINLY)
        };
        let file = self.recorded(Target::Path(&path), opening::creation(flags), open);
        matches!(file, Ok(_) | Err(Errno::NOENT))
            .then(|| opening::created(file, flags, mode.wanted))
    }

    pub(super) fn make_folder_plainly(
        &self,
        caller: &Caller,
        (from, path): (i32, &OsStr),
        mode: u64,
    ) -> Option<Result<Answer, Errno>> {
        let root = self.root()?;
        let path = self.plain_path(caller, from, path, Change::Folder)?;
        let mode = self.creation_mode(caller, mode).ok().filter(|it| !it.needs_correction)?;
        let shown = self.files.placement.to_sandbox(&path);
        let (above, name) = shown.parent().zip(shown.file_name())?;
        let made = self.recorded(Target::Path(&path), Operation::Create, || {
            fs::mkdirat(fs::openat2(root, above, HOLD, Mode::empty(), PLAINLY)?, name, mode.given)
        });
        matches!(made, Ok(()) | Err(Errno::NOENT | Errno::EXIST))
            .then(|| made.map(|()| Answer::Done))
    }
}
