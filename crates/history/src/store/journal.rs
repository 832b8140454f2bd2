//! One step's file while it is written: what is about to change, what it has become, and copies
//! of small files. Its writer holds a lock on it, so whoever finds it unlocked can finish it.

use std::collections::{HashMap, HashSet};
use std::fs::{self, File, Permissions};
use std::io::{self, BufReader, Read, Seek};
use std::os::unix::fs::{FileExt, MetadataExt, PermissionsExt};
use std::path::{Path, PathBuf};
use std::sync::Arc;

use serde::Serialize;
use stockade_fs::{Context, FileLock, Result, Stamp};

use super::{HistoryStore, StepHeader, StepRecord};
use crate::Reason;
use crate::location::{Location, Place};
use crate::node::{Edit, FileContent, Node};
use crate::paths::Name;

/// A frame is its kind, the length of the rest, and the rest.
pub(super) const FRAME_HEAD: u64 = 5;

const HEADER: u8 = 1;
/// An edit whose path may have changed further.
const PENDING: u8 = 2;
const SETTLED: u8 = 3;
const COPY: u8 = 4;
/// A part of the record, after which nothing is replayed.
const RECORD: u8 = 5;

/// Marks a journal that lacks a frame. A full disk still allows that.
const INCOMPLETE: u32 = 0o700;

/// A copy of at most this size goes in the journal itself.
pub(crate) const MAX_INLINE: u64 = 1 << 20;

/// The least that a file of its own takes.
const BLOCK: u64 = 4096;

pub(super) fn frame_length(head: &[u8]) -> Option<u64> {
    Some(u32::from_le_bytes(head.get(1..)?.try_into().ok()?).into())
}

pub(crate) struct Journal {
    pub header: StepHeader,
    pub location: Arc<Location>,
    pub store: HistoryStore,
    /// `None` until something is written.
    file: Option<FileLock>,
    length: u64,
    unwritten: Vec<u8>,
    /// The size of each copy that is a file of its own.
    separate: HashMap<Place, u64>,
    next_number: u32,
    has_folder: [bool; 2],
    /// The size of all the copies.
    pub bytes: u64,
}

/// The journal of a step whose Stockade has gone.
pub(crate) struct Abandoned {
    pub journal: Journal,
    /// Each with whether it is pending.
    pub edits: HashMap<Name, (Edit, bool)>,
    /// When it was last written.
    pub time: u64,
}

impl Journal {
    pub fn new(store: &HistoryStore, header: StepHeader) -> Self {
        let key = header.key();
        Self {
            location: Arc::new(store.location(store.path.join("open").join(&key), &key)),
            header,
            store: store.clone(),
            file: None,
            length: 0,
            unwritten: Vec::new(),
            separate: HashMap::new(),
            next_number: 0,
            has_folder: [false; 2],
            bytes: 0,
        }
    }

    fn add_frame(&mut self, kind: u8, value: &impl Serialize) {
        let start = self.unwritten.len();
        self.unwritten.extend([kind, 0, 0, 0, 0]);
        // Writing to a vector can't fail.
        drop(postcard::to_io(value, &mut self.unwritten));
        let length = (self.unwritten.len() - start) as u64 - FRAME_HEAD;
        self.unwritten[start + 1..][..4].copy_from_slice(&(length as u32).to_le_bytes());
    }

    /// It is written by the next [`Self::flush`].
    pub fn note(&mut self, edit: &Edit, is_pending: bool) {
        self.add_frame(if is_pending { PENDING } else { SETTLED }, edit);
    }

    fn write(&mut self) -> io::Result<()> {
        let mut frames = std::mem::take(&mut self.unwritten);
        if self.length == 0 {
            self.add_frame(HEADER, &self.header.clone());
            frames.splice(..0, self.unwritten.drain(..));
        }
        let file = match &mut self.file {
            Some(file) => file,
            none => none.insert(FileLock::exclusive(super::create(&self.location.journal)?)?),
        };
        file.write_all_at(&frames, self.length).inspect_err(|_| drop(file.set_len(self.length)))?;
        self.length += frames.len() as u64;
        frames.clear();
        self.unwritten = frames;
        Ok(())
    }

