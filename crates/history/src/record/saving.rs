//! Puts files in a step's journal: those about to be destroyed, and the results that a diff shows.

use std::collections::HashSet;
use std::io::{self, Read};
use std::os::fd::AsFd;
use std::os::unix::fs::MetadataExt;

use rustix::fs::{AtFlags, CWD};
use stockade_fs::{Folder, Identity, Stamp};

use super::step::OpenStep;
use crate::Reason;
use crate::config::RunConfig;
use crate::file_range::FileRange;
use crate::node::{Digest, FileContent, Node};
use crate::paths::Name;
use crate::store::{self, MAX_INLINE};
use crate::tool_folders::{self, Role};

/// So many small files that are deleted are copied, which a small step does faster than moving them.
const MAX_COPIED: usize = 32;

/// The results that are read when they are closed, so that a later edit can't take their place.
const MAX_RESULTS: usize = 1000;
const MAX_RESULT_BYTES: u64 = 32 << 20;

/// What is about to happen to a file that is saved.
#[derive(Clone, Copy, PartialEq, Eq)]
pub(super) enum SaveMode {
    /// It loses its name.
    Move,
    /// It is emptied, or leaves the recorded folders.
    Copy,
    /// It is only opened for writing, and may well stay as it is.
    CopyIfSmall,
    /// It is somebody else's work, which no limit may lose.
    CopyAlways,
}

/// What a step has used so far.
#[derive(Default)]
pub(super) struct Budget {
    copied: usize,
    results: usize,
    result_bytes: u64,
    /// The store's disk, and the step's bytes when it was measured.
    disk: Option<(Option<(u64, u64)>, u64)>,
    /// The markers that were found. A command that removes a folder removes its marker too.
    markers: HashSet<Name>,
}

impl OpenStep {
    pub fn is_rebuildable(&mut self, name: &[u8]) -> bool {
        let (workspace, markers) = (&self.config.store.workspace, &mut self.budget.markers);
        let holds = |marker: &[u8]| {
            markers.contains(marker)
                || crate::paths::absolute(workspace, marker).exists()
                    && markers.insert(marker.into())
        };
        tool_folders::role_of(name, false, holds) >= Some(Role::Dependencies)
    }

    /// `taken` is how much of `bytes` comes out of the disk's free space.
    fn check_room(&mut self, bytes: u64, taken: u64) -> Result<(), Reason> {
        let kept = self.journal.bytes + bytes;
        if kept > self.config.limits.bytes {
            return Err(Reason::NoRoom);
        }
        let known = self.budget.disk.filter(|(_, then)| kept.abs_diff(*then) < MAX_INLINE);
        let known = known.unwrap_or_else(|| (store::disk(&self.config.store.path), kept));
        self.budget.disk = Some(known);
        let can_spare =
            |(free, all): (u64, u64)| store::can_spare((free.saturating_sub(taken), all), kept);
        if known.0.is_none_or(can_spare) { Ok(()) } else { Err(Reason::DiskFull) }
    }

    /// Gives the copy and its size.
    pub fn store(
        &mut self,
        name: &[u8],
        node: &Node,
        mode: SaveMode,
    ) -> Result<(FileContent, u64), Reason> {
        let (path, is_rebuildable) = (self.absolute(name), self.is_rebuildable(name));
        let opened = node.open(&path);
        let size = opened.as_ref().map_or(node.stamp.size, |(_, found)| found.size);
        let found = opened.as_ref().ok().and_then(|(file, _)| file.metadata().ok());
        let bytes = found.map_or(size, |found| size.min(found.blocks() * 512));
        let is_inline = size <= MAX_INLINE && (bytes == size || size <= 4096) && !is_rebuildable;
        let is_idle = || match &opened {
            Ok((file, _)) => stockade_jail::has_writer(file.as_fd()) == Some(false),
            Err(error) => error.kind() == io::ErrorKind::PermissionDenied,
        };
        let is_cheap = is_inline && opened.is_ok() && self.budget.copied < MAX_COPIED;
        if mode == SaveMode::Move && node.links == 1 && !is_cheap && is_idle() {
            self.check_room(bytes, 0)?;
            let moved = self.journal.add_file((bytes, is_rebuildable), |to| {
                let (folder, name) = Folder::parent_of(&path)?;
                Ok(rustix::fs::linkat(folder, name, CWD, to, AtFlags::empty())?)
            });
            if let Ok(content) = moved {
                return Ok((content, size));
            }
        }
        let reader = FileRange::whole(opened.or(Err(Reason::Unreadable))?.0, size);
        match mode {
            SaveMode::CopyIfSmall if bytes > self.config.limits.file_bytes => {
                return Err(Reason::TooLarge);
            }
            SaveMode::CopyAlways => {}
            _ => self.check_room(bytes, bytes)?,
        }
        self.budget.copied += 1;
        let copied = match is_inline {
            true => self.journal.add_bytes(&reader.bytes().or(Err(Reason::Unreadable))?),
            false => self
                .journal
                .add_file((bytes, is_rebuildable), |to| reader.copy_to(&store::create(to)?)),
        };
        copied.map(|content| (content, size)).or(Err(Reason::DiskFull))
    }

