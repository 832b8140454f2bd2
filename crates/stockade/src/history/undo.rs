//! Reverts kept runs.

use std::path::{Path, PathBuf};

use serde_json::json;
use stockade_history::{Target, UndoPlan, UndoRequest};

use super::{HistoryView, Requester};
use crate::audit::{AuditedCall, Trail, note_changes};
use crate::calls::Runs;
use crate::{Change, Decider, Error, LeftOut, Sandbox, Undo, Undone};

impl LeftOut {
    pub(crate) fn all(paths: &[stockade_history::LeftOut]) -> Vec<Self> {
        let convert = |left: &stockade_history::LeftOut| Self {
            path: left.path.to_string_lossy().into(),
            reason: left.reason.describe().into(),
        };
        paths.iter().map(convert).collect()
    }
}

impl Undo {
    fn plan(&self, view: &HistoryView) -> Result<UndoPlan, Error> {
        let (target, paths) = match (self.reviewed.get(), &self.runs) {
            (Some((ids, paths)), _) => (Target::Runs(ids), paths),
            (None, Runs::Latest) => (Target::Latest, &self.paths),
            (None, Runs::Previous) => (Target::Previous, &self.paths),
            (None, Runs::One(id)) => (Target::Run(id), &self.paths),
            (None, Runs::Since(name)) => (Target::Since(name), &self.paths),
        };
        // The last name may be a symlink that a run has changed.
        let real = |path: PathBuf| match path.parent().zip(path.file_name()) {
            Some((folder, name)) => stockade_fs::resolve(folder).end.join(name),
            None => stockade_fs::resolve(&path).end,
        };
        let on_host = |path| {
            let path = view.history.workspace().join(path);
            let places = view.present.as_ref().map(|(policy, _)| &policy.places);
            places.map(|it| it.to_fork(&it.placement.to_host(&path))).unwrap_or(path)
        };
        let paths = paths.iter().map(|path| real(on_host(path))).collect();
        let (force, partial, secrets) = (self.force, self.partial, view.secrets.clone());
        let request = UndoRequest { target, paths, force, partial, secrets };
        view.history.plan_undo(request).map_err(Error::history)
    }

    /// For the log.
    fn text(&self, plan: &UndoPlan, workspace: &Path) -> String {
        let runs = match &self.runs {
            Runs::Since(name) => format!("--to {name}"),
            _ => Vec::from_iter(plan.runs.iter().map(|run| &*run.id)).join(" "),
        };
        let paths = plan
            .paths
            .iter()
            .map(|it| format!(" {}", it.strip_prefix(workspace).unwrap_or(it).display()));
        format!(
            "undo {runs}{}{}",
            if plan.paths.is_empty() { "" } else { " --" },
            String::from_iter(paths)
        )
    }
}

impl Sandbox {
    /// Reverts kept runs wholly, or fails with [`Conflict`](crate::ErrorCode::Conflict) and changes
    /// nothing: if somebody else has changed a path too, or if a file can't be put back.
    pub fn undo(&self, undo: &Undo) -> Result<Undone, Error> {
        self.undo_by(undo, Decider::Terminal)
    }

    pub(crate) fn undo_by(&self, undo: &Undo, by: Decider) -> Result<Undone, Error> {
        let work = || self.undo_for(undo, Requester::User);
        if undo.dry_run {
            return work();
        }
        let target = match &undo.runs {
            Runs::One(id) => json!({ "id": id }),
            Runs::Since(name) => json!({ "to": name }),
            Runs::Latest | Runs::Previous => json!({}),
        };
        AuditedCall::of_user(&Trail::of(self)?, ("undo", target, by), || {
            work().inspect(|it| note_changes(it.id.as_deref().unwrap_or_default(), &it.changes, 0))
        })
    }

    pub(crate) fn plan_undo(&self, undo: &Undo) -> Result<UndoPlan, Error> {
        undo.plan(&HistoryView::of(self, Requester::Session)?)
    }

    pub(crate) fn undo_for(&self, undo: &Undo, requester: Requester) -> Result<Undone, Error> {
        let view = HistoryView::of(self, requester)?;
        let (plan, workspace) = (undo.plan(&view)?, view.history.workspace());
        let doubts = [
            (
                plan.span.is_scanned(),
                "no broker saw that run, so what others changed meanwhile counts as its own",
            ),
            (
                plan.runs.iter().any(|run| run.is_running),
                "the run goes on, and may write those files again",
            ),
        ];
        let first = plan.runs.first();
        let mut undone = Undone {
            id: None,
            undoes: first.map(|run| run.id.clone()).unwrap_or_default(),
            command: first.map(|run| run.title().into()).unwrap_or_default(),
            runs: plan.runs.iter().map(|run| run.id.clone()).collect(),
            dry_run: undo.dry_run,
            changes: Change::all(&plan.changes),
            conflicts: plan.conflicts.iter().map(|path| path.to_string_lossy().into()).collect(),
            conflict_diff: plan.conflict_diff(&|path| view.hides(path)).text,
            missing: LeftOut::all(&plan.missing),
            left_out: LeftOut::all(&plan.left_out),
            denials: Vec::new(),
            warnings: doubts.iter().filter(|doubt| doubt.0).map(|doubt| doubt.1.into()).collect(),
        };
        if undo.dry_run {
            return Ok(undone);
        }
        if view.present.is_none() && plan.refusal().is_none() {
            std::fs::create_dir_all(workspace)
                .map_err(Error::io(&format!("create {workspace:?}")))?;
        }
        let id = crate::state::id::new();
        let applied = plan.apply(&id, &undo.text(&plan, workspace));
        let has_changed = matches!(applied, Ok(_) | Err(stockade_history::Error::Stopped(_)));
        if let Some((_, Some(guard))) = view.present.as_ref().filter(|_| has_changed) {
            undone.denials = guard.check_restored(&plan.unjudged()).map_err(Error::guarding)?;
        }
        let (summary, warnings) = applied.map_err(Error::history)?;
        undone.changes = Change::all(&summary);
        undone.id = (!undone.changes.is_empty()).then_some(id);
        undone.warnings.extend(warnings);
        Ok(undone)
    }
}
