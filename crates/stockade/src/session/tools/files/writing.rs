//! The file tools that write one file or make a folder.

use std::io::Write;
use std::path::PathBuf;

use memchr::memmem;

use super::rename_check::RenameCheck;
use super::{FileView, MAX_BYTES, call, failed, mode_field, too_large};
use crate::patch::has_crlf_ends;
use crate::session::approval::{Field, Permit, ToolCall};
use crate::session::tools::{Reviewable, Tool};
use crate::{EditFile, Error, ErrorCode, MakeFolder, Session, WriteFile};

impl WriteFile {
    fn target(&self, files: &FileView<'_>) -> Result<PathBuf, Error> {
        let real = files.writable_file(&self.path)?;
        if !self.overwrite && files.kind(&real).is_some() {
            return Err(Error::invalid(format!("cannot create {real:?}: it exists already")));
        }
        Ok(real)
    }
}

impl EditFile {
    /// Gives the real path, the new content and the number of replacements.
    fn apply(
        &self,
        files: &FileView<'_>,
        rename_check: &mut RenameCheck,
    ) -> Result<(PathBuf, Vec<u8>, usize), Error> {
        let real = files.writable_file(&self.path)?;
        let (path, file) = (&self.path, files.open(&self.path, rename_check)?);
        let (content, size) = (file.part(0, MAX_BYTES).map_err(failed("edit", path))?, file.size);
        // Lines are read without their ends, so a caller can't be expected to know them.
        let texts = [&self.old, &self.new];
        let adds_returns = has_crlf_ends(&content) && !texts.iter().any(|it| it.contains('\r'));
        let [old, new] = texts.map(|it| it.replace('\n', if adds_returns { "\r\n" } else { "\n" }));
        let (old, new) = (old.as_bytes(), new.as_bytes());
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
        Ok((real, edited, count))
    }
}

impl Reviewable for WriteFile {
    fn describe(&self, _: &Session) -> Result<ToolCall<'_>, Error> {
        if self.content.len() as u64 > MAX_BYTES {
            return Err(too_large("write", &self.path, "upload it instead"));
        }
        let mut call = call("fs.write", "write a file", &self.path);
        call.fields.push(("content", Field::Content(&self.content)));
        call.fields.extend(mode_field(self.mode)?);
        call.fields.extend((!self.overwrite).then(|| ("overwrite", Field::Plain(false.into()))));
        Ok(call)
    }

    fn precheck(&self, session: &Session) -> Result<(), Error> {
        session.files(|files| self.target(files).map(drop))
    }
}

impl Tool for WriteFile {
    type Output = ();

    fn execute(self, session: &Session, _: Permit) -> Result<(), Error> {
        session.files(|files| {
            files.write(&self.target(files)?, self.mode, |file| file.write_all(&self.content))
        })
    }
}

impl Reviewable for MakeFolder {
    fn describe(&self, _: &Session) -> Result<ToolCall<'_>, Error> {
        let mut call = call("fs.mkdir", "make a folder", &self.path);
        call.fields.extend(mode_field(self.mode)?);
        Ok(call)
    }

    fn precheck(&self, session: &Session) -> Result<(), Error> {
        session.files(|files| files.writable_folder(&self.path).map(drop))
    }
}

impl Tool for MakeFolder {
    type Output = ();

    fn execute(self, session: &Session, _: Permit) -> Result<(), Error> {
        session.files(|files| {
            let real = files.writable_folder(&self.path)?;
            let call = format!("mkdir {}", files.shown(&real));
            files.transaction(&call, |changes| changes.make_folders(&real, self.mode))
        })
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
        session.with_stable_files(|files, check| self.apply(files, check), |_, _| Ok(()))
    }
}

impl Tool for EditFile {
    type Output = usize;

    fn execute(self, session: &Session, _: Permit) -> Result<usize, Error> {
        session.with_stable_files(
            |files, check| self.apply(files, check),
            |files, (real, content, count)| {
                files.write(&real, None, |file| file.write_all(&content)).map(|()| count)
            },
        )
    }
}
