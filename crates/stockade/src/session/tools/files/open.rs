//! Opens a file as a command would read it.

use std::fs::File;
use std::io::{self, Read};
use std::os::unix::fs::FileExt;
use std::path::Path;
use std::sync::Arc;

use stockade_policy::files::Access;

use super::hidden::HiddenInodes;
use super::rename_check::RenameCheck;
use super::{FileView, failed};
use crate::{Error, Session};

/// A file's content, which is read from the start.
pub struct OpenFile {
    source: Source,
    position: u64,
    /// When it was opened.
    pub size: u64,
}

#[derive(Clone)]
enum Source {
    Disk(Arc<File>),
    /// What commands read in place of the host's file.
    Copy(Arc<[u8]>),
}

impl OpenFile {
    pub fn on_disk(file: File, size: u64) -> Self {
        Self { source: Source::Disk(file.into()), position: 0, size }
    }

    pub fn copy(content: Arc<[u8]>) -> Self {
        Self { size: content.len() as u64, source: Source::Copy(content), position: 0 }
    }

    /// At most `limit` bytes from `offset`.
    pub fn part(&self, offset: u64, limit: u64) -> io::Result<Vec<u8>> {
        let mut bytes = Vec::with_capacity(self.size.saturating_sub(offset).min(limit) as usize);
        if offset <= self.size {
            Self { source: self.source.clone(), position: offset, size: self.size }
                .take(limit)
                .read_to_end(&mut bytes)?;
        }
        Ok(bytes)
    }
}

impl Read for OpenFile {
    fn read(&mut self, buffer: &mut [u8]) -> io::Result<usize> {
        let count = match &self.source {
            Source::Disk(file) => file.read_at(buffer, self.position)?,
            Source::Copy(all) => {
                all.get(self.position as usize..).unwrap_or_default().read(buffer)?
            }
        };
        self.position += count as u64;
        Ok(count)
    }
}

impl FileView<'_> {
    pub fn open(&self, path: &Path, rename_check: &mut RenameCheck) -> Result<OpenFile, Error> {
        let target = self.judge(Access::Read, path)?;
        if let Some(content) = target.replacement {
            return Ok(OpenFile::copy(content));
        }
        let real = &target.real;
        let (file, info) = self.checked_path(real).open().map_err(failed("read", real))?;
        HiddenInodes::of(self).refuse(Access::Read, real, &info)?;
        rename_check.note(self, real);
        Ok(OpenFile::on_disk(file, info.size))
    }
}

impl Session {
    /// Other calls don't wait while the file is read.
    pub(crate) fn open_file(&self, path: &Path) -> Result<OpenFile, Error> {
        self.with_stable_files(|files, rename_check| files.open(path, rename_check), |_, it| Ok(it))
    }
}
