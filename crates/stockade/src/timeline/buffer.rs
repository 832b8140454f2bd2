//! One activity in memory, in a bounded size, until it has been written down.

use std::collections::{HashSet, VecDeque};
use std::sync::{Arc, Mutex};

use stockade_fs::lock;

use super::{Activity, ActivityState, Sample, Tail};
use crate::{Denial, Error, Operation, Report};

/// How much of the end of a command's output is kept.
pub const TAIL_BYTES: usize = 128 << 10;
const MAX_SAMPLES: usize = 120;
/// Past so many, a denial may be logged a second time.
const MAX_LOGGED: usize = 4096;

#[derive(Debug)]
pub struct ActivityBuffer(Mutex<State>);

/// Is told once of each denial, with its command, whether anybody watches or not.
pub trait DenialLog: Send + Sync + std::fmt::Debug {
    fn note_denial(&self, command: &Activity, denial: &Denial);
}

#[derive(Debug, Default)]
struct State {
    log: Option<Arc<dyn DenialLog>>,
    /// What the log has been told of. It outlasts the activity's own list, which is cut short.
    logged: HashSet<(Operation, String)>,
    activity: Activity,
    /// What has been printed and not yet written down.
    output: VecDeque<u8>,
    printed: u64,
    /// The samples have been halved this often.
    halvings: u32,
    ticks: u64,
    edits: u64,
    written: Option<u64>,
}

/// What a buffer has that the database lacks.
pub struct Update {
    pub id: String,
    pub activity: Option<Activity>,
    pub output: Option<Tail>,
    edits: u64,
}

impl ActivityBuffer {
    pub(super) fn new(activity: Activity) -> Self {
        Self(Mutex::new(State { activity, ..State::default() }))
    }

    pub(super) fn log_to(&self, log: Option<Arc<dyn DenialLog>>) {
        lock(&self.0).log = log;
    }

    fn edit(&self, change: impl FnOnce(&mut State)) {
        let mut state = lock(&self.0);
        change(&mut state);
        state.edits += 1;
    }

    pub fn output(&self, bytes: &[u8]) {
        let State { output, printed, .. } = &mut *lock(&self.0);
        *printed += bytes.len() as u64;
        let bytes = &bytes[bytes.len().saturating_sub(TAIL_BYTES)..];
        output.drain(..(output.len() + bytes.len()).saturating_sub(TAIL_BYTES));
        output.extend(bytes);
    }

    pub fn sample(&self, sample: Sample) {
        let merged = |earlier: Sample, later: Sample| Sample {
            memory_bytes: earlier.memory_bytes.max(later.memory_bytes),
            ..later
        };
        self.edit(|State { activity: Activity { samples, .. }, halvings, ticks, .. }| {
            if *ticks == (MAX_SAMPLES as u64) << *halvings {
                *samples = samples.as_chunks().0.iter().map(|&[a, b]| merged(a, b)).collect();
                *halvings += 1;
            }
            match samples.last_mut().filter(|_| *ticks % (1 << *halvings) != 0) {
                Some(last) => *last = merged(*last, sample),
                None => samples.push(sample),
            }
            *ticks += 1;
        });
    }

    pub fn denial(&self, denial: &Denial) {
        self.edit(|state| {
            state.log(denial);
            crate::denials::record(&mut state.activity.denials, denial.clone());
        });
    }

    pub fn finish(&self, result: &Result<Report, Error>) {
        self.edit(|state| {
            result.iter().flat_map(|it| &it.denials).for_each(|denial| state.log(denial));
            let activity = &mut state.activity;
            activity.state = ActivityState::Ended;
            match result {
                Ok(report) => activity.set_report(report),
                Err(error) => activity.error = Some(error.message.clone()),
            }
        });
    }

    /// With nobody watching, only its start and its end are written. Output may hold a secret that the
    /// command was allowed to read, so it then stays off the disk.
    pub(super) fn update(&self, is_watched: bool) -> Option<Update> {
        let state = lock(&self.0);
        let is_due = is_watched || state.written.is_none() || state.is_over();
        let activity =
            (is_due && state.written != Some(state.edits)).then(|| state.activity.clone());
        let output = (is_watched && !state.output.is_empty()).then(|| Tail {
            offset: state.printed - state.output.len() as u64,
            bytes: Vec::from(state.output.clone()),
        });
        (activity.is_some() || output.is_some()).then(|| Update {
            id: state.activity.id.clone(),
            activity,
            output,
            edits: state.edits,
        })
    }

    pub(super) fn was_written(&self, update: &Update) {
        let mut state = lock(&self.0);
        if update.activity.is_some() {
            state.written = Some(update.edits);
        }
        if let Some(Tail { offset, bytes }) = &update.output {
            let newer = state.printed - offset - bytes.len() as u64;
            let written = (state.output.len() as u64).saturating_sub(newer);
            state.output.drain(..written as usize);
        }
    }

    /// The memory that its output takes, once nothing else of it is left to write.
    pub(super) fn unwritten_bytes(&self) -> Option<usize> {
        let mut state = lock(&self.0);
        (state.is_over() && state.written == Some(state.edits)).then(|| {
            state.activity =
                Activity { id: std::mem::take(&mut state.activity.id), ..Activity::default() };
            state.output.shrink_to_fit();
            state.output.len()
        })
    }

    pub(super) fn is_over(&self) -> bool {
        lock(&self.0).is_over()
    }
}

impl State {
    fn log(&mut self, denial: &Denial) {
        if self.logged.len() >= MAX_LOGGED {
            self.logged.clear();
        }
        if let Some(log) = &self.log
            && self.logged.insert((denial.operation, denial.target.clone()))
        {
            log.note_denial(&self.activity, denial);
        }
    }

    fn is_over(&self) -> bool {
        self.activity.state != ActivityState::Running
    }
}
