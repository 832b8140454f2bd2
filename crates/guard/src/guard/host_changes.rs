//! Follows what the host does during a run: mounts again what it replaces, and hides its new secrets.

use std::path::PathBuf;
use std::time::Duration;

use stockade_fs::Context;
use stockade_fs::watch::Watcher;
use stockade_jail::{Confinement, Mask, SecretTracker};

use super::Guard;
use crate::mounts::{Mounting, Reapply, follow_moved};
use crate::secrets::name_of;
use crate::state::hidden_index;
use crate::watch::RunWatch;
use crate::{Hidden, Kind, Protection, Result};

/// How soon a copy that was in use is tried again.
const RETRY: Duration = Duration::from_millis(2);

impl Guard {
    /// Starts watching the files that have a mount on them, and for new secrets.
    pub fn start_watching(&mut self) -> Result<()> {
        let is_due = Watcher::IS_SUPPORTED && self.watch.is_none();
        if let Some(tracker) = self.tracker.as_ref().filter(|_| is_due) {
            let watch = RunWatch::new(&self.scope, tracker);
            self.watch = Some(watch.doing("watch the files of", &self.scope.workspace)?);
        }
        Ok(())
    }

    /// Mounts again what the host has replaced. It never waits. After an error the command is no
    /// longer confined as promised: end it, then call [`Self::finish`].
    pub fn on_changes(&mut self, reapply: &mut Reapply<'_>) -> Result<()> {
        let survey = &mut self.surveys.survey;
        if self.watch.as_ref().is_none_or(|watch| !watch.has_started()) {
            follow_moved(self.mounts.iter_mut(), survey);
        }
        let mut found = Vec::new();
        let replaced =
            self.watch.as_mut().and_then(|watch| watch.replaced(&self.mounts, &mut found));
        let tracker = self.tracker.as_ref().filter(|_| self.watch.is_some() && !self.scope.is_open);
        let again = &mut |mounting: Mounting<'_>| match (mounting, tracker) {
            (Mounting::Again(protection), Some(tracker)) if protection.is_secret() => {
                let mask = tracker.mask(&protection.path).ok().flatten().unwrap_or(Mask::Closed);
                reapply(Mounting::Mask(&protection.path, Some(&mask)))
            }
            _ => reapply(mounting),
        };
        let is_due = |number| replaced.as_ref().is_none_or(|replaced| replaced.contains(&number));
        let due = self.mounts.iter_mut().enumerate().filter(|(number, _)| is_due(*number));
        let mut due = Vec::from_iter(due.map(|(_, mount)| mount));
        follow_moved(due.iter_mut().map(|mount| &mut **mount), survey);
        let kept =
            Vec::from_iter(due.into_iter().map(|mount| mount.keep(replaced.is_some(), again)));
        let secrets = Vec::from_iter(kept.iter().flatten().flatten().copied());
        self.mask_new_secrets(found, reapply)?;
        if !secrets.is_empty() {
            self.remember(|known_files| known_files.identities.extend(secrets))?;
        }
        kept.into_iter().try_for_each(|kept| kept.map(drop))
    }

    /// Brings others' changes of git's config files to the command's copies of them. Call it after
    /// [`Self::on_changes`].
    pub fn refresh_copies(&mut self, jail: &dyn Confinement) -> Result<()> {
        let (Some(watch), Some((judge, _))) = (&mut self.watch, &self.writing) else {
            return Ok(());
        };
        watch.written.retain(|&number| {
            let Protection { path, kind, .. } = &self.mounts[number].protection;
            let mut is_due = false;
            if matches!(kind, Kind::PrivateCopy { .. }) && self.scope.own.is_of_session() {
                // A write that is being judged may wait for this thread.
                jail.with_copy(path, &mut |copy| {
                    is_due =
                        !judge.state.try_lock().is_ok_and(|mut it| it.refresh_copy(path, copy));
                });
            }
            is_due
        });
        match watch.written.is_empty() {
            true => Ok(()),
            false => Ok(watch
                .wake_after(Some(RETRY))
                .doing("watch the files of", &self.scope.workspace)?),
        }
    }

    /// Gives each of these files, and those whose events are held back, the mask that it needs.
    fn mask_new_secrets(
        &mut self,
        mut paths: Vec<PathBuf>,
        reapply: &mut Reapply<'_>,
    ) -> Result<()> {
        let (Some(tracker), Some(watch)) = (self.tracker.clone(), &mut self.watch) else {
            return Ok(());
        };
        paths.dedup();
        let seen = paths.len();
        let (due, held) = tracker.due(&watch.poller.waker);
        let mut has_changed = false;
        for (number, path) in paths.iter().chain(&due).enumerate() {
            let needed = tracker.look_at(path);
            if let Some(mask) = &needed {
                has_changed = true;
                match reapply(Mounting::Mask(path, mask.as_ref())) {
                    Err(error) if stockade_fs::is_absent(&error) => {}
                    masked => masked.doing("hide", path)?,
                }
            }
            if number < seen && (needed.is_some() || name_of(path).is_some()) {
                watch.publish(path);
            }
        }
        watch
            .wake_after(tracker.release(held))
            .doing("watch the files of", &self.scope.workspace)?;
        if has_changed { self.remember_new_secrets() } else { Ok(()) }
    }

    pub(super) fn remember_new_secrets(&mut self) -> Result<()> {
        let renamed = Vec::from_iter(self.tracker.iter().flat_map(|it| it.renamed()));
        let hidden = self.tracker.iter().flat_map(|it| it.hidden());
        let hidden = Vec::from_iter(hidden.filter(|it| it.0.kind == Kind::Hidden(Hidden::Secret)));
        let keys =
            hidden.iter().filter(|it| it.2 && !self.known_files.hidden.contains_key(&it.0.path));
        keys.into_iter().try_for_each(|it| hidden_index::add_key(&self.scope, &it.0.path))?;
        self.remember(|known_files| {
            known_files.hidden.retain(|path, _| !renamed.contains(path));
            known_files.identities.extend(hidden.iter().map(|it| it.1));
            known_files.hidden.extend(hidden.into_iter().map(|it| (it.0.path, it.1)));
        })
    }
}
