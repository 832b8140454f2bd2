//! Starts the command, and waits for it on the caller's behalf.

use std::net::Shutdown;
use std::os::unix::net::UnixStream;
use std::sync::Arc;

use rustix::event::{PollFd, PollFlags, poll};
use rustix::io::retry_on_intr;
use stockade_fs::lock;
use stockade_jail::Cancel;

use super::run_control::RunControl;
use crate::audit::AuditedCall;
use crate::run::{self, Execution, Unshared};
use crate::session::named::{NextCall, Participant};
use crate::session::questions::{Questions, RunOwner, RunningCommand};
use crate::threads::interrupt;
use crate::{Command, Error, Event, Report, Sandbox};

/// Who is asked for one run. The run is listed no longer than this lives.
struct Asking {
    questions: Arc<Questions<RunOwner>>,
    command: Arc<RunningCommand>,
    /// The same as in [`Participant`].
    holder: Option<UnixStream>,
    audited: AuditedCall,
}

impl Asking {
    fn finish(&self, result: Result<Report, Error>) -> Result<Report, Error> {
        self.audited.end_command(self.command.warn(result))
    }
}

impl Drop for Asking {
    fn drop(&mut self) {
        self.questions.owner.end();
    }
}

fn start(sandbox: &Sandbox, command: &Command) -> Result<(Execution, Asking), Error> {
    let take = |_| NextCall::with(|next| next.take(sandbox, command))?;
    let (participant, ready) = sandbox.named.as_ref().and_then(take).unzip();
    let mut participant = participant.unwrap_or_else(|| Participant::new(sandbox, command));
    let (questions, running) = (participant.questions.clone(), participant.running.clone());
    let owned = questions.clone();
    let audited = AuditedCall::standalone(move |trail| owned.owner.own_trail(trail));
    let mut asking =
        Asking { questions, command: running, audited, holder: participant.holder.take() };
    if ready.is_some() {
        // Should that sandbox fail, the next is for this call's variables.
        participant.sandbox.variables.clone_from(&sandbox.variables);
    }
    let sandbox = &participant.sandbox;
    let execution = asking.audited.clone().during(|| match participant.call() {
        Some(call) => {
            *lock(&call.holder) = asking.holder.take();
            run::start(sandbox, command, (&call, ready))
                .inspect(|_| asking.holder = lock(&call.holder).take())
        }
        None => run::start(sandbox, command, (&Unshared, None)),
    });
    Ok((execution.inspect_err(|error| asking.audited.end(Err(error)))?, asking))
}

/// Runs to the end, or until `cancel` is raised.
pub fn blocking(
    sandbox: &Sandbox,
    command: &Command,
    cancel: Option<&Cancel>,
) -> Result<Report, Error> {
    let (mut execution, asking) = start(sandbox, command)?;
    let Some(control) = RunControl::of(&execution, &asking.questions, cancel.is_none()) else {
        if command.foreground {
            let log = asking.questions.denial_log(&execution.context.id, &execution.script);
            execution.on_denials = Some(Box::new(log));
        }
        let result = asking.finish(execution.wait(cancel, None));
        return keep_job(sandbox, execution, asking, result);
    };
    let events = execution.events(Some(&control.timeline), false);
    let result = execution.wait(cancel.or(Some(&control.stop)), Some(&events));
    events.finish(asking.finish(result));
    keep_job(sandbox, execution, asking, events.wait())
}

/// Supervises the job that a report names, if any, until the session's holder ends.
fn keep_job(
    sandbox: &Sandbox,
    mut execution: Execution,
    mut asking: Asking,
    result: Result<Report, Error>,
) -> Result<Report, Error> {
    let has_job = result.iter().any(|report| report.job.is_some());
    let Some((session, holder)) =
        sandbox.named.as_ref().zip(asking.holder.take()).filter(|_| has_job)
    else {
        let mut ended = Some(execution);
        if sandbox.named.is_some() {
            NextCall::with(|next| ended.take().map(|it| next.keep_ended(it, &result)));
        }
        return result;
    };
    let cancel = run::new_cancel()?;
    let supervise = move || {
        std::thread::scope(|scope| {
            scope.spawn(|| {
                let _ =
                    retry_on_intr(|| poll(&mut [PollFd::new(&holder, PollFlags::empty())], None));
                cancel.raise();
            });
            drop(asking.finish(execution.wait(Some(&cancel), None)));
            drop((execution, asking));
            drop(holder.shutdown(Shutdown::Both));
        })
    };
    let thread = std::thread::Builder::new().name("stockade-job".into()).spawn(supervise);
    let jobs = &mut *lock(&session.jobs);
    jobs.retain(|job| !job.is_finished());
    jobs.push(thread.map_err(Error::io("start a thread"))?);
    result
}

pub fn with_events(
    sandbox: &Sandbox,
    command: &Command,
    sink: impl FnMut(Event) + Send,
) -> Result<Report, Error> {
    let (mut execution, asking) = start(sandbox, command)?;
    let control = RunControl::of(&execution, &asking.questions, true);
    let events = execution.events(control.as_ref().map(|it| &*it.timeline), false);
    std::thread::scope(|scope| {
        let deliver = || std::iter::from_fn(|| events.next()).for_each(sink);
        let thread = std::thread::Builder::new().spawn_scoped(scope, deliver);
        if thread.is_err() {
            execution.monitor.cancel();
        }
        let result = execution.wait(control.as_ref().map(|it| &*it.stop), Some(&events));
        events.finish(asking.finish(result));
        // With the command gone, signals are this process's own again.
        let result = keep_job(sandbox, execution, asking, events.wait());
        thread.map_err(Error::io("start a thread")).and(result)
    })
}

pub async fn on_thread(sandbox: Sandbox, command: Command) -> Result<Report, Error> {
    let cancel = run::new_cancel()?;
    let work = move |interrupt: &Arc<interrupt::Interrupt>| {
        let raised = Arc::clone(&cancel);
        interrupt.on_raise(move || raised.raise());
        blocking(&sandbox, &command, Some(&cancel))
    };
    interrupt::on_thread(work).await
}
