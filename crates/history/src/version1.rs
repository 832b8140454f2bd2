//! Moves the runs of `history/1` into the present store.
//!
//! That format has numbers in little-endian order, lists after their lengths, and fields in turn.
//! A run's file has four frames: the run, its blobs, its report and its edits. A slot's file is a
//! log of differences between snapshots, and of the runs that began and ended between them.

use std::collections::BTreeMap;
use std::fs;
use std::path::{Path, PathBuf};

use stockade_fs::{Context, FileLock, Result, Stamp, as_path};

use crate::node::{Digest, Edit, FileContent, Node, NodeKind};
use crate::paths::{self, Name};
use crate::scan::{NodeTree, Scan, add_copies, mark_uncopied};
use crate::store::{self, FOLDER_OF_VERSION_1, HistoryStore, Journal, StepHeader};
use crate::{Reason, Secrets};

/// The reasons, from the code 4 on. The next code is a socket's or a device's.
const REASONS: [Reason; 6] = [
    Reason::Secret,
    Reason::Hidden,
    Reason::Rebuildable,
    Reason::TooLarge,
    Reason::NoRoom,
    Reason::Unreadable,
];

/// Each method gives `None` for damage.
struct Decoder<'a>(&'a [u8]);

impl<'a> Decoder<'a> {
    fn number(&mut self, width: usize) -> Option<u64> {
        Some(self.0.split_off(..width)?.iter().rev().fold(0, |sum, &it| sum << 8 | u64::from(it)))
    }

    fn flag(&mut self) -> Option<bool> {
        Some(self.number(1)? != 0)
    }

    fn sized(&mut self, width: usize) -> Option<&'a [u8]> {
        let length = self.number(width)?.try_into().ok()?;
        self.0.split_off(..length)
    }

    fn frame(&mut self) -> Option<Self> {
        self.sized(8).map(Self)
    }

    fn name(&mut self) -> Option<Name> {
        self.sized(4).map(Name::from)
    }

    fn text(&mut self) -> Option<String> {
        String::from_utf8(self.sized(8)?.into()).ok()
    }

    fn option<T>(&mut self, read: impl FnOnce(&mut Self) -> Option<T>) -> Option<Option<T>> {
        if self.flag()? { read(self).map(Some) } else { Some(None) }
    }

    fn list<T>(&mut self, mut read: impl FnMut(&mut Self) -> Option<T>) -> Option<Vec<T>> {
        (0..self.number(4)?).map(|_| read(self)).collect()
    }

    fn stamp(&mut self) -> Option<Stamp> {
        let [inode, size, modified, changed] = [(); 4].map(|()| self.number(8));
        Some(Stamp { inode: inode?, born: 0, size: size?, modified: modified?, changed: changed? })
    }

    fn node(&mut self) -> Option<Node> {
        let kind = match self.number(1)? as usize {
            0 => NodeKind::Folder,
            1 => NodeKind::Symlink(self.name()?),
            2 => NodeKind::Fifo,
            3 => {
                let digest = Some(self.0.split_off(..32)?.try_into().ok()?);
                NodeKind::File(FileContent { digest, ..FileContent::unsaved(Reason::Uncopied) })
            }
            code => REASONS
                .get(code - 4)
                .map_or(NodeKind::Special, |it| NodeKind::File(FileContent::unsaved(*it))),
        };
        let [mode, user, group] = [(); 3].map(|()| self.number(4).map(|it| it as u32));
        let (stamp, _is_linked, _is_racy) = (self.stamp()?, self.flag()?, self.flag()?);
        Some(Node {
            kind,
            mode: mode?,
            owner: (user?, group?),
            links: 1,
            stamp,
            attributes: Vec::new(),
        })
    }

    fn header(&mut self) -> Option<StepHeader> {
        let (id, command, undoes) = (self.text()?, self.text()?, self.option(Self::text)?);
        let (undoes, started) = (Vec::from_iter(undoes), self.number(8)?);
        Some(StepHeader {
            id,
            step: 1,
            command,
            undoes,
            started,
            is_scanned: true,
            ..StepHeader::default()
        })
    }

    fn run(mut self) -> Option<(StepHeader, u64, String, Vec<Edit>)> {
        let (mut run, _blobs) = (self.frame()?, self.frame()?);
        let (header, ended) = (run.header()?, run.number(8)?);
        let header = StepHeader { overlapped: run.flag()?, interrupted: run.flag()?, ..header };
        let report = self.frame()?.text()?;
        let edits = self.frame()?.list(|edit| {
            let (path, before) = (edit.name()?, edit.option(Self::node)?);
            let (after, _overlapped) = (edit.option(Self::node)?, edit.flag()?);
            Some(Edit::new(path, before, after, ended))
        })?;
        Some((header, ended, report, edits))
    }

    /// The runs of a slot that never ended, each with the snapshot from before it.
    fn killed_runs(mut self) -> Vec<(StepHeader, NodeTree)> {
        let (mut tree, mut open) = (NodeTree::new(), BTreeMap::new());
        let mut replay = |mut frame: Self| {
            match frame.number(1)? {
                1 => drop(frame.list(|folder| folder.apply_to(&mut tree))?),
                2 => drop(frame.header().map(|it| open.insert(it.id.clone(), (it, tree.clone())))?),
                _ => drop(open.remove(&frame.text()?)),
            }
            Some(())
        };
        while self.frame().and_then(&mut replay).is_some() {}
        open.into_values().collect()
    }

    fn apply_to(&mut self, tree: &mut NodeTree) -> Option<()> {
        let folder = Some(self.name()?).filter(|it| !it.is_empty()).unwrap_or(b".".into());
        let entries =
            self.option(|it| it.stamp().and(it.list(|it| it.name().zip(it.option(Self::node)))))?;
        let Some(entries) = entries else {
            tree.retain(|path, _| *path == folder || !paths::is_within(path, &folder));
            return Some(());
        };
        for (name, node) in entries {
            match node {
                Some(node) => tree.insert(paths::join(&folder, &name), node),
                None => tree.remove(&paths::join(&folder, &name)),
            };
        }
        Some(())
    }
}

