//! The file tools that change a file.

use std::os::unix::ffi::OsStrExt;
use std::path::{Path, PathBuf};

use memchr::memmem;
use stockade_policy::files::{Access, Effect};
use stockade_policy::{Decision, Source};

use super::rename_check::RenameCheck;
use super::view::refusal;
use super::{FileView, MAX_BYTES, failed, too_large};
use crate::history::{ChangeSource, Recording};
use crate::session::approval::Permit;
use crate::session::approval::{Field, Need, ToolCall};
use crate::session::tools::{Reviewable, Tool};
use crate::timeline::{Activity, ActivityKind};
use crate::{Error, ErrorCode, Session};

/// Replaces or creates a file in one step. It keeps its mode, and missing folders are made.
#[derive(Clone, Debug)]
pub struct WriteFile {
    pub(crate) path: PathBuf,
    pub(crate) content: Vec<u8>,
}

impl WriteFile {
    /// A relative path starts at the workspace. The content is at most 50 MiB.
    pub fn new(path: impl Into<PathBuf>, content: impl Into<Vec<u8>>) -> Self {
        Self { path: path.into(), content: content.into() }
    }
}

/// Replaces exact text in a file, in one step. Its output is the number of replacements.
#[derive(Clone, Debug)]
#[must_use]
pub struct EditFile {
    pub(crate) path: PathBuf,
    pub(crate) old: String,
    pub(crate) new: String,
    pub(crate) all: bool,
}

impl EditFile {
    /// `old` must occur exactly once.
    pub fn new(path: impl Into<PathBuf>, old: impl Into<String>, new: impl Into<String>) -> Self {
        Self { path: path.into(), old: old.into(), new: new.into(), all: false }
    }

    /// Replaces every occurrence instead. There must still be one.
    pub fn all(self) -> Self {
        Self { all: true, ..self }
    }

    fn apply(
        &self,
        files: &FileView<'_>,
        rename_check: &mut RenameCheck,
    ) -> Result<(Vec<u8>, usize), Error> {
        let (path, old, new) = (&self.path, self.old.as_bytes(), self.new.as_bytes());
        let (content, size) = files.read(path, rename_check, 0, MAX_BYTES)?;
        let count = memmem::find_iter(&content, old).count();
        if size > MAX_BYTES
            || (content.len() - count * old.len() + count * new.len()) as u64 > MAX_BYTES
        {
            return Err(too_large("edit", path, "use a command"));
        }
        let Some(first) = memmem::find(&content, old) else {
            let message = format!("cannot edit {path:?}: the old text is not in it; read it again");
            return Err(Error::new(ErrorCode::NotFound, message));
        };
        if !self.all && memmem::find(&content[first + 1..], old).is_some() {
            return Err(Error::invalid(format!(
                "cannot edit {path:?}: the old text occurs {} times; include more of it, or set `all`",
                count.max(2)
            )));
        }
        let (mut edited, mut done) = (Vec::with_capacity(content.len()), 0);
        for at in memmem::find_iter(&content, old) {
            edited.extend_from_slice(&content[done..at]);
            edited.extend_from_slice(new);
            done = at + old.len();
        }
        edited.extend_from_slice(&content[done..]);
        Ok((edited, count))
    }
}

impl FileView<'_> {
    fn writable(&self, path: &Path) -> Result<PathBuf, Error> {
        let real = self.judge(Access::Write, path)?.real;
        if path.as_os_str().as_bytes().ends_with(b"/") {
            return Err(Error::invalid(format!("cannot write {path:?}: it names a folder")));
        }
        if self.found.is_some_and(|found| found.needs_broker(&real)) {
            let grant = real.to_str().map(|path| ["--allow-write".into(), path.into()]);
            let decision = Decision::deny("git would act on it", &Source::BuiltIn, grant);
            return Err(refusal(decision, Access::Write, &real));
        }
        Ok(real)
    }

    fn write(&self, real: &Path, content: &[u8]) -> Result<(), Error> {
        let inside = real.strip_prefix(&self.policy.places.workspace).ok();
        let call = format!("write {}", inside.unwrap_or(real).display());
        let mut activity = Activity::new(ActivityKind::File, &crate::state::id::new(), &call);
        let is_recorded = self.policy.files.effect_at(real) == Some(&Effect::Write);
        let begin = || {
            Recording::begin((self.policy, self.guard), (&activity.id, &call), ChangeSource::Direct)
        };
        let recorded = is_recorded.then(begin).transpose()?;
        let write = || self.checked_path(real).write(content);
        let written = recorded.as_ref().map_or_else(write, |recorded| recorded.write(real, write));
        activity.set_changes(&recorded.map(Recording::finish).unwrap_or_default());
        written.map_err(failed("write", real))?;
        self.state.note(activity);
        let guard = self.guard.filter(|_| self.policy.files.shows_host(real));
        guard.map_or(Ok(()), |guard| guard.adopt(real)).map_err(Error::guarding)
    }
}

fn call<'a>(name: &'static str, purpose: &'static str, path: &'a Path) -> ToolCall<'a> {
    let fields = vec![("path", Field::Text(path.as_os_str().as_bytes()))];
    ToolCall { name, fields, need: Need::Acts, mode: None, purpose }
}

impl Reviewable for WriteFile {
    fn describe(&self, _: &Session) -> Result<ToolCall<'_>, Error> {
        if self.content.len() as u64 > MAX_BYTES {
            return Err(too_large(
                "write",
                &self.path,
                "write it in parts, and join them with a command",
            ));
        }
        let mut call = call("fs.write", "write a file", &self.path);
        call.fields.push(("content", Field::Content(&self.content)));
        Ok(call)
    }

    fn precheck(&self, session: &Session) -> Result<(), Error> {
        session.files(|files| files.writable(&self.path).map(drop))
    }
}

impl Tool for WriteFile {
    type Output = ();

    fn execute(self, session: &Session, _: Permit) -> Result<(), Error> {
        session
            .with_stable_files(|files, _| files.write(&files.writable(&self.path)?, &self.content))
    }
}

impl Reviewable for EditFile {
    fn describe(&self, _: &Session) -> Result<ToolCall<'_>, Error> {
        if self.old.is_empty() {
            return Err(Error::invalid("the old text is empty; write the file instead"));
        }
        let mut call = call("fs.edit", "edit a file", &self.path);
        call.fields.push(("old", Field::Content(self.old.as_bytes())));
        call.fields.push(("new", Field::Content(self.new.as_bytes())));
        call.fields.extend(self.all.then(|| ("all", Field::Plain(true.into()))));
        Ok(call)
    }

    fn precheck(&self, session: &Session) -> Result<(), Error> {
        session.with_stable_files(|files, rename_check| {
            files.writable(&self.path).and_then(|_| self.apply(files, rename_check)).map(drop)
        })
    }
}

impl Tool for EditFile {
    type Output = usize;

    fn execute(self, session: &Session, _: Permit) -> Result<usize, Error> {
        session.with_stable_files(|files, rename_check| {
            let real = files.writable(&self.path)?;
            let (content, count) = self.apply(files, rename_check)?;
            files.write(&real, &content).map(|()| count)
        })
    }
}
