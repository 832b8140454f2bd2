//! Changes what a running command can do with files.

use std::sync::Arc;

use stockade_guard::Guard;
use stockade_jail::{Confinement, Handlers, PolicySwitch};
use stockade_policy::files::FilesChange;
use stockade_policy::{Mode, Policy};

use super::guard::ActiveGuard;
use super::launch::{RunKind, record};
use super::prepared::RunContext;
use super::remotes::Remotes;
use crate::Error;
use crate::config::{Config, survey};
use crate::history::Recording;

/// How often to survey again when files move meanwhile.
const ATTEMPTS: usize = 3;

/// The parts of a run that its grants bear on.
pub struct Running<'a> {
    pub context: &'a mut RunContext,
    pub jail: &'a mut dyn Confinement,
    pub guard: &'a mut Option<ActiveGuard>,
    pub recording: &'a mut Option<Recording>,
    pub kind: RunKind,
    pub script: &'a str,
}

/// What a change has left undone. The command is still confined as its policy says.
pub type Shortfall = Vec<Error>;

/// Moves the guard and the recording over, while the jail holds the command's calls back.
struct Switch<'a> {
    context: &'a RunContext,
    guard: &'a mut Guard,
    recording: &'a mut Option<Recording>,
    command: (RunKind, &'a str),
    change: &'a FilesChange<'a>,
    policy: &'a Policy,
    /// Until it has been switched to.
    next: Option<Guard>,
}

impl Running<'_> {
    /// After an error the command is no longer confined as promised.
    pub fn follow_files(&mut self, config: &Config, policy: &Policy) -> Result<Shortfall, Error> {
        let is_open = self.context.policy.mode == Mode::FullAccess;
        if is_open || policy.files.asks_the_same(&self.context.policy.files) {
            return Ok(Vec::new());
        }
        let mut attempts = 1..ATTEMPTS;
        loop {
            match self.attempt(config, policy.clone())? {
                Ok(shortfall) => return Ok(shortfall),
                Err((_, true)) if attempts.next().is_some() => config.host.clear_cache(),
                Err((failure, _)) => return Ok(vec![failure]),
            }
        }
    }

    /// The inner error has changed nothing, and says whether another attempt may work.
    fn attempt(
        &mut self,
        config: &Config,
        mut policy: Policy,
    ) -> Result<Result<Shortfall, (Error, bool)>, Error> {
        let (context, Some(active)) = (&mut *self.context, &mut *self.guard) else {
            return Ok(Ok(Vec::new()));
        };
        policy.env = context.policy.env.clone();
        let next = match survey::guard(
            config,
            &mut policy,
            &context.id,
            (active.guard.own_secrets(), None),
        ) {
            Ok(surveyed) => surveyed.map(|(_, guard)| guard),
            Err(failure) => return Ok(Err((failure, false))),
        };
        if let Some(lasting) = &context.policy.files.lasting {
            policy.files.follow_lasting(&config.host, lasting);
        }
        let resolved = std::mem::take(&mut policy.files);
        let change = FilesChange::between(&context.policy.files, &resolved);
        policy.files = change.files();
        let (guard, recording) = (&mut active.guard, &mut *self.recording);
        let command = (self.kind, self.script);
        let mut switch =
            Switch { context, guard, recording, command, change: &change, policy: &policy, next };
        let failures = match self.jail.follow((&context.policy.files, &policy.files), &mut switch) {
            Ok(failures) => failures,
            Err(failure) if switch.next.is_none() => return Err(Error::confining(failure)),
            Err(failure) => {
                let is_stale = failure.is_stale();
                return Ok(Err((Error::confining(failure), is_stale)));
            }
        };
        context.policy.files = policy.files;
        context.host.clear_cache();
        active.on_changes(self.jail, context)?;
        Ok(Ok(failures.into_iter().map(Error::confining).collect()))
    }
}

impl Switch<'_> {
    fn carry_out(&mut self) -> Result<Handlers, Error> {
        let Some(next) = self.next.take() else { return Ok(Handlers::default()) };
        match self.recording {
            Some(recording) if recording.is_empty() => {
                let (kind, script) = self.command;
                *recording = record((self.context, self.policy), Some(&next), kind, script)?;
            }
            Some(recording) => recording.follow(self.policy, &next),
            None => {}
        }
        let recorder = self.recording.as_ref().and_then(Recording::recorder);
        let remotes = Arc::new(Remotes(self.context.sandbox.clone()));
        let judge = self.guard.follow(next, &|it| self.change.keeps(it), remotes, recorder.clone());
        Ok(Handlers { judge: judge.map_err(Error::guarding)?, recorder, ..Handlers::default() })
    }
}

impl PolicySwitch for Switch<'_> {
    fn while_waiting(&mut self) {
        self.guard.run_tasks();
    }

    fn switch(&mut self) -> std::io::Result<Handlers> {
        self.carry_out().map_err(std::io::Error::other)
    }
}
