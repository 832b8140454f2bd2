//! Walks a tree on all cores, and gives the first results in the order of their paths.
//!
//! Each thread takes the earliest task that is left. Once the results fill the budget, whatever lies
//! after them is dropped, so the outcome doesn't depend on which thread was faster.

use std::collections::BTreeMap;
use std::sync::{Condvar, Mutex, PoisonError};
use std::thread;
use std::time::{Duration, Instant};

use stockade_fs::{FileKind, as_bytes, lock};

use super::walk::{Entry, Walk};
use crate::{Error, ErrorCode};

/// As in ripgrep.
const MAX_THREADS: usize = 12;
const FILES_IN_A_TASK: usize = 16;
/// Of the text in all results.
const MAX_BYTES: usize = 8 << 20;
/// The same as for a command.
const TIMEOUT: Duration = Duration::from_secs(120);

pub trait Weighed: Send {
    fn bytes(&self) -> usize;
}

/// How many results are wanted.
#[derive(Clone, Copy)]
pub struct Budget(usize);

impl Budget {
    pub fn new(count: usize) -> Self {
        Self(count)
    }

    pub fn holds(self, count: usize, bytes: usize) -> bool {
        count <= self.0 && bytes <= MAX_BYTES
    }

    /// The first results that fit, and whether there were more.
    pub fn cut<T: Weighed>(self, found: Vec<T>) -> (Vec<T>, bool) {
        let mut results = Results::new(self);
        results.add(Vec::new(), found);
        results.finish()
    }
}

struct Results<T> {
    budget: Budget,
    by_path: BTreeMap<Vec<u8>, Vec<T>>,
    count: usize,
    bytes: usize,
    /// The earliest path of which a result didn't fit.
    cutoff: Option<Vec<u8>>,
}

impl<T: Weighed> Results<T> {
    fn new(budget: Budget) -> Self {
        Self { budget, by_path: BTreeMap::new(), count: 0, bytes: 0, cutoff: None }
    }

    fn wants(&self, path: &[u8]) -> bool {
        self.cutoff.as_deref().is_none_or(|cutoff| path < cutoff)
    }

    fn add(&mut self, path: Vec<u8>, found: Vec<T>) {
        if !self.wants(&path) {
            return;
        }
        self.count += found.len();
        self.bytes += found.iter().map(T::bytes).sum::<usize>();
        self.by_path.insert(path, found);
        while !self.budget.holds(self.count, self.bytes)
            && let Some(mut last) = self.by_path.last_entry()
        {
            let Some(dropped) = last.get_mut().pop() else {
                last.remove();
                continue;
            };
            (self.count, self.bytes) = (self.count - 1, self.bytes - dropped.bytes());
            self.cutoff = Some(last.key().clone());
        }
    }

    fn finish(self) -> (Vec<T>, bool) {
        (self.by_path.into_values().flatten().collect(), self.cutoff.is_some())
    }
}

enum Task {
    Folder(Entry),
    Files(Vec<Entry>),
}

/// Each by the earliest path that it can have a result for.
type Tasks = Vec<(Vec<u8>, Task)>;

struct Progress<T> {
    tasks: BTreeMap<Vec<u8>, Task>,
    results: Results<T>,
    /// The threads that are at a task, which may bring more, and those that wait for one.
    busy: usize,
    waiting: usize,
    failure: Option<Error>,
}

fn tasks(entries: Vec<Entry>) -> Tasks {
    let (mut tasks, mut files) = (Tasks::new(), None::<usize>);
    for entry in entries {
        let path = as_bytes(&entry.real);
        match (entry.kind, files.map(|at| &mut tasks[at].1)) {
            (FileKind::Folder, _) => tasks.push(([path, b"/"].concat(), Task::Folder(entry))),
            (FileKind::File, Some(Task::Files(batch))) if batch.len() < FILES_IN_A_TASK => {
                batch.push(entry)
            }
            (FileKind::File, _) => {
                files = Some(tasks.len());
                tasks.push((path.into(), Task::Files(vec![entry])));
            }
            _ => {}
        }
    }
    tasks
}

/// What each thread's `visitor` gives for the regular files, and whether the budget left out more.
pub fn collect<T: Weighed, V: FnMut(&Entry) -> Result<Vec<T>, Error>>(
    walk: &Walk<'_>,
    budget: Budget,
    visitor: impl Fn() -> V + Sync,
) -> Result<(Vec<T>, bool), Error> {
    let (first, results) = (tasks(walk.top()?).into_iter().collect(), Results::new(budget));
    let progress =
        Mutex::new(Progress { tasks: first, results, busy: 0, waiting: 0, failure: None });
    let (changed, deadline) = (Condvar::new(), Instant::now() + TIMEOUT);
    let work = || {
        let (mut visit, mut state) = (visitor(), lock(&progress));
        while state.failure.is_none() {
            let next = state.tasks.pop_first().filter(|(path, _)| state.results.wants(path));
            let Some((_, task)) = next else {
                if state.busy == 0 {
                    break;
                }
                state.waiting += 1;
                state = changed.wait(state).unwrap_or_else(PoisonError::into_inner);
                state.waiting -= 1;
                continue;
            };
            state.busy += 1;
            drop(state);
            let mut found = Vec::new();
            let more = match task {
                _ if Instant::now() > deadline => Err(timed_out()),
                Task::Folder(folder) => walk.enter(&folder).map(tasks),
                Task::Files(files) => files.iter().try_fold(Tasks::new(), |none, file| {
                    let results = visit(file)?;
                    found.extend(
                        (!results.is_empty()).then(|| (as_bytes(&file.real).into(), results)),
                    );
                    Ok(none)
                }),
            };
            state = lock(&progress);
            state.busy -= 1;
            for (path, results) in found {
                state.results.add(path, results);
            }
            match more {
                Ok(more) => state.tasks.extend(more),
                Err(error) => state.failure = Some(error),
            }
            if state.waiting > 0 {
                changed.notify_all();
            }
        }
    };
    let threads = thread::available_parallelism().map_or(1, usize::from).min(MAX_THREADS);
    thread::scope(|scope| {
        // Where a thread can't be started, the others do its tasks.
        (1..threads).for_each(|_| drop(thread::Builder::new().spawn_scoped(scope, work)));
        work();
    });
    let Progress { results, failure, .. } =
        progress.into_inner().unwrap_or_else(PoisonError::into_inner);
    failure.map_or_else(|| Ok(results.finish()), Err)
}

fn timed_out() -> Error {
    let cause = format!("the search took over {} s; give a smaller `path`", TIMEOUT.as_secs());
    Error::new(ErrorCode::TooLarge, cause)
}
