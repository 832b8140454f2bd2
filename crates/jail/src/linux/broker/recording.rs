//! Makes each call that changes the host's files through the run's [`Recorder`](crate::Recorder).
//!
//! They are made one at a time, and each path is read from its descriptor only then. So no other
//! thread can move a folder between the record and the call.

use std::ffi::OsStr;
use std::os::fd::AsFd;
use std::os::unix::ffi::OsStrExt;
use std::path::{Path, PathBuf};

use rustix::fs::OFlags;
use rustix::io::{Errno, Result};
use stockade_fs::lock;
use stockade_policy::files::Effect;
use stockade_policy::within;

use super::verdicts::AGAIN_ALONE;
use super::{Answer, Broker, Caller, Entry, Named, Object, View, errno, former_path};
use crate::{CALL_BEGINS, CALL_ENDS, Operation};

/// The name of a file that `O_TMPFILE` made is its inode number.
fn never_had_name(object: &Object) -> bool {
    let name = object.path.file_name().map_or(&[][..], OsStr::as_bytes);
    name.starts_with(format!("#{} ", object.status.stx_ino).as_bytes())
}

/// What a call acts on.
#[derive(Clone, Copy)]
pub enum Target<'a> {
    Entry(&'a Entry),
    Object(&'a Caller, &'a Object),
    /// A path that the call itself follows.
    Path(&'a Path),
}

impl<L> Broker<L>
where
    Self: View,
{
    fn is_recorded(&self, path: &Path) -> bool {
        let leads_to_grant = || self.files.missing_grants.keys().any(|grant| within(grant, path));
        self.recorder.as_ref().is_some_and(|recorder| recorder.covers(path))
            && (self.files.effect_at(path) == Some(&Effect::Write) || leads_to_grant())
    }

    /// Where it is now, if that is recorded.
    fn recorded_path(&self, target: Target<'_>) -> Result<Option<PathBuf>> {
        let locate = |fd| Ok::<_, Errno>(self.locate(fd)?.unwrap_or_else(|on_host| on_host));
        let path = match target {
            Target::Entry(entry) => {
                let name = Path::new(&entry.name).file_name().unwrap_or_default();
                locate(entry.folder.as_fd())?
                    .iter()
                    .chain((!name.is_empty()).then_some(name))
                    .collect()
            }
            Target::Object(_, object) if object.status.stx_nlink == 0 => return Ok(None),
            Target::Object(caller, object) => {
                let path = locate(object.fd.as_fd())?;
                // Another thread has removed it since it was found, perhaps into the undo store.
                if former_path(&path).is_some() && !caller.is_alone && !never_had_name(object) {
                    return Err(AGAIN_ALONE);
                }
                path
            }
            Target::Path(path) => path.into(),
        };
        Ok(Some(path).filter(|path| self.is_recorded(path)))
    }

    fn through_recorder<T>(
        &self,
        (path, operation): (&Path, Operation<'_>),
        make: impl FnOnce() -> Result<T>,
    ) -> Result<T> {
        let Some(recorder) = &self.recorder else { return make() };
        let (mut make, mut made) = (Some(make), None);
        let mut call = || {
            made = make.take().map(|make| make()).transpose()?;
            Ok(())
        };
        recorder.record(path, operation, &mut call).map_err(errno)?;
        made.ok_or(Errno::IO)
    }

    pub(super) fn recorded<T>(
        &self,
        target: Target<'_>,
        operation: Operation<'_>,
        make: impl FnOnce() -> Result<T>,
    ) -> Result<T> {
        self.metered((target, operation), || self.record((target, operation), make))
    }

    fn record<T>(
        &self,
        (target, operation): (Target<'_>, Operation<'_>),
        make: impl FnOnce() -> Result<T>,
    ) -> Result<T> {
        let Some(_turn) = self.recorder.as_ref().map(|_| lock(&self.recording)) else {
            return make();
        };
        match self.recorded_path(target)? {
            Some(path) => self.through_recorder((&path, operation), make),
            None => make(),
        }
    }

    /// The same for a call with two names. `operation` is a link, a rename or an exchange.
    pub(super) fn recorded_pair(
        &self,
        (from, to): (Target<'_>, &Entry),
        operation: for<'p> fn(&'p Path) -> Operation<'p>,
        make: impl FnOnce() -> Result<()>,
    ) -> Result<()> {
        let change = (Target::Entry(to), operation(Path::new("")));
        self.metered(change, || self.record_pair((from, to), operation, make))
    }

    fn record_pair(
        &self,
        (from, to): (Target<'_>, &Entry),
        operation: for<'p> fn(&'p Path) -> Operation<'p>,
        make: impl FnOnce() -> Result<()>,
    ) -> Result<()> {
        let Some(_turn) = self.recorder.as_ref().map(|_| lock(&self.recording)) else {
            return make();
        };
        let is_link = matches!(operation(Path::new("")), Operation::Link(_));
        match (self.recorded_path(from)?, self.recorded_path(Target::Entry(to))?) {
            (Some(from), Some(to)) => self.through_recorder((&to, operation(&from)), make),
            // It could be written through that name unseen. Programs copy instead.
            (Some(_), None) if is_link => Err(Errno::XDEV),
            // A file that had no name is still open.
            (None, Some(to)) if is_link => self.through_recorder((&to, Operation::OpenNew), make),
            (Some(path), None) | (None, Some(path)) => {
                self.through_recorder((&path, Operation::Transfer), make)
            }
            (None, None) => make(),
        }
    }

    /// Whether the file is still at its path. If not, its other name may be in the undo store, so
    /// it can't be written or linked through a descriptor.
    pub(super) fn check_name(&self, caller: &Caller, object: &Object) -> Result<bool> {
        let is_there = || {
            let found = self.object(caller, &Named::absolute(&object.path), false);
            found.is_ok_and(|found| found.identity() == object.identity())
        };
        let has_name = former_path(&object.path).is_none() || is_there();
        match has_name
            || object.status.stx_nlink == 0
            || object.is_foreign
            || never_had_name(object)
        {
            true => Ok(has_name),
            false => Err(Errno::NOENT),
        }
    }

    /// Answers the `open` by which an agent's hook tells of a tool call.
    pub(super) fn mark_call(&self, path: &OsStr, flags: OFlags) -> Option<Result<Answer>> {
        let begins = path == CALL_BEGINS;
        let recorder = self.recorder.as_ref().filter(|_| begins || path == CALL_ENDS)?;
        let file = recorder.mark_call(begins).map_err(errno);
        Some(file.map(|file| Answer::File(file, flags.contains(OFlags::CLOEXEC))))
    }
}
