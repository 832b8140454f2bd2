//! Writes a file or unpacks an archive that has been spooled.

use std::io::Read;
use std::path::{Path, PathBuf};
use std::sync::Arc;
use std::time::{Duration, SystemTime};

use sha2::Digest;
use stockade_fs::FileKind;

use super::Spool;
use super::archive::{self, Content, Member};
use super::repositories::NewRepositories;
use crate::session::approval::{Field, Permit, ToolCall};
use crate::session::tools::files::transaction::Transaction;
use crate::session::tools::files::{FileView, call, failed, mode_field};
use crate::session::tools::{Reviewable, Tool};
use crate::{Error, Session, Upload, Uploaded, printable};

/// What the approver sees of a file, and of an archive.
const SHOWN_BYTES: u64 = 4096;
const SHOWN_MEMBERS: usize = 50;

impl Upload {
    fn target(&self, files: &FileView<'_>) -> Result<PathBuf, Error> {
        if self.archive {
            files.writable_folder(&self.path)
        } else {
            files.writable_file(&self.path)
        }
    }
}

/// An upload with all of its content, which can be approved as one call.
pub struct SpooledUpload {
    upload: Upload,
    spool: Arc<Spool>,
    /// Of a file.
    start: Vec<u8>,
    /// Of an archive.
    members: Vec<Member>,
}

impl Session {
    /// Reads all of `content` to disk, gets approval, and writes it as one step of undo.
    pub fn upload(&self, upload: &Upload, content: impl Read) -> Result<Uploaded, Error> {
        let mut spool = Spool::new(self)?;
        spool.append(content)?;
        self.call(SpooledUpload::new(upload.clone(), spool.into())?)
    }
}

impl SpooledUpload {
    pub fn new(upload: Upload, spool: Arc<Spool>) -> Result<Self, Error> {
        let (mut start, mut members) = (Vec::new(), Vec::new());
        match upload.archive {
            true => members = archive::members(&spool.file, spool.size)?,
            false => {
                spool.copy(0, SHOWN_BYTES, &mut start).map_err(failed("write", &upload.path))?
            }
        }
        Ok(Self { upload, spool, start, members })
    }

    /// The real path of the file or the folder, if all may be written.
    fn target(&self, files: &FileView<'_>) -> Result<(PathBuf, NewRepositories), Error> {
        let top = self.upload.target(files)?;
        let repositories = NewRepositories::judge(files, &top, (&self.members, &self.spool))?;
        for Member { path, content, .. } in &self.members {
            let real = top.join(path);
            let present = files.checked_path(&real).info().ok().map(|it| it.kind);
            let kind = match content {
                _ if repositories.hold(&real) => continue,
                Content::Folder if present == Some(FileKind::Folder) => continue,
                Content::Folder => FileKind::Folder,
                Content::File { .. } => FileKind::File,
                Content::Symlink(_) => FileKind::Symlink,
            };
            files.require_writable(&real, kind)?;
            if present.is_some_and(|it| (it == FileKind::Folder) != (kind == FileKind::Folder)) {
                let cause = "a folder and a file can't replace one another";
                return Err(Error::invalid(format!("cannot unpack {real:?}: {cause}")));
            }
        }
        Ok((top, repositories))
    }

    fn unpack(
        &self,
        top: &Path,
        repositories: &NewRepositories,
        changes: &mut Transaction<'_>,
    ) -> Result<(), Error> {
        changes.keep_backups()?;
        changes.make_folders(top, self.upload.mode)?;
        // These come first, so that a hook in a work tree is judged as one.
        repositories.0.iter().try_for_each(|folder| changes.make_repository(folder))?;
        let mut staged = Vec::new();
        for Member { path, content, mode, modified } in &self.members {
            let real = top.join(path);
            match content {
                // It has yet to be filled.
                Content::Folder => changes.make_folders(&real, Some(mode | 0o700))?,
                Content::Symlink(target) => staged.push(changes.stage_symlink(&real, target)?),
                &Content::File { start, length } => {
                    let modified =
                        SystemTime::UNIX_EPOCH.checked_add(Duration::from_secs(*modified));
                    staged.push(changes.stage_file(&real, Some(*mode), |file| {
                        self.spool.copy(start, length, file)?;
                        modified.map_or(Ok(()), |time| file.set_modified(time))
                    })?);
                }
            }
        }
        staged.into_iter().try_for_each(|file| changes.install(file))
    }

    fn listing(&self) -> String {
        let line = |Member { path, content, .. }: &Member| match content {
            Content::Folder => format!("{}/", path.display()),
            Content::File { length, .. } => format!("{} ({length} bytes)", path.display()),
            Content::Symlink(target) => format!("{} -> {}", path.display(), target.display()),
        };
        let mut lines =
            Vec::from_iter(self.members.iter().take(SHOWN_MEMBERS).map(|it| printable(&line(it))));
        let more = self.members.len() - lines.len();
        lines.extend((more > 0).then(|| format!("… and {more} more")));
        lines.join("\n")
    }
}

impl Reviewable for SpooledUpload {
    fn describe(&self, _: &Session) -> Result<ToolCall<'_>, Error> {
        let Upload { path, archive, mode } = &self.upload;
        let purpose = if *archive { "unpack an archive into a folder" } else { "write a file" };
        let mut call = call("fs.upload", purpose, path);
        let digest = format!("{:x}", self.spool.hash.clone().finalize());
        call.fields.push(("bytes", Field::Plain(self.spool.size.into())));
        call.fields.push(("sha256", Field::Plain(digest.into())));
        call.fields.push(match archive {
            true => ("entries", Field::Plain(self.listing().into())),
            false if self.spool.size > SHOWN_BYTES => ("start", Field::Content(&self.start)),
            false => ("content", Field::Content(&self.start)),
        });
        call.fields.extend(mode_field(*mode)?);
        Ok(call)
    }

    fn precheck(&self, session: &Session) -> Result<(), Error> {
        session.files(|files| self.target(files).map(drop))
    }
}

impl Tool for SpooledUpload {
    type Output = Uploaded;

    fn execute(self, session: &Session, _: Permit) -> Result<Uploaded, Error> {
        session.files(|files| {
            // No command may put one of the user's repositories in the place of a new one.
            let has_repository =
                self.members.iter().any(|it| it.path.iter().any(|name| name == ".git"));
            let _alone = has_repository.then(|| files.hold_back_commands()).transpose()?;
            let ((real, repositories), bytes) = (self.target(files)?, self.spool.size);
            if !self.upload.archive {
                files.write(&real, self.upload.mode, |file| self.spool.copy(0, bytes, file))?;
                return Ok(Uploaded { files: 1, bytes });
            }
            let call = format!("unpack into {}", files.shown(&real));
            files.transaction(&call, |changes| self.unpack(&real, &repositories, changes))?;
            let members = self.members.iter().filter(|it| !matches!(it.content, Content::Folder));
            Ok(Uploaded { files: members.clone().count(), bytes: members.map(Member::bytes).sum() })
        })
    }
}
