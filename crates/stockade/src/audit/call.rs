//! One call's entries, from its decision to its result.

use std::cell::RefCell;
use std::collections::HashSet;
use std::sync::{Arc, Mutex};

use serde_json::{Value, json};
use stockade_fs::lock;
use stockade_policy::{Denial, Policy};

use super::Trail;
use crate::command::{Input, Program};
use crate::state::id;
use crate::{
    AuditEntry, AuditEvent, Change, Command, Decider, Error, HostTraffic, Report, Sandbox,
};

/// So many of a command's denials and hosts are written while it runs.
const MAX_IN_PROGRESS: usize = 1000;

thread_local! {
    /// The call that this thread is carrying out. Through it, no tool needs code for the trail.
    static CURRENT: RefCell<Option<AuditedCall>> = const { RefCell::new(None) };
}

/// Gives the trail of a run that is in no [`Session`](crate::Session), once its policy is known.
type FindTrail = Box<dyn FnOnce(Trail) -> Trail + Send>;

/// Clones are the same call.
#[derive(Clone)]
pub struct AuditedCall(Arc<Mutex<State>>);

struct State {
    id: String,
    /// `None` until a standalone command is launched.
    trail: Option<Trail>,
    find_trail: Option<FindTrail>,
    tool: Option<String>,
    by: Decider,
    /// What it has come to so far.
    result: AuditEntry,
    /// The denials and the hosts that have been written while it ran.
    written: HashSet<String>,
    failure: Option<std::io::Error>,
}

impl State {
    fn append(&mut self, entry: AuditEntry) {
        let run = entry.run.or_else(|| self.result.run.clone());
        let entry = AuditEntry { call: Some(self.id.clone()), run, ..entry };
        if let Some(Err(error)) = self.trail.as_ref().map(|trail| trail.append(entry)) {
            self.failure = Some(error);
        }
    }
}

impl AuditedCall {
    pub fn new(trail: &Trail) -> Self {
        Self::with(Some(trail.clone()), None)
    }

    /// A command that nobody approves. It is written down when it is launched.
    pub fn standalone(find_trail: impl FnOnce(Trail) -> Trail + Send + 'static) -> Self {
        Self::with(None, Some(Box::new(find_trail)))
    }

    fn with(trail: Option<Trail>, find_trail: Option<FindTrail>) -> Self {
        let (id, result, by) = (id::new(), AuditEntry::default(), Decider::Policy);
        let (tool, written, failure) = Default::default();
        let state = State { id, trail, find_trail, tool, by, result, written, failure };
        Self(Arc::new(Mutex::new(state)))
    }

    pub fn current() -> Option<Self> {
        CURRENT.with_borrow(Clone::clone)
    }

    /// Makes it the [current](Self::current) call while `work` runs.
    pub fn during<T>(&self, work: impl FnOnce() -> T) -> T {
        struct Restore(Option<AuditedCall>);
        impl Drop for Restore {
            fn drop(&mut self) {
                CURRENT.set(self.0.take());
            }
        }
        let _restore = Restore(CURRENT.replace(Some(self.clone())));
        work()
    }

    /// Writes down a call that the user makes from outside a session, and carries it out.
    pub fn of_user<T>(
        trail: &Trail,
        (tool, arguments, by): (&str, Value, Decider),
        work: impl FnOnce() -> Result<T, Error>,
    ) -> Result<T, Error> {
        let call = Self::new(trail);
        call.begin(AuditEntry::of_call(tool, arguments).decided(true, by));
        let outcome = call.during(work);
        call.end(outcome.as_ref().map(|_| None));
        outcome
    }

    /// Writes its decision.
    pub fn begin(&self, entry: AuditEntry) {
        let state = &mut *lock(&self.0);
        (state.tool, state.by) = (entry.tool.clone(), entry.by.unwrap_or(state.by));
        state.append(entry);
    }

    /// Writes any other entry about it.
    pub fn note(&self, entry: AuditEntry) {
        lock(&self.0).append(entry);
    }

    /// Who allowed the current call.
    pub fn current_decider() -> Decider {
        Self::current().map_or(Decider::Policy, |call| lock(&call.0).by)
    }

