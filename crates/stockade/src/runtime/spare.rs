//! Keeps a sandbox built ahead for a session's next command.
//!
//! A spare is used only if its lookout has seen no change to anything that it was built from.

use std::sync::Arc;
use std::time::Duration;

use crate::resolve::Request;
use crate::run::{Premises, Prepared};
use crate::{Command, Error, Sandbox};

pub struct Stock {
    pub sandbox: Sandbox,
    pub any_host: bool,
    pub premises: Arc<Premises>,
    spare: Option<Prepared>,
}

/// Gives the threads that deliver a result the cores, before clearing up takes them.
pub fn let_others_go_first() {
    std::thread::sleep(Duration::from_micros(200));
}

impl Stock {
    pub fn new(sandbox: Sandbox, premises: Arc<Premises>) -> Self {
        Self { sandbox, any_host: false, premises, spare: None }
    }

    fn effective(&self, sandbox: &Sandbox, any_host: bool) -> Sandbox {
        let needs_grant = any_host && self.premises.gateway.is_some();
        if needs_grant { sandbox.clone().allow_host("*") } else { sandbox.clone() }
    }

    pub fn configure(&mut self, sandbox: Sandbox, any_host: bool) -> Result<(), Error> {
        self.premises.follow(&Request::gather(&self.effective(&sandbox, any_host))?.resolve()?)?;
        (self.sandbox, self.any_host, self.spare) = (sandbox, any_host, None);
        Ok(())
    }

    fn build(&self, command: &Command) -> Result<Prepared, Error> {
        Prepared::new(&self.effective(&self.sandbox, self.any_host), command, Some(&self.premises))
    }

    /// A sandbox for `command`.
    pub fn take(&mut self, command: &Command) -> Result<Prepared, Error> {
        let is_usual = command.mode.is_none() && command.tty.is_none();
        // A spare that doesn't fit goes first, to free its cache layer.
        let spare = self.spare.take().filter(|spare| is_usual && spare.is_current());
        // Its cwd may be one that the lookout doesn't watch.
        spare.inspect(|spare| spare.context.host.forget()).map_or_else(|| self.build(command), Ok)
    }

    /// The spare, rebuilt if anything has changed.
    pub fn current(&mut self) -> Result<&mut Prepared, Error> {
        let spare = self.take(&Command::shell(""))?;
        Ok(self.spare.insert(spare))
    }

    /// Does ahead of time all that the next command would wait for.
    pub fn replenish(&mut self) -> Result<(), Error> {
        // What the first build was the first to look at is watched only from then on.
        self.current()?;
        // Nothing is watched there, so a spare is never current.
        if cfg!(target_os = "macos") {
            self.spare = None;
            return Ok(());
        }
        self.current()?.jail.get_ready().or_else(|failure| {
            self.spare = None;
            if failure.is_stale() { Ok(()) } else { Err(Error::confining(failure)) }
        })
    }
}
