//! Reads what a command left in its private files. They are its own, so no symlink is followed.

use std::ffi::OsStr;
use std::fs::File;
use std::io::Read;
use std::os::fd::OwnedFd;
use std::os::unix::ffi::OsStrExt;
use std::path::{Path, PathBuf};

use rustix::fs::{Dir, FileType, Mode, OFlags, ResolveFlags};

use super::plan::{Created, FILES, under};

/// Beyond this many entries, a new folder stands for everything in it.
const MAX_LISTED: usize = 100;
const MAX_COPY_BYTES: u64 = 4 << 20;

pub struct Scratch(OwnedFd);

impl Scratch {
    pub fn new(fd: OwnedFd) -> Self {
        Self(fd)
    }

    fn open(&self, path: &Path, flags: OFlags) -> Option<OwnedFd> {
        let flags = flags | OFlags::CLOEXEC | OFlags::NONBLOCK;
        rustix::fs::openat2(
            &self.0,
            under(FILES, path).ok()?,
            flags,
            Mode::empty(),
            ResolveFlags::NO_SYMLINKS,
        )
        .ok()
    }

    /// The memory that the files take.
    pub fn bytes(&self) -> u64 {
        rustix::fs::fstatvfs(&self.0).map_or(0, |fs| (fs.f_blocks - fs.f_bfree) * fs.f_frsize)
    }

    pub fn read(&self, path: &Path) -> Option<Vec<u8>> {
        let file = File::from(self.open(path, OFlags::RDONLY)?);
        file.metadata().ok().filter(|found| found.is_file() && found.len() <= MAX_COPY_BYTES)?;
        let mut content = Vec::new();
        file.take(MAX_COPY_BYTES).read_to_end(&mut content).ok().map(|_| content)
    }

    fn entries(&self, folder: &Path) -> impl Iterator<Item = (PathBuf, bool)> {
        let listing = self.open(folder, OFlags::DIRECTORY).and_then(|fd| Dir::new(fd).ok());
        listing.into_iter().flatten().map_while(Result::ok).filter_map(move |entry| {
            let name = entry.file_name().to_bytes();
            let is_folder = entry.file_type() == FileType::Directory;
            (name != b"." && name != b"..")
                .then(|| (folder.join(OsStr::from_bytes(name)), is_folder))
        })
    }

    /// Lists breadth first what isn't among the `created`, and opens folders while the list stays
    /// short.
    pub fn left_in(
        &self,
        folder: &Path,
        created: &Created,
        ignored: &dyn Fn(&Path) -> bool,
    ) -> Vec<PathBuf> {
        let mut left = Vec::new();
        let mut folders = std::collections::VecDeque::from([folder.to_owned()]);
        while let Some(folder) = folders.pop_front() {
            let room = MAX_LISTED.saturating_sub(left.len() + folders.len());
            let is_new = !created.contains_key(&folder);
            let inside: Vec<_> = self.entries(&folder).take(MAX_LISTED + created.len()).collect();
            if is_new && (inside.is_empty() || inside.len() > room) {
                left.push(folder);
                continue;
            }
            for (path, is_folder) in inside.into_iter().filter(|(path, _)| !ignored(path)) {
                if is_folder {
                    folders.push_back(path);
                } else if created.get(&path).is_none_or(|given| {
                    given.is_some() && given.as_deref() != self.read(&path).as_deref()
                }) {
                    left.push(path);
                }
            }
        }
        left.sort();
        left
    }
}