    /// The current call, whose command is about to start as the run `run`.
    pub fn launching(
        run: &str,
        (sandbox, policy): (&Sandbox, &Policy),
        command: &Command,
    ) -> Option<Self> {
        let call = Self::current()?;
        let mut state = lock(&call.0);
        state.result.run = Some(run.into());
        let found = state.find_trail.take();
        let is_standalone = found.is_some();
        if let Some(find) = found {
            state.trail = Some(find(Trail::new(&policy.places.state, policy.places.origin())));
        }
        state.trail.as_ref()?.hide_those_of(sandbox, policy);
        drop(state);
        if is_standalone {
            let entry = AuditEntry::of_call("run", arguments(command, policy));
            let entry = AuditEntry { grant: super::options::granted_by_options(sandbox), ..entry };
            call.begin(entry.decided(true, Decider::Policy));
        }
        Some(call)
    }

    /// Writes what is new of these, so that it isn't lost if this process is killed.
    pub fn progress(&self, denials: &[Denial], hosts: &[HostTraffic]) {
        let state = &mut *lock(&self.0);
        let mut is_new = |key| state.written.len() < MAX_IN_PROGRESS && state.written.insert(key);
        let (mut denials, mut hosts) = (denials.to_vec(), hosts.to_vec());
        denials.retain(|it| is_new(format!("{:?} {}", it.operation, it.target)));
        hosts.retain(|it| is_new(format!("{}:{}", it.host, it.port)));
        if !(denials.is_empty() && hosts.is_empty()) {
            let mut entry = AuditEntry::new(AuditEvent::Progress);
            entry.set_network(&denials, &hosts);
            state.append(entry);
        }
    }

    /// Writes something that is done to its job, and needs no approval.
    pub fn note_job_call(&self, tool: &str, arguments: Value) {
        self.note(AuditEntry::of_call(tool, arguments).decided(true, Decider::Policy));
    }

    /// Writes a command that its wrapped agent says it has run.
    pub fn note_agent_call(&self, script: &str, denials: &[Denial]) {
        let mut entry = AuditEntry::of_call("agent.exec", json!({ "script": script }));
        entry.set_network(denials, &[]);
        self.note(entry.decided(true, Decider::Agent));
    }

    /// The same as [`end`](Self::end), for a command.
    pub fn end_command(&self, mut result: Result<Report, Error>) -> Result<Report, Error> {
        self.end(result.as_mut().map(Some).map_err(|error| &*error));
        result
    }

    /// Writes its result. A report is told if the trail lacks any of this call.
    pub fn end(&self, outcome: Result<Option<&mut Report>, &Error>) {
        let state = &mut *lock(&self.0);
        let mut entry = AuditEntry::new(AuditEvent::Result);
        entry.tool = state.tool.clone();
        (entry.changes, entry.omitted) =
            (std::mem::take(&mut state.result.changes), state.result.omitted.take());
        match &outcome {
            Ok(Some(report)) => entry.set_report(report),
            other => entry.set_error(other.as_ref().err().copied()),
        }
        state.append(entry);
        if let (Ok(Some(report)), Some(failure)) = (outcome, state.failure.take()) {
            report.warnings.push(format!("the audit trail can't be written: {failure}"));
        }
    }
}

impl std::fmt::Debug for AuditedCall {
    fn fmt(&self, out: &mut std::fmt::Formatter<'_>) -> std::fmt::Result {
        out.debug_tuple("AuditedCall").field(&lock(&self.0).id).finish()
    }
}

/// Adds what Stockade itself has changed, as the run `run`, to the current call's result.
pub fn note_changes(run: &str, changes: &[Change], more: usize) {
    if let Some(call) = AuditedCall::current().filter(|_| !changes.is_empty()) {
        let result = &mut lock(&call.0).result;
        result.run = Some(run.into());
        result.add_changes(changes, more);
    }
}

/// A standalone command's.
fn arguments(command: &Command, policy: &Policy) -> Value {
    let mut arguments = match &command.program {
        Program::Script(script) => json!({ "script": script.to_string_lossy() }),
        Program::Argv(argv) => {
            json!({ "argv": Vec::from_iter(argv.iter().map(|it| it.to_string_lossy())) })
        }
    };
    arguments["mode"] = json!(policy.mode);
    if let Some(cwd) = policy.env.get("PWD").filter(|it| it.value != policy.places.workspace_at()) {
        arguments["cwd"] = cwd.value.to_string_lossy().into();
    }
    if let Some(shell) = &command.shell {
        arguments["shell"] = shell.as_str().into();
    }
    if let Input::Bytes(bytes) = &command.stdin {
        arguments["stdin_bytes"] = bytes.len().into();
    }
    arguments
}
