//! What Stockade puts among a session's own files, and the record of that.

use std::collections::BTreeMap;
use std::ffi::OsStr;
use std::io;
use std::path::{Path, PathBuf};
use std::sync::Arc;

use rustix::fs::{self, AtFlags, Mode};
use stockade_fs::{CheckedPath, FileKind, Folder, Unlocked, as_bytes, as_path};
use stockade_policy::files::{Files, HostEntry};

/// No settings file is larger.
const MAX_BYTES: u64 = 4 << 20;

#[derive(Clone, Debug, PartialEq, Eq)]
pub enum Given {
    Folder,
    /// Any regular file, to mount over.
    MountPoint,
    Link(PathBuf),
    File(Arc<[u8]>),
    /// A symlink that the session may replace or remove.
    DefaultLink(PathBuf),
    /// A settings file that the session may change or remove.
    DefaultFile(Arc<[u8]>),
}

/// By the path that commands know, which puts each folder before what is in it.
#[derive(Debug, Default, PartialEq, Eq)]
pub struct Layout(pub BTreeMap<PathBuf, Given>);

impl Given {
    pub fn is_default(&self) -> bool {
        matches!(self, Self::DefaultLink(_) | Self::DefaultFile(_))
    }

    /// Whether it is what `folder` has under this name.
    pub fn is_at(&self, folder: &Folder, name: &OsStr) -> bool {
        let is_a = |kind| folder.status(name).is_ok_and(|it| it.kind == kind);
        match self {
            Self::Folder => is_a(FileKind::Folder),
            Self::MountPoint => is_a(FileKind::File),
            Self::Link(text) | Self::DefaultLink(text) => {
                folder.read_link(name).is_ok_and(|it| it == *text)
            }
            Self::File(text) | Self::DefaultFile(text) => {
                content(folder, name).is_some_and(|it| it == **text)
            }
        }
    }

    /// Makes it in one step, in place of anything but a folder.
    pub fn make(&self, folder: &Folder, name: &OsStr) -> io::Result<()> {
        match self {
            Self::Folder => Ok(fs::mkdirat(folder, name, Mode::RWXU)?),
            // Where nothing is mounted on it, it must not read as an empty file.
            Self::MountPoint => folder.write_new(name, b"", 0),
            Self::Link(text) | Self::DefaultLink(text) => {
                folder.replace(name, |new| Ok(fs::symlinkat(text, folder, new)?))
            }
            Self::File(text) | Self::DefaultFile(text) => {
                folder.replace(name, |new| folder.write_new(new, text, 0o644))
            }
        }
    }

    /// Sees that it is at `place`. What a command has left in its way gets the name that is returned.
    pub fn insist(&self, place: &Path) -> io::Result<Option<PathBuf>> {
        let (folder, name) = Folder::parent_of(place)?;
        let found = folder.status(name).ok();
        if found.is_some_and(|it| it.kind == FileKind::Folder && it.mode & 0o700 != 0o700)
            && let Some(unlocked) = Unlocked::new(place)
        {
            unlocked.leave_open();
        }
        if self.is_at(&folder, name) {
            return Ok(None);
        }
        let is_replaceable = |kind| match self {
            Self::Link(_) => kind == FileKind::Symlink,
            _ => matches!(self, Self::File(_)) && kind == FileKind::File,
        };
        let mut moved = None;
        if found.is_some_and(|it| !is_replaceable(it.kind)) {
            let mut other = name.to_owned();
            other.push(format!(".moved-{}", &stockade_fs::unique()[16..]));
            folder.move_to(name, &folder, &other)?;
            moved = Some(other.into());
        }
        self.make(&folder, name).map(|()| moved)
    }

    /// Removes it from `place`, unless the session has changed it or put something in it.
    pub fn take_back(&self, place: &Path) {
        let Ok((folder, name)) = Folder::parent_of(place) else { return };
        let is_unchanged = match self {
            Self::MountPoint => fs::statat(&folder, name, AtFlags::SYMLINK_NOFOLLOW)
                .is_ok_and(|it| it.st_size == 0 && it.st_mode & 0o777 == 0),
            _ => self.is_at(&folder, name),
        };
        let flags = if *self == Self::Folder { AtFlags::REMOVEDIR } else { AtFlags::empty() };
        if is_unchanged {
            let _ = fs::unlinkat(&folder, name, flags);
        }
    }
}

/// That of a small regular file.
pub fn content(folder: &Folder, name: &OsStr) -> Option<Vec<u8>> {
    let read = CheckedPath::under(std::os::fd::AsFd::as_fd(folder), name.as_ref());
    read.read(0, MAX_BYTES).ok().filter(|it| it.1 <= MAX_BYTES).map(|it| it.0)
}

impl Layout {
    /// Adds the folders above it too. The first entry for a path stays.
    pub fn add(&mut self, path: &Path, given: Given) {
        let Some(folder) = path.parent().filter(|_| !self.0.contains_key(path)) else { return };
        self.add(folder, Given::Folder);
        self.0.insert(path.into(), given);
    }

    /// Adds the merged folders. `target` gives the text of the link to a host's entry.
    pub fn add_merged(&mut self, files: &Files, target: impl Fn(&Path, &HostEntry) -> PathBuf) {
        files.merged_folders().for_each(|folder| self.add(folder, Given::Folder));
        for (path, entry) in files.lasting.iter().flat_map(|it| &it.host_entries) {
            match entry {
                HostEntry::Packages => self.add(path, Given::Folder),
                _ => self.add(path, Given::DefaultLink(target(path, entry))),
            }
        }
    }

    /// For each entry a letter, and then its path and its text, each after its length.
    pub fn encode(&self) -> Vec<u8> {
        let mut bytes = Vec::new();
        for (path, given) in &self.0 {
            let (letter, text): (u8, &[u8]) = match given {
                Given::Folder => (b'd', &[]),
                Given::MountPoint => (b'm', &[]),
                Given::Link(text) => (b'L', as_bytes(text)),
                Given::File(text) => (b'F', text),
                Given::DefaultLink(text) => (b'l', as_bytes(text)),
                Given::DefaultFile(text) => (b'f', text),
            };
            bytes.push(letter);
            for field in [as_bytes(path), text] {
                bytes.extend((field.len() as u32).to_le_bytes());
                bytes.extend(field);
            }
        }
        bytes
    }

    /// What follows any damage is left out, and so counts as the session's own.
    pub fn decode(mut bytes: &[u8]) -> Self {
        fn field<'a>(bytes: &mut &'a [u8]) -> Option<&'a [u8]> {
            let length = bytes.split_off(..4)?.try_into().ok()?;
            bytes.split_off(..u32::from_le_bytes(length) as usize)
        }
        let entry = || {
            let letter = *bytes.split_off_first()?;
            let (path, text) = (as_path(field(&mut bytes)?), field(&mut bytes)?);
            let given = match letter {
                b'd' => Given::Folder,
                b'm' => Given::MountPoint,
                b'L' => Given::Link(as_path(text).into()),
                b'F' => Given::File(text.into()),
                b'l' => Given::DefaultLink(as_path(text).into()),
                b'f' => Given::DefaultFile(text.into()),
                _ => return None,
            };
            Some((path.to_owned(), given))
        };
        Self(std::iter::from_fn(entry).collect())
    }
}
