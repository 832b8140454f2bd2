//! Takes another scope while the command runs.

use std::path::Path;
use std::sync::Arc;

use stockade_jail::{Judge, Recorder};

use super::Guard;
use crate::mounts::Mount;
use crate::{AskRemote, Kind, OwnSecrets, Result};

impl Guard {
    /// The files that the command has made, which a later survey must not take for secrets.
    pub fn own_secrets(&self) -> OwnSecrets {
        self.scope.own.clone()
    }

    /// Guards what `next` has surveyed from now on, but for the paths that the change `keeps`. What
    /// is known of the command's own writes stays. Gives a judge if there was none so far.
    ///
    /// No write may be under way. Call [`Self::on_changes`] once the mounts have followed.
    pub fn follow(
        &mut self,
        next: Self,
        keeps: &dyn Fn(&Path) -> bool,
        ask: Arc<dyn AskRemote>,
        recorder: Option<Arc<dyn Recorder>>,
    ) -> Result<Option<Arc<dyn Judge>>> {
        let Self {
            scope, mut plan, surveys, survey_time, known_files, mounts, surveyed_at, ..
        } = next;
        let copies = self.plan.protections().iter();
        self.earlier_copies
            .extend(copies.filter(|it| matches!(it.kind, Kind::PrivateCopy { .. })).cloned());
        plan.copies.extend(std::mem::take(&mut self.plan.copies));
        self.mounts.retain(|mount| keeps(&mount.protection.path));
        self.mounts.extend(mounts.into_iter().filter(|mount| !keeps(&mount.protection.path)));
        (self.scope, self.plan, self.surveys) = (scope, plan, surveys);
        (self.survey_time, self.known_files) = (survey_time, known_files);
        if let Some(tracker) = &self.tracker {
            let known = self.known_files.identities.clone();
            tracker.follow((self.scope.clone(), &self.plan, known, surveyed_at), keeps);
        }
        self.watch = None;
        self.start_watching()?;
        let Some((judge, _)) = &self.writing else { return self.begin_judging(ask, recorder) };
        let hidden = self.mounts.iter().filter_map(Mount::hidden).collect();
        judge.follow(self.scope.clone(), &self.plan, hidden);
        Ok(None)
    }
}
