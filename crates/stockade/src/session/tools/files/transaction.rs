//! Makes the changes of one call, as one step of undo, and takes them back if one fails.
//!
//! New content is staged before anything changes, so that a full disk stops the call early. Each
//! change is judged just before it is made, since the earlier ones can alter what a name means.

use std::fs::File;
use std::io::{self, Read, Seek, SeekFrom};
use std::path::{Path, PathBuf};

use stockade_fs::overlay::Overlay;
use stockade_fs::{FileInfo, FileKind, Staged, is_absent, must_be_regular};
use stockade_jail::Operation;
use stockade_policy::files::{Access, Effect};

use super::hidden::HiddenInodes;
use super::{FileView, failed};
use crate::history::{ChangeSource, Recording};
use crate::timeline::{Activity, ActivityKind};
use crate::{Error, printable};

pub struct Transaction<'a> {
    view: &'a FileView<'a>,
    pub hidden: HiddenInodes,
    activity: Activity,
    call: String,
    /// Begun at the first change of the host's files.
    recording: Option<Recording>,
    staged: Vec<Option<(PathBuf, Staged)>>,
    /// What takes back each change so far.
    inverses: Vec<Inverse>,
    /// The contents that those put back, one after another. `None` if none are kept.
    backups: Option<File>,
    /// The files that are to stay usable, whatever their names.
    written: Vec<PathBuf>,
    /// The git folders that it has made, whose files were judged by their content.
    repositories: Vec<PathBuf>,
}

/// Names what a transaction has staged.
#[derive(Clone, Copy)]
pub struct StagedId(usize);

enum Inverse {
    Remove(PathBuf),
    Move { from: PathBuf, to: PathBuf },
    Folder { path: PathBuf, mode: u32 },
    Symlink { path: PathBuf, target: PathBuf },
    File { path: PathBuf, old: FileInfo, start: u64, length: u64 },
}

impl FileView<'_> {
    /// `call` describes it in the log.
    pub fn transaction<T>(
        &self,
        call: &str,
        work: impl FnOnce(&mut Transaction<'_>) -> Result<T, Error>,
    ) -> Result<T, Error> {
        let mut changes = Transaction {
            view: self,
            hidden: HiddenInodes::of(self),
            activity: Activity::new(ActivityKind::File, &crate::state::id::new(), call),
            call: call.into(),
            recording: None,
            staged: Vec::new(),
            inverses: Vec::new(),
            backups: None,
            written: Vec::new(),
            repositories: Vec::new(),
        };
        let outcome = work(&mut changes).map_err(|error| changes.roll_back(error));
        let Transaction { mut activity, recording, written, .. } = changes;
        activity.set_changes(&recording.map(Recording::finish).unwrap_or_default());
        if outcome.is_ok() {
            self.state.note(activity);
        }
        if let Some(guard) = self.guard {
            let mut hosts = written.iter().filter(|path| self.policy.files.shows_host(path));
            hosts.try_for_each(|path| guard.adopt(path)).map_err(Error::guarding)?;
        }
        outcome
    }

    /// Replaces or creates one file.
    pub fn write(
        &self,
        real: &Path,
        mode: Option<u32>,
        fill: impl FnOnce(&mut File) -> io::Result<()>,
    ) -> Result<(), Error> {
        self.transaction(&format!("write {}", self.shown(real)), |changes| {
            changes.require_overwritable(real)?;
            let staged = changes.stage_file(real, mode, fill)?;
            changes.install(staged)
        })
    }
}

