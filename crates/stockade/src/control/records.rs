//! The kept runs of a workspace and its forks, and which of them have been undone.

use std::cell::OnceCell;
use std::collections::{BTreeSet, HashMap};
use std::sync::{Arc, Mutex};

use serde::Serialize;
use stockade_fs::lock;
use stockade_history::{History, Run, RunEntry};

use super::changes::ChangedPath;
use super::workspaces::Stored;
use crate::{Change, Error, Report};

/// The cache starts anew past so many records and changes.
const MAX_CACHED: usize = 200_000;

/// All that a timeline shows of a kept run or a step. It never changes.
pub struct Record {
    pub run: Run,
    pub fork: Option<String>,
    pub report: Option<Report>,
    /// Those that deserve a look first.
    pub files: Vec<ChangedPath>,
    /// The earliest first.
    pub steps: Vec<Run>,
}

/// Spares each refresh, and each letter of a search, the reading of every record.
#[derive(Default)]
pub struct RecordCache(Mutex<Cached>);

#[derive(Default)]
struct Cached {
    /// By id and end, since a job's record grows.
    records: HashMap<(String, u64), Arc<Record>>,
    size: usize,
}

/// What later undos have left reverted of a run.
#[derive(Clone, Debug, Serialize)]
#[non_exhaustive]
pub struct Reverted {
    /// The latest of them.
    pub by: String,
    /// The paths, unless it is all of them.
    pub only: Option<Vec<String>>,
}

/// An undo, with those of its changes that have not been undone in turn.
struct StandingUndo {
    record: Arc<Record>,
    paths: BTreeSet<String>,
}

/// By the id of each run that they reverted, or reverted a step of. The latest first.
type Undos = HashMap<String, Vec<Arc<StandingUndo>>>;

/// One look at the histories.
pub struct Records<'a> {
    cache: &'a RecordCache,
    histories: Vec<(Option<String>, History)>,
    /// The latest first, each with the index of its history.
    entries: Vec<(RunEntry, usize)>,
    by_id: HashMap<String, usize>,
    undos: OnceCell<Undos>,
}

/// A step's id without its number.
fn run_of(id: &str) -> &str {
    id.split_once('.').map_or(id, |(run, _)| run)
}

impl Record {
    pub fn paths(&self) -> impl Iterator<Item = &String> {
        self.files.iter().flat_map(ChangedPath::paths)
    }
}

impl<'a> Records<'a> {
    pub fn of(stored: &Stored, cache: &'a RecordCache) -> Result<Self, Error> {
        let (histories, mut entries) = (stored.histories(), Vec::new());
        for (at, (_, history)) in histories.iter().enumerate() {
            let own = history.entries().map_err(Error::history)?;
            entries.extend(own.into_iter().map(|entry| (entry, at)));
        }
        entries.sort_by_key(|(entry, _)| std::cmp::Reverse(entry.ended));
        let by_id = entries.iter().enumerate().map(|(at, it)| (it.0.id.clone(), at)).collect();
        Ok(Self { cache, histories, entries, by_id, undos: OnceCell::new() })
    }

    /// The latest first.
    pub fn entries(&self) -> impl Iterator<Item = &RunEntry> {
        self.entries.iter().map(|(entry, _)| entry)
    }

    pub fn has(&self, id: &str) -> bool {
        self.by_id.contains_key(id)
    }

    /// `None` if it is not kept, or is damaged.
    pub fn get(&self, id: &str) -> Option<Arc<Record>> {
        let (entry, at) = &self.entries[*self.by_id.get(id).or(self.by_id.get(run_of(id)))?];
        if entry.id == id {
            return self.read((id, entry.ended), *at, |history| history.read(entry).ok());
        }
        let step = self.get(&entry.id)?.steps.iter().find(|step| step.id == id)?.clone();
        self.read((id, step.ended), *at, |_| Some(step))
    }