    /// Gives `None` if it is no longer as `node` says.
    pub fn read(&self, name: &[u8], node: &Node) -> Option<(Digest, Vec<u8>)> {
        let path = self.absolute(name);
        let (file, _) = node.open(&path).ok()?;
        let mut bytes = Vec::with_capacity(node.stamp.size as usize);
        (&file).take(node.stamp.size).read_to_end(&mut bytes).ok()?;
        let is_same = Stamp::of_opened(&path, &file).ok()?.version() == node.stamp.version();
        is_same.then(|| (blake3::hash(&bytes).into(), bytes))
    }

    /// Whether a person might ask for this file as the step left it.
    pub fn is_worth_showing(&mut self, name: &[u8]) -> bool {
        let is_object =
            tool_folders::git_folder_of(name).and(tool_folders::object_store_of(name)).is_some();
        !(is_object || tool_folders::is_compiled(name) || self.is_rebuildable(name))
    }

    /// What is at a file's path now, if that is still the file.
    pub fn look_at(&mut self, identity: &Identity) -> Option<(Name, Node)> {
        let name = self.files.get(identity)?.names.first()?.clone();
        let path = self.absolute(&name);
        let look = || Node::look(&path);
        let node = self.unlocking.as_mut().map_or_else(look, |it| it.retry(&path, look)).ok()??;
        (node.stamp.identity() == *identity).then_some((name, node))
    }

    /// Takes a file that has been closed for the command's result.
    pub fn take_result(&mut self, identity: &Identity) {
        self.drop_result(identity);
        let Some((name, node)) = self.look_at(identity) else { return };
        let Budget { results, result_bytes, .. } = self.budget;
        let fits = node.stamp.size <= MAX_INLINE
            && results < MAX_RESULTS
            && result_bytes + node.stamp.size <= MAX_RESULT_BYTES;
        if fits && self.is_worth_showing(&name) {
            let RunConfig { store, secrets, .. } = &*self.config;
            let is_allowed = secrets.forbid(&store.workspace, &name, &node).is_none();
            let result = is_allowed.then(|| self.read(&name, &node)).flatten();
            if let Some((file, result)) = self.files.get_mut(identity).zip(result) {
                self.budget.results += 1;
                self.budget.result_bytes += result.1.len() as u64;
                file.result = Some(result);
            }
        }
        self.set_result(node, false);
    }

    pub fn drop_result(&mut self, identity: &Identity) {
        if let Some((_, bytes)) = self.files.get_mut(identity).and_then(|file| file.result.take()) {
            self.budget.results -= 1;
            self.budget.result_bytes -= bytes.len() as u64;
        }
    }

    /// Stores a result that has been read, unless the disk is short.
    pub fn store_result(&mut self, identity: &Identity) -> Option<FileContent> {
        let size = self.files.get(identity)?.result.as_ref()?.1.len() as u64;
        self.check_room(size, size).ok()?;
        self.journal.add_bytes(&self.files.get(identity)?.result.as_ref()?.1).ok()
    }
}
