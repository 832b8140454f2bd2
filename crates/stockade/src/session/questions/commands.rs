//! The commands that questions are asked for, and what their reports say of the waiting.

use std::sync::{Arc, Mutex};
use std::time::{Duration, Instant};

use serde::{Deserialize, Serialize};
use stockade_fs::lock;

use crate::{ApprovalRequest, Error, Report, Sandbox, Status};

/// A report names no more open questions, or failures, than this.
const MAX_TOLD: usize = 3;

/// `--ask` and `--ask-timeout`.
#[derive(Clone, Copy, Default, Serialize, Deserialize)]
pub struct AskOptions {
    pub asks: bool,
    pub timeout: Duration,
}

impl AskOptions {
    pub fn of(sandbox: &Sandbox) -> Self {
        Self { asks: sandbox.asks, timeout: sandbox.ask_timeout }
    }
}

/// Those that run now. Where they share a proxy, nothing tells which of them connects.
pub struct Commands {
    defaults: AskOptions,
    state: Mutex<State>,
}

struct State {
    begun: u64,
    running: Vec<Entry>,
    /// Waits overlap, and the time up to here has been counted.
    counted: Instant,
}

struct Entry {
    number: u64,
    text: String,
    options: AskOptions,
    waits: Waits,
}

/// What asking has meant for one command.
#[derive(Default, Serialize, Deserialize)]
pub struct Waits {
    time: Duration,
    /// The id and the target of each question that is still open.
    open: Vec<(String, String)>,
    failures: Vec<String>,
}

/// A command counts as running until this is dropped.
pub struct RunningCommand(Arc<Commands>, u64);

impl Commands {
    pub(super) fn new(defaults: AskOptions) -> Arc<Self> {
        let state = State { begun: 0, running: Vec::new(), counted: Instant::now() };
        Arc::new(Self { defaults, state: Mutex::new(state) })
    }

    /// Call it before the command starts. It has its own `options` in a named session.
    pub fn begin(self: &Arc<Self>, text: String, options: Option<AskOptions>) -> RunningCommand {
        let State { begun, running, .. } = &mut *lock(&self.state);
        *begun += 1;
        let options = options.unwrap_or(self.defaults);
        running.push(Entry { number: *begun, text, options, waits: Waits::default() });
        RunningCommand(self.clone(), *begun)
    }

    /// Those of the latest command, of those that ask if there are any.
    pub fn options(&self) -> AskOptions {
        let state = lock(&self.state);
        state.running.iter().map(|it| it.options).max_by_key(|it| it.asks).unwrap_or(self.defaults)
    }

    /// The latest first.
    pub(super) fn text(&self) -> Vec<String> {
        lock(&self.state).running.iter().rev().map(|it| it.text.clone()).collect()
    }

    fn note(&self, change: impl Fn(&mut Waits)) {
        lock(&self.state).running.iter_mut().for_each(|it| change(&mut it.waits));
    }

    pub(super) fn note_wait(&self, since: Instant) {
        let now = Instant::now();
        let counted = std::mem::replace(&mut lock(&self.state).counted, now);
        self.note(|waits| waits.time += now.saturating_duration_since(since.max(counted)));
    }

    pub(super) fn note_question(&self, request: &ApprovalRequest) {
        let Some(denial) = &request.denial else { return };
        self.note_answer(&request.id);
        self.note(|waits| waits.open.push((request.id.clone(), denial.target.clone())));
    }

    pub(super) fn note_answer(&self, request: &str) {
        self.note(|waits| waits.open.retain(|(id, _)| id != request));
    }

    pub(super) fn note_failure(&self, message: String) {
        self.note(|Waits { failures, .. }| {
            if failures.len() < MAX_TOLD && !failures.contains(&message) {
                failures.push(message.clone());
            }
        });
    }
}

impl RunningCommand {
    fn with_waits<T>(&self, work: impl FnOnce(&mut Waits) -> T) -> Option<T> {
        let mut state = lock(&self.0.state);
        state.running.iter_mut().find(|it| it.number == self.1).map(|it| work(&mut it.waits))
    }

    /// For one that was begun before its command was known.
    pub fn set_text(&self, text: String) {
        if let Some(own) = lock(&self.0.state).running.iter_mut().find(|it| it.number == self.1) {
            own.text = text;
        }
    }

    pub fn take_waits(&self) -> Waits {
        self.with_waits(std::mem::take).unwrap_or_default()
    }

    /// Adds those of the same command in a named session's holder.
    pub fn add_waits(&self, more: Waits) {
        self.with_waits(|waits| {
            waits.time += more.time;
            waits.open.extend(more.open);
            waits.failures.extend(more.failures);
        });
    }

    /// Adds warnings to its report. A timeout runs on during a wait, or a command could outlast it
    /// by being refused.
    pub fn warn(&self, mut result: Result<Report, Error>) -> Result<Report, Error> {
        let Waits { time, open, failures } = self.take_waits();
        if let Ok(Report { status, warnings, .. }) = &mut result {
            if *status == Status::TimedOut && !time.is_zero() {
                let seconds = time.as_secs_f64();
                warnings.push(format!(
                    "{seconds:.1} s of its timeout went to waiting for an answer about a refusal"
                ));
            }
            warnings.extend(open.iter().take(MAX_TOLD).map(|(id, target)| {
                format!("nobody answered about {target} in time; `stockade approve {id}` still can")
            }));
            warnings.extend(failures);
        }
        result
    }
}

impl Drop for RunningCommand {
    fn drop(&mut self) {
        lock(&self.0.state).running.retain(|it| it.number != self.1);
    }
}
