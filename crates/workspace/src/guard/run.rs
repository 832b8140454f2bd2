//! Keeps a running command's masks, journal and list of secrets true to the files.

use std::io;
use std::path::{Path, PathBuf};

use crate::error::Context;
use crate::masks::Mask;
use crate::state::{Journal, Memory};
use crate::survey::{Marks, Survey};
use crate::sweep::Sweep;
use crate::{Hidden, Identity, Kind, Protection, Result, confined};

/// Mounts one protection again, in the running sandbox.
pub(crate) type Reapply<'a> = dyn FnMut(&Protection) -> io::Result<()> + 'a;

/// The state that the watch works on.
pub(crate) struct Run {
    pub survey: Survey,
    pub sweep: Sweep,
    pub masks: Vec<Mask>,
    pub(super) state: PathBuf,
    /// `None` if the command can write nowhere.
    pub(super) journal: Option<Journal>,
    pub(super) memory: Memory,
}

impl Run {
    pub fn catch_up(&mut self, missed: bool) {
        self.masks.iter_mut().for_each(|mask| mask.catch_up(missed));
    }

    /// Mounts the detached protections again, and reads the files that changed. Says whether there were any.
    pub fn remask(&mut self, reapply: &mut Reapply<'_>) -> Result<bool> {
        let (mut any, mut secrets, mut lost, mut outcome) = (false, Vec::new(), false, Ok(()));
        for mask in self.masks.iter_mut().filter(|mask| mask.needs_look()) {
            any = true;
            // Its contents are then checked as new.
            lost |= mask.is_lost_folder()
                && self.sweep.baseline.mounted.remove(&mask.protection.path).is_some();
            let is_secret =
                matches!(mask.protection.kind, Kind::Hidden(Hidden::Secret | Hidden::TrackedEdit));
            if mask.detached && mask.look().is_some() && !mask.is_obsolete(&self.sweep.baseline) {
                let path = &mask.protection.path;
                match reapply(&mask.protection) {
                    Err(error) if confined::is_absent(&error) => {}
                    applied => outcome = outcome.and(applied.doing("protect again", path)),
                }
                secrets.extend(mask.identity.filter(|_| is_secret));
            }
            mask.read();
        }
        if !secrets.is_empty() {
            self.remember(|memory| memory.identities.extend(secrets))?;
        }
        if lost {
            self.rewrite_journal()?;
        }
        outcome.map(|()| any)
    }

    /// Repairs the masked files that the command may have written. Says whether there were any.
    pub fn judge_masks(&mut self) -> Result<bool> {
        let findings: Vec<_> =
            self.masks.iter_mut().filter_map(|mask| mask.judge(&self.sweep.baseline)).collect();
        self.sweep.check_shortage()?;
        let applied: Vec<_> =
            findings.iter().map(|finding| self.sweep.repairs.apply(finding)).collect();
        applied.into_iter().collect::<Result<()>>().map(|()| !findings.is_empty())
    }

    /// Where hidden files are now that their folders have moved. An editor may replace one there.
    pub(super) fn moved_secrets(&self) -> Vec<(PathBuf, Identity)> {
        let identity = |path: &Path| confined::status(path).ok().map(|status| status.identity);
        let mut hidden = self.memory.hidden.keys().filter(|path| self.survey.area().contains(path));
        if hidden.all(|path| identity(path).is_some()) {
            return Vec::new();
        }
        let found = self
            .survey
            .marked(Marks::SECRET)
            .filter_map(|(path, _)| identity(&path).map(|it| (path, it)));
        found.filter(|(_, identity)| self.memory.identities.contains(identity)).collect()
    }

    pub fn forget_moved(&mut self) -> Result<()> {
        if self.sweep.baseline.forget_moved() { self.rewrite_journal() } else { Ok(()) }
    }

    fn rewrite_journal(&self) -> Result<()> {
        self.journal.as_ref().map_or(Ok(()), |journal| journal.write(&self.sweep.baseline))
    }

    pub(super) fn remember(&mut self, change: impl FnOnce(&mut Memory)) -> Result<()> {
        let earlier = self.memory.clone();
        change(&mut self.memory);
        self.memory.save(&earlier, &self.state)
    }
}
