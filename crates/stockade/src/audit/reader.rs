//! Reads a trail, and says where entries are missing.

use std::collections::VecDeque;
use std::fs::File;
use std::io::{self, BufRead, BufReader, Seek, SeekFrom};
use std::path::Path;

use memchr::memmem;

use super::entry::LINE_START;
use super::segments::{self, KEPT_MIB};
use crate::{AuditEntry, AuditEvent, Error};

/// A cursor is a file's number, and below that so many bits of an offset in it.
const OFFSET_BITS: u32 = 32;
const READ: &str = "read the audit trail";

/// The entries of an audit trail, the oldest first.
#[derive(Debug)]
pub struct AuditEntries {
    files: VecDeque<(u64, BufReader<File>)>,
    /// The ids of which an entry must have one, unless there are none.
    sessions: Vec<String>,
    cursor: u64,
    /// Of the last line that was read, which a gap after it takes.
    time_ms: u64,
}

impl AuditEntries {
    /// `folder` is a workspace's state folder.
    pub(crate) fn open(folder: &Path, sessions: Vec<String>, cursor: u64) -> Result<Self, Error> {
        let files = segments::open_all(&folder.join(segments::FOLDER)).map_err(Error::io(READ))?;
        let unread = files.into_iter().filter(|(number, _)| *number >= cursor >> OFFSET_BITS);
        let mut files = VecDeque::from_iter(unread.map(|(at, file)| (at, BufReader::new(file))));
        if let Some((_, file)) = files.front_mut().filter(|it| it.0 == cursor >> OFFSET_BITS) {
            file.seek(SeekFrom::Start(cursor % (1 << OFFSET_BITS))).map_err(Error::io(READ))?;
        }
        Ok(Self { files, sessions, cursor, time_ms: 0 })
    }

    /// Where the next entry is, for a later [`open`](Self::open).
    pub(crate) fn cursor(&self) -> u64 {
        self.cursor
    }

    fn gap(&self, reason: &str) -> AuditEntry {
        AuditEntry { time_ms: self.time_ms, ..AuditEntry::new(AuditEvent::Gap).because(reason) }
    }

    fn read(&mut self) -> io::Result<Option<AuditEntry>> {
        let mut line = Vec::new();
        while let Some((number, file)) = self.files.front_mut() {
            if *number > self.cursor >> OFFSET_BITS {
                self.cursor = *number << OFFSET_BITS;
                self.time_ms = time_of(file.fill_buf()?).unwrap_or(self.time_ms);
                return Ok(Some(self.gap(&format!(
                    "earlier entries were dropped: a workspace keeps its latest {KEPT_MIB} MiB"
                ))));
            }
            line.clear();
            file.read_until(b'\n', &mut line)?;
            if line.is_empty() {
                self.files.pop_front();
                if !self.files.is_empty() {
                    self.cursor = ((self.cursor >> OFFSET_BITS) + 1) << OFFSET_BITS;
                }
                continue;
            }
            // A line that was cut short has the next one behind it.
            if let Some(next) = memmem::find(&line[1..], LINE_START) {
                file.seek_relative(next as i64 + 1 - line.len() as i64)?;
                line.truncate(next + 1);
            }
            self.cursor += line.len() as u64;
            self.time_ms = time_of(&line).unwrap_or(self.time_ms);
            let names = |id: &String| memmem::find(&line, id.as_bytes()).is_some();
            if line.ends_with(b"\n") && !self.is_wanted(names) {
                continue;
            }
            match serde_json::from_slice::<AuditEntry>(&line) {
                Ok(entry) if !self.is_wanted(|id| entry.session.as_ref() == Some(id)) => {}
                Ok(entry) => return Ok(Some(entry)),
                Err(_) => {
                    let reason = "an entry is cut short, damaged or from a later Stockade";
                    return Ok(Some(self.gap(reason)));
                }
            }
        }
        Ok(None)
    }

    fn is_wanted(&self, has: impl Fn(&String) -> bool) -> bool {
        self.sessions.is_empty() || self.sessions.iter().any(has)
    }
}

impl Iterator for AuditEntries {
    type Item = Result<AuditEntry, Error>;

    fn next(&mut self) -> Option<Self::Item> {
        self.read().inspect_err(|_| self.files.clear()).map_err(Error::io(READ)).transpose()
    }
}

fn time_of(line: &[u8]) -> Option<u64> {
    let rest = line.strip_prefix(LINE_START)?;
    str::from_utf8(&rest[..memchr::memchr(b',', rest)?]).ok()?.parse().ok()
}
