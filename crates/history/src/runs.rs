//! The kept runs of a workspace, and its checkpoints.

use std::collections::{BTreeMap, HashMap, HashSet};
use std::path::Path;
use std::time::{Duration, Instant, SystemTime};

use crate::store::{HistoryStore, Journal, StepRecord};
use crate::{Checkpoint, Error, Result, Secrets, Span};

/// How long a run in progress has to end its step. It may be suspended.
const TIMEOUT: Duration = Duration::from_secs(3);

/// A kept run, or one step of a long one.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Run {
    /// As given to [`Recording::begin`](crate::Recording::begin). A step's adds a dot and a number.
    pub id: String,
    /// The run that it is a step of.
    pub step_of: Option<String>,
    /// What was run.
    pub command: String,
    /// The agent's tool call that a step was.
    pub call: Option<String>,
    /// The runs and steps that it undid, the earliest first.
    pub undoes: Vec<String>,
    /// It undid only some of their paths.
    pub is_limited: bool,
    /// In nanoseconds since 1970.
    pub started: u64,
    /// In nanoseconds since 1970.
    pub ended: u64,
    /// With no broker, another job ran at the same time.
    pub overlapped: bool,
    /// Stockade was killed or failed.
    pub interrupted: bool,
    /// The run goes on.
    pub is_running: bool,
    pub(crate) records: Vec<StepRecord>,
}

impl Run {
    /// An agent's tool call, or else what was run.
    pub fn title(&self) -> &str {
        self.call.as_ref().unwrap_or(&self.command)
    }

    /// When it is said to have run, in nanoseconds since 1970. A step begins with the pause before
    /// it, so its end counts.
    pub fn time(&self) -> u64 {
        if self.step_of.is_some() { self.ended } else { self.started }
    }
}

/// What the names of a kept run's files say of it.
#[derive(Clone, Debug)]
pub struct RunEntry {
    /// As in its [`Run`].
    pub id: String,
    /// In nanoseconds since 1970.
    pub ended: u64,
    /// Whether it undid others.
    pub is_undo: bool,
    /// Whether it is a step of a run that goes on.
    pub is_step: bool,
    records: Vec<StepRecord>,
}

/// The kept runs of one workspace.
#[derive(Clone, Debug)]
pub struct History {
    pub(crate) store: HistoryStore,
}

impl History {
    /// `workspace` is canonical, and `state` is its own folder in the state folder.
    pub fn new(workspace: &Path, state: &Path) -> Self {
        Self { store: HistoryStore::at(workspace, state) }
    }

    /// The history in a workspace's own folder in the state folder, if it has one.
    pub fn kept_in(state: &Path) -> Option<Self> {
        Some(Self::new(&HistoryStore::owner(state)?, state))
    }

    /// Whose it is.
    pub fn workspace(&self) -> &Path {
        &self.store.workspace
    }

    /// Has each run in progress end its step, so that all it has changed so far is kept.
    pub fn end_steps(&self) -> Result<()> {
        let mut journals = self.store.journals()?;
        journals.retain(|journal| HistoryStore::has_edits(journal));
        let started = Instant::now();
        let requests = Vec::from_iter(journals.iter().map(|it| Journal::end_request(it)));
        requests.iter().for_each(|request| drop(std::fs::write(request, "")));
        for (journal, request) in journals.iter().zip(&requests) {
            while journal.exists() && request.exists() && started.elapsed() < TIMEOUT {
                std::thread::sleep(Duration::from_millis(2));
            }
            drop(std::fs::remove_file(request));
        }
        Ok(())
    }

    /// When a run was last kept or dropped.
    pub fn changed(&self) -> Option<SystemTime> {
        self.modified("runs")
    }

    /// Differs once its runs or its checkpoints have changed.
    pub fn stamp(&self) -> [Option<SystemTime>; 3] {
        ["runs", "open", "checkpoints"].map(|name| self.modified(name))
    }

    fn modified(&self, name: &str) -> Option<SystemTime> {
        self.store.path.join(name).metadata().ok()?.modified().ok()
    }

    /// Whether it keeps no run.
    pub fn is_empty(&self) -> bool {
        !self.store.path.join("runs").read_dir().is_ok_and(|mut runs| runs.next().is_some())
    }