    fn read(
        &self,
        (id, ended): (&str, u64),
        history: usize,
        run: impl FnOnce(&History) -> Option<Run>,
    ) -> Option<Arc<Record>> {
        let (key, (fork, history)) = ((id.to_owned(), ended), &self.histories[history]);
        if let Some(known) = lock(&self.cache.0).records.get(&key) {
            return Some(known.clone());
        }
        let run = run(history)?;
        let record = Arc::new(Record {
            report: serde_json::from_str(&history.report(&run).ok()?).ok(),
            files: history.span(&run).ok()?.listing(None).iter().map(ChangedPath::of).collect(),
            steps: history.steps(&run),
            fork: fork.clone(),
            run,
        });
        let cached = &mut *lock(&self.cache.0);
        if cached.size > MAX_CACHED {
            *cached = Cached::default();
        }
        cached.size += 1 + record.files.len();
        cached.records.insert(key, record.clone());
        Some(record)
    }

    /// The ids of a run's steps, the latest first, whether it has ended or not.
    pub fn steps(&self, id: &str) -> Vec<String> {
        match self.get(id) {
            Some(record) => record.steps.iter().rev().map(|step| step.id.clone()).collect(),
            None => {
                let own = self.entries().filter(|it| it.is_step && run_of(&it.id) == id);
                own.map(|entry| entry.id.clone()).collect()
            }
        }
    }

    /// Follows an undo of undos back to what the first one reverted. Gives that, and whether this
    /// one brings it back.
    pub fn origin(&self, undo: &Arc<Record>) -> (Option<String>, bool) {
        let (mut undo, mut is_redo) = (undo.clone(), false);
        loop {
            let [only] = &undo.run.undoes[..] else {
                let name = undo.run.command.strip_prefix("undo --to ");
                return (name.map(|name| format!("all runs since {name}")), is_redo);
            };
            match self.get(only).filter(|it| it.run.ended < undo.run.ended) {
                Some(target) if !target.run.undoes.is_empty() => {
                    (undo, is_redo) = (target, !is_redo)
                }
                target => return (target.map(|it| it.run.title().into()), is_redo),
            }
        }
    }

    pub fn reverted(&self, record: &Record) -> Option<Reverted> {
        let mut undos = Vec::from_iter(undos_of(self.undos.get_or_init(|| self.undos()), record));
        // Several runs are undone by their net change, which may have no path of this one.
        let takes_all = |StandingUndo { record, paths }: &StandingUndo| {
            let Run { undoes, is_limited, .. } = &record.run;
            undoes.len() > 1 && !is_limited && record.paths().all(|it| paths.contains(it))
        };
        undos.retain(|undo| takes_all(undo) || record.paths().any(|it| undo.paths.contains(it)));
        let by = undos.first()?.record.run.id.clone();
        let is_reverted = |change: &Change| match change {
            Change { entries: Some(_), .. } => undos.iter().any(|it| !it.record.run.is_limited),
            Change { folder: true, .. } => true,
            Change { path, .. } => undos.iter().any(|undo| undo.paths.contains(path)),
        };
        let changes = || record.files.iter().map(|it| &it.change);
        let is_whole = undos.iter().any(|it| takes_all(it)) || changes().all(is_reverted);
        let files = changes().filter(|it| !it.folder && is_reverted(it));
        Some(Reverted { by, only: (!is_whole).then(|| files.map(|it| it.path.clone()).collect()) })
    }

    fn undos(&self) -> Undos {
        let mut undos = Undos::new();
        for record in self.entries().filter(|it| it.is_undo).filter_map(|it| self.get(&it.id)) {
            let stands =
                |path: &&String| undos_of(&undos, &record).all(|it| !it.paths.contains(*path));
            let paths = BTreeSet::from_iter(record.paths().filter(stands).cloned());
            let undo = Arc::new(StandingUndo { record, paths });
            for run in BTreeSet::from_iter(undo.record.run.undoes.iter().map(|id| run_of(id))) {
                undos.entry(run.into()).or_default().push(undo.clone());
            }
        }
        undos
    }
}

/// A run's own and its steps', or a step's own and its run's.
fn undos_of<'a>(
    undos: &'a Undos,
    Record { run, .. }: &Record,
) -> impl Iterator<Item = &'a StandingUndo> {
    let is_meant = |id: &String| run.step_of.as_ref().is_none_or(|of| id == of || *id == run.id);
    let all = undos.get(run_of(&run.id)).into_iter().flatten().map(|undo| &**undo);
    all.filter(move |undo| undo.record.run.undoes.iter().any(is_meant))
}
