//! Reverts kept runs. An undo is a recorded run itself, so it can be undone or finished.

mod apply;
mod git;
mod links;
mod plan;
mod writers;

use std::collections::HashSet;
use std::path::{Path, PathBuf};

use stockade_fs::{FileLock, as_path};

pub(crate) use self::apply::apply;
pub(crate) use self::plan::{RevertPlan, UndoAction, below};
use crate::paths::{self, Name};
use crate::store::{StepHeader, StepRecord};
use crate::{
    Diff, DiffFormat, Error, History, LeftOut, Limits, Reason, Recording, Result, Run, Secrets,
    Span, Start, Summary, Watching,
};

/// Which runs to revert.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Target<'a> {
    /// The latest, which may be an undo. If that was interrupted, it is finished instead.
    Latest,
    /// The latest that is no undo, and has not been undone.
    Previous,
    /// The run or step whose id is this or starts with it.
    Run(&'a str),
    /// All after this checkpoint, or else after this run.
    Since(&'a str),
    /// These runs and steps.
    Runs(&'a [String]),
}

/// What to revert, and how.
#[derive(Clone, Debug)]
pub struct UndoRequest<'a> {
    /// The runs.
    pub target: Target<'a>,
    /// Only these paths and what is below them, if there are any. They are absolute.
    pub paths: Vec<PathBuf>,
    /// Also reverts the paths that somebody else has changed.
    pub force: bool,
    /// Reverts the rest, if some paths can't be or are in conflict.
    pub partial: bool,
    /// What the undo must not store.
    pub secrets: Secrets,
}

/// What an undo would do. Dropping it changes nothing.
pub struct UndoPlan {
    /// The runs to revert, the earliest first.
    pub runs: Vec<Run>,
    /// What the undo would change.
    pub changes: Summary,
    /// The paths that somebody else has changed too.
    pub conflicts: Vec<PathBuf>,
    /// The paths that can't be put back.
    pub missing: Vec<LeftOut>,
    /// What it would leave as it is, those two included.
    pub left_out: Vec<LeftOut>,
    /// The paths that it is limited to, which are absolute.
    pub paths: Vec<PathBuf>,
    /// What the runs changed.
    pub span: Span,
    history: History,
    plan: RevertPlan,
    force: bool,
    partial: bool,
    secrets: Secrets,
    /// Whether other runs went on during these, or after them.
    others: (bool, bool),
    _lock: Option<FileLock>,
}

impl History {
    /// The runs, and the paths that an interrupted undo was limited to.
    fn choose(&self, target: Target<'_>) -> Result<(Vec<Run>, Vec<Name>)> {
        let find_all =
            |ids: &[String]| ids.iter().map(|id| self.find(Some(id))).collect::<Result<Vec<_>>>();
        let header = |run: &Run| {
            self.store.header(run.records.last().ok_or(Error::NoRuns)?).map_err(Error::from)
        };
        let runs = match target {
            Target::Latest | Target::Previous => {
                let latest = self.find(None)?;
                if latest.interrupted && !latest.undoes.is_empty() {
                    return Ok((find_all(&latest.undoes)?, header(&latest)?.paths));
                }
                let mut undone = HashSet::new();
                let is_wanted = |run: &Run| {
                    let is_undone = undone.contains(&run.id)
                        || run.step_of.as_ref().is_some_and(|it| undone.contains(it));
                    let steps = self.steps(run);
                    let has_no_step_left =
                        !steps.is_empty() && steps.iter().all(|it| undone.contains(&it.id));
                    if !is_undone
                        && !run.interrupted
                        && header(run).is_ok_and(|it| it.paths.is_empty())
                    {
                        undone.extend(run.undoes.iter().cloned());
                    }
                    target == Target::Latest
                        || !is_undone && !has_no_step_left && run.undoes.is_empty()
                };
                vec![self.candidates()?.find(is_wanted).ok_or(Error::AllUndone)?]
            }
            Target::Run(id) => vec![self.find(Some(id))?],
            Target::Runs(ids) => find_all(ids)?,
            Target::Since(name) => self.runs_of(self.records_since(name)?)?,
        };
        Ok((runs, Vec::new()))
    }

    /// The ids of the runs that an undo has reverted, wholly or in part, and no later one restored.
    pub(crate) fn undone(&self) -> Result<HashSet<String>> {
        let mut undone = HashSet::new();
        for undo in self.store.records()?.iter().rev().filter(|it| it.is_undo) {
            if !undone.contains(&undo.id) {
                undone.extend(self.store.header(undo).into_iter().flat_map(|it| it.undoes));
            }
        }
        Ok(undone)
    }

    /// The runs' own records, and those of the undos that have reverted a part of them.
    fn records_to_revert(&self, runs: &[Run], all: &[StepRecord]) -> Vec<StepRecord> {
        let mut records = Vec::from_iter(runs.iter().flat_map(|run| run.records.clone()));
        let ids = Vec::from_iter(runs.iter().map(|run| run.id.clone()));
        let steps = HashSet::<String>::from_iter(records.iter().map(StepRecord::key));
        let first = records.iter().min().cloned();
        let mut attempts = Vec::new();
        for undo in all
            .iter()
            .filter(|it| it.is_undo && Some(*it) > first.as_ref() && !steps.contains(&it.key()))
        {
            let Ok(header) = self.store.header(undo) else { continue };
            if header.undoes == ids {
                if header.interrupted { attempts.push(undo.clone()) } else { attempts.clear() }
            } else if header.undoes.iter().all(|id| steps.contains(id)) {
                let is_followed =
                    |it: &StepRecord| it.ended > undo.ended && it.id != undo.id && !it.is_undo;
                records.extend(records.iter().any(is_followed).then(|| undo.clone()));
            }
        }
        records.extend(attempts);
        records.sort_unstable();
        records
    }

    /// Works out how to revert some runs.
    pub fn plan_undo(&self, request: UndoRequest<'_>) -> Result<UndoPlan> {
        self.recover()?;
        self.end_steps()?;
        let (runs, earlier_paths) = self.choose(request.target)?;
        let lock = (!runs.is_empty()).then(|| self.store.lock_records()).transpose()?;
        let all = self.store.records()?;
        let records = self.records_to_revert(&runs, &all);
        let span = Span::new(&self.store, &records, None)?;
        let mut selection =
            Vec::from_iter(request.paths.iter().map(|it| paths::name_of(self.workspace(), it)));
        if let Some(unchanged) =
            selection.iter().find(|it| !span.changed().any(|edit| paths::is_within(&edit.path, it)))
        {
            return Err(Error::Unchanged(as_path(unchanged).into()));
        }
        if selection.is_empty() {
            selection = earlier_paths;
        }
        let secrets = self.secrets(&request.secrets)?;
        let is_running = runs.iter().any(|run| run.is_running);
        let mut plan = RevertPlan::new(&span, &selection, &secrets, (request.force, is_running))?;
        let lacks_steps = |run: &Run| {
            run.step_of.is_none()
                && run.records.last().is_some_and(|last| last.step as usize > run.records.len())
        };
        if runs.iter().any(lacks_steps) || span.headers.iter().any(|header| header.is_incomplete) {
            plan.missing.insert(b".".into(), Reason::Unrecorded);
        }
        let started = runs.iter().map(|run| run.started).min().unwrap_or(0);
        let others = Vec::from_iter(
            all.iter().filter(|it| it.ended > started && records.binary_search(it).is_err()),
        );
        let last = records.last().map_or(0, |last| last.ended);
        let is_beside =
            |it: &&StepRecord| self.store.header(it).is_ok_and(|header| header.started < last);
        let missing =
            LeftOut::summed(plan.missing.iter().map(|(path, reason)| (&path[..], *reason)));
        let left = plan.left.iter().chain(&plan.missing).map(|(path, reason)| (&path[..], *reason));
        Ok(UndoPlan {
            changes: plan.summary(),
            conflicts: plan.conflicts.iter().map(|path| as_path(path).into()).collect(),
            left_out: LeftOut::summed(left),
            paths: selection.iter().map(|name| span.absolute(name)).collect(),
            others: (others.iter().any(is_beside) || self.is_in_use(), !others.is_empty()),
            history: self.clone(),
            force: request.force,
            partial: request.partial,
            _lock: lock,
            missing,
            runs,
            span,
            plan,
            secrets,
        })
    }
}

impl UndoPlan {
    /// Why it would not be carried out.
    pub fn refusal(&self) -> Option<Error> {
        match (self.missing.is_empty(), self.force || self.conflicts.is_empty()) {
            _ if self.partial => None,
            (false, _) => Some(Error::Incomplete(self.missing.clone())),
            (_, false) => Some(Error::Conflicts(self.conflicts.clone())),
            _ => None,
        }
    }

    /// What others did to the paths in conflict, from the runs' result to the present.
    pub fn conflict_diff(&self, hides: &dyn Fn(&Path) -> bool) -> Diff {
        crate::report::diff(&self.plan.foreign, &self.span.contents, DiffFormat::Review, hides)
    }

    /// Every path that it would write or remove, as an absolute one.
    pub fn touched(&self) -> impl Iterator<Item = PathBuf> {
        self.plan.actions.keys().map(|name| self.span.absolute(name))
    }

    /// The restored paths that will lie beside the work of other runs. No guard has seen that mix,
    /// in which harmless pieces could add up to a repository with a hook.
    pub fn unjudged(&self) -> Vec<PathBuf> {
        let is_whole = !self.others.0 && self.paths.is_empty() && self.left_out.is_empty();
        let is_in_new_folder = |name: &[u8]| {
            let parent = paths::above(name).next_back();
            parent.and_then(|it| self.plan.actions.get(it)).is_some_and(|it| it.now.is_none())
        };
        let restored = self.plan.actions.iter().filter(|(_, action)| action.wanted.is_some());
        let mixed =
            restored.filter(|(name, _)| !is_whole || self.others.1 && !is_in_new_folder(name));
        mixed.map(|(name, _)| as_path(name).into()).collect()
    }

    /// Changes the files, and keeps that as the run `id`. Gives the changes, and warnings. After any
    /// error but [`Error::Stopped`], nothing has changed.
    pub fn apply(&self, id: &str, command: &str) -> Result<(Summary, Vec<String>)> {
        if let Some(refusal) = self.refusal() {
            return Err(refusal);
        }
        if self.plan.actions.is_empty() {
            return Ok(Default::default());
        }
        let workspace = self.history.workspace();
        let start = Start {
            id,
            command,
            roots: vec![workspace.into()],
            secrets: self.secrets.clone(),
            limits: Limits { bytes: u64::MAX, file_bytes: u64::MAX, ..Limits::default() },
            watching: Watching::Direct,
        };
        let undoes = self.runs.iter().map(|run| run.id.clone()).collect();
        let paths = self.paths.iter().map(|path| paths::name_of(workspace, path)).collect();
        let header = StepHeader { undoes, paths, ..StepHeader::default() };
        let recording = Recording::begin_as(&self.history, start, header)?;
        let outcome = apply(&self.plan, &self.span.contents, &recording);
        let ended = recording.end()?;
        let summary = ended.span.summary();
        let warnings = ended.keep_as(String::new, outcome.is_err());
        match outcome {
            Ok(()) => Ok((summary, warnings)),
            Err(cause) if summary.changes.is_empty() => Err(cause.into()),
            Err(cause) => Err(Error::Stopped(cause)),
        }
    }
}
