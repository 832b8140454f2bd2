//! The kept steps. A file's name has what it takes to order, find and drop one.

use std::fs::File;
use std::io;
use std::os::unix::fs::{FileExt, PermissionsExt};
use std::path::PathBuf;
use std::sync::Arc;

use serde::de::DeserializeOwned;
use serde::{Deserialize, Serialize};
use stockade_fs::{Context, Error, Result};

use super::HistoryStore;
use super::journal::{FRAME_HEAD, frame_length};
use crate::Reason;
use crate::file_range::FileRange;
use crate::location::{Location, Place};
use crate::node::{Edit, Node};
use crate::paths::Name;

/// What a step says of itself and of its run.
#[derive(Clone, Debug, Default, Serialize, Deserialize)]
pub(crate) struct StepHeader {
    pub id: String,
    /// From 1.
    pub step: u32,
    pub command: String,
    /// The agent's tool call that the step was.
    pub call: Option<String>,
    pub started: u64,
    /// The runs and steps that it undid, the earliest first.
    pub undoes: Vec<String>,
    /// The paths that it undid, if not all.
    pub paths: Vec<Name>,
    /// Stockade was killed or failed.
    pub interrupted: bool,
    /// There was no broker, so the changes are all those made meanwhile.
    pub is_scanned: bool,
    /// That, and another job ran too.
    pub overlapped: bool,
    /// Some changes are missing from it.
    pub is_incomplete: bool,
    /// It is a session's job, which goes on beside the calls.
    pub is_background: bool,
    /// It only holds the report of a run whose changes are in earlier steps.
    pub is_empty: bool,
    /// It is the last step of a run that, as a whole, changed nothing.
    pub has_no_net_change: bool,
}

/// One kept step, as its file is named.
#[derive(Clone, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub(crate) struct StepRecord {
    pub ended: u64,
    pub id: String,
    pub step: u32,
    pub is_undo: bool,
    pub bytes: u64,
    /// The part of those that tools can make again.
    pub rebuildable: u64,
}

/// A record's frames, in their order.
#[derive(Clone, Copy)]
enum RecordPart {
    Header,
    Report,
    Edits,
}

impl StepHeader {
    pub fn key(&self) -> String {
        format!("{}.{}", self.id, self.step)
    }
}

impl StepRecord {
    /// The step's own id.
    pub fn key(&self) -> String {
        format!("{}.{}", self.id, self.step)
    }

    fn parse(name: &str) -> Option<Self> {
        let mut parts = name.splitn(5, '-');
        let mut number = || u64::from_str_radix(parts.next()?, 16).ok();
        let (ended, bytes, rebuildable) = (number()?, number()?, number()?);
        let is_undo = parts.next()? == "undo";
        let (id, step) = parts.next()?.rsplit_once('.')?;
        Some(Self { ended, id: id.into(), step: step.parse().ok()?, is_undo, bytes, rebuildable })
    }
}

impl HistoryStore {
    /// The earliest first.
    pub fn records(&self) -> Result<Vec<StepRecord>> {
        let files = super::list(&self.path.join("runs"))?;
        let mut records = Vec::from_iter(
            files.iter().filter_map(|it| StepRecord::parse(it.file_name()?.to_str()?)),
        );
        records.sort_unstable();
        Ok(records)
    }

    pub(super) fn path_of(&self, record: &StepRecord) -> PathBuf {
        let StepRecord { ended, bytes, rebuildable, .. } = record;
        let (kind, key) = (if record.is_undo { "undo" } else { "run" }, record.key());
        self.path.join(format!("runs/{ended:016x}-{bytes:x}-{rebuildable:x}-{kind}-{key}"))
    }

    pub(super) fn location(&self, journal: PathBuf, key: &str) -> Location {
        let folders = ["", ".rebuildable"].map(|end| self.path.join(format!("files/{key}{end}")));
        Location { journal, folders }
    }

    pub fn header(&self, record: &StepRecord) -> Result<StepHeader> {
        self.read(record, RecordPart::Header)
    }

    pub fn report(&self, record: &StepRecord) -> Result<String> {
        self.read(record, RecordPart::Report)
    }

    /// Sorted by path.
    pub fn edits(&self, record: &StepRecord) -> Result<Vec<Edit>> {
        let mut edits: Vec<Edit> = self.read(record, RecordPart::Edits)?;
        let location = Arc::new(self.location(self.path_of(record), &record.key()));
        for content in edits.iter_mut().flat_map(Edit::nodes).filter_map(Node::content_mut) {
            match content.saved {
                Ok(Place::Separate { is_rebuildable: true, .. }) if record.rebuildable == 0 => {
                    content.saved = Err(Reason::Dropped);
                }
                _ => content.record = Some(location.clone()),
            }
        }
        Ok(edits)
    }

    /// The file ends with the offset of the record's first frame.
    fn read<T: DeserializeOwned>(&self, record: &StepRecord, part: RecordPart) -> Result<T> {
        let path = self.path_of(record);
        let file = File::open(&path).doing("open", &path)?;
        let size = file.metadata().doing("read", &path)?.len();
        let bytes = |offset: u64, length: u64| {
            let mut bytes = vec![0; Some(length).filter(|&it| it <= size)? as usize];
            file.read_exact_at(&mut bytes, offset).ok().map(|()| bytes)
        };
        let frame = || {
            let mut at = u64::from_le_bytes(bytes(size.checked_sub(8)?, 8)?.try_into().ok()?);
            let mut length = 0;
            for _ in 0..=part as usize {
                at = at.checked_add(length)?;
                length = frame_length(&bytes(at, FRAME_HEAD)?)?;
                at += FRAME_HEAD;
            }
            postcard::from_bytes(&bytes(at, length)?).ok()
        };
        frame().ok_or(Error::Format(path))
    }
}

impl Node {
    /// Opens the file's copy, if its record has one.
    pub fn open_copy(&self) -> Option<io::Result<FileRange>> {
        let (content, size) = (self.content()?, self.stamp.size);
        let (place, location) = content.saved.ok().zip(content.record.as_ref())?;
        let open = || match place {
            Place::Inline(offset) => {
                Ok(FileRange::part(File::open(&location.journal)?, offset, size))
            }
            Place::Separate { number, is_rebuildable } => {
                let path = location.path_of(number, is_rebuildable);
                // A file that was moved here has its own mode.
                let file = File::open(&path).or_else(|_| {
                    std::fs::set_permissions(&path, PermissionsExt::from_mode(0o600))?;
                    File::open(&path)
                })?;
                let is_whole = file.metadata()?.len() == size;
                is_whole
                    .then(|| FileRange::whole(file, size))
                    .ok_or(io::ErrorKind::InvalidData.into())
            }
        };
        Some(open())
    }

    /// Whether its copy is the file itself, under another name.
    pub fn is_linked_in_store(&self) -> bool {
        let found = self.open_copy().and_then(|copy| copy.ok()?.into_file().ok()?.metadata().ok());
        found.is_some_and(|found| stockade_fs::Stamp::of(&found).is_same_file(&self.stamp))
    }
}
