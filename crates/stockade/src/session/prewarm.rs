//! Keeps a sandbox built ahead for a session's next command.

use std::sync::Arc;

use stockade_fs::watch::Watcher;

use super::resources::SessionResources;
use crate::config::Config;
use crate::grant::{ApprovedGrants, Given};
use crate::run::{Prepared, Spare};
use crate::{Command, Error, Sandbox};

pub struct Prewarm {
    pub sandbox: Sandbox,
    /// The same as in `sandbox`.
    pub approved: ApprovedGrants,
    pub resources: Arc<SessionResources>,
    spare: Option<Spare>,
    /// The approved grants that the last sandbox was built with.
    built_with: Given,
    /// Whether it was for a shell's call, as the next is then likely to be.
    is_for_shell: bool,
}

impl Prewarm {
    pub fn new(sandbox: Sandbox, resources: Arc<SessionResources>) -> Self {
        let approved = ApprovedGrants::default();
        let sandbox = Sandbox { approved: Some(approved.clone()), ..sandbox };
        Self {
            sandbox,
            approved,
            resources,
            spare: None,
            built_with: Given::default(),
            is_for_shell: false,
        }
    }

    /// Changes the grants for later commands, and the network at once. An error changes nothing.
    pub fn configure(&mut self, change: impl FnOnce(&mut Given)) -> Result<Config, Error> {
        self.approved.change(change, || {
            let config = Config::load(&self.sandbox)?;
            self.resources.follow(&config.resolve()?).map(|()| config)
        })
    }

    /// A sandbox for `command`.
    pub fn take(&mut self, command: &Command) -> Result<Spare, Error> {
        let given = self.approved.get();
        let is_usual = command.mode.is_none() && command.tty.is_none() && given == self.built_with;
        let is_usual = is_usual && !command.has_new_home;
        let is_usual = is_usual && command.shell.is_some() == self.is_for_shell;
        let watcher = &self.resources.watcher;
        // A spare that doesn't fit is dropped before the next is built, to free its cache layer.
        if let Some(mut spare) = self.spare.take()
            && is_usual
            && spare.is_current(watcher)
        {
            return Ok(spare);
        }
        self.built_with = given;
        if command.mode.is_none() {
            self.is_for_shell = command.shell.is_some();
        }
        Spare::new(&self.sandbox, command, &*self.resources)
    }

    pub fn discard(&mut self) {
        self.spare = None;
    }

    /// The spare, rebuilt if anything has changed.
    pub fn current(&mut self) -> Result<&mut Prepared, Error> {
        let spare = self
            .take(&Command { shell: self.is_for_shell.then(String::new), ..Command::shell("") })?;
        Ok(&mut self.spare.insert(spare).prepared)
    }

    /// Does ahead of time all that the next command would wait for.
    pub fn replenish(&mut self) -> Result<(), Error> {
        // What the first build was the first to look at is watched only from then on.
        self.current()?;
        if !Watcher::IS_SUPPORTED {
            self.spare = None;
            return Ok(());
        }
        self.current()?;
        if let Some(mut spare) = self.spare.take()
            && spare.get_ready()?
        {
            self.spare = Some(spare);
        }
        Ok(())
    }
}
