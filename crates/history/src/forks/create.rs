//! Makes a fork of the real tree or of another fork, from the layers that are there already.

use std::fs;
use std::path::{Path, PathBuf};
use std::time::Duration;

use rustix::fs::{AtFlags, Stat};
use stockade_fs::overlay::{ROOT, UPPER};
use stockade_fs::state::{create_folder, remove_tree};
use stockade_fs::{Context, FileLock, Folder, as_bytes, copy};

use super::layer::{LayerId, Layers, copy_or_close};
use super::manifest::Manifest;
use super::scan::{Source, SourceKind};
use super::stack::{Shown, Stack, make_opaque, make_whiteout, under};
use super::{Fork, Forks, Record, Storage, USED, Withheld, index, relocate};
use crate::paths::Name;
use crate::{Error, Result, store};

/// A copy's.
const MANIFEST: &str = "manifest";

/// Each layer slows a lookup, so a chain of so many is begun anew.
const MAX_CHAIN: usize = 32;
/// With a base, so many fit in the mount's options.
const MAX_INHERITED: usize = 100;

/// The longest tick of the clock for files, on file systems that keep fractions of a second.
const TICK: Duration = Duration::from_millis(32);

/// A fork that is about to be made. No other of the workspace is, while this lives.
pub struct NewFork<'a> {
    forks: &'a Forks,
    name: &'a str,
    storage: Storage,
    _turn: FileLock,
}

impl NewFork<'_> {
    /// Makes it of folders of the real tree, of which the workspace is the first.
    pub fn copy_trees(self, trees: &[PathBuf], withheld: &Withheld) -> Result<Fork> {
        let Self { forks, storage, .. } = self;
        let trees = Vec::from_iter(trees.iter().map(|tree| as_bytes(tree).to_vec()));
        let copied = stockade_fs::earliest_ctime().saturating_sub(1);
        let mut base = forks.latest_base(&trees, storage);
        let manifest = Manifest::load(base.iter().map(|id| forks.layers.manifest(id)))?;
        let source = Source::new("/".into(), &trees, SourceKind::RealTree(withheld));
        let known = base.len();
        forks.layers.extend((&mut base, manifest), &source, storage)?;
        let new = Vec::from_iter(base[..base.len() - known].iter().map(|id| forks.layers.root(id)));
        let stacks = [&Stack::of([source.root.clone()].into_iter()), &forks.layers.stack(&base)];
        index::carry_over(forks.history.workspace(), stacks, &new);
        let stand_ins = withheld.stand_ins.clone();
        self.finish(Record { copied, storage, trees, stand_ins, base, ..Record::default() })
    }

    /// Makes it of another fork as that is now. It is an overlay only if both can be.
    pub fn copy_fork(self, parent: &str) -> Result<Fork> {
        let mut parent = self.forks.open(parent)?;
        parent.freeze()?;
        let Fork { name: parent, record, .. } = parent;
        let mut inherited = [&record.frozen[..], &record.inherited].concat();
        if inherited.len() > MAX_INHERITED && record.storage == Storage::Overlay {
            inherited =
                vec![self.forks.flatten(&[&inherited[..], &record.base].concat(), &record.trees)?];
        }
        let storage = if record.storage == Storage::Copy { Storage::Copy } else { self.storage };
        let (parent, frozen) = (Some(parent), Vec::new());
        self.finish(Record { parent, storage, inherited, frozen, ..record })
    }

    fn finish(self, record: Record) -> Result<Fork> {
        let Self { forks, name, .. } = self;
        let record = Record { id: stockade_fs::unique(), created: stockade_fs::now(), ..record };
        let made = forks.set_up(&forks.folder.join(name), record);
        made.inspect_err(|_| drop(forks.collect())).and_then(|()| forks.open(name))
    }
}

impl Forks {
    /// Waits for its turn. The fork is a copy if the state folder can't hold an overlay's marks.
    pub fn begin<'a>(&'a self, name: &'a str, storage: Storage) -> Result<NewFork<'a>> {
        let (folder, _turn) = (self.folder_of(name)?, self.lock()?);
        if Record::load(&folder)?.is_some() {
            return Err(Error::ForkExists(name.into()));
        }
        self.collect()?;
        let storage =
            if storage == Storage::Overlay && self.can_overlay() { storage } else { Storage::Copy };
        Ok(NewFork { forks: self, name, storage, _turn })
    }

    /// Turns an overlay into a copy, for commands that can have no mount. That is refused once it
    /// has changes, since its history knows each file by its inode.
    pub fn convert_to_copy(&self, name: &str) -> Result<Fork> {
        let (_turn, folder) = (self.lock()?, self.folder_of(name)?);
        let record = Record::load(&folder)?.ok_or(Error::UnknownFork(name.into()))?;
        if record.storage == Storage::Overlay {
            let lock = self.lock_alone(name).or(Err(Error::NeedsMount(name.into())))?;
            if folder.join(UPPER).join(ROOT).exists() {
                return Err(Error::NeedsMount(name.into()));
            }
            drop(fs::remove_file(folder.join(ROOT)));
            self.set_up(&folder, Record { storage: Storage::Copy, ..record })?;
            drop(lock);
        }
        self.open(name)
    }

