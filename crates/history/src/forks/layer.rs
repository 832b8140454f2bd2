//! Frozen layers, in the form that an overlay takes. Each has what differs from those below it.

use std::collections::BTreeSet;
use std::ffi::OsStr;
use std::fs::File;
use std::io;
use std::path::{Path, PathBuf};
use std::time::UNIX_EPOCH;

use rustix::fs::{FileType, Stat};
use rustix::io::Errno;
use stockade_fs::overlay::ROOT;
use stockade_fs::state::{create_folder, list, remove_tree};
use stockade_fs::{Context, Folder, Stamp, as_path, booted, copy, is_absent};

use super::manifest::{Fingerprint, Listing, Manifest};
use super::scan::{ScannedFolder, Source, SourceKind};
use super::stack::{Stack, make_opaque, make_whiteout, under};
use super::{Storage, relocate};
use crate::paths::{self, Name};
use crate::{Result, store};

const FOLDER: &str = ".layers";
const MANIFEST: &str = "manifest";

/// How often a tree is read again, for files that changed while they were copied.
const ROUNDS: usize = 3;

/// In nanoseconds. The kernel writes out what has been dirty for 30 s.
const WRITTEN_OUT_AFTER: u64 = 120_000_000_000;

pub(super) type LayerId = String;

#[derive(Clone, Debug)]
pub(super) struct Layers(PathBuf);

impl Layers {
    pub fn in_folder(forks: &Path) -> Self {
        Self(forks.join(FOLDER))
    }

    pub fn is_at(&self, path: &Path) -> bool {
        self.0 == path
    }

    pub fn relative(id: &LayerId) -> PathBuf {
        Path::new(FOLDER).join(id)
    }

    pub fn root(&self, id: &LayerId) -> PathBuf {
        self.0.join(id).join(ROOT)
    }

    /// It lies beside the layer, or the overlay would show it.
    pub fn manifest(&self, id: &LayerId) -> PathBuf {
        self.0.join(id).with_extension(MANIFEST)
    }

    pub fn stack(&self, ids: &[LayerId]) -> Stack {
        Stack::of(ids.iter().map(|id| self.root(id)))
    }

    /// Mount options have room for some two hundred of these.
    pub fn new_id() -> LayerId {
        blake3::hash(stockade_fs::unique().as_bytes()).to_hex()[..12].into()
    }

    /// A layer is not synced, so a crash just after it was made may have emptied its files. One that
    /// the kernel has had time to write out is marked, by a manifest whose time is 0.
    pub fn mark_if_old(&self, id: &LayerId) {
        let is_old = |made| made > booted() && made + WRITTEN_OUT_AFTER < stockade_fs::now();
        if Stamp::at(&self.manifest(id)).is_some_and(|it| is_old(it.modified)) {
            drop(File::open(self.manifest(id)).and_then(|it| it.set_modified(UNIX_EPOCH)));
        }
    }

    /// Whether it is marked, or was made since the host started.
    pub fn is_whole(&self, id: &LayerId) -> bool {
        Stamp::at(&self.manifest(id)).is_some_and(|it| it.modified == 0 || it.modified > booted())
    }

    pub fn retain(&self, needed: &BTreeSet<LayerId>) -> Result<()> {
        for path in list(&self.0)? {
            if !path.file_stem().and_then(OsStr::to_str).is_some_and(|id| needed.contains(id)) {
                let removed = std::fs::remove_file(&path).or_else(|_| remove_tree(&path));
                removed.doing("remove", &path)?;
            }
        }
        Ok(())
    }

    /// Adds to `chain` what `source` has that differs from `manifest`, which is the chain's.
    pub fn extend(
        &self,
        (chain, mut manifest): (&mut Vec<LayerId>, Manifest),
        source: &Source<'_>,
        storage: Storage,
    ) -> Result<()> {
        for _ in 0..ROUNDS {
            let folders = source.scan(&manifest)?;
            if !folders.iter().any(|folder| folder.is_changed) {
                break;
            }
            let id = Self::new_id();
            let writer = LayerWriter { source, root: self.root(&id), storage };
            let (own, is_settled) = writer.write(folders).inspect_err(|_| {
                drop(remove_tree(&self.0.join(&id)));
            })?;
            store::save(&self.manifest(&id), &own)?;
            chain.insert(0, id);
            manifest.0.extend(own.0);
            if is_settled {
                break;
            }
        }
        Ok(())
    }
}

struct LayerWriter<'a> {
    source: &'a Source<'a>,
    root: PathBuf,
    storage: Storage,
}

