//! Starts the command, and waits for it on the caller's behalf.

use std::sync::Arc;

use stockade_jail::Cancel;

use super::run_control::RunControl;
use crate::run::{self, Execution, Shared, Unshared};
use crate::threads::interrupt;
use crate::{Command, Error, Event, Report, Sandbox};

fn start(sandbox: &Sandbox, command: &Command) -> Result<Execution, Error> {
    let shared = sandbox.named.as_ref().map_or(&Unshared as &dyn Shared, |named| named);
    run::start(sandbox, command, shared)
}

/// Runs to the end, or until `cancel` is raised.
pub fn blocking(
    sandbox: &Sandbox,
    command: &Command,
    cancel: Option<&Cancel>,
) -> Result<Report, Error> {
    let mut execution = start(sandbox, command)?;
    let Some(control) = RunControl::of(&execution, cancel.is_none()) else {
        return execution.wait(cancel, None);
    };
    let events = execution.events(Some(&control.timeline), false);
    events.finish(execution.wait(cancel.or(Some(&control.stop)), Some(&events)));
    events.wait()
}

pub fn with_events(
    sandbox: &Sandbox,
    command: &Command,
    sink: impl FnMut(Event) + Send,
) -> Result<Report, Error> {
    let mut execution = start(sandbox, command)?;
    let control = RunControl::of(&execution, true);
    let events = execution.events(control.as_ref().map(|it| &*it.timeline), false);
    std::thread::scope(|scope| {
        let deliver = || std::iter::from_fn(|| events.next()).for_each(sink);
        let thread = std::thread::Builder::new().spawn_scoped(scope, deliver);
        if thread.is_err() {
            execution.monitor.cancel();
        }
        events.finish(execution.wait(control.as_ref().map(|it| &*it.stop), Some(&events)));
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