impl HistoryStore {
    /// It can be killed and repeated. What a running Stockade of that version uses stays.
    pub fn migrate(&self) -> Result<()> {
        let old = self
            .path
            .with_file_name(Path::new(FOLDER_OF_VERSION_1).file_name().unwrap_or_default());
        if !old.exists() {
            return Ok(());
        }
        self.create()?;
        let _lock = store::lock(&self.path.join("migration.lock"), FileLock::exclusive)?;
        let blob = |digest: &Digest| {
            let hex = blake3::Hash::from(*digest).to_hex();
            old.join(format!("blobs/{}/{}", &hex[..2], &hex[2..]))
        };
        if let Ok(bytes) = fs::read(old.join("terms"))
            && !self.path.join("hidden").exists()
        {
            let mut input = Decoder(&bytes);
            let hidden = input.list(|it| Some(PathBuf::from(as_path(&it.name()?))));
            let globs = input.list(Decoder::text).unwrap_or_default();
            self.set_hidden(&Secrets::new(hidden.unwrap_or_default(), globs))?;
        }
        let known = Vec::from_iter(self.records()?.into_iter().map(|record| record.id));
        let keep = |header: StepHeader, ended, report: &str, mut edits: Vec<Edit>| {
            if known.contains(&header.id) || edits.is_empty() {
                return Ok(());
            }
            let mut journal = Journal::new(self, header);
            journal.location.paths().try_for_each(store::remove)?;
            mark_uncopied(&mut edits);
            add_copies(&mut journal, &mut edits, &blob)?;
            journal.keep(&edits, report, ended).map(drop)
        };
        for path in store::list(&old.join("runs"))?.iter().filter(|it| it.extension().is_none()) {
            if let Some((header, ended, report, edits)) =
                Decoder(&fs::read(path).doing("read", path)?).run()
            {
                keep(header, ended, &report, edits)?;
            }
            store::remove(path)?;
        }
        let mut is_used = false;
        for path in store::list(&old.join("slots"))?.iter().filter(|it| it.extension().is_none()) {
            let Some(_lock) = store::lock(&path.with_extension("lock"), FileLock::try_exclusive)?
            else {
                is_used = true;
                continue;
            };
            let time = Stamp::of(&path.metadata().doing("read", path)?).modified;
            for (header, before) in Decoder(&fs::read(path).doing("read", path)?).killed_runs() {
                let edits = Scan::of_killed_run(self, &before, time)?;
                keep(StepHeader { interrupted: true, ..header }, time, "", edits)?;
            }
            store::remove(path)?;
        }
        if is_used { Ok(()) } else { store::remove(&old) }
    }
}
