//! Records one run, as one step or several.

mod copy_up;
mod finishing;
mod hand_over;
mod open_files;
mod originals;
mod outside;
mod recorder;
mod recovery;
mod saving;
mod step;
mod targets;
mod worker;

use std::collections::BTreeSet;
use std::fs::File;
use std::io;
use std::path::{Path, PathBuf};
use std::sync::{Arc, Mutex, Weak};
use std::time::Instant;

use stockade_fs::Context;
use stockade_jail::{Operation, Recorder};

use self::open_files::OpenFiles;
pub use self::outside::{Account, Originals};
use self::step::OpenStep;
use self::worker::Worker;
use crate::config::RunConfig;
use crate::node::Edit;
use crate::scan::{Progress, Scan};
use crate::store::{HistoryStore, Journal, StepHeader, StepRecord};
use crate::{History, Limits, Result, Secrets, Span};

/// With less free than this, the record of a run might not fit.
const MIN_FREE_BYTES: u64 = 256 << 10;

type DescribeCall = fn(&[u8]) -> Option<String>;

/// A run that is about to begin.
#[derive(Clone)]
pub struct Start<'a> {
    /// Names the run. It has no dot.
    pub id: &'a str,
    /// What is run, for the log.
    pub command: &'a str,
    /// The folders and files whose changes are recorded.
    pub roots: Vec<PathBuf>,
    /// What must not be stored.
    pub secrets: Secrets,
    /// Bounds on what is kept.
    pub limits: Limits,
    /// How its changes become known.
    pub watching: Watching<'a>,
}

/// How a run's changes become known.
#[derive(Clone, Copy)]
pub enum Watching<'a> {
    /// A broker hands each one over, and the run is kept in steps.
    Broker {
        /// Whether it is a job beside a session's calls.
        is_background: bool,
        /// Names a tool call, from what an agent's hook has written.
        describe_call: DescribeCall,
    },
    /// Stockade makes each one itself.
    Direct,
    /// The workspace is compared with a snapshot. The function is told of each file that is stored.
    Scan(&'a (dyn Fn(Progress) + Sync)),
}

/// A run that has begun. If it is dropped, [`History::recover`] keeps it as interrupted.
pub struct Recording {
    shared: Arc<RunRecorder>,
    scan: Option<Scan>,
}

struct RunRecorder {
    weak_self: Weak<Self>,
    /// As the run began. The present step has that of its later grants.
    config: Arc<RunConfig>,
    roots: Mutex<Vec<PathBuf>>,
    /// `None` unless the run is kept in steps.
    describe_call: Option<DescribeCall>,
    state: Mutex<RecorderState>,
}

struct RecorderState {
    step: OpenStep,
    open: OpenFiles,
    worker: Option<Worker>,
    /// When the broker last handed something over in this step.
    last_call: Option<Instant>,
    began: Instant,
    /// What an agent's hook has written about the tool call that is going on.
    call: Option<File>,
    kept: Vec<StepRecord>,
    is_collection_due: bool,
    warnings: Vec<String>,
}

/// A run whose changes are known, and which is yet to be kept.
pub struct Ended {
    /// What the whole run changed.
    pub span: Span,
    config: Arc<RunConfig>,
    journal: Journal,
    /// Of the last step, if those are not the span's.
    edits: Option<Vec<Edit>>,
    is_collection_due: bool,
    warnings: Vec<String>,
}

impl Recording {
    /// After an error, don't run the command.
    pub fn begin(history: &History, start: Start<'_>) -> Result<Self> {
        Self::begin_as(history, start, StepHeader::default())
    }

    pub(crate) fn begin_as(
        history: &History,
        start: Start<'_>,
        header: StepHeader,
    ) -> Result<Self> {
        let Start { id, command, roots, secrets, limits, watching } = start;
        match history.store.create() {
            // The command may be what makes room.
            Err(error) if error.is_disk_full() => {}
            created => created?,
        }
        let config = Arc::new(RunConfig { store: history.store.clone(), roots, secrets, limits });
        let (id, command, started) = (id.into(), command.into(), stockade_fs::now());
        let mut header = StepHeader { id, step: 1, command, started, ..header };
        let (mut describe, mut scan) = (None, None);
        match watching {
            Watching::Broker { is_background, describe_call } => {
                (header.is_background, describe) = (is_background, Some(describe_call));
            }
            Watching::Scan(progress) => scan = Some(Scan::begin(&config, &mut header, progress)?),
            Watching::Direct => {}
        }
        let mut step = OpenStep::new(config.clone(), header);
        if scan.is_some() {
            step.journal.flush();
        }
        let state = Mutex::new(RecorderState {
            step,
            open: OpenFiles::default(),
            worker: None,
            last_call: None,
            began: Instant::now(),
            call: None,
            kept: Vec::new(),
            is_collection_due: false,
            warnings: Vec::new(),
        });
        let shared = |weak_self: &Weak<_>| RunRecorder {
            weak_self: weak_self.clone(),
            roots: Mutex::new(config.roots.clone()),
            config,
            describe_call: describe,
            state,
        };
        Ok(Self { shared: Arc::new_cyclic(shared), scan })
    }

