//! The file tools that change nothing, and need no approval.

use std::path::{Path, PathBuf};

use stockade_fs::FileKind;
use stockade_policy::files::{Access, Effect};

use super::view::Target;
use super::{FileView, MAX_BYTES, MAX_TEXT_BYTES, failed, path_argument, shown, too_large};
use crate::{Chunk, Entry, EntryKind, Error, ErrorCode, Metadata, Mode, Session};

const MAX_ENTRIES: usize = 50_000;

/// The longest character in UTF-8.
const CHARACTER_BYTES: u64 = 4;

impl From<FileKind> for EntryKind {
    fn from(kind: FileKind) -> Self {
        match kind {
            FileKind::File => Self::File,
            FileKind::Folder => Self::Folder,
            FileKind::Symlink => Self::Symlink,
            FileKind::Socket | FileKind::Other => Self::Other,
        }
    }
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
        let (bytes, size) = self.read_part(path, offset, limit + CHARACTER_BYTES)?;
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
        let (content, size) = self.read_part(path, offset, limit)?;
        if content.len() as u64 > MAX_BYTES {
            return Err(too_large("read", path, "read it in parts, or download it"));
        }
        let end = offset.saturating_add(content.len() as u64);
        Ok(Chunk { content, next_offset: (end < size).then_some(end), size })
    }

    /// The names in a folder, sorted.
    pub fn list(&self, path: impl AsRef<Path>) -> Result<Vec<Entry>, Error> {
        let path = path.as_ref();
        self.audited("fs.list", path_argument(path), || self.files(|files| files.list(path)))
    }

    /// What a path leads to.
    pub fn stat(&self, path: impl AsRef<Path>) -> Result<Metadata, Error> {
        self.metadata(path.as_ref(), true)
    }

    /// The same, but of a symlink itself.
    pub fn lstat(&self, path: impl AsRef<Path>) -> Result<Metadata, Error> {
        self.metadata(path.as_ref(), false)
    }

    fn metadata(&self, path: &Path, follows: bool) -> Result<Metadata, Error> {
        self.audited("fs.stat", path_argument(path), || {
            self.files(|files| files.metadata(path, follows))
        })
    }

    fn read_part(&self, path: &Path, offset: u64, limit: u64) -> Result<(Vec<u8>, u64), Error> {
        self.audited("fs.read", path_argument(path), || {
            let file = self.open_file(path)?;
            Ok((file.part(offset, limit).map_err(failed("read", path))?, file.size))
        })
    }

    /// Where a command would find this program, if anywhere.
    pub fn which(&self, program: &str) -> Result<Option<PathBuf>, Error> {
        self.audited("fs.which", serde_json::json!({ "program": program }), || {
            self.files(|files| Ok(files.which(program, false)))
        })
    }
}

impl FileView<'_> {
    /// The real path of the symlink itself, if `path` names one.
    pub fn symlink_at(&self, path: &Path) -> Option<PathBuf> {
        let folder = path.parent().filter(|it| *it != Path::new("")).unwrap_or(Path::new("."));
        let folder = match self.judge(Access::Read, folder) {
            Ok(folder) => folder.real,
            // Commands may see a symlink in a folder that they can't list, as in the host's `/tmp`.
            Err(_) => {
                let places = &self.policy.places;
                self.judge(Access::Read, path).ok()?;
                self.host.locate(&places.user.expand(folder, &places.workspace)).real
            }
        };
        let link = stockade_fs::aliases::stored(&folder.join(path.file_name()?)).ok()?;
        let is_link = self.checked_path(&link).info().is_ok_and(|it| it.kind == FileKind::Symlink);
        is_link.then_some(link)
    }

    fn metadata(&self, path: &Path, follows: bool) -> Result<Metadata, Error> {
        let Target { real, replacement } = match (!follows).then(|| self.symlink_at(path)).flatten()
        {
            Some(real) => Target { real, replacement: None },
            None => self.judge(Access::Read, path)?,
        };
        let (checked, path) = (self.checked_path(&real), self.shown(&real));
        let info = match (checked.info(), &replacement) {
            // The host need not have a file that Stockade makes for commands.
            (Err(_), Some(copy)) => {
                let (kind, bytes) = (EntryKind::File, Some(copy.len() as u64));
                return Ok(Metadata {
                    path,
                    kind,
                    bytes,
                    mode: 0o444,
                    modified_ms: 0,
                    target: None,
                });
            }
            (found, _) => found.map_err(failed("stat", &real))?,
        };
        let size = replacement.map_or(info.size, |copy| copy.len() as u64);
        Ok(Metadata {
            path,
            kind: info.kind.into(),
            bytes: (info.kind == FileKind::File).then_some(size),
            mode: info.mode,
            modified_ms: info.modified_ms,
            target: checked.read_link().ok().map(|text| text.to_string_lossy().into()),
        })
    }

    fn list(&self, path: &Path) -> Result<Vec<Entry>, Error> {
        let real = self.judge(Access::Read, path)?.real;
        let folder = self.checked_path(&real).open_folder().map_err(failed("list", &real))?;
        let mut found = folder.entries(MAX_ENTRIES + 1).map_err(failed("list", &real))?;
        if found.len() > MAX_ENTRIES {
            let cause = format!("{real:?} has over {MAX_ENTRIES} entries; list it with a command");
            return Err(Error::new(ErrorCode::TooLarge, cause));
        }
        found.sort_unstable_by(|a, b| a.0.cmp(&b.0));
        let entries = found.into_iter().map(|(name, kind)| {
            let info = folder.info(&name).ok();
            let size = info.filter(|_| kind == FileKind::File).map(|it| it.size);
            let (files, path) = (&self.policy.files, real.join(&name));
            let effect = files.effect_at(&path);
            let (bytes, info) = match effect.filter(|_| files.lasting_folder(&path).is_none()) {
                Some(Effect::Secret | Effect::Denied) => (None, None),
                Some(Effect::Generated(copy) | Effect::PrivateCopy(copy)) => {
                    (Some(copy.len() as u64), info)
                }
                _ => (size, info),
            };
            let (mode, modified_ms) = info.map_or((0, 0), |it| (it.mode, it.modified_ms));
            Entry {
                name: name.to_string_lossy().into(),
                kind: kind.into(),
                bytes,
                mode,
                modified_ms,
            }
        });
        Ok(entries.collect())
    }

    /// A real path as results give it.
    pub fn shown(&self, real: &Path) -> String {
        shown(&self.policy.places.workspace, real)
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