    /// Whether a run's changes are being recorded, or were when it was killed.
    pub fn is_in_use(&self) -> bool {
        self.store.journals().is_ok_and(|journals| !journals.is_empty())
    }

    /// `secrets`, and what the latest kept run hid.
    pub fn secrets(&self, secrets: &Secrets) -> Result<Secrets> {
        Ok(secrets.and(&self.store.hidden()?))
    }

    fn running(&self) -> Result<HashSet<String>> {
        let id = |path: &std::path::PathBuf| Some(path.file_stem()?.to_str()?.to_owned());
        Ok(self.store.journals()?.iter().filter_map(id).collect())
    }

    fn describe(&self, records: Vec<StepRecord>, is_step: bool, is_running: bool) -> Result<Run> {
        let (first, last) = records.first().zip(records.last()).ok_or(Error::NoRuns)?;
        let header = self.store.header(last)?;
        let started =
            if first == last { header.started } else { self.store.header(first)?.started };
        Ok(Run {
            id: if is_step { last.key() } else { last.id.clone() },
            step_of: is_step.then(|| last.id.clone()),
            command: header.command,
            call: header.call.filter(|_| is_step),
            undoes: header.undoes,
            is_limited: !header.paths.is_empty(),
            started,
            ended: last.ended,
            overlapped: header.overlapped,
            interrupted: header.interrupted,
            is_running,
            records,
        })
    }

    /// The latest first, and with a step in place of each run that goes on. It opens no record.
    pub fn entries(&self) -> Result<Vec<RunEntry>> {
        let (running, mut runs) = (self.running()?, HashMap::<_, Vec<_>>::new());
        for record in self.store.records()? {
            let id = if running.contains(&record.id) { record.key() } else { record.id.clone() };
            runs.entry(id).or_default().push(record);
        }
        let mut entries = Vec::from_iter(runs.into_iter().filter_map(|(id, records)| {
            let StepRecord { ended, is_undo, id: run, .. } = records.last()?;
            Some(RunEntry { is_step: *run != id, ended: *ended, is_undo: *is_undo, id, records })
        }));
        entries.sort_unstable_by(|one, other| other.records.last().cmp(&one.records.last()));
        Ok(entries)
    }

    /// Fails if it is damaged, or has been dropped meanwhile.
    pub fn read(&self, RunEntry { is_step, records, .. }: &RunEntry) -> Result<Run> {
        self.describe(records.clone(), *is_step, *is_step)
    }

    /// Those of the [entries](Self::entries) that can be read, each only when it is reached.
    pub fn runs(&self) -> Result<impl Iterator<Item = Run>> {
        Ok(self.entries()?.into_iter().filter_map(|entry| self.read(&entry).ok()))
    }

    /// The steps of a run that has several, the earliest first.
    pub fn steps(&self, run: &Run) -> Vec<Run> {
        let has_edits =
            |it: &&StepRecord| self.store.header(it).is_ok_and(|header| !header.is_empty);
        let records = run.records.iter().filter(|_| run.records.len() > 1).filter(has_edits);
        let steps = Vec::from_iter(
            records.filter_map(|it| self.describe(vec![it.clone()], true, run.is_running).ok()),
        );
        if steps.len() > 1 { steps } else { Vec::new() }
    }

    /// Those that "the latest" can mean: not a job beside the calls, and not one with no net change.
    /// A job that has ended takes its place by its start, so that stopping a server doesn't put its
    /// log before the calls made since.
    pub(crate) fn candidates(&self) -> Result<impl Iterator<Item = Run>> {
        let described = self.runs()?.filter_map(|run| {
            let header = self.store.header(run.records.last()?).ok()?;
            let is_passed = header.has_no_net_change || header.is_background && run.is_running;
            (!is_passed).then_some((run, header.is_background))
        });
        let (mut runs, mut jobs) = (described.peekable(), BTreeMap::new());
        Ok(std::iter::from_fn(move || {
            while let Some((job, _)) = runs.next_if(|(_, is_job)| *is_job) {
                jobs.insert(job.id.clone(), job);
            }
            // An id starts with its time.
            let latest_job = jobs.last_key_value().map(|(id, _)| id);
            let call = runs.next_if(|(run, _)| Some(&run.id) > latest_job);
            call.map(|(run, _)| run).or_else(|| jobs.pop_last().map(|(_, job)| job))
        }))
    }

