//! An activity as it stands now: what the history keeps of it, and what has become of it since.

use std::sync::Arc;

use serde::Serialize;

use super::changes::ChangedPath;
use super::grants::GrantsInEffect;
use super::records::{Record, Records, Reverted};
use crate::timeline::{Activity, ActivityKind, ActivityState};
use crate::{Limit, Status};

/// So many of a row's changes are named.
const NAMED_FILES: usize = 3;

/// One line of a timeline.
#[derive(Clone, Debug, Serialize)]
#[non_exhaustive]
pub struct Row {
    /// Without its changes.
    #[serde(flatten)]
    pub activity: Activity,
    /// How it stands, in a word or two.
    pub status: String,
    /// What that means for the user.
    pub tone: Tone,
    /// The fork that it ran in.
    pub fork: Option<String>,
    /// The changes that deserve a look first.
    pub files: Vec<ChangedPath>,
    /// How many there are in all.
    pub changed: usize,
    /// How many steps it has.
    pub steps: usize,
    /// What of it has been undone.
    pub reverted: Option<Reverted>,
    /// For each denial, whether it has been granted since.
    pub granted: Vec<bool>,
}

/// What a status means for the user.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize)]
#[serde(rename_all = "snake_case")]
#[non_exhaustive]
pub enum Tone {
    /// Nothing in particular.
    Plain,
    /// It goes on.
    Busy,
    /// It succeeded.
    Good,
    /// It deserves a look.
    Warn,
    /// It failed.
    Bad,
}

impl Activity {
    /// Of a run that no timeline has.
    pub(super) fn of_record(record: &Record) -> Self {
        let run = &record.run;
        let kind = match run.undoes.first() {
            Some(_) => ActivityKind::Undo,
            None if run.step_of.is_some() => ActivityKind::Step,
            None if record.report.is_none() && !run.interrupted => ActivityKind::File,
            None => ActivityKind::Command,
        };
        Self {
            started_us: run.time() / 1000,
            undoes: run.undoes.first().cloned(),
            state: if run.interrupted { ActivityState::Interrupted } else { ActivityState::Ended },
            ..Self::new(kind, &run.id, run.title())
        }
    }
}

impl Row {
    pub(super) fn new(
        mut activity: Activity,
        kept: Option<(&Arc<Record>, &Records<'_>)>,
        grants: &GrantsInEffect,
    ) -> Self {
        let (mut undo, mut reverted) = ("undo", None);
        if let Some((record, records)) = kept {
            if let Some(report) = &record.report {
                activity.set_report(report);
            }
            if activity.kind == ActivityKind::Undo {
                let (origin, is_redo) = records.origin(record);
                undo = match (is_redo, record.run.is_limited) {
                    (false, false) => "undo",
                    (false, true) => "partial undo",
                    (true, false) => "redo",
                    (true, true) => "partial redo",
                };
                activity.command = origin.unwrap_or(activity.command);
            }
            (activity.is_in_history, reverted) = (false, records.reverted(record));
        } else if activity.is_in_history {
            activity.error = Some("Its record is no longer kept.".into());
        }
        let (status, tone) = match &activity.grant {
            Some(words) => grant_status(words, grants),
            None => status(&activity, undo),
        };
        let record = kept.map(|(record, _)| record);
        Self {
            granted: activity.denials.iter().map(|denial| grants.covers(denial)).collect(),
            fork: record.and_then(|it| it.fork.clone()),
            files: Vec::new(),
            changed: record.map_or(0, |it| it.files.len()),
            steps: record.map_or(0, |it| it.steps.len()),
            activity,
            status,
            tone,
            reverted,
        }
    }

    /// Those that are `wanted` come first.
    pub(super) fn name_files(
        &mut self,
        all: &[ChangedPath],
        wanted: impl Fn(&ChangedPath) -> bool,
    ) {
        let sorted = all.iter().filter(|it| wanted(it)).chain(all.iter().filter(|it| !wanted(it)));
        self.files = sorted.take(NAMED_FILES).cloned().collect();
    }
}

fn grant_status(words: &[String], grants: &GrantsInEffect) -> (String, Tone) {
    match (grants.is_remembered(words), grants.is_own(words)) {
        (true, _) => ("remembered".into(), Tone::Warn),
        (_, true) => ("granted".into(), Tone::Warn),
        _ => ("grant ended".into(), Tone::Plain),
    }
}

/// `undo` is the status that it has if it is one.
fn status(activity: &Activity, undo: &str) -> (String, Tone) {
    let Activity { state, kind, report, error, denials, is_in_history, .. } = activity;
    let (word, tone) = match (state, kind, report) {
        (ActivityState::Running, ..) => ("running", Tone::Busy),
        (ActivityState::Interrupted, ..) => ("interrupted", Tone::Warn),
        _ if *is_in_history => ("no longer kept", Tone::Plain),
        (_, ActivityKind::Unapproved, _) => ("not approved", Tone::Warn),
        (_, ActivityKind::Undo, _) => (undo, Tone::Plain),
        (_, ActivityKind::Step, _) => ("step", Tone::Plain),
        (_, ActivityKind::File, _) if denials.is_empty() => ("file", Tone::Plain),
        (_, ActivityKind::File, _) => ("refused", Tone::Bad),
        (.., Some(report)) if error.is_none() => match (report.status, report.limit) {
            (Status::Exited, _) if report.exit_code == 0 => ("exit 0", Tone::Good),
            (Status::Exited, _) => return (format!("exit {}", report.exit_code), Tone::Bad),
            (Status::Signalled, _) => {
                return (format!("signal {}", report.signal.unwrap_or_default()), Tone::Bad);
            }
            (Status::TimedOut, _) => ("timed out", Tone::Bad),
            (Status::Cancelled, _) => ("stopped", Tone::Warn),
            (_, Some(Limit::Memory)) => ("memory limit", Tone::Bad),
            (_, Some(Limit::Cpu)) => ("CPU limit", Tone::Bad),
            (_, Some(Limit::Disk)) => ("disk limit", Tone::Bad),
            _ => ("process limit", Tone::Bad),
        },
        _ => ("failed", Tone::Bad),
    };
    (word.into(), tone)
}