    /// Fails if the store's disk is full, unless it is the workspace's, where a command may be
    /// what makes room.
    pub fn require_room(&self) -> Result<()> {
        let HistoryStore { path, workspace } = &self.shared.config.store;
        let device =
            |path: &Path| path.metadata().ok().map(|it| std::os::unix::fs::MetadataExt::dev(&it));
        let is_full = crate::store::disk(path).is_some_and(|(free, _)| free < MIN_FREE_BYTES);
        match is_full && device(path) != device(workspace) {
            true => Ok(Err(rustix::io::Errno::NOSPC).doing("record a run in", path)?),
            false => Ok(()),
        }
    }

    /// What is to be given each change, unless the workspace is scanned.
    pub fn recorder(&self) -> Option<Arc<dyn Recorder>> {
        self.scan.is_none().then(|| self.shared.clone() as _)
    }

    /// Records these too from now on, and keeps these secrets out as well.
    pub fn extend(&self, roots: Vec<PathBuf>, secrets: &Secrets) {
        let step = &mut self.shared.state().step;
        let RunConfig { store, roots: earlier, secrets: known, limits } = &*step.config;
        let roots = Vec::from_iter(BTreeSet::from_iter(earlier.iter().cloned().chain(roots)));
        stockade_fs::lock(&self.shared.roots).clone_from(&roots);
        let (store, secrets) = (store.clone(), secrets.and(known));
        step.config = Arc::new(RunConfig { store, roots, secrets, limits: *limits });
    }

    /// Has `make` carry out an operation of Stockade's own.
    pub fn record(
        &self,
        path: &Path,
        operation: Operation<'_>,
        mut make: impl FnMut() -> io::Result<()>,
    ) -> io::Result<()> {
        self.shared.record(path, operation, &mut make)
    }

    /// Copies a file whatever the limits say.
    pub(crate) fn preserve(&self, name: &[u8]) -> io::Result<()> {
        self.shared.state().step.preserve(name)
    }

    /// Call it when the command's whole tree is dead, and the guard has finished.
    pub fn end(mut self) -> Result<Ended> {
        self.shared.stop_worker();
        let state = &mut *self.shared.state();
        let (step, _) = self.shared.finish_step(state, true);
        state.end(step, self.scan.take())
    }
}

impl RecorderState {
    /// Joins a run's last step to those that it has kept.
    fn end(
        &mut self,
        (mut journal, mut edits): (Journal, Vec<Edit>),
        scan: Option<Scan>,
    ) -> Result<Ended> {
        let (config, mut kept) = (self.step.config.clone(), std::mem::take(&mut self.kept));
        if let Some(scan) = scan {
            edits = scan.finish(&config, &mut journal)?;
        }
        let own = (!kept.is_empty()).then(|| edits.clone());
        let _lock = own.as_ref().map(|_| config.store.lock_records()).transpose()?;
        if own.is_some() {
            kept = config.store.records()?;
            kept.retain(|record| record.id == journal.header.id);
        }
        let span = Span::new(&config.store, &kept, Some((journal.header.clone(), edits)))?;
        let (is_collection_due, warnings) =
            (self.is_collection_due, std::mem::take(&mut self.warnings));
        Ok(Ended { span, config, journal, edits: own, is_collection_due, warnings })
    }
}

impl Drop for Recording {
    fn drop(&mut self) {
        self.shared.stop_worker();
    }
}

impl Ended {
    /// Keeps the run with its report, if it changed anything. Gives what the user should know.
    pub fn keep(self, report: impl FnOnce() -> String) -> Vec<String> {
        self.keep_as(report, false)
    }

    pub(crate) fn keep_as(
        mut self,
        report: impl FnOnce() -> String,
        interrupted: bool,
    ) -> Vec<String> {
        let edits = self.edits.as_ref().unwrap_or(&self.span.edits);
        let header = &mut self.journal.header;
        header.interrupted = interrupted;
        header.is_empty = edits.is_empty();
        header.has_no_net_change = self.span.changed().next().is_none();
        if header.is_empty && self.edits.is_none() {
            self.journal.remove();
            return self.warnings;
        }
        // The next undo may need what a collection would drop.
        let may_collect = header.undoes.is_empty();
        let RunConfig { store, limits, .. } = &*self.config;
        match self.config.keep(self.journal, edits, &report()) {
            Ok(record)
                if store.is_due_after(&record, limits) | self.is_collection_due && may_collect =>
            {
                // What is not collected now is collected after a later run.
                let collected = History { store: store.clone() }.collect(limits);
                self.warnings.extend(collected.unwrap_or_default());
            }
            Ok(_) => {}
            Err(cause) => self.warnings.push(unkept(&cause)),
        }
        self.warnings
    }
}

fn unkept(cause: &stockade_fs::Error) -> String {
    format!("the run can't be undone, since it could not be kept: {cause}")
}
