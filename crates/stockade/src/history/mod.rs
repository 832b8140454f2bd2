//! Recording, and the kept runs of a workspace: log, show, diff and undo.

mod recorded;
mod undo;

use std::num::NonZeroU64;
use std::sync::Arc;

use schemars::JsonSchema;
use serde::{Deserialize, Serialize};
use stockade_guard::Guard;
use stockade_history::{History, Recorder, Run};
use stockade_policy::{Mode, Policy, Settings, Source};

pub use self::recorded::{Onlooker, Progress, Recorded};
pub use self::undo::{LeftOut, Undo, Undone};
use crate::resolve::Request;
use crate::{Change, Error, Report, Sandbox, Status, findings};

/// A kept run.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize, JsonSchema)]
#[non_exhaustive]
pub struct KeptRun {
    /// As in its report.
    pub id: String,
    /// Its script, or its arguments joined by spaces.
    pub command: String,
    /// When it started, in seconds since 1970.
    pub time: u64,
    /// How it ended, if it is a command and Stockade saw that.
    pub status: Option<Status>,
    /// As in its report.
    pub exit_code: Option<i32>,
    /// The run that this one undid.
    pub undoes: Option<String>,
    /// Another job ran at the same time.
    pub overlapped: bool,
    /// Stockade was killed or failed. The changes are all those made until that was noticed.
    pub interrupted: bool,
    /// What it changed.
    pub changes: Vec<Change>,
    /// Its report, without the text of its output and without the changes.
    pub report: Option<Report>,
}

/// A kept run's changes, line by line.
#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize, JsonSchema)]
#[non_exhaustive]
pub struct Diff {
    /// The run.
    pub id: String,
    /// A unified diff that `git apply` reads. Pass its lines through [`printable`](crate::printable)
    /// on their way to a terminal.
    pub diff: String,
}

/// A workspace in which any killed run has been kept.
struct Settled {
    request: Request,
    policy: Policy,
    guard: Option<Guard>,
    history: History,
    id: String,
}

impl Settled {
    fn of(sandbox: &Sandbox) -> Result<Self, Error> {
        let mut request = Request::gather(sandbox)?;
        // In this mode the guard finds every secret, and every protected file.
        let mode = Some(Mode::WorkspaceWrite);
        request.layers.push(Settings { source: Source::Flag, mode, ..Settings::default() });
        let (mut policy, id) = (request.resolve()?, crate::run::id::new());
        let scope = findings::scope(&request, &policy, &id);
        let guard = scope.as_ref().map(Guard::prepare).transpose().map_err(Error::guarding)?;
        if let Some((scope, guard)) = scope.as_ref().zip(guard.as_ref()) {
            findings::apply(&request.host, scope, guard.plan(), &mut policy);
        }
        let history = History::new(&request.places.workspace, &request.state.folder);
        let settled = Self { request, policy, guard, history, id };
        if settled.history.may_lack_runs() {
            settled.recorder()?.recover(&settled.start()).map_err(Error::history)?;
        }
        Ok(settled)
    }

    fn recorder(&self) -> Result<Recorder, Error> {
        Recorder::once(&self.request.places.workspace, &self.request.state.folder)
            .map_err(Error::history)
    }

    fn start(&self) -> stockade_history::Start<'_> {
        recorded::start(&self.policy, &self.id, "")
    }

    fn describe(&self, run: Run) -> Result<KeptRun, Error> {
        let report = self.history.report(&run).map_err(Error::history)?;
        let report: Option<Report> = serde_json::from_str(&report).ok();
        Ok(KeptRun {
            changes: Change::all(&self.history.summary(&run).map_err(Error::history)?),
            id: run.id,
            command: run.command,
            time: run.started / 1_000_000_000,
            status: report.as_ref().map(|report| report.status),
            exit_code: report.as_ref().map(|report| report.exit_code),
            undoes: run.undoes,
            overlapped: run.overlapped,
            interrupted: run.interrupted,
            report,
        })
    }
}

impl Sandbox {
    /// Reports what each command changes, and keeps the run for [`undo`](Self::undo). Sessions
    /// always do.
    pub fn record(self) -> Self {
        Self { records: true, ..self }
    }

    /// How many runs that changed something are kept. The default is 20.
    pub fn history_runs(self, count: NonZeroU64) -> Self {
        self.with(|settings| settings.limits.history.runs = Some(count.get()))
    }

    /// How much content is kept for this workspace in all. The default is 4 GiB.
    pub fn history_size(self, bytes: u64) -> Self {
        self.with(|settings| settings.limits.history.bytes = Some(bytes))
    }

    /// The largest file that undo can bring back. The default is 100 MiB.
    pub fn history_file_size(self, bytes: u64) -> Self {
        self.with(|settings| settings.limits.history.file_bytes = Some(bytes))
    }

    /// Calls `tell`, from any thread, after each file that is stored before a command.
    pub fn on_snapshot(self, tell: impl Fn(Progress) + Send + Sync + 'static) -> Self {
        Self { onlooker: Some(Onlooker(Arc::new(tell))), ..self }
    }

    /// The kept runs of the workspace, the latest first.
    pub fn log(&self) -> Result<Vec<KeptRun>, Error> {
        let settled = Settled::of(self)?;
        let runs = settled.history.runs().map_err(Error::history)?;
        // A run may be collected meanwhile.
        Ok(runs.into_iter().filter_map(|run| settled.describe(run).ok()).collect())
    }

    /// The kept run whose id is `id` or starts with it, or else the latest.
    pub fn show(&self, id: Option<&str>) -> Result<KeptRun, Error> {
        let settled = Settled::of(self)?;
        settled.describe(settled.history.find(id).map_err(Error::history)?)
    }

    /// What that run changed, line by line.
    pub fn diff(&self, id: Option<&str>) -> Result<Diff, Error> {
        let settled = Settled::of(self)?;
        let run = settled.history.find(id).map_err(Error::history)?;
        let diff = settled.history.diff(&run, &settled.start().secrets).map_err(Error::history)?;
        Ok(Diff { id: run.id, diff })
    }

    /// A file as that run left it, by the `path` of its change. It comes from the store, and is
    /// refused if the policy hides it now.
    pub fn artifact(&self, id: Option<&str>, path: &str) -> Result<std::fs::File, Error> {
        let settled = Settled::of(self)?;
        let run = settled.history.find(id).map_err(Error::history)?;
        settled.history.content(&run, path, &settled.start().secrets).map_err(Error::history)
    }
}
