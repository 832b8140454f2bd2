//! The recording of one command.

use std::fmt;
use std::sync::Arc;

use stockade_history::{Limits, Recorder, Recording, Secrets, Start};
use stockade_policy::files::Effect;
use stockade_policy::{Mode, Policy, within};

use crate::{Change, Error, Output, Report};

/// How much a snapshot has stored so far.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
#[non_exhaustive]
pub struct Progress {
    /// Files read.
    pub files: u64,
    /// Their size.
    pub bytes: u64,
}

/// Who is told of a snapshot's progress.
#[derive(Clone)]
pub struct Onlooker(pub Arc<dyn Fn(Progress) + Send + Sync>);

impl fmt::Debug for Onlooker {
    fn fmt(&self, out: &mut fmt::Formatter<'_>) -> fmt::Result {
        out.write_str("Onlooker")
    }
}

/// Dropping it tidies the store, so drop it once the report is delivered.
pub struct Recorded(Option<(Recorder, Option<Recording>)>);

impl Recorded {
    /// Stores what `command` could destroy. `recorder` is not called if that is nothing.
    pub fn begin(
        recorder: impl FnOnce() -> Result<Recorder, Error>,
        policy: &Policy,
        (id, command): (&str, &str),
        onlooker: Option<&Onlooker>,
    ) -> Result<Self, Error> {
        let mut grants = policy.files.grants.iter();
        if policy.mode == Mode::ReadOnly && grants.all(|grant| grant.rule.effect != Effect::Write) {
            return Ok(Self(None));
        }
        let tell = |progress: stockade_history::Progress| {
            let progress = Progress { files: progress.files, bytes: progress.bytes };
            onlooker.inspect(|onlooker| onlooker.0(progress));
        };
        let recorder = recorder()?;
        let recording =
            recorder.begin(&Start { progress: Some(&tell), ..start(policy, id, command) });
        Ok(Self(Some((recorder, Some(recording.map_err(Error::unrecordable)?)))))
    }

    /// Finds the changes and keeps the run. Call it after the guard has finished.
    pub fn finish(
        &mut self,
        report: Option<&Report>,
    ) -> Result<(Vec<Change>, Option<String>), Error> {
        let Some(recording) = self.0.as_mut().and_then(|(_, recording)| recording.take()) else {
            return Ok((Vec::new(), None));
        };
        let recorded = recording.finish(|_| report.map(kept_form).unwrap_or_default());
        let recorded = recorded.map_err(Error::history)?;
        let warning = recorded.unsaved.map(|cause| {
            format!("the run is not kept yet: {cause}; make room, and `undo` will find it")
        });
        Ok((Change::all(&recorded.summary), warning))
    }

    /// Adds the changes to `report`. The command has run, so a failure is only a warning.
    pub fn complete(&mut self, report: &mut Report) {
        match self.finish(Some(report)) {
            Ok((changes, warning)) => {
                report.changes = Some(changes);
                report.warnings.extend(warning);
            }
            Err(error) => report.warnings.push(format!("its changes are unknown: {error}")),
        }
    }
}

impl Drop for Recorded {
    fn drop(&mut self) {
        // What is not collected now is collected after a later run.
        self.0.iter().for_each(|(recorder, _)| drop(recorder.tidy()));
    }
}

/// Output is not kept: it may hold a secret that this command was allowed to read.
fn kept_form(report: &Report) -> String {
    let silent = |output: &Output| Output { bytes: output.bytes, ..Output::default() };
    let kept =
        Report { stdout: silent(&report.stdout), stderr: silent(&report.stderr), ..report.clone() };
    serde_json::to_string(&kept).unwrap_or_default()
}

pub fn start<'a>(policy: &Policy, id: &'a str, command: &'a str) -> Start<'a> {
    let hidden = policy.files.rules().filter(|(path, rule)| {
        matches!(rule.effect, Effect::Secret | Effect::Denied | Effect::Generated(_))
            && within(path, &policy.places.workspace)
    });
    let secrets =
        Secrets::new(hidden.map(|(path, _)| path.into()), policy.files.deny_globs.clone());
    let (set, usual) = (policy.limits.history, Limits::default());
    let limits = Limits {
        runs: set.runs.map_or(usual.runs, |runs| runs.try_into().unwrap_or(usize::MAX)),
        bytes: set.bytes.unwrap_or(usual.bytes),
        file_bytes: set.file_bytes.unwrap_or(usual.file_bytes),
    };
    Start { id, command, secrets, limits, progress: None }
}