    /// The command goes on if this fails, since it may be freeing the disk.
    pub fn flush(&mut self) {
        if (self.length == 0 || !self.unwritten.is_empty())
            && self.write().is_err()
            && let Some(file) = &self.file
        {
            drop(file.set_permissions(Permissions::from_mode(INCOMPLETE)));
        }
    }

    /// Says that the command was still writing now.
    pub fn touch(&self) {
        if let Some(file) = &self.file {
            drop(file.set_modified(std::time::SystemTime::now()));
        }
    }

    /// Whether anything of it is on disk.
    pub fn exists(&self) -> bool {
        self.file.is_some()
    }

    fn saved(&self, place: Place) -> FileContent {
        FileContent { digest: None, saved: Ok(place), record: Some(self.location.clone()) }
    }

    pub fn add_bytes(&mut self, bytes: &[u8]) -> io::Result<FileContent> {
        self.flush();
        self.unwritten.push(COPY);
        self.unwritten.extend((bytes.len() as u32).to_le_bytes().iter().chain(bytes));
        self.write()?;
        self.bytes += bytes.len() as u64;
        let digest = Some(blake3::hash(bytes).into());
        Ok(FileContent { digest, ..self.saved(Place::Inline(self.length - bytes.len() as u64)) })
    }

    /// Has `make` create a copy at the path that it is given.
    pub fn add_file(
        &mut self,
        (bytes, is_rebuildable): (u64, bool),
        make: impl FnOnce(&Path) -> io::Result<()>,
    ) -> io::Result<FileContent> {
        // The files of a step with no journal would be taken for leftovers.
        if !self.exists() {
            self.flush();
        }
        let which = usize::from(is_rebuildable);
        if !self.has_folder[which] {
            fs::create_dir_all(&self.location.folders[which])?;
            fs::set_permissions(&self.location.folders[which], Permissions::from_mode(0o700))?;
            self.has_folder[which] = true;
        }
        let number = self.next_number;
        self.next_number += 1;
        let path = self.location.path_of(number, is_rebuildable);
        make(&path).inspect_err(|_| drop(fs::remove_file(&path)))?;
        let place = Place::Separate { number, is_rebuildable };
        self.separate.insert(place, bytes.max(BLOCK));
        self.bytes += bytes.max(BLOCK);
        Ok(self.saved(place))
    }

    /// Frees a copy that is not needed after all.
    pub fn discard(&mut self, place: Place) {
        if let (Place::Separate { number, is_rebuildable }, Some(bytes)) =
            (place, self.separate.remove(&place))
        {
            drop(fs::remove_file(self.location.path_of(number, is_rebuildable)));
            self.bytes -= bytes;
        }
    }

    /// Frees the copies that none of `edits` needs.
    pub fn keep_only(&mut self, edits: &[Edit]) {
        let nodes = edits.iter().flat_map(|edit| edit.before.iter().chain(&edit.after));
        let needed = HashSet::<Place>::from_iter(nodes.filter_map(|it| it.content()?.saved.ok()));
        let needless =
            Vec::from_iter(self.separate.keys().filter(|it| !needed.contains(it)).copied());
        needless.into_iter().for_each(|place| self.discard(place));
    }

    /// Adds the record, and moves the file among the kept ones. `edits` is sorted.
    pub fn keep(mut self, edits: &[Edit], report: &str, ended: u64) -> Result<StepRecord> {
        self.flush();
        if self.length == 0 {
            self.write().doing("write", &self.location.journal)?;
        }
        self.add_frame(RECORD, &self.header.clone());
        self.add_frame(RECORD, &report);
        self.add_frame(RECORD, &edits);
        self.unwritten.extend(self.length.to_le_bytes());
        self.write().doing("write", &self.location.journal)?;
        let copies = self.separate.iter();
        let rebuildable =
            copies.filter(|it| matches!(it.0, Place::Separate { is_rebuildable: true, .. }));
        let record = StepRecord {
            ended,
            id: self.header.id.clone(),
            step: self.header.step,
            is_undo: !self.header.undoes.is_empty(),
            bytes: self.length.max(BLOCK) + self.separate.values().sum::<u64>(),
            rebuildable: rebuildable.map(|it| it.1).sum(),
        };
        let path = self.store.path_of(&record);
        fs::rename(&self.location.journal, &path).doing("write", &path)?;
        Ok(record)
    }

