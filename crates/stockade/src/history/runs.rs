//! Lists the kept runs and the checkpoints.

use stockade_history::{History, Run};

use crate::{Change, Checkpoint, Error, KeptRun, Report, Sandbox, Step};

const SECOND: u64 = 1_000_000_000;

impl Checkpoint {
    fn of(stored: stockade_history::Checkpoint) -> Self {
        Self { name: stored.name, time: stored.time / SECOND, lost: stored.is_lost }
    }
}

/// The record of a run: its report, if it is a command that ended, and what it changed.
fn read_record(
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
        time: run.time() / SECOND,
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