impl LayerWriter<'_> {
    /// Gives its manifest, and whether each file stayed as it was scanned.
    fn write(&self, folders: Vec<ScannedFolder>) -> Result<(Manifest, bool)> {
        let changed = Vec::from_iter(folders.iter().filter(|it| it.is_changed));
        let ancestors = changed.iter().flat_map(|it| paths::above(&it.name).chain([&it.name[..]]));
        let needed = BTreeSet::from_iter(ancestors);
        let made = Vec::from_iter(folders.iter().filter(|it| needed.contains(&it.name[..])));
        let filled = stockade_fs::work_off(changed, |folder, _| self.fill(folder))?;
        // A folder may be read-only, and each entry that it gets changes its times.
        for folder in made.into_iter().rev() {
            let (from, to) = (self.source.path(&folder.name), under(&self.root, &folder.name));
            copy::folder_attributes(&readable(folder.status), Some(&from), &to)
                .doing("copy", &from)?;
        }
        let is_settled = filled.iter().all(|it| it.2);
        Ok((Manifest(filled.into_iter().map(|it| (it.0, it.1)).collect()), is_settled))
    }

    fn fill(&self, folder: &ScannedFolder) -> stockade_fs::Result<(Name, Listing, bool)> {
        let (from, to) = (self.source.path(&folder.name), under(&self.root, &folder.name));
        create_folder(&to)?;
        let target = Folder::open(&to).doing("open", &to)?;
        if folder.has_become_opaque {
            make_opaque(&to).doing("write", &to)?;
        }
        for leaf in &folder.removed {
            make_whiteout(&target, as_path(leaf).as_os_str(), self.storage).doing("write", &to)?;
        }
        let (source, mut listing, mut is_settled) =
            (Folder::open(&from), folder.listing.clone(), true);
        for (leaf, found) in &folder.written {
            let (name, own) = (paths::join(&folder.name, leaf), as_path(leaf).as_os_str());
            let source = source.as_ref().or(Err(Errno::NOENT.into()));
            let copied = match source.and_then(|it| self.copy((it, own), &name, found, &target)) {
                Err(error)
                    if is_absent(&error) || Errno::from_io_error(&error) == Some(Errno::STALE) =>
                {
                    drop(target.remove(own));
                    make_whiteout(&target, own, self.storage).map(|()| false)
                }
                copied => copied,
            };
            if !copied.doing("copy", &from.join(own))? {
                is_settled = false;
                let entry = listing.entries.iter_mut().find(|it| it.0 == *leaf);
                entry.into_iter().for_each(|it| it.1 = Fingerprint::UNKNOWN);
            }
        }
        Ok((folder.name.clone(), listing, is_settled))
    }

    /// Tells whether the file was as `found` says throughout.
    fn copy(
        &self,
        (from, leaf): (&Folder, &OsStr),
        name: &[u8],
        found: &Stat,
        to: &Folder,
    ) -> io::Result<bool> {
        let replace = |bytes: &[u8], like| copy::replaced(bytes, like, (to, leaf));
        match (FileType::from_raw_mode(found.st_mode), self.source.kind) {
            (FileType::RegularFile, SourceKind::RealTree(withheld)) => {
                if let Some(content) = withheld.replacement(found.st_ino) {
                    return replace(content, &readable(*found)).map(|()| true);
                }
                if withheld.has_become_secret(name, found.st_nlink as _) {
                    return replace(&stockade_guard::stand_in(None), &readable(*found))
                        .map(|()| false);
                }
                copy_or_close((from, leaf), found, to)
            }
            // A command has locked it. Its copy must stay readable.
            (FileType::RegularFile, _) if found.st_mode & 0o400 == 0 => {
                let set_mode = |mode: Stat| from.set_file_mode(leaf, mode.st_mode as _);
                set_mode(readable(*found))?;
                copy::entry(from, leaf, to).and(set_mode(*found)).map(|()| true)
            }
            (FileType::RegularFile | FileType::Symlink, SourceKind::Copy) => {
                let respell = |text: &[u8]| relocate::to_origin(text, &self.source.root);
                relocate::copy((from, leaf), found, to, || true, respell)
                    .unwrap_or_else(|| copy::known_entry((from, leaf), found, to))
            }
            (FileType::RegularFile | FileType::Symlink | FileType::Fifo, _) => {
                copy::known_entry((from, leaf), found, to)
            }
            _ => make_whiteout(to, leaf, self.storage).map(|()| true),
        }
    }
}

/// A file that the user can't read is copied as an empty one that nobody can.
pub(super) fn copy_or_close(
    (from, leaf): (&Folder, &OsStr),
    found: &Stat,
    to: &Folder,
) -> io::Result<bool> {
    match copy::known_entry((from, leaf), found, to) {
        Err(error) if error.kind() == io::ErrorKind::PermissionDenied => {
            let mut closed = *found;
            closed.st_mode &= !0o7777;
            copy::replaced(&[], &closed, (to, leaf)).map(|()| true)
        }
        copied => copied,
    }
}

/// Whatever is in a layer must be read, though its source was locked.
fn readable(mut found: Stat) -> Stat {
    found.st_mode |= if FileType::from_raw_mode(found.st_mode).is_dir() { 0o500 } else { 0o400 };
    found
}
