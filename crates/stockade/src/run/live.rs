//! Has a running command follow its settings when grants are given or taken back.

use std::os::fd::{AsFd, BorrowedFd};
use std::sync::Arc;
use std::time::{Duration, Instant};

use stockade_fs::lock;
use stockade_policy::{Policy, Settings, Source};

use super::live_files::Running;
use super::prepared::RunContext;
use super::requester::RunGrants;
use crate::Error;
use crate::config::Config;
use crate::gateway::untrusting_clients;
use crate::state::live_runs::{Listener, has_missed};

/// The shortest commands are over before a socket would have been set up.
const LISTEN_AFTER: Duration = Duration::from_millis(4);

pub struct LiveGrants {
    /// Until it has begun to listen.
    due: Option<Instant>,
    listener: Option<Listener>,
    grants: Arc<RunGrants>,
}

impl LiveGrants {
    pub fn new(grants: Arc<RunGrants>) -> Self {
        Self { due: Some(Instant::now() + LISTEN_AFTER), listener: None, grants }
    }

    /// The descriptors to wait on, and the time to call [`Self::serve`] in any case.
    pub fn watch(&self) -> ([Option<BorrowedFd<'_>>; 2], Option<Instant>) {
        let fds = [self.listener.as_ref().map(AsFd::as_fd), Some(self.grants.tasks.poll_fd())];
        (fds, self.due.or_else(|| self.grants.next_lapse()))
    }

    /// Call it when the second descriptor is readable.
    pub fn start_questions(&self) {
        self.grants.tasks.start_waiting();
    }

    /// After an error the command is no longer confined as promised.
    pub fn serve(&mut self, is_ready: bool, mut run: Running<'_>) -> Result<(), Error> {
        let mut is_due = self.grants.next_lapse().is_some_and(|end| end <= Instant::now());
        if self.due.take_if(|due| *due <= Instant::now()).is_some() {
            let RunContext { policy, repository, id, settings_read_at, .. } = &*run.context;
            // With no state folder to listen in, no grant can be stored either.
            self.listener = Listener::bind(&policy.places.state, repository, id).ok();
            match &self.listener {
                Some(_) => is_due |= has_missed(&policy.places.state, *settings_read_at),
                None => self.grants.close(),
            }
        }
        let waiters = self.listener.iter().filter(|_| is_ready).flat_map(Listener::accept);
        let waiters = Vec::from_iter(waiters);
        if !is_due && waiters.is_empty() {
            return Ok(());
        }
        let mut warnings = Vec::new();
        self.grants.take(|once| {
            let known = run.context.policy.network.overridden_limits();
            warnings.extend(follow(&mut run, once)?);
            warnings.extend(&run.context.policy.network.overridden_limits() - &known);
            Ok::<_, Error>(run.context.policy.clone())
        })?;
        waiters.into_iter().for_each(|waiter| waiter.answer(&warnings));
        warnings.retain(|it| !run.context.policy.warnings.contains(it));
        run.context.policy.warnings.extend(warnings);
        Ok(())
    }

    /// Call it once the command has ended, so that nobody waits for it.
    pub fn close(&mut self) {
        (self.due, self.listener) = (None, None);
        self.grants.close();
    }
}

/// Gives warnings of what the command could not take.
fn follow(run: &mut Running<'_>, once: Settings) -> Result<Vec<String>, Error> {
    let warning = |failure: Error| {
        format!(
            "a running command could not take a change of its grants, which holds from the next: {failure}"
        )
    };
    let turn = run.context.approved.turn.clone();
    let turn = lock(&turn);
    // A mistake in a policy file must not keep a grant from being taken back.
    let ((config, mut policy), unread) = match resolve(run.context, once.clone(), None) {
        Ok(resolved) => (resolved, None),
        Err(failure) => match resolve(run.context, once, Some(&run.context.policy.from_files)) {
            Ok(resolved) => (resolved, Some(failure)),
            Err(failure) => return Ok(vec![warning(failure)]),
        },
    };
    run.context.policy.from_files.clone_from(&policy.from_files);
    let unread =
        unread.map(|why| format!("a running command keeps the policy files as they were: {why}"));
    let followed = run.context.gateway.as_mut().map(|it| it.follow(&config, &policy));
    drop(turn);
    let settings = run.context.gateway.as_ref().map(|it| it.settings()).unwrap_or_default();
    let is_first_rule = settings.apply_to_running(&config, &run.context.policy, &mut policy);
    run.context.policy.network = policy.network.clone();
    let mut shortfall = run.follow_files(&config, &policy)?;
    shortfall.extend(followed.and_then(Result::err));
    let untrusting = is_first_rule.then(|| untrusting_clients(&run.context.policy));
    Ok(shortfall.into_iter().map(warning).chain(unread).chain(untrusting).collect())
}

fn resolve(
    RunContext { sandbox, policy, .. }: &RunContext,
    once: Settings,
    kept: Option<&[Settings]>,
) -> Result<(Config, Policy), Error> {
    let mut config = Config::reload(sandbox, Some(policy.places.current.clone()), kept)?;
    config.places = policy.places.unresolved();
    // These are fixed when a sandbox is built.
    let fixed = Settings {
        source: Source::Flag,
        mode: Some(policy.mode),
        isolation: Some(policy.isolation),
        proc: Some(policy.proc),
        direct_network: Some(policy.direct_network),
        ..Settings::default()
    };
    config.layers.extend([once, fixed]);
    config.resolve().map(|policy| (config, policy))
}
