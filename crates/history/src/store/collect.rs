//! Drops the oldest runs, and the blobs that nothing needs any more.

use std::collections::HashMap;
use std::path::PathBuf;
use std::sync::Arc;
use std::time::Duration;

use stockade_fs::{Context, Result};

use super::slot::Logged;
use super::{Lock, Slot, Store, list, runs};
use crate::Limits;
use crate::tree::{self, Hash, Tree};

/// How often every blob is looked at, for those that a killed process left.
const SWEEP_EVERY: Duration = Duration::from_secs(24 * 60 * 60);

/// Blobs that may have lost their last use, with their sizes.
pub(crate) type Garbage = HashMap<Hash, u64>;

impl Store {
    /// Drops the runs beyond the limit on their number.
    pub fn drop_old_runs(&self, limits: &Limits, garbage: &mut Garbage) -> Result<()> {
        let files = self.run_files()?;
        if files.len() <= limits.runs.max(1) {
            return Ok(());
        }
        let needed = runs::with_blobs(&files[0])?.and_then(|(latest, _)| unfinished(&latest));
        for path in files.iter().skip(limits.runs.max(1)) {
            let (run, blobs) = runs::with_blobs(path)?.unzip();
            if needed.is_none() || run.map(|run| run.id) != needed {
                remove(path)?;
                garbage.extend(blobs.unwrap_or_default());
            }
        }
        Ok(())
    }

    /// Drops the runs beyond the size cap, and removes what is unused of `garbage`. Gives `false`
    /// and does nothing while somebody else uses the store.
    pub fn collect(&self, own: &Slot, limits: &Limits, garbage: &mut Garbage) -> Result<bool> {
        let Some(_lock) = Lock::exclusive(&self.path.join("lock"))? else { return Ok(false) };
        let mut trees: Vec<Arc<Tree>> = own.logged.trees().cloned().collect();
        trees.extend(self.other_trees(own, garbage)?);
        let sweeps = self.sweep(garbage)?;

        let mut runs = Vec::new();
        for path in self.run_files()? {
            runs.extend(runs::with_blobs(&path)?.map(|(run, blobs)| (path, run, blobs)));
        }
        let mut unused = std::mem::take(garbage);
        unused.extend(runs.iter().flat_map(|(_, _, blobs)| blobs.iter().copied()));
        // Hashing a key costs more than all the rest, and few of a large tree's blobs are in question.
        let mut in_question = vec![false; 1 << 16];
        let bucket = |hash: &Hash| usize::from(u16::from_le_bytes([hash[0], hash[1]]));
        unused.keys().for_each(|hash| in_question[bucket(hash)] = true);
        for (hash, _) in trees.iter().flat_map(|it| tree::nodes(it)).filter_map(|it| it.2.blob()) {
            if in_question[bucket(&hash)] {
                unused.remove(&hash);
            }
        }

        let needed = runs.first().and_then(|(_, latest, _)| unfinished(latest));
        let mut total = tree::kept_bytes(&own.logged.tree);
        for (age, (path, run, blobs)) in runs.iter().enumerate() {
            let own: Garbage =
                blobs.iter().copied().filter(|it| unused.contains_key(&it.0)).collect();
            total += own.values().sum::<u64>() + path.metadata().map_or(0, |file| file.len());
            if total > limits.bytes && age > 0 && needed.as_ref() != Some(&run.id) {
                remove(path)?;
            } else {
                own.keys().for_each(|hash| _ = unused.remove(hash));
            }
        }
        unused.keys().try_for_each(|hash| remove(&self.blob_path(hash)))?;
        sweeps.map_or(Ok(()), |marker| std::fs::write(&marker, "\n").doing("write", &marker))?;
        Ok(true)
    }

    /// Makes the next collection look at every blob.
    pub fn suspect_leftovers(&self) -> Result<()> {
        remove(&self.path.join("swept"))
    }

    /// The snapshots of the other recorders. A spare slot that nobody uses is emptied.
    fn other_trees(&self, own: &Slot, garbage: &mut Garbage) -> Result<Vec<Arc<Tree>>> {
        let mut trees = Vec::new();
        for path in list(&self.path.join("slots"))? {
            let number = path.file_name().and_then(|name| name.to_str()?.parse().ok());
            let Some(number) = number.filter(|number| *number != own.number) else { continue };
            match if number > 0 { Slot::claim(self, number)? } else { None } {
                Some(slot) if slot.logged.open.is_empty() => {
                    garbage.extend(tree::nodes(&slot.logged.tree).filter_map(|it| it.2.blob()));
                    slot.clear()?;
                }
                _ => trees.extend(Logged::read(&path)?.trees().cloned()),
            }
        }
        Ok(trees)
    }

    /// If it is time, puts every blob in question, and gives the marker to renew.
    fn sweep(&self, garbage: &mut Garbage) -> Result<Option<PathBuf>> {
        let marker = self.path.join("swept");
        let swept = marker.metadata().and_then(|marker| marker.modified());
        if swept.is_ok_and(|time| time.elapsed().is_ok_and(|age| age < SWEEP_EVERY)) {
            return Ok(None);
        }
        for group in list(&self.path.join("blobs"))? {
            for path in if group.is_dir() { list(&group)? } else { vec![group] } {
                let mut names = path.iter().rev().map(|name| name.to_string_lossy());
                let (end, start) = (names.next().unwrap_or_default(), names.next());
                match blake3::Hash::from_hex(format!("{}{end}", start.unwrap_or_default())) {
                    Ok(hash) => _ = garbage.insert(hash.into(), 0),
                    Err(_) => remove(&path)?,
                }
            }
        }
        Ok(Some(marker))
    }
}

/// The run that an interrupted undo still needs.
fn unfinished(latest: &runs::Run) -> Option<String> {
    latest.undoes.clone().filter(|_| latest.interrupted)
}

fn remove(path: &std::path::Path) -> Result<()> {
    match std::fs::remove_file(path) {
        Err(error) if error.kind() == std::io::ErrorKind::NotFound => Ok(()),
        removed => removed.doing("remove", path),
    }
}