    /// Forgets a step that changed nothing.
    pub fn remove(self) {
        let folders = self.location.folders.iter().zip(self.has_folder).filter(|it| it.1);
        let journal = self.exists().then_some(&self.location.journal);
        folders.map(|it| it.0).chain(journal).for_each(|path| drop(super::remove(path)));
    }

    fn find_copies(&mut self) {
        for (which, folder) in self.location.clone().folders.iter().enumerate() {
            self.has_folder[which] = folder.exists();
            for path in super::list(folder).unwrap_or_default() {
                let number = path.file_name().and_then(|name| name.to_str()?.parse().ok());
                let Some((number, found)) = number.zip(path.metadata().ok()) else { continue };
                let place = Place::Separate { number, is_rebuildable: which == 1 };
                let bytes = (found.blocks() * 512).max(BLOCK);
                self.separate.insert(place, bytes);
                self.bytes += bytes;
                self.next_number = self.next_number.max(number + 1);
            }
        }
    }

    /// Asks the step's writer, in any process, to end it.
    pub fn end_request(journal: &Path) -> PathBuf {
        let mut path = journal.as_os_str().to_owned();
        path.push(".end");
        path.into()
    }
}

impl HistoryStore {
    /// The journals of the steps that are in progress, or were when their Stockade was killed.
    pub fn journals(&self) -> Result<Vec<PathBuf>> {
        let mut paths = super::list(&self.path.join("open"))?;
        paths.retain(|path| path.extension().is_some_and(|it| it != "end"));
        Ok(paths)
    }

    /// Whether a journal has more than its header.
    pub fn has_edits(journal: &Path) -> bool {
        let has_more = || {
            let (file, mut head) = (File::open(journal).ok()?, [0; FRAME_HEAD as usize]);
            file.read_exact_at(&mut head, 0).ok()?;
            Some(file.metadata().ok()?.len() > FRAME_HEAD + frame_length(&head)?)
        };
        has_more() == Some(true)
    }

    /// Takes a journal over, unless its writer lives. It is read up to the first damaged frame.
    pub fn adopt(&self, path: &Path) -> Option<Abandoned> {
        let file = File::options().read(true).write(true).open(path).ok()?;
        let file = FileLock::try_exclusive(file).ok()??;
        // Its writer may have kept it meanwhile.
        let found = file.metadata().ok()?;
        path.metadata().ok().filter(|now| now.ino() == found.ino())?;
        let (mut input, mut length) = (BufReader::new(&*file), 0);
        let (mut header, mut edits) = (None, HashMap::new());
        let mut replay = || {
            let mut head = [0; FRAME_HEAD as usize];
            input.read_exact(&mut head).ok()?;
            let size =
                frame_length(&head).filter(|size| length + FRAME_HEAD + size <= found.len())?;
            let mut body = vec![0; if head[0] == COPY { 0 } else { size as usize }];
            input.read_exact(&mut body).ok()?;
            match head[0] {
                HEADER => header = Some(postcard::from_bytes::<StepHeader>(&body).ok()?),
                PENDING | SETTLED => {
                    let edit: Edit = postcard::from_bytes(&body).ok()?;
                    edits.insert(edit.path.clone(), (edit, head[0] == PENDING));
                }
                COPY => input.seek_relative(size as i64).ok()?,
                _ => return None,
            }
            length += FRAME_HEAD + size;
            Some(())
        };
        while replay().is_some() {}
        let Some(header) = header else {
            // Its writer may be about to lock it.
            let is_stale = found.modified().ok()?.elapsed().is_ok_and(|age| age.as_secs() > 60);
            return is_stale.then(|| drop(fs::remove_file(path))).and(None);
        };
        (&*file).rewind().and_then(|()| file.set_len(length)).ok()?;
        let is_incomplete = found.mode() & 0o777 == INCOMPLETE;
        let mut journal =
            Journal::new(self, StepHeader { interrupted: true, is_incomplete, ..header });
        (journal.file, journal.length) = (Some(file), length);
        journal.find_copies();
        for content in edits.values_mut().flat_map(|it| it.0.nodes()).filter_map(Node::content_mut)
        {
            content.record = Some(journal.location.clone());
            if matches!(content.saved, Ok(place @ Place::Separate { .. }) if !journal.separate.contains_key(&place))
            {
                content.saved = Err(Reason::Uncopied);
            }
        }
        Some(Abandoned { journal, edits, time: Stamp::of(&found).modified })
    }
}
