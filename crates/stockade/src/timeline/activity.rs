//! The things on a timeline.

use serde::{Deserialize, Serialize};

use crate::state::id;
use crate::{Change, Denial, Operation, Report, Undone};

/// An activity lists this many changes, and counts the rest.
const MAX_CHANGES: usize = 200;
const MAX_CHARACTERS: usize = 16_000;

/// One thing that happened in a session or a workspace.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
#[non_exhaustive]
pub struct Activity {
    /// If it changed files, this is its kept run's id.
    pub id: String,
    /// What it was.
    pub kind: ActivityKind,
    /// A command's script, or a line on any other call.
    pub command: String,
    /// A command's folder.
    pub cwd: Option<String>,
    /// In microseconds since 1970.
    pub started_us: u64,
    /// How far it has come.
    pub state: ActivityState,
    /// Its use of the machine over time, thinned out as it goes on.
    pub samples: Vec<Sample>,
    /// What it was refused, so far.
    pub denials: Vec<Denial>,
    /// The first of its changes.
    pub changes: Vec<Change>,
    /// How many more there are.
    pub more_changes: usize,
    /// A command's report, less its output's text, its denials and its changes.
    pub report: Option<Report>,
    /// Why Stockade failed or refused.
    pub error: Option<String>,
    /// The run that an undo reverted.
    pub undoes: Option<String>,
    /// What a grant allowed.
    pub grant: Option<Vec<String>>,
    /// It changed files, so its changes, report and denials are in the workspace's history alone.
    #[serde(default, skip_serializing_if = "std::ops::Not::not")]
    pub(crate) is_in_history: bool,
}

/// What an [`Activity`] was.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
#[non_exhaustive]
pub enum ActivityKind {
    /// A command, a job or the git tool.
    #[default]
    Command,
    /// A file tool that wrote, or was refused.
    File,
    /// What a run that goes on has changed in one step.
    Step,
    /// An undo.
    Undo,
    /// Access that the session was granted.
    Grant,
    /// A call that was asked about and not approved.
    Unapproved,
}

/// How far an [`Activity`] has come.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
#[non_exhaustive]
pub enum ActivityState {
    /// It goes on.
    Running,
    /// It is over.
    #[default]
    Ended,
    /// Its Stockade was killed.
    Interrupted,
}

/// A command's whole process tree at one moment.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
#[non_exhaustive]
pub struct Sample {
    /// Since the start.
    pub elapsed_ms: u64,
    /// So far.
    pub cpu_ms: u64,
    /// The most that was seen since the sample before.
    pub memory_bytes: u64,
}

/// Which activities to list.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Deserialize)]
#[serde(rename_all = "snake_case")]
#[non_exhaustive]
pub enum Selection {
    /// Every one.
    #[default]
    All,
    /// Those that changed files.
    Changes,
    /// Those that were refused something, and grants.
    Denials,
}

/// The end of a command's output, with stdout and stderr in the order that they came.
#[derive(Clone, Debug, Default, PartialEq, Eq)]
#[non_exhaustive]
pub struct Tail {
    /// How much it printed before these bytes.
    pub offset: u64,
    /// At most 128 KiB.
    pub bytes: Vec<u8>,
}

impl Activity {
    pub(crate) fn new(kind: ActivityKind, id: &str, command: &str) -> Self {
        let command = match command.char_indices().nth(MAX_CHARACTERS) {
            Some((end, _)) => format!("{}\n[… {} bytes in all]", &command[..end], command.len()),
            None => command.into(),
        };
        let started_us = std::time::UNIX_EPOCH.elapsed().unwrap_or_default().as_micros() as u64;
        Self { id: id.into(), kind, command, started_us, ..Self::default() }
    }

    pub(crate) fn of_undo(undone: &Undone) -> Option<Self> {
        let mut activity = Self::new(ActivityKind::Undo, undone.id.as_ref()?, &undone.command);
        activity.set_changes(&undone.changes);
        Some(Self { undoes: Some(undone.undoes.clone()), ..activity })
    }

    /// A file tool's.
    pub(crate) fn of_refusal(denial: &Denial) -> Self {
        let verb = if denial.operation == Operation::Read { "read" } else { "write" };
        let call = Self::new(ActivityKind::File, &id::new(), &format!("{verb} {}", denial.target));
        Self { denials: vec![denial.clone()], ..call }
    }

    pub(crate) fn of_grant(words: Vec<String>) -> Self {
        let call = Self::new(ActivityKind::Grant, &id::new(), &words.join(" "));
        Self { grant: Some(words), ..call }
    }

    pub(crate) fn set_changes(&mut self, changes: &[Change]) {
        self.more_changes = changes.len().saturating_sub(MAX_CHANGES);
        self.changes = changes.iter().take(MAX_CHANGES).cloned().collect();
    }

    pub(crate) fn set_report(&mut self, report: &Report) {
        self.set_changes(report.changes.as_deref().unwrap_or_default());
        let mut report = Report { withheld: Vec::new(), ..report.for_storage() };
        self.denials = std::mem::take(&mut report.denials);
        self.report = Some(report);
    }

    /// Without what the history has, so that a finished run has one record.
    pub(super) fn for_storage(&self) -> Self {
        let whole = self.clone();
        if self.changes.is_empty() {
            return whole;
        }
        let (changes, more_changes, denials, report) = Default::default();
        Self { changes, more_changes, denials, report, is_in_history: true, ..whole }
    }

    pub(crate) fn is_among(&self, selection: Selection) -> bool {
        match selection {
            Selection::All => true,
            Selection::Changes => !self.changes.is_empty(),
            Selection::Denials => !self.denials.is_empty() || self.grant.is_some(),
        }
    }
}
