//! Finishes the steps that a killed Stockade has left open.

use std::sync::Arc;

use super::step::OpenStep;
use crate::config::RunConfig;
use crate::node::{FileContent, Node, NodeKind};
use crate::scan::Scan;
use crate::store::{Abandoned, HistoryStore};
use crate::{History, Limits, Reason, Result};

/// In nanoseconds. A command goes on this long, at most, after its journal's last write.
const LAST_WRITES: u64 = 50_000_000;

impl History {
    /// Takes in the runs that were killed, and those that an earlier version stored.
    pub fn recover(&self) -> Result<()> {
        self.store.migrate()?;
        let journals = self.store.journals()?;
        let mut abandoned = journals.iter().filter_map(|path| self.store.adopt(path));
        Ok(abandoned.try_for_each(|it| keep_abandoned(&self.store, it))?)
    }

    /// Drops what is beyond the limits, and gives a warning for each checkpoint that needed it.
    pub fn collect(&self, limits: &Limits) -> Result<Vec<String>> {
        self.recover()?;
        Ok(if self.is_empty() { Vec::new() } else { self.store.collect(limits)? })
    }
}

/// Keeps a step whose Stockade was killed. A path that it was changing counts as the command's only
/// if it is no younger than the journal.
fn keep_abandoned(
    store: &HistoryStore,
    Abandoned { mut journal, edits, time }: Abandoned,
) -> stockade_fs::Result<()> {
    let (roots, secrets) = (vec![store.workspace.clone()], store.hidden()?);
    let config =
        Arc::new(RunConfig { store: store.clone(), roots, secrets, limits: Default::default() });
    let edits = if journal.header.is_scanned {
        Scan::recover(&config, &mut journal)?
    } else {
        let mut step = OpenStep::new(config, journal.header.clone());
        step.journal = journal;
        for (name, (mut edit, is_pending)) in edits {
            let path = step.absolute(&name);
            if let Some(Ok(now)) = is_pending.then(|| Node::look_confined(&path)) {
                let is_later =
                    |node: &Node| !node.is_folder() && node.stamp.changed > time + LAST_WRITES;
                let both = now.as_ref().zip(edit.after.as_ref());
                let is_untouched = both.is_some_and(|(now, known)| now.stamp == known.stamp);
                edit.is_mixed |= now.as_ref().is_some_and(is_later);
                // The store has the very file, which was about to lose its name.
                let is_linked = |node: &&mut Node| {
                    let is_alias = |it: &Node| it.links > 1 && it.stamp.is_same_file(&node.stamp);
                    node.links == 1
                        && now.as_ref().is_some_and(is_alias)
                        && node.is_linked_in_store()
                };
                if let Some(before) = edit.before.as_mut().filter(is_linked) {
                    before.kind = NodeKind::File(FileContent::unsaved(Reason::Uncopied));
                }
                if !is_untouched {
                    edit.after = now;
                }
            }
            step.edits.insert(name, edit);
        }
        let (own, edits) = step.finish();
        journal = own;
        edits
    };
    journal.header.is_empty = edits.is_empty();
    if edits.is_empty() && journal.header.step == 1 && !journal.header.is_incomplete {
        journal.remove();
        return Ok(());
    }
    journal.keep(&edits, "", time).map(drop)
}
