//! Keeps a sandbox built ahead for a session's next command.
//!
//! A spare is used only if the watcher has seen no change to anything that it was built from.

use std::sync::Arc;

use stockade_fs::watch::{Generation, Watcher};

use super::resources::SessionResources;
use crate::config::Config;
use crate::run::Prepared;
use crate::{Command, Error, Sandbox};

pub struct Prewarm {
    pub sandbox: Sandbox,
    pub any_host: bool,
    pub resources: Arc<SessionResources>,
    /// With what the watcher had seen before anything was looked at.
    spare: Option<(Prepared, Generation)>,
}

impl Prewarm {
    pub fn new(sandbox: Sandbox, resources: Arc<SessionResources>) -> Self {
        Self { sandbox, any_host: false, resources, spare: None }
    }

    fn effective(&self, sandbox: &Sandbox, any_host: bool) -> Sandbox {
        let needs_grant = any_host && self.resources.proxy.is_some();
        if needs_grant { sandbox.clone().allow_host("*") } else { sandbox.clone() }
    }

    /// Changes the options for later commands, and the network at once. An error changes nothing.
    pub fn configure(&mut self, sandbox: Sandbox, any_host: bool) -> Result<(), Error> {
        self.resources.follow(&Config::load(&self.effective(&sandbox, any_host))?.resolve()?)?;
        (self.sandbox, self.any_host, self.spare) = (sandbox, any_host, None);
        Ok(())
    }

    /// A sandbox for `command`, and when it was built.
    pub fn take(&mut self, command: &Command) -> Result<(Prepared, Generation), Error> {
        let is_usual = command.mode.is_none() && command.tty.is_none();
        let watcher = &self.resources.watcher;
        // A spare that doesn't fit is dropped before the next is built, to free its cache layer.
        let fitting =
            self.spare.take().filter(|(_, built)| is_usual && *built == watcher.generation());
        if let Some((spare, built)) = fitting {
            // Its cwd may be one that is not watched.
            spare.context.host.clear_cache();
            return Ok((spare, built));
        }
        let (sandbox, now) = (self.effective(&self.sandbox, self.any_host), watcher.generation());
        Ok((Prepared::new(&sandbox, command, &*self.resources)?, now))
    }

    /// The spare, rebuilt if anything has changed.
    pub fn current(&mut self) -> Result<&mut Prepared, Error> {
        let spare = self.take(&Command::shell(""))?;
        Ok(&mut self.spare.insert(spare).0)
    }

    /// Does ahead of time all that the next command would wait for.
    pub fn replenish(&mut self) -> Result<(), Error> {
        // What the first build was the first to look at is watched only from then on.
        self.current()?;
        if !Watcher::IS_SUPPORTED {
            self.spare = None;
            return Ok(());
        }
        self.current()?.jail.get_ready().or_else(|failure| {
            self.spare = None;
            if failure.is_stale() { Ok(()) } else { Err(Error::confining(failure)) }
        })
    }
}
