//! Drops the oldest records, to keep the store within its limits.

use std::collections::HashSet;
use std::os::unix::fs::FileExt;

use stockade_fs::{Context, FileLock, Result};

use super::{HistoryStore, StepRecord};
use crate::Limits;

const DAY: u64 = 24 * 60 * 60 * 1_000_000_000;

/// A run goes when it is this old, unless it is among so many latest.
const MAX_AGE: u64 = 30 * DAY;
const MIN_RUNS: usize = 1000;

impl HistoryStore {
    /// Counts a record that has just been kept, and tells whether a collection is due.
    pub fn is_due_after(&self, record: &StepRecord, limits: &Limits) -> bool {
        let Ok(file) = super::open(&self.path.join("added")) else { return true };
        let mut fields = [[0; 8]; 2];
        drop(file.read_exact_at(fields.as_flattened_mut(), 0));
        let [added, since] = fields.map(u64::from_le_bytes);
        let (added, since) = (added + record.bytes, if since == 0 { record.ended } else { since });
        drop(file.write_all_at([added, since].map(u64::to_le_bytes).as_flattened(), 0));
        limits.runs.is_some() || added > limits.bytes / 64 || record.ended.abs_diff(since) > DAY
    }

    /// Gives a warning for each checkpoint that has lost something. It does nothing while somebody
    /// else uses the store.
    pub fn collect(&self, limits: &Limits) -> Result<Vec<String>> {
        let Some(_lock) = super::lock(&self.path.join("lock"), FileLock::try_exclusive)? else {
            return Ok(Vec::new());
        };
        let checkpoints = self.checkpoints()?;
        let needed_after = checkpoints.iter().find(|it| !it.is_lost).map_or(u64::MAX, |it| it.time);
        let mut records = self.records()?;
        let expired = expired(&records, limits);
        let expired = records[..expired].partition_point(|it| it.ended <= needed_after);
        records.drain(..expired).try_for_each(|record| self.drop_record(&record))?;

        let latest = records.pop();
        let mut total: u64 = records.iter().chain(&latest).map(|it| it.bytes).sum();
        let mut disk = super::disk(&self.path);
        let (free, needed) =
            records.split_at(records.partition_point(|it| it.ended <= needed_after));
        let (mut stripped, mut dropped) = (0, 0);
        for records in [free, needed] {
            let mut records = records.to_vec();
            for record in records.iter_mut().filter(|it| it.rebuildable > 0) {
                if total <= limits.bytes && disk.is_none_or(|disk| super::can_spare(disk, total)) {
                    break;
                }
                (total, stripped) = (total - record.rebuildable, record.ended);
                disk = disk.map(|(free, all)| (free + record.rebuildable, all));
                *record = self.drop_rebuildable(record)?;
            }
            for record in &records {
                if total > limits.bytes {
                    (total, dropped) = (total - record.bytes, record.ended);
                    self.drop_record(record)?;
                }
            }
        }
        super::remove(&self.path.join("added"))?;
        self.drop_leftovers()?;
        if stripped.max(dropped) <= needed_after {
            return Ok(Vec::new());
        }
        self.change_checkpoints(|checkpoints| {
            let hit = checkpoints.iter_mut().filter(|it| !it.is_lost && it.time < stripped.max(dropped));
            let warn = |checkpoint: &mut super::Checkpoint| {
                checkpoint.is_lost = checkpoint.time < dropped;
                let what = if checkpoint.is_lost { "runs" } else { "dependencies and build output" };
                format!(
                    "the history is full, so it dropped {what} that the checkpoint {:?} needs; raise --history-size",
                    checkpoint.name
                )
            };
            hit.map(warn).collect()
        })
    }

    fn drop_record(&self, record: &StepRecord) -> Result<()> {
        self.location(self.path_of(record), &record.key()).paths().try_for_each(super::remove)
    }

    fn drop_rebuildable(&self, record: &StepRecord) -> Result<StepRecord> {
        let location = self.location(self.path_of(record), &record.key());
        let smaller = StepRecord {
            bytes: record.bytes - record.rebuildable,
            rebuildable: 0,
            ..record.clone()
        };
        std::fs::rename(&location.journal, self.path_of(&smaller)).doing("write", &self.path)?;
        super::remove(&location.folders[1]).map(|()| smaller)
    }

    /// A journal is made before its files, and becomes a record in one step. So with the listings
    /// in this order, a folder that belongs to neither was left by a killed collection.
    fn drop_leftovers(&self) -> Result<()> {
        let folders = super::list(&self.path.join("files"))?;
        let journals = self.journals()?;
        let open =
            journals.iter().filter_map(|it| Some((it.file_name()?.to_str()?.to_owned(), true)));
        let kept = self.records()?.into_iter().map(|it| (it.key(), it.rebuildable > 0));
        let mut needed = HashSet::new();
        for (key, has_rebuildable) in open.chain(kept) {
            let [folder, rebuildable] = self.location(self.path.clone(), &key).folders;
            needed.extend([folder].into_iter().chain(has_rebuildable.then_some(rebuildable)));
        }
        folders.iter().filter(|it| !needed.contains(*it)).try_for_each(|it| super::remove(it))
    }
}

/// How many of the earliest records are past the limit on number or age. Undos don't count.
fn expired(records: &[StepRecord], limits: &Limits) -> usize {
    let (mut kept, oldest) = (HashSet::new(), stockade_fs::now().saturating_sub(MAX_AGE));
    let max = limits.runs.unwrap_or(MIN_RUNS).max(1);
    let mut first = records.len();
    for (at, record) in records.iter().enumerate().rev().filter(|(_, it)| !it.is_undo) {
        let is_recent = limits.runs.is_none() && record.ended > oldest;
        if kept.contains(&record.id) || kept.len() < max || is_recent {
            kept.insert(&record.id);
            first = at;
        }
    }
    if kept.len() < max { 0 } else { first }
}
