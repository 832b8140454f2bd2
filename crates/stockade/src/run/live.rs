//! Has a running command follow its settings when grants are given or taken back.

use std::os::fd::{AsFd, BorrowedFd};
use std::time::{Duration, Instant};

use stockade_fs::lock;
use stockade_jail::Confinement;
use stockade_policy::{Settings, Source};

use super::guard::ActiveGuard;
use super::prepared::RunContext;
use crate::Error;
use crate::config::Config;
use crate::state::live_runs::Listener;

/// The shortest commands are over before a socket would have been set up.
const LISTEN_AFTER: Duration = Duration::from_millis(4);

pub struct LiveGrants {
    /// Until it has begun to listen.
    due: Option<Instant>,
    listener: Option<Listener>,
}

/// What has to follow.
pub struct Running<'a> {
    pub context: &'a mut RunContext,
    pub jail: &'a mut dyn Confinement,
    pub guard: &'a mut Option<ActiveGuard>,
}

impl LiveGrants {
    pub fn new() -> Self {
        Self { due: Some(Instant::now() + LISTEN_AFTER), listener: None }
    }

    /// The descriptor to wait on and, until there is one, the time to call [`Self::serve`].
    pub fn watch(&self) -> (Option<BorrowedFd<'_>>, Option<Instant>) {
        (self.listener.as_ref().map(AsFd::as_fd), self.due)
    }

    /// After an error the command is no longer confined as promised.
    pub fn serve(&mut self, is_ready: bool, mut run: Running<'_>) -> Result<(), Error> {
        let mut has_missed = false;
        if self.due.take_if(|due| *due <= Instant::now()).is_some() {
            let RunContext { policy, repository, id, settings_read_at, .. } = &*run.context;
            // With no state folder to listen in, no grant can be stored either.
            self.listener = Listener::bind(&policy.places.state, repository, id).ok();
            has_missed = self.listener.as_ref().is_some_and(|it| it.has_missed(*settings_read_at));
        }
        let waiters = self.listener.iter().filter(|_| is_ready).flat_map(Listener::accept);
        let waiters = Vec::from_iter(waiters);
        if has_missed || !waiters.is_empty() {
            let turn = run.context.approved.turn.clone();
            let _turn = lock(&turn);
            let failure = run
                .follow()
                .err()
                .map(|error| format!("a running command keeps its grants: {error}"));
            waiters.into_iter().for_each(|waiter| waiter.answer(failure.as_slice()));
            run.context.policy.warnings.extend(failure);
        }
        Ok(())
    }

    /// Call it once the command has ended, so that nobody waits for it.
    pub fn close(&mut self) {
        (self.due, self.listener) = (None, None);
    }
}

impl Running<'_> {
    fn follow(&mut self) -> Result<(), Error> {
        let RunContext { sandbox, policy, gateway, .. } = &mut *self.context;
        let mut config = Config::load_from(sandbox, Some(policy.places.workspace.clone()))?;
        config.places = policy.places.clone();
        // These are fixed when a sandbox is built.
        config.layers.push(Settings {
            source: Source::Flag,
            mode: Some(policy.mode),
            isolation: Some(policy.isolation),
            proc: Some(policy.proc),
            direct_network: Some(policy.direct_network),
            ..Settings::default()
        });
        let now = config.resolve()?;
        if let Some(gateway) = gateway {
            gateway.follow(&config, &now)?;
        }
        policy.network = now.network;
        Ok(())
    }
}
