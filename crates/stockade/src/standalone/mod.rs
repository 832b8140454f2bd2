//! Runs one command outside any [`Session`](crate::Session).

#[cfg(unix)]
mod run_control;
#[cfg_attr(not(unix), path = "unsupported.rs")]
mod supervise;

use crate::{Command, Error, Event, Report, Sandbox};

impl Sandbox {
    /// Runs a command, and returns when it and everything that it started have ended.
    pub fn run(&self, command: &Command) -> Result<Report, Error> {
        supervise::blocking(self, command, None)
    }

    /// The same as [`run`](Self::run), and hands each event to `sink` as it happens. The sink runs
    /// on another thread, so a slow one never holds the command up.
    pub fn run_with_events(
        &self,
        command: &Command,
        sink: impl FnMut(Event) + Send,
    ) -> Result<Report, Error> {
        supervise::with_events(self, command, sink)
    }

    /// The same as [`run`](Self::run), on a thread of its own. Dropping the future ends the command.
    pub fn run_async(
        &self,
        command: &Command,
    ) -> impl Future<Output = Result<Report, Error>> + Send + use<> {
        supervise::on_thread(self.clone(), command.clone())
    }
}
