//! Whether a file tool may write, make, move or remove a path.
//!
//! The broker lets a command do some of that to protected files, once it has judged the content.
//! The file tools refuse all of it.

use std::fs::File;
use std::path::{Path, PathBuf};
use std::time::Duration;

use stockade_fs::{FileInfo, FileKind, FileLock, as_bytes};
use stockade_policy::files::{Access, Effect};
use stockade_policy::{Decision, Kind, Source};

use super::view::refusal;
use super::{FileView, failed};
use crate::{Error, ErrorCode, inspect};

const LOCK_TIMEOUT: Duration = Duration::from_secs(30);

pub fn refused(rule: &str, real: &Path) -> Error {
    let grant = real.to_str().map(|path| ["--allow-write".into(), path.into()]);
    refusal(Decision::deny(rule, &Source::BuiltIn, grant), Access::Write, real)
}

impl FileView<'_> {
    /// Where `path` leads, if anything but a symlink may be written there.
    pub fn writable(&self, path: &Path) -> Result<PathBuf, Error> {
        let real = self.judge(Access::Write, path)?.real;
        self.refuse_git_file(&real).map(|()| real)
    }

    pub fn writable_file(&self, path: &Path) -> Result<PathBuf, Error> {
        let real = self.writable(path)?;
        if as_bytes(path).ends_with(b"/") {
            return Err(Error::invalid(format!("cannot write {path:?}: it names a folder")));
        }
        Ok(real)
    }

    /// A folder that exists already need only be readable.
    pub fn writable_folder(&self, path: &Path) -> Result<PathBuf, Error> {
        match self.judge(Access::Read, path) {
            Ok(target) if self.kind(&target.real) == Some(Kind::Folder) => Ok(target.real),
            _ => self.writable(path),
        }
    }

    /// As [`Self::writable`], but a symlink at the end of `path` is not followed.
    pub fn writable_name(&self, path: &Path) -> Result<PathBuf, Error> {
        let Some(link) = self.symlink_at(path) else { return self.writable(path) };
        self.require_removable_symlink(&link)?;
        self.refuse_git_file(&link)?;
        self.require_unrelated(&link).map(|()| link)
    }

    /// The same for a name that is to go away, with what is there.
    pub fn removable(&self, step: &str, path: &Path) -> Result<(PathBuf, FileInfo), Error> {
        let real = self.writable_name(path)?;
        let info = self.checked_path(&real).info().map_err(failed(step, &real))?;
        if info.kind != FileKind::Symlink {
            self.judge(Access::Remove, &real)?;
        }
        Ok((real, info))
    }

    /// Fails if anything is protected at or under this name. A symlink there, or a folder that a
    /// command has filled elsewhere, would supply those files.
    pub fn require_unrelated(&self, real: &Path) -> Result<(), Error> {
        match self.found.is_none_or(|found| found.is_unrelated(real)) {
            true => Ok(()),
            false => Err(refused("protected files are read from there", real)),
        }
    }

    /// Fails unless a `kind` may be put at this very path, which no symlink may redirect.
    pub fn require_writable(&self, real: &Path, kind: FileKind) -> Result<(), Error> {
        if self.writable_name(real)? != real {
            let cause = "a folder on the way to it is a symlink";
            return Err(Error::invalid(format!("cannot write {real:?}: {cause}")));
        }
        if kind == FileKind::Symlink { self.require_unrelated(real) } else { Ok(()) }
    }

    /// Whether a path has no rule and no meaning of its own, so that it is as changeable as the
    /// folder that it is in. This spares most files of a large tree the whole judgement.
    pub fn is_as_its_folder(&self, real: &Path) -> bool {
        !self.is_singled_out(real) && self.found.is_none_or(|found| found.is_unrelated(real))
    }

    /// Whether the policy lets commands write it, whatever it may mean to git.
    pub fn is_open_to_writes(&self, real: &Path) -> bool {
        self.policy.files.effect_at(real) == Some(&Effect::Write) && !self.is_singled_out(real)
    }

    fn is_singled_out(&self, real: &Path) -> bool {
        self.is_pinned(real)
            || self.found.is_some_and(|it| it.denied_by(real).or(it.read_only_by(real)).is_some())
    }

    /// Makes the writes of all commands wait until this is dropped, as the broker does to move a folder.
    pub fn hold_back_commands(&self) -> Result<FileLock, Error> {
        let state = &self.policy.places.state;
        let lock = File::open(state).and_then(|it| FileLock::exclusive_within(it, LOCK_TIMEOUT));
        let busy = || {
            Error::new(ErrorCode::Busy, "commands keep writing; try again when they have paused")
        };
        lock.map_err(failed("lock", state))?.ok_or_else(busy)
    }

    fn is_pinned(&self, real: &Path) -> bool {
        let files = &self.policy.files;
        files.rule_for(real).is_some_and(|(at, _)| at == real) || files.pins.contains_key(real)
    }

    /// [`Self::judge`] would decide on its target.
    fn require_removable_symlink(&self, link: &Path) -> Result<(), Error> {
        let files = &self.policy.files;
        let is_hosts =
            self.is_pinned(link) || files.links.contains_key(link) || files.is_merged(link);
        let closed = |rule| Decision::deny(rule, &Source::BuiltIn, None);
        let decision = match files.effect_at(link) {
            Some(Effect::Layered) => closed("commands change only a private copy of it"),
            Some(effect) if !effect.shows_host() => {
                match is_hosts || files.is_in_read_only_home(link) {
                    true => closed("the symlink is read-only"),
                    // It lies in one of the session's own folders.
                    false => return Ok(()),
                }
            }
            _ => inspect::decide_file(self.host, self.policy, self.found, Access::Remove, link),
        };
        if decision.allowed { Ok(()) } else { Err(refusal(decision, Access::Write, link)) }
    }

    fn refuse_git_file(&self, real: &Path) -> Result<(), Error> {
        match self.found.is_some_and(|found| found.needs_broker(real)) {
            true => Err(refused("git would act on it", real)),
            false => Ok(()),
        }
    }
}
