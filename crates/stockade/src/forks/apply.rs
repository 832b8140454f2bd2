//! Brings a fork's files and commits into the real tree, as one recorded run.

use std::path::PathBuf;

use serde_json::json;
use stockade_guard::Guard;
use stockade_history::Merge;

use super::commits::Commits;
use super::rules::RealTree;
use crate::audit::{AuditedCall, Trail, note_changes};
use crate::config::Config;
use crate::history::{ChangeSource, HistoryView, Recording, Requester};
use crate::{
    AppliedFork, AppliedRef, ApplyFork, Change, Decider, Denial, Error, LeftOut, Sandbox, Undo,
};

fn text(path: PathBuf) -> String {
    path.to_string_lossy().into()
}

impl Sandbox {
    /// Merges a fork's changes into the real tree, as one run that [`undo`](Self::undo) takes back.
    /// It fails with [`Conflict`](crate::ErrorCode::Conflict), and changes nothing, if both sides
    /// have changed the same lines. A protected file arrives only if this sandbox grants it.
    pub fn apply_fork(&self, apply: &ApplyFork) -> Result<AppliedFork, Error> {
        self.apply_fork_by(apply, Decider::Terminal)
    }

    pub(crate) fn apply_fork_by(
        &self,
        apply: &ApplyFork,
        by: Decider,
    ) -> Result<AppliedFork, Error> {
        let work = || self.outside_fork().apply(apply);
        if apply.dry_run {
            return work();
        }
        let call = ("fork.apply", json!({ "name": apply.name }), by);
        AuditedCall::of_user(&Trail::of(self)?, call, || {
            work().inspect(|it| note_changes(it.id.as_deref().unwrap_or_default(), &it.changes, 0))
        })
    }

    fn apply(
        &self,
        ApplyFork { name, markers, dry_run }: &ApplyFork,
    ) -> Result<AppliedFork, Error> {
        let fork = self.kept_forks()?.open(name);
        let applying = fork.and_then(|it| it.begin_apply()).map_err(Error::history)?;
        // Half of an apply would pass for the user's changes, and has temporary files and locks.
        if !dry_run && let Some(run) = applying.unfinished().map_err(Error::history)? {
            self.undo_for(&Undo::run(run).partial(true), Requester::User)?;
        }
        let view = HistoryView::of(self, Requester::User)?;
        let Some((policy, Some(guard))) = &view.present else {
            return Err(Error::invalid("the workspace is gone; create its folder again"));
        };
        let mut merge =
            applying.merge(&RealTree { policy, guard }, *markers).map_err(Error::history)?;
        let left_out = merge.left_out().into_iter();
        let mut applied = AppliedFork {
            id: None,
            fork: name.clone(),
            dry_run: *dry_run,
            changes: Change::all(&merge.summary()),
            refs: Vec::new(),
            conflicts: merge.conflicts().into_iter().map(|it| text(it.0)).collect(),
            left_out: left_out.map(|(path, reason)| LeftOut { path: text(path), reason }).collect(),
            denials: Vec::new(),
        };
        if *dry_run {
            let refs = merge.refs.iter().map(|it| AppliedRef::new(it, &policy.places.workspace));
            return Ok(AppliedFork { refs: refs.collect(), ..applied });
        }
        if !(*markers || applied.conflicts.is_empty()) {
            return Err(Error::history(stockade_history::Error::ForkConflicts(merge.conflicts())));
        }

        let id = crate::state::id::new();
        // With no broker, only a scan sees what git writes.
        let is_scanned = !merge.refs.is_empty() && !Config::load(self)?.features().has_broker;
        let source = if is_scanned { ChangeSource::Scan(None) } else { ChangeSource::Direct };
        let command = format!("fork apply {name}");
        merge.start(&id).map_err(Error::history)?;
        let recording = Recording::begin((policy, Some(guard)), (&id, &command), source)?;
        let written = write_files(&merge, &recording, guard);
        if written.is_ok() {
            let commits = Commits::new(self, &policy.places.workspace, name, &recording);
            commits.carry(&mut merge, &mut applied);
        }
        applied.changes = recording.finish();
        applied.denials = written.map_err(|mut error| {
            if !applied.changes.is_empty() {
                error.message += &format!("; apply it again to go on, or undo the run {id}");
            }
            error
        })?;
        merge.finish(&id).map_err(Error::history)?;
        applied.id = (!applied.changes.is_empty()).then_some(id);
        Ok(applied)
    }
}

fn write_files(merge: &Merge, recording: &Recording, guard: &Guard) -> Result<Vec<Denial>, Error> {
    let written = recording.inner().map_or(Ok(()), |it| merge.write(it));
    for folder in merge.new_repositories.iter().filter(|it| it.exists()) {
        guard.note_new_repository(folder).map_err(Error::guarding)?;
    }
    // Harmless pieces of both sides may add up to a repository with a hook.
    let denials = guard.check_restored(&merge.written()).map_err(Error::guarding)?;
    written.map(|()| denials).map_err(Error::history)
}
