//! One command's path: decide, confine, run, report.

mod capture;
mod execution;
mod guarded;
mod id;
mod overheard;
mod prepared;
mod streams;

use std::os::fd::{AsFd, BorrowedFd};

use self::prepared::Prepared;
use crate::{Command, Error, Report, Sandbox};

/// How often to resolve again when files move while the sandbox is being built.
const ATTEMPTS: usize = 5;

/// Runs to the end. The command is cancelled once `cancel` can be read.
pub fn blocking(
    sandbox: &Sandbox,
    command: &Command,
    cancel: Option<BorrowedFd<'_>>,
) -> Result<Report, Error> {
    let mut attempts = 1..ATTEMPTS;
    loop {
        match Prepared::new(sandbox, command)?.start(command)? {
            Ok(execution) => return execution.wait(cancel),
            Err(failure) if failure.is_stale() && attempts.next().is_some() => {}
            Err(failure) => return Err(Error::confining(failure)),
        }
    }
}

pub async fn on_thread(sandbox: Sandbox, command: Command) -> Result<Report, Error> {
    // Dropping this future closes the pipe, which cancels the command.
    let (cancel, _wanted) = std::io::pipe().map_err(Error::io("create a pipe"))?;
    let (sender, receiver) = futures_channel::oneshot::channel();
    let work = move || sender.send(blocking(&sandbox, &command, Some(cancel.as_fd()))).is_ok();
    std::thread::Builder::new()
        .name("stockade".into())
        .spawn(work)
        .map_err(Error::io("start a thread"))?;
    receiver
        .await
        .unwrap_or_else(|_| Err(Error::confining("the thread that ran the command has panicked")))
}