impl Transaction<'_> {
    /// From now on, keeps a copy of each file that is replaced or removed, to put it back.
    pub fn keep_backups(&mut self) -> Result<(), Error> {
        self.backups = Some(self.view.unnamed_file()?);
        Ok(())
    }

    /// Keeps the changes so far, whatever follows.
    pub fn commit(&mut self) {
        self.inverses.clear();
    }

    /// What is at a path. A hidden file is refused.
    pub fn look(&self, real: &Path) -> Result<Option<FileInfo>, Error> {
        match self.view.checked_path(real).info() {
            Ok(info) => self.hidden.refuse(Access::Write, real, &info).map(|()| Some(info)),
            Err(error) if is_absent(&error) => Ok(None),
            Err(error) => Err(failed("write", real)(error)),
        }
    }

    /// Fails if a command could not open what is there for writing.
    pub fn require_overwritable(&self, real: &Path) -> Result<(), Error> {
        let Some(old) = self.look(real)? else { return Ok(()) };
        let writable =
            must_be_regular(old.kind).and(self.view.checked_path(real).require_writable());
        writable.map_err(failed("write", real))
    }

    /// Without `mode`, it gets that of the file which it replaces, or else the umask's.
    pub fn stage_file(
        &mut self,
        real: &Path,
        mode: Option<u32>,
        fill: impl FnOnce(&mut File) -> io::Result<()>,
    ) -> Result<StagedId, Error> {
        let old = self.look(real)?.filter(|old| old.kind == FileKind::File);
        let staged = self.view.checked_path(real).stage_file((old.as_ref(), mode), fill);
        self.add_staged(real, staged)
    }

    pub fn stage_symlink(&mut self, real: &Path, target: &Path) -> Result<StagedId, Error> {
        self.add_staged(real, self.view.checked_path(real).stage_symlink(target))
    }

    fn add_staged(&mut self, real: &Path, staged: io::Result<Staged>) -> Result<StagedId, Error> {
        self.staged.push(Some((real.into(), staged.map_err(failed("write", real))?)));
        Ok(StagedId(self.staged.len() - 1))
    }

    /// Puts it in place, with any folders that are missing above it.
    pub fn install(&mut self, StagedId(at): StagedId) -> Result<(), Error> {
        let Some((real, staged)) = &self.staged[at] else { return Ok(()) };
        let (real, kind) = (real.clone(), staged.kind());
        let old = self.make_way(&real, kind)?;
        let inverse = self.backup(&real, old)?;
        self.replace(StagedId(at), old)?;
        self.inverses.extend(inverse);
        Ok(())
    }

    fn replace(&mut self, StagedId(at): StagedId, old: Option<FileInfo>) -> Result<(), Error> {
        let Some((real, staged)) = self.staged[at].take() else { return Ok(()) };
        let path = self.view.checked_path(&real);
        let install = || path.install(&staged, old.as_ref());
        let done = self.record("write", &real, Operation::Replace, install);
        done.inspect_err(|_| drop(path.discard(&staged)))?;
        self.written.extend((staged.kind() == FileKind::File).then_some(real));
        Ok(())
    }

    /// Judges the arrival of a `kind` at a path, makes the folders above it, and gives what is there.
    fn make_way(&mut self, real: &Path, kind: FileKind) -> Result<Option<FileInfo>, Error> {
        self.require_writable(real, kind)?;
        self.make_missing(real.parent().unwrap_or(real), None)?;
        self.look(real)
    }

    /// Makes a folder and those above it. Only the last gets `mode`.
    pub fn make_folders(&mut self, real: &Path, mode: Option<u32>) -> Result<(), Error> {
        if self.look(real)?.is_none() {
            self.require_writable(real, FileKind::Folder)?;
        }
        self.make_missing(real, mode)
    }

    /// Makes a git folder, all of whose coming files have been judged.
    pub fn make_repository(&mut self, real: &Path) -> Result<(), Error> {
        self.make_folders(real.parent().unwrap_or(real), None)?;
        self.make_folder(real, None)?;
        self.inverses.push(Inverse::Remove(real.into()));
        self.repositories.push(real.into());
        self.view.guard.map_or(Ok(()), |it| it.note_new_repository(real)).map_err(Error::guarding)
    }

    fn require_writable(&self, real: &Path, kind: FileKind) -> Result<(), Error> {
        match self.repositories.iter().any(|folder| real.starts_with(folder)) {
            true => Ok(()),
            false => self.view.require_writable(real, kind),
        }
    }

    fn make_missing(&mut self, real: &Path, mode: Option<u32>) -> Result<(), Error> {
        let mut missing = Vec::new();
        for folder in real.ancestors() {
            match self.look(folder)?.map(|it| it.kind) {
                None => missing.push(folder),
                Some(FileKind::Folder) => break,
                Some(_) => {
                    let cause = "something other than a folder is there";
                    return Err(Error::invalid(format!(
                        "cannot make the folder {folder:?}: {cause}"
                    )));
                }
            }
        }
        for folder in missing.into_iter().rev() {
            self.make_folder(folder, mode.filter(|_| folder == real))?;
            self.inverses.push(Inverse::Remove(folder.into()));
        }
        Ok(())
    }

    fn make_folder(&mut self, real: &Path, mode: Option<u32>) -> Result<(), Error> {
        let path = self.view.checked_path(real);
        self.record("make the folder", real, Operation::Create, || path.make_folder(mode))
    }

    /// Removes a name that has been judged. A folder must be empty.
    pub fn remove(&mut self, real: &Path, old: FileInfo) -> Result<(), Error> {
        self.hidden.refuse(Access::Write, real, &old)?;
        let inverse = self.backup(real, Some(old))?;
        self.unlink(real, old)?;
        self.inverses.extend(inverse);
        Ok(())
    }

    fn unlink(&mut self, real: &Path, old: FileInfo) -> Result<(), Error> {
        let path = self.view.checked_path(real);
        self.record("remove", real, Operation::Replace, || path.remove(&old))
    }

    /// Moves a name that has been judged, within a file system.
    pub fn rename(&mut self, (from, moved): (&Path, FileInfo), to: &Path) -> Result<(), Error> {
        self.hidden.refuse(Access::Write, from, &moved)?;
        let old = self.make_way(to, moved.kind)?;
        self.rename_over((from, moved), (to, old))?;
        self.inverses.push(Inverse::Move { from: to.into(), to: from.into() });
        Ok(())
    }

    fn rename_over(
        &mut self,
        (from, mut moved): (&Path, FileInfo),
        (to, old): (&Path, Option<FileInfo>),
    ) -> Result<(), Error> {
        let (source, target) = (self.view.checked_path(from), self.view.checked_path(to));
        let covered = [from, to].map(|path| Ok(self.recording(path)?.is_some()));
        let (path, operation) = match covered {
            [Err(error), _] | [_, Err(error)] => return Err(error),
            [Ok(true), Ok(true)] => (to, Operation::Rename(from)),
            [Ok(true), Ok(false)] => (from, Operation::Transfer),
            [Ok(false), Ok(_)] => (to, Operation::Transfer),
        };
        let step = format!("move {from:?} to");
        if let Some(overlay) = Overlay::of(from).filter(|_| moved.kind == FileKind::Folder) {
            overlay.make_movable(from).map_err(failed(&step, to))?;
            moved = source.info().map_err(failed(&step, to))?;
        }
        self.record(&step, path, operation, || source.rename(&moved, target, old.as_ref()))?;
        self.written.extend((moved.kind == FileKind::File).then(|| to.into()));
        Ok(())
    }

    /// The recording that covers a path, if one does.
    fn recording(&mut self, real: &Path) -> Result<Option<&Recording>, Error> {
        let (policy, guard) = (self.view.policy, self.view.guard);
        let is_hosts = policy.files.effect_at(real) == Some(&Effect::Write)
            || policy.files.missing_grants.keys().any(|granted| granted.starts_with(real));
        if is_hosts && self.recording.is_none() {
            let run = (&*self.activity.id, &*self.call);
            self.recording = Some(Recording::begin((policy, guard), run, ChangeSource::Direct)?);
        }
        Ok(self.recording.as_ref().filter(|it| is_hosts && it.covers(real)))
    }

    fn record(
        &mut self,
        step: &str,
        real: &Path,
        operation: Operation<'_>,
        mut make: impl FnMut() -> io::Result<()>,
    ) -> Result<(), Error> {
        let made = match self.recording(real)? {
            Some(recording) => recording.record(real, operation, make),
            None => make(),
        };
        made.map_err(failed(step, real))
    }

    /// What would bring back the present state of a path.
    fn backup(&mut self, real: &Path, old: Option<FileInfo>) -> Result<Option<Inverse>, Error> {
        let (checked, path) = (self.view.checked_path(real), real.to_owned());
        let Some(old) = old else { return Ok(Some(Inverse::Remove(path))) };
        let Some(backups) = &mut self.backups else { return Ok(None) };
        let inverse = match old.kind {
            FileKind::Folder => Ok(Inverse::Folder { path, mode: old.mode }),
            FileKind::Symlink => {
                checked.read_link().map(|target| Inverse::Symlink { path, target })
            }
            _ => checked.open().and_then(|(file, info)| {
                // It may have been swapped for a secret since it was judged.
                if !info.is_same_file(&old) {
                    return Err(rustix::io::Errno::LOOP.into());
                }
                let start = backups.stream_position()?;
                let length = io::copy(&mut file.take(info.size), backups)?;
                Ok(Inverse::File { path, old, start, length })
            }),
        };
        inverse.map(Some).map_err(failed("keep a copy of", real))
    }

    fn roll_back(&mut self, mut error: Error) -> Error {
        for (real, staged) in self.staged.drain(..).flatten() {
            let _ = self.view.checked_path(&real).discard(&staged);
        }
        self.written.clear();
        let (backups, inverses) = (self.backups.take(), std::mem::take(&mut self.inverses));
        let outcomes = inverses.into_iter().rev().map(|it| self.apply(it, backups.as_ref()));
        if let Some(cause) = Vec::from_iter(outcomes.filter_map(Result::err)).first() {
            let (cause, id) = (printable(&cause.message), &self.activity.id);
            error.message += &format!("; some changes remain ({cause}), so undo the run {id}");
        }
        error
    }

    fn apply(&mut self, inverse: Inverse, backups: Option<&File>) -> Result<(), Error> {
        match inverse {
            Inverse::Remove(path) => self.look(&path)?.map_or(Ok(()), |it| self.unlink(&path, it)),
            Inverse::Move { from, to } => match self.look(&from)? {
                Some(moved) => self.rename_over((&from, moved), (&to, None)),
                None => Ok(()),
            },
            Inverse::Folder { path, mode } => self.make_folder(&path, Some(mode)),
            Inverse::Symlink { path, target } => {
                let staged = self.stage_symlink(&path, &target)?;
                self.replace(staged, self.look(&path)?)
            }
            Inverse::File { path, old, start, length } => {
                let Some(mut backups) = backups else { return Ok(()) };
                let staged = self.stage_file(&path, Some(old.mode), |file| {
                    backups.seek(SeekFrom::Start(start))?;
                    io::copy(&mut backups.take(length), file).map(drop)
                })?;
                self.replace(staged, self.look(&path)?)
            }
        }
    }
}

impl FileView<'_> {
    /// Room on disk for content that may not fit in memory.
    pub fn unnamed_file(&self) -> Result<File, Error> {
        stockade_fs::state::unnamed_file(&self.policy.places.state)
            .map_err(|cause| Error::new(crate::ErrorCode::Io, cause))
    }
}
