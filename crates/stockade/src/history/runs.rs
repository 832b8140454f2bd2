//! Lists the kept runs and the checkpoints.

use schemars::JsonSchema;
use serde::{Deserialize, Serialize};
use stockade_history::{History, Run};

use crate::{Change, Error, Report, Sandbox, Status};

const SECOND: u64 = 1_000_000_000;

/// A kept run, or one step of a long one.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize, JsonSchema)]
#[non_exhaustive]
pub struct KeptRun {
    /// As in its report. A step's adds a dot and its number.
    pub id: String,
    /// Its script, or its arguments joined by spaces.
    pub command: String,
    /// When it started, in seconds since 1970.
    pub time: u64,
    /// How it ended, if it is a command and Stockade saw that.
    pub status: Option<Status>,
    /// As in its report.
    pub exit_code: Option<i32>,
    /// The run that this one undid, or the earliest of several.
    pub undoes: Option<String>,
    /// There was no broker, and another job ran at the same time.
    pub overlapped: bool,
    /// Stockade was killed or failed.
    pub interrupted: bool,
    /// The run goes on.
    #[serde(default)]
    pub running: bool,
    /// The run that it is a step of.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub step_of: Option<String>,
    /// The agent's tool call that a step was.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub call: Option<String>,
    /// The steps of a run that has several, the earliest first.
    #[serde(default, skip_serializing_if = "Vec::is_empty")]
    pub steps: Vec<Step>,
    /// What it changed.
    pub changes: Vec<Change>,
    /// Its report, without the text of its output and without the changes.
    pub report: Option<Report>,
}

/// A part of a long run, which can be shown and undone by itself.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize, JsonSchema)]
#[non_exhaustive]
pub struct Step {
    /// The run's, a dot and a number.
    pub id: String,
    /// When it ended, in seconds since 1970.
    pub time: u64,
    /// The agent's tool call that it was.
    pub call: Option<String>,
    /// What it changed.
    pub changes: Vec<Change>,
}

/// A name for a place in a workspace's history.
#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize, JsonSchema)]
#[non_exhaustive]
pub struct Checkpoint {
    /// As it was given.
    pub name: String,
    /// In seconds since 1970.
    pub time: u64,
    /// A later run has been dropped for room, so there is no way back to it.
    pub lost: bool,
}

impl Checkpoint {
    fn of(stored: stockade_history::Checkpoint) -> Self {
        Self { name: stored.name, time: stored.time / SECOND, lost: stored.is_lost }
    }
}

/// The record of a run: its report, if it is a command that ended, and what it changed.
pub fn read_record(
    history: &History,
    run: &Run,
) -> stockade_history::Result<(Option<Report>, Vec<Change>)> {
    let report = serde_json::from_str(&history.report(run)?).ok();
    Ok((report, Change::all(&history.span(run)?.summary())))
}

fn describe(history: &History, run: Run) -> stockade_history::Result<KeptRun> {
    let step = |step: Run| {
        let (_, changes) = read_record(history, &step)?;
        Ok(Step { id: step.id, time: step.ended / SECOND, call: step.call, changes })
    };
    let (report, changes) = read_record(history, &run)?;
    Ok(KeptRun {
        changes,
        steps: history
            .steps(&run)
            .into_iter()
            .map(step)
            .collect::<stockade_history::Result<_>>()?,
        // A step begins with the pause before it.
        time: if run.step_of.is_some() { run.ended } else { run.started } / SECOND,
        id: run.id,
        command: run.command,
        status: report.as_ref().map(|report| report.status),
        exit_code: report.as_ref().map(|report| report.exit_code),
        undoes: run.undoes.into_iter().next(),
        overlapped: run.overlapped,
        interrupted: run.interrupted,
        running: run.is_running,
        step_of: run.step_of,
        call: run.call,
        report,
    })
}

impl Sandbox {
    /// The kept runs of the workspace, the latest first. Of a run that goes on, it lists each step.
    pub fn log(&self) -> Result<Vec<KeptRun>, Error> {
        let history = self.history()?;
        // A run may be collected meanwhile.
        let runs = history.runs().map_err(Error::history)?;
        Ok(runs.filter_map(|run| describe(&history, run).ok()).collect())
    }

    /// The kept run or step whose id is `id` or starts with it, or else the latest.
    pub fn show(&self, id: Option<&str>) -> Result<KeptRun, Error> {
        let history = self.history()?;
        history.find(id).and_then(|run| describe(&history, run)).map_err(Error::history)
    }

    /// Names the workspace's present place in its history, for [`Undo::to`](crate::Undo::to) and
    /// [`Compare::since`](crate::Compare::since). A name that is taken moves here.
    pub fn checkpoint(&self, name: &str) -> Result<Checkpoint, Error> {
        self.history()?.checkpoint(name).map(Checkpoint::of).map_err(Error::history)
    }

    /// The earliest first.
    pub fn checkpoints(&self) -> Result<Vec<Checkpoint>, Error> {
        let all = self.history()?.checkpoints().map_err(Error::history)?;
        Ok(all.into_iter().map(Checkpoint::of).collect())
    }

    /// Forgets a checkpoint, so that the runs which only it needed can be dropped.
    pub fn remove_checkpoint(&self, name: &str) -> Result<(), Error> {
        self.history()?.remove_checkpoint(name).map_err(Error::history)
    }
}