    fn set_up(&self, folder: &Path, record: Record) -> Result<()> {
        stockade_fs::state::open_to_append(&folder.join(USED))?;
        if record.storage == Storage::Overlay {
            create_folder(&folder.join(UPPER))?;
            return record.save(folder);
        }
        let (root, trees) = (folder.join(ROOT), &record.trees[..]);
        remove_tree(&root).doing("remove", &root)?;
        let (start, own) = (self.layers.stack(&record.start()), [root.clone()]);
        copy_out(&start, trees, &root, true)?;
        index::carry_over(
            self.history.workspace(),
            [&start, &Stack::of(own.iter().cloned())],
            &own,
        );
        std::thread::sleep(TICK);
        let folders = Source::new(root, trees, SourceKind::Copy).scan(&Manifest::default())?;
        let listings = folders.into_iter().map(|folder| (folder.name, folder.listing));
        store::save(&folder.join(MANIFEST), &Manifest(listings.collect()))?;
        record.save(folder)
    }

    fn can_overlay(&self) -> bool {
        let path = self.folder.join(".probe");
        let probe = || {
            let folder = Folder::create(&path)?;
            make_opaque(&path).and(make_whiteout(&folder, "whiteout".as_ref(), Storage::Overlay))
        };
        let can = probe().is_ok();
        drop(remove_tree(&path));
        can
    }

    /// The layers that the latest fork of the real tree was made of, if they can be built on.
    fn latest_base(&self, trees: &[Name], storage: Storage) -> Vec<LayerId> {
        let records = self.names().into_iter().flatten();
        let records = records.filter_map(|name| Record::load(&self.folder.join(name)).ok()?);
        let fitting = records.filter(|it| it.trees == trees && it.storage == storage);
        let base = fitting.max_by_key(|it| (it.parent.is_none(), it.created)).map(|it| it.base);
        base.filter(|it| it.len() < MAX_CHAIN && self.layers.is_whole(&it[0])).unwrap_or_default()
    }

    /// One layer that shows what all of `layers` do, and hides whatever is below it.
    fn flatten(&self, layers: &[LayerId], trees: &[Name]) -> Result<LayerId> {
        let id = Layers::new_id();
        let root = self.layers.root(&id);
        copy_out(&self.layers.stack(layers), trees, &root, false)?;
        make_opaque(&root).doing("write", &root)?;
        Ok(id)
    }
}

impl Fork {
    /// The manifest of its own files as they were last frozen, or else as they began.
    pub(super) fn frozen_manifest(&self) -> Result<Manifest> {
        let frozen = self.record.frozen.iter().map(|id| self.forks.layers.manifest(id));
        Ok(Manifest::load(frozen.chain([self.folder.join(MANIFEST)]))?)
    }

    pub(super) fn source(&self) -> Source<'_> {
        let is_copy = self.record.storage == Storage::Copy;
        let kind = if is_copy { SourceKind::Copy } else { SourceKind::Upper };
        Source::new(self.live_root(), &self.record.trees, kind)
    }

    /// Copies what has changed in it to a layer that no command can change. It needs the lock.
    pub(super) fn freeze(&mut self) -> Result<()> {
        if self.record.frozen.len() >= MAX_CHAIN {
            self.record.frozen.clear();
        }
        let mut frozen = self.record.frozen.clone();
        let chain = (&mut frozen, self.frozen_manifest()?);
        self.forks.layers.extend(chain, &self.source(), self.record.storage)?;
        self.record.frozen = frozen;
        self.record.save(&self.folder)
    }
}

/// Copies all that `stack` shows to `root`. One that `is_relocated` is to be used there.
fn copy_out(stack: &Stack, trees: &[Name], root: &Path, is_relocated: bool) -> Result<()> {
    let tops = trees.iter().map(|tree| Ok((tree.clone(), stack.find(tree)?)));
    let tops = tops.collect::<Result<Vec<(Name, Shown<'_>)>>>()?;
    let copy_file = |name: &[u8], from: &Path, to: &Folder| {
        let (from, leaf) = Folder::parent_of(from)?;
        let found = rustix::fs::statat(&from, leaf, AtFlags::SYMLINK_NOFOLLOW)?;
        let respell = |text: &[u8]| relocate::to_copy(text, root, trees);
        let has_paths = || relocate::has_paths(name, stack, &trees[0]);
        let relocated =
            is_relocated.then(|| relocate::copy((&from, leaf), &found, to, has_paths, respell));
        relocated.flatten().unwrap_or_else(|| copy_or_close((&from, leaf), &found, to))
    };
    let mut folders = stockade_fs::work_off(tops, |(name, shown), more| {
        let to = under(root, &name);
        create_folder(&to)?;
        let target = Folder::open(&to).doing("open", &to)?;
        for name in shown.names(&name)? {
            let child = shown.child(&name)?;
            match &child.path {
                _ if child.is_folder() => more.push((name, child)),
                Some(from) => _ = copy_file(&name, from, &target).doing("copy", from)?,
                None => {}
            }
        }
        stockade_fs::Result::Ok((to, shown.path))
    })?;
    folders.sort_unstable();
    for (to, from) in folders.iter().rev().filter_map(|(to, from)| Some((to, from.as_ref()?))) {
        let found: Stat = rustix::fs::lstat(from).doing("read", from)?;
        copy::folder_attributes(&found, Some(from), to).doing("copy", from)?;
    }
    Ok(())
}
