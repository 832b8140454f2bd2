//! Reads what a command left in its private files. They are its own, so no symlink is followed.

use std::collections::BTreeSet;
use std::ffi::{CStr, OsStr};
use std::fs::File;
use std::io::Read;
use std::os::fd::{AsFd, AsRawFd, BorrowedFd, OwnedFd};
use std::os::unix::ffi::OsStrExt;
use std::path::{Path, PathBuf};
use std::sync::Arc;

use rustix::fs::{Dir, FileType, Mode, OFlags, ResolveFlags, major, minor};
use stockade_policy::files::{Effect, Files};

use super::layer::Layer;
use super::plan::{Created, FILES, MountPlan, ROOT, TMP, copy_path, under};
use crate::session_home::HomeInUse;
use crate::{Error, discarded};

/// Beyond this many entries, a new folder stands for everything in it.
const MAX_LISTED: usize = 100;
pub const MAX_COPY_BYTES: u64 = 4 << 20;

pub struct Scratch(OwnedFd);

impl AsFd for Scratch {
    fn as_fd(&self) -> BorrowedFd<'_> {
        self.0.as_fd()
    }
}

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

    /// The command's root folder.
    pub fn root(&self) -> rustix::io::Result<OwnedFd> {
        rustix::fs::openat(&self.0, ROOT, OFlags::PATH | OFlags::CLOEXEC, Mode::empty())
    }

    pub fn device(&self) -> rustix::io::Result<(u32, u32)> {
        rustix::fs::fstat(&self.0).map(|it| (major(it.st_dev), minor(it.st_dev)))
    }

    /// Whether the command finds the private file called `name` mounted at `path`.
    pub fn is_mounted(&self, name: &CStr, path: &Path) -> bool {
        let (flags, resolve) = (OFlags::PATH | OFlags::CLOEXEC, ResolveFlags::NO_SYMLINKS);
        let identity = |path: &CStr| {
            let file = rustix::fs::openat2(&self.0, path, flags, Mode::empty(), resolve);
            file.and_then(rustix::fs::fstat).ok().map(|it| (it.st_dev, it.st_ino))
        };
        let found = under(ROOT, path).ok().and_then(|path| identity(&path));
        found.is_some() && found == identity(name)
    }

    /// The folder of the private copy with this index.
    pub fn copy_folder(&self, index: usize) -> Option<OwnedFd> {
        self.open(copy_path(index).parent()?, OFlags::DIRECTORY)
    }

    /// The memory that the files take.
    pub fn bytes(&self) -> u64 {
        rustix::fs::fstatvfs(&self.0).map_or(0, |fs| (fs.f_blocks - fs.f_bfree) * fs.f_frsize)
    }

    /// How many files and folders there are.
    fn file_count(&self) -> Option<u64> {
        rustix::fs::fstatvfs(&self.0).ok().map(|fs| fs.f_files - fs.f_ffree)
    }

    /// Copies a cache that the command has made into the layer, as `name`.
    fn keep(&self, cache: &Path, layer: &Layer, name: &Path) -> std::io::Result<()> {
        let Some(made) = self.open(cache, OFlags::DIRECTORY) else { return Ok(()) };
        layer.adopt(format!("/proc/self/fd/{}/.", made.as_raw_fd()).as_ref(), name)
    }

    fn read(&self, path: &Path) -> Option<Vec<u8>> {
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
    fn left_in(&self, folder: &Path, created: &Created, files: &Files) -> Vec<PathBuf> {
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
            for (path, is_folder) in
                inside.into_iter().filter(|(path, _)| !discarded::is_ignored(files, path))
            {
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

/// The private files of a command that has ended.
pub struct Leftovers<'a> {
    scratch: &'a Scratch,
    plan: &'a MountPlan,
    /// False if there are only as many files as the command started with.
    has_new: bool,
}

impl<'a> Leftovers<'a> {
    pub fn new(scratch: &'a Scratch, plan: &'a MountPlan) -> Self {
        Self { has_new: scratch.file_count() != Some(plan.file_count()), scratch, plan }
    }

    /// What the command made or changed in the folders that are thrown away.
    pub fn discarded(&self, files: &Files) -> Vec<PathBuf> {
        [self.discarded_from_homes(files), self.temporaries(files)].concat()
    }

    pub fn discarded_from_homes(&self, files: &Files) -> Vec<PathBuf> {
        discarded::homes(files).flat_map(|home| self.under(home, files)).collect()
    }

    /// The names that a session's command has made in its own temporary folders.
    fn temporaries(&self, files: &Files) -> Vec<PathBuf> {
        let is_temporary = |folder: &&PathBuf| {
            let is_ours = |at: &Path| at != Path::new(TMP) && Some(at) != files.kept_cache_folder();
            let rule = files.rule_for(folder).filter(|it| it.1.effect == Effect::Temporary);
            rule.is_some_and(|(at, _)| is_ours(at) && !files.has_rules_under(at))
                && !folder.parent().is_some_and(|it| files.shows_host(it))
        };
        let has_any = self.has_new && files.lasting.is_some();
        let folders = self.plan.created.keys().filter(|it| has_any && is_temporary(it));
        let left = folders.flat_map(|it| self.scratch.entries(it).take(MAX_LISTED)).map(|it| it.0);
        let is_missed = |it: &PathBuf| {
            !self.plan.created.contains_key(it)
                && !self.plan.unmade_caches.contains(it)
                && discarded::is_missed(files, it)
        };
        BTreeSet::from_iter(left.filter(is_missed)).into_iter().collect()
    }

    fn under(&self, folder: &Path, files: &Files) -> Vec<PathBuf> {
        let given = self
            .plan
            .created
            .iter()
            .filter(|(path, content)| content.is_some() && path.starts_with(folder));
        let is_changed = |(path, content): (&PathBuf, &Option<Arc<[u8]>>)| {
            content.as_deref() != self.scratch.read(path).as_deref()
        };
        if !self.has_new && !given.into_iter().any(is_changed) {
            return Vec::new();
        }
        self.scratch.left_in(folder, &self.plan.created, files)
    }

    /// Each path whose private copy is still a plain file, with the copy's content.
    pub fn private_copies(&self) -> Vec<(PathBuf, Vec<u8>)> {
        let copies = self.plan.copies.iter().enumerate();
        copies
            .filter_map(|(index, path)| Some((path.clone(), self.scratch.read(&copy_path(index))?)))
            .collect()
    }

    /// The secrets whose copies have been read.
    pub fn read_copies(&self) -> Vec<PathBuf> {
        let is_read = |file| {
            rustix::fs::statat(&self.scratch.0, file, rustix::fs::AtFlags::empty())
                .is_ok_and(|it| it.st_atime != 0)
        };
        self.plan.masks.copies.iter().filter(|it| is_read(&it.0)).map(|it| it.1.clone()).collect()
    }

    /// Keeps the caches that this command was the first to make.
    pub fn keep_caches(
        &self,
        layer: &Layer,
        files: &Files,
        home: Option<&HomeInUse>,
    ) -> Result<(), Error> {
        self.keep_caches_as(layer, (files, home), Path::to_owned)
    }

    /// The same, each under the `name` that it has in the layer.
    pub fn keep_caches_as(
        &self,
        layer: &Layer,
        (files, home): (&Files, Option<&HomeInUse>),
        name: impl Fn(&Path) -> PathBuf,
    ) -> Result<(), Error> {
        self.plan.unmade_caches.iter().try_for_each(|cache| {
            let lasting = files.lasting_folder(cache).and(files.lasting.as_ref()).zip(home);
            let kept = match lasting.map(|(lasting, home)| (lasting.place(cache), home)) {
                Some((made, home)) => {
                    let is_made = stockade_fs::Folder::open(&made).is_ok();
                    // Another command may be using it where it is.
                    let turn = is_made.then(|| home.turn()).transpose()?.filter(|it| it.is_alone);
                    turn.map_or(Ok(()), |_turn| layer.move_in(&made, &name(cache)))
                }
                None if self.has_new => self.scratch.keep(cache, layer, &name(cache)),
                None => Ok(()),
            };
            kept.map_err(|cause| Error::new(format!("keep the cache {cache:?}"), cause))
        })
    }
}
