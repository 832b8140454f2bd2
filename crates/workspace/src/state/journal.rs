//! Each run's baseline, on disk while the run lasts, so that the next run can finish a killed one.
//!
//! A run locks one of the numbered files in `journal/`. The files are reused, since making and
//! removing one costs more than all the rest. A baseline in a file that nobody locks is a dead run's.

use std::fs::{File, OpenOptions, TryLockError};
use std::io::{ErrorKind, Read};
use std::os::unix::fs::{FileExt, OpenOptionsExt};
use std::path::{Path, PathBuf};

use super::record::{self, Unreadable};
use crate::error::Context;
use crate::sweep::Baseline;
use crate::{Error, Result};

const VERSION: u64 = 2;

/// One locked journal file.
#[derive(Debug)]
pub(crate) struct Journal {
    file: File,
    path: PathBuf,
}

impl Journal {
    /// Hands each dead run's baseline to `finish`, and gives those of the live runs.
    pub fn review(
        state: &Path,
        mut finish: impl FnMut(Baseline) -> Result<()>,
    ) -> Result<Vec<Baseline>> {
        let mut live = Vec::new();
        for number in 0.. {
            let mut journal = match Self::open(state, number, false) {
                Err(Error::Io { source, .. }) if source.kind() == ErrorKind::NotFound => break,
                opened => opened?,
            };
            let Some(baseline) = journal.read()? else { continue };
            if !journal.lock()? {
                live.push(baseline);
            } else if let Some(baseline) = journal.read()? {
                finish(baseline)?;
                journal.clear()?;
            }
        }
        Ok(live)
    }

    /// Whether any run is in progress, or was killed and is not yet finished.
    pub fn is_any_open(state: &Path) -> bool {
        let is_used = |journal: Self| {
            let mut first = [0];
            journal.file.read_at(&mut first, 0).is_err() || first != [0]
        };
        (0..).map_while(|number| Self::open(state, number, false).ok()).any(is_used)
    }

    /// Writes `baseline` to a free file, which stays locked while the result lives.
    pub fn start(state: &Path, baseline: &Baseline) -> Result<Self> {
        let mut number = 0;
        loop {
            let mut journal = Self::open(state, number, true).or_else(|_| {
                super::create_folder(&state.join("journal"))?;
                Self::open(state, number, true)
            })?;
            if journal.lock()? && journal.read()?.is_none() {
                journal.write(baseline)?;
                return Ok(journal);
            }
            number += 1;
        }
    }

    pub fn write(&self, baseline: &Baseline) -> Result<()> {
        self.file.write_all_at(&record::encode(VERSION, baseline), 0).doing("write", &self.path)
    }

    /// Marks the run as finished.
    pub fn clear(self) -> Result<()> {
        self.file.write_all_at(&[0], 0).doing("write", &self.path)
    }

    fn open(state: &Path, number: u32, create: bool) -> Result<Self> {
        let path = state.join(format!("journal/{number}"));
        let file = OpenOptions::new().read(true).write(true).create(create).mode(0o600).open(&path);
        // A run that writes nothing only has to see that no other is unfinished.
        let file = file.or_else(|error| match error.kind() {
            ErrorKind::ReadOnlyFilesystem if !create => File::open(&path),
            _ => Err(error),
        });
        Ok(Self { file: file.doing("open", &path)?, path })
    }

    fn lock(&self) -> Result<bool> {
        match self.file.try_lock() {
            Ok(()) => Ok(true),
            Err(TryLockError::WouldBlock) => Ok(false),
            Err(TryLockError::Error(error)) => Err(error).doing("lock", &self.path),
        }
    }

    fn read(&mut self) -> Result<Option<Baseline>> {
        let mut first = [0];
        self.file.read_at(&mut first, 0).doing("read", &self.path)?;
        if first == [0] {
            return Ok(None);
        }
        let mut bytes = Vec::new();
        let read =
            std::io::Seek::rewind(&mut self.file).and_then(|()| self.file.read_to_end(&mut bytes));
        read.doing("read", &self.path)?;
        match record::decode(VERSION, &bytes) {
            Ok(baseline) => Ok(Some(baseline)),
            // Its run had not written it whole, and so had not started its command.
            Err(Unreadable::Damaged) => Ok(None),
            Err(Unreadable::Version) => Err(Error::Format(self.path.clone())),
        }
    }
}

impl Drop for Journal {
    fn drop(&mut self) {
        // Closing is not enough: a process cloned meanwhile shares the lock.
        drop(self.file.unlock());
    }
}
