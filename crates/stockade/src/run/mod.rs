//! One command's path: decide, confine, run, report.

mod capture;
mod execution;
mod fallback;
mod feed;
mod guarded;
pub mod id;
mod launch;
mod overheard;
mod overseen;
mod premises;
mod prepared;
mod remotes;
mod streams;

use std::os::fd::{AsFd, BorrowedFd};

pub use self::fallback::at_best_level;
pub use self::feed::{Feed, Polled};
pub use self::launch::launch;
use self::overseen::Overseen;
pub use self::premises::Premises;
pub use self::prepared::Prepared;
pub use self::streams::resize;
use crate::{Command, Error, Event, Report, Sandbox};

fn start(sandbox: &Sandbox, command: &Command) -> Result<execution::Execution, Error> {
    at_best_level(|| launch(command, || Prepared::new(sandbox, command, None)))
}

/// Runs to the end. The command is cancelled once `cancel` can be read.
pub fn blocking(
    sandbox: &Sandbox,
    command: &Command,
    cancel: Option<BorrowedFd<'_>>,
) -> Result<Report, Error> {
    let mut execution = start(sandbox, command)?;
    match Overseen::of(&execution, cancel.is_none()) {
        Some(overseen) => overseen.wait(&mut execution, cancel),
        None => execution.wait(cancel, None),
    }
}

pub fn with_events(
    sandbox: &Sandbox,
    command: &Command,
    sink: impl FnMut(Event) + Send,
) -> Result<Report, Error> {
    let mut execution = start(sandbox, command)?;
    let overseen = Overseen::of(&execution, true);
    let feed = execution.feed(overseen.as_ref().map(|it| &*it.scribe), false);
    std::thread::scope(|scope| {
        let deliver = || std::iter::from_fn(|| feed.next()).for_each(sink);
        let thread = std::thread::Builder::new().spawn_scoped(scope, deliver);
        if thread.is_err() {
            execution.running.cancel();
        }
        feed.finish(execution.wait(overseen.as_ref().map(Overseen::stop), Some(&feed)));
        // With the command gone, signals are this process's own again.
        drop(execution);
        thread.map_err(Error::io("start a thread")).and_then(|_| feed.wait())
    })
}

pub async fn on_thread(sandbox: Sandbox, command: Command) -> Result<Report, Error> {
    // Dropping this future closes the pipe, which cancels the command.
    let (cancel, _wanted) = std::io::pipe().map_err(Error::io("create a pipe"))?;
    crate::interrupt::on_thread(move |_| blocking(&sandbox, &command, Some(cancel.as_fd()))).await
}
