//! The file tools that change nothing, and need no approval.

use std::path::{Path, PathBuf};

use schemars::JsonSchema;
use serde::{Deserialize, Serialize};
use stockade_fs::FileKind;
use stockade_policy::files::{Access, Effect};

use super::rename_check::RenameCheck;
use super::{FileView, MAX_BYTES, MAX_TEXT_BYTES, failed, too_large};
use crate::{Error, ErrorCode, Mode, Session};

const MAX_ENTRIES: usize = 50_000;

/// The longest character in UTF-8.
const CHARACTER_BYTES: u64 = 4;

/// A part of a file.
#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize, JsonSchema)]
#[non_exhaustive]
pub struct Chunk<T> {
    /// What was read.
    pub content: T,
    /// Where the rest starts, if there is more.
    pub next_offset: Option<u64>,
    /// The whole file's size in bytes.
    pub size: u64,
}

/// A name in a folder.
#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize, JsonSchema)]
#[non_exhaustive]
pub struct Entry {
    /// Invalid UTF-8 is replaced with U+FFFD.
    pub name: String,
    /// What it is. A symlink is not followed.
    pub kind: EntryKind,
    /// The size of a file that isn't hidden.
    pub bytes: Option<u64>,
}

/// What a name in a folder is.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize, JsonSchema)]
#[serde(rename_all = "snake_case")]
#[non_exhaustive]
pub enum EntryKind {
    /// A regular file.
    File,
    /// A folder.
    Folder,
    /// A symlink.
    Symlink,
    /// A socket, a FIFO or a device.
    Other,
}

impl Session {
    /// Reads UTF-8 text from a byte offset: `max_bytes`, or 1 MiB if that is less or not given. It
    /// ends between characters, and after at least one. A relative path starts at the workspace.
    pub fn read_text(
        &self,
        path: impl AsRef<Path>,
        offset: u64,
        max_bytes: Option<u64>,
    ) -> Result<Chunk<String>, Error> {
        let (path, limit) = (path.as_ref(), max_bytes.unwrap_or(u64::MAX).min(MAX_TEXT_BYTES));
        let (bytes, size) = self.with_stable_files(|files, rename_check| {
            files.read(path, rename_check, offset, limit + CHARACTER_BYTES)
        })?;
        let valid = bytes.utf8_chunks().next().map_or("", |chunk| chunk.valid());
        let wanted = bytes.len().min(limit as usize);
        if valid.len() < wanted {
            let at = offset + valid.len() as u64;
            let advice = "read it as bytes, in base64";
            return Err(Error::invalid(format!("{path:?} is not UTF-8 at byte {at}; {advice}")));
        }
        let mut ends = (1..=wanted).rev().chain(wanted..=valid.len());
        let end = ends.find(|&end| valid.is_char_boundary(end)).unwrap_or(0);
        let next_offset = (end < bytes.len()).then(|| offset + end as u64);
        Ok(Chunk { content: valid[..end].into(), next_offset, size })
    }

    /// Reads bytes from an offset: `max_bytes`, or all the rest. More than 50 MiB is refused.
    pub fn read_bytes(
        &self,
        path: impl AsRef<Path>,
        offset: u64,
        max_bytes: Option<u64>,
    ) -> Result<Chunk<Vec<u8>>, Error> {
        let (path, limit) = (path.as_ref(), max_bytes.unwrap_or(u64::MAX).min(MAX_BYTES + 1));
        let (content, size) = self.with_stable_files(|files, rename_check| {
            files.read(path, rename_check, offset, limit)
        })?;
        if content.len() as u64 > MAX_BYTES {
            return Err(too_large("read", path, "read it in parts, with offset and max_bytes"));
        }
        let end = offset.saturating_add(content.len() as u64);
        Ok(Chunk { content, next_offset: (end < size).then_some(end), size })
    }

    /// The names in a folder, sorted.
    pub fn list(&self, path: impl AsRef<Path>) -> Result<Vec<Entry>, Error> {
        self.files(|files| files.list(path.as_ref()))
    }

    /// Where a command would find this program, if anywhere.
    pub fn which(&self, program: &str) -> Result<Option<PathBuf>, Error> {
        self.files(|files| Ok(files.which(program, false)))
    }
}

impl FileView<'_> {
    pub fn read(
        &self,
        path: &Path,
        rename_check: &mut RenameCheck,
        offset: u64,
        limit: u64,
    ) -> Result<(Vec<u8>, u64), Error> {
        let target = self.judge(Access::Read, path)?;
        let Some(content) = target.replacement else {
            let read = self
                .checked_path(&target.real)
                .read(offset, limit)
                .map_err(failed("read", &target.real))?;
            return rename_check.check(self, &target.real).map(|()| read);
        };
        let part = content.iter().copied().skip(offset as usize).take(limit as usize);
        Ok((part.collect(), content.len() as u64))
    }

    fn list(&self, path: &Path) -> Result<Vec<Entry>, Error> {
        let folder = self.judge(Access::Read, path)?.real;
        let mut found =
            self.checked_path(&folder).list(MAX_ENTRIES + 1).map_err(failed("list", &folder))?;
        if found.len() > MAX_ENTRIES {
            let cause =
                format!("{folder:?} has over {MAX_ENTRIES} entries; list it with a command");
            return Err(Error::new(ErrorCode::TooLarge, cause));
        }
        found.sort_unstable_by(|a, b| a.0.cmp(&b.0));
        let entries = found.into_iter().map(|(name, kind, size)| Entry {
            bytes: match self.policy.files.effect_at(&folder.join(&name)) {
                Some(Effect::Secret | Effect::Denied) => None,
                Some(Effect::Generated(copy) | Effect::PrivateCopy(copy)) => {
                    Some(copy.len() as u64)
                }
                _ => (kind == FileKind::File).then_some(size),
            },
            kind: match kind {
                FileKind::File => EntryKind::File,
                FileKind::Folder => EntryKind::Folder,
                FileKind::Symlink => EntryKind::Symlink,
                FileKind::Socket | FileKind::Other => EntryKind::Other,
            },
            name: name.to_string_lossy().into(),
        });
        Ok(entries.collect())
    }

    /// With `trusted`, passes over what a confined command could have put there.
    pub fn which(&self, program: &str, trusted: bool) -> Option<PathBuf> {
        let (policy, workspace) = (self.policy, &self.policy.places.workspace);
        let is_plantable = |path: &Path| {
            let effect = policy.files.effect_at(path).filter(|_| policy.mode != Mode::FullAccess);
            path.starts_with(workspace)
                || matches!(effect, Some(Effect::Write | Effect::Layered | Effect::Temporary))
                || policy.files.lasting_folder(path).is_some()
        };
        let runs = |path: &PathBuf| {
            self.judge(Access::Read, path).is_ok_and(|target| {
                let status = self.checked_path(&target.real).status();
                status.is_ok_and(|it| it.kind == FileKind::File && it.mode & 0o111 != 0)
                    && !(trusted && (is_plantable(path) || is_plantable(&target.real)))
            })
        };
        let folders = match program.contains('/') {
            true => vec![PathBuf::new()],
            false => std::env::split_paths(&policy.env.get("PATH")?.value).collect(),
        };
        folders.iter().map(|folder| workspace.join(folder).join(program)).find(runs)
    }
}