    /// The run or step whose id is `id` or starts with it, or else the latest.
    pub fn find(&self, id: Option<&str>) -> Result<Run> {
        let Some(id) = id else { return self.candidates()?.next().ok_or(Error::NoRuns) };
        let (start, step) = id.split_once('.').map_or((id, None), |(run, step)| (run, Some(step)));
        let mut records = self.store.records()?;
        records.retain(|it| {
            !start.is_empty()
                && it.id.get(..start.len()).is_some_and(|it| it.eq_ignore_ascii_case(start))
        });
        if records.iter().any(|it| it.id.len() == start.len()) {
            records.retain(|it| it.id.len() == start.len());
        }
        if records.iter().any(|it| it.id != records[0].id) {
            return Err(Error::AmbiguousRun(id.into()));
        }
        records.retain(|it| step.is_none_or(|step| step == it.step.to_string()));
        let run = &records.first().ok_or_else(|| Error::UnknownRun(id.into()))?.id;
        let is_running = self.running()?.contains(run);
        self.describe(records, step.is_some(), is_running)
    }

    /// What the caller gave when the run ended. Empty for one that was interrupted, and for a step.
    pub fn report(&self, run: &Run) -> Result<String> {
        let last = run.records.last().filter(|_| run.step_of.is_none());
        Ok(last.map(|last| self.store.report(last)).transpose()?.unwrap_or_default())
    }

    /// What the run changed.
    pub fn span(&self, run: &Run) -> Result<Span> {
        Span::new(&self.store, &run.records, None)
    }

    /// The records after a checkpoint, or else after a run.
    pub(crate) fn records_since(&self, name: &str) -> Result<Vec<StepRecord>> {
        let time = match self.checkpoints()?.into_iter().find(|it| it.name == name) {
            Some(checkpoint) if checkpoint.is_lost => {
                return Err(Error::LostCheckpoint(name.into()));
            }
            Some(checkpoint) => checkpoint.time,
            None => match self.find(Some(name)) {
                Err(Error::UnknownRun(_)) => return Err(Error::UnknownCheckpoint(name.into())),
                found => found?.ended,
            },
        };
        let mut records = self.store.records()?;
        records.retain(|record| record.ended > time);
        Ok(records)
    }

    /// The runs that these records are, the earliest first. Of a run that has others, only the steps.
    pub(crate) fn runs_of(&self, records: Vec<StepRecord>) -> Result<Vec<Run>> {
        let (running, mut by_id) = (self.running()?, HashMap::<_, Vec<_>>::new());
        records.into_iter().for_each(|it| by_id.entry(it.id.clone()).or_default().push(it));
        let mut runs = Vec::new();
        for (id, records) in by_id {
            let is_whole = records[0].step == 1 && !running.contains(&id);
            for part in records.chunks(if is_whole { records.len() } else { 1 }) {
                runs.push(self.describe(part.into(), !is_whole, running.contains(&id))?);
            }
        }
        runs.sort_unstable_by_key(|run| run.ended);
        Ok(runs)
    }

    /// What all runs changed after a checkpoint, or else after a run.
    pub fn since(&self, name: &str) -> Result<Span> {
        Span::new(&self.store, &self.records_since(name)?, None)
    }

    /// The earliest first.
    pub fn checkpoints(&self) -> Result<Vec<Checkpoint>> {
        Ok(self.store.checkpoints()?)
    }

    /// Names the present. A name that is taken moves here.
    pub fn checkpoint(&self, name: &str) -> Result<Checkpoint> {
        if !(1..=100).contains(&name.trim().chars().count()) || name.contains(char::is_control) {
            return Err(Error::BadName(name.into()));
        }
        self.store.create()?;
        self.end_steps()?;
        let checkpoint = Checkpoint { name: name.into(), time: stockade_fs::now(), is_lost: false };
        self.store.change_checkpoints(|all| {
            all.retain(|known| known.name != name);
            all.push(checkpoint.clone());
        })?;
        Ok(checkpoint)
    }

    /// Lets the runs that only it needed be dropped.
    pub fn remove_checkpoint(&self, name: &str) -> Result<()> {
        if self.checkpoints()?.iter().all(|known| known.name != name) {
            return Err(Error::UnknownCheckpoint(name.into()));
        }
        Ok(self.store.change_checkpoints(|all| all.retain(|known| known.name != name))?)
    }
}
