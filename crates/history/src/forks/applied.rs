//! Which states of a fork the real tree has been given. The latest is the base of the next merge.

use std::collections::BTreeSet;

use super::changes::differences;
use super::layer::LayerId;
use super::{Applied, Fork, Record};
use crate::Result;
use crate::paths::Name;

/// The bottom layers that two stacks share.
fn shared<'a>(one: &'a [LayerId], other: &[LayerId]) -> &'a [LayerId] {
    let pairs = one.iter().rev().zip(other.iter().rev());
    &one[one.len() - pairs.take_while(|(one, other)| one == other).count()..]
}

impl Fork {
    /// An apply has been taken back if it was undone, or if all its files are as they were before.
    pub(super) fn still_applied(&self) -> Result<Vec<Applied>> {
        let Record { applied, base, trees, .. } = &self.record;
        if applied.is_empty() {
            return Ok(Vec::new());
        }
        let undone = self.forks.history.undone()?;
        // Each builds on the one before it, so none counts after the earliest that was undone.
        let kept = applied.iter().rposition(|it| undone.contains(&it.run)).map_or(0, |at| at + 1);
        let mut applied = &applied[kept..];
        while let [latest, earlier @ ..] = applied {
            let before = self.forks.layers.stack(earlier.first().map_or(base, |it| &it.layers));
            let after = self.forks.layers.stack(&latest.layers);
            let mut found = differences([&before, &after], trees)?;
            found.retain(|name, _| !latest.skipped.contains(name));
            if !self.judge(found)?.is_reverted() {
                break;
            }
            applied = earlier;
        }
        Ok(applied.into())
    }

    /// Notes that a run has applied it as it was last frozen, on top of the `earlier` applies. That
    /// also applies what its parent, its siblings and its children share with it. It needs the lock.
    pub(super) fn note_applied(
        &mut self,
        (run, skipped): (&str, BTreeSet<Name>),
        earlier: Vec<Applied>,
    ) -> Result<()> {
        let latest = Applied { run: run.into(), layers: self.record.whole(), skipped };
        for name in self.forks.names()?.iter().filter(|it| **it != self.name) {
            // Another fork's damage is no reason to fail.
            drop(self.share_with(name, &latest));
        }
        self.record.applied = [vec![latest], earlier].concat();
        self.record.save(&self.folder)
    }

    fn share_with(&self, name: &str, latest: &Applied) -> Result<()> {
        let Some(record) = Record::load(&self.forks.folder.join(name))? else { return Ok(()) };
        let layers = shared(&latest.layers, &record.whole());
        if record.base != self.record.base || layers.len() <= record.base.len() {
            return Ok(());
        }
        let mut other = self.forks.open(name)?;
        let earlier = other.still_applied()?;
        if earlier.first().is_none_or(|it| it.layers != layers && layers.ends_with(&it.layers)) {
            let latest = Applied { layers: layers.into(), ..latest.clone() };
            other.record.applied = [vec![latest], earlier].concat();
            other.record.save(&other.folder)?;
        }
        Ok(())
    }
}
