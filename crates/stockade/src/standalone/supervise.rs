//! Starts the command, and waits for it on the caller's behalf.

use std::sync::Arc;

use stockade_jail::Cancel;

use super::run_control::RunControl;
use crate::audit::AuditedCall;
use crate::run::{self, Execution, Unshared};
use crate::session::named::NamedCall;
use crate::session::questions::{AskOptions, Questions, RunOwner, RunningCommand};
use crate::threads::interrupt;
use crate::{Command, Error, Event, Report, Sandbox};

/// Who is asked for one run. The run is listed no longer than this lives.
struct Asking {
    questions: Arc<Questions<RunOwner>>,
    command: Arc<RunningCommand>,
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
    let owner = match (&sandbox.named, sandbox.agent) {
        (Some(named), _) => RunOwner::call(&named.name),
        (None, Some(preset)) => RunOwner::agent(preset.name),
        (None, None) => RunOwner::plain(),
    };
    let options = AskOptions::of(sandbox);
    let questions = Questions::new(owner, options);
    let running = Arc::new(questions.commands.begin(command.text(), None));
    let sandbox = &Sandbox { asker: questions.clone(), ..sandbox.clone() };
    let owned = questions.clone();
    let audited = AuditedCall::standalone(move |trail| owned.owner.own_trail(trail));
    let asking = Asking { questions, command: running.clone(), audited };
    let execution = asking.audited.during(|| match &sandbox.named {
        Some(session) => {
            let call = NamedCall { session, command: command.text(), options, running };
            run::start(sandbox, command, &call)
        }
        None => run::start(sandbox, command, &Unshared),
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
        return asking.finish(execution.wait(cancel, None));
    };
    let events = execution.events(Some(&control.timeline), false);
    let result = execution.wait(cancel.or(Some(&control.stop)), Some(&events));
    events.finish(asking.finish(result));
    events.wait()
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
        drop(execution);
        thread.map_err(Error::io("start a thread")).and_then(|_| events.wait())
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
