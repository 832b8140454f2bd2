//! The workspace's guard during one run.

use std::io;
use std::os::fd::BorrowedFd;
use std::path::PathBuf;
use std::time::{Duration, Instant};

use stockade_jail::Process;
use stockade_policy::files::Effect;
use stockade_policy::{Denial, Host, Policy};
use stockade_workspace::{Finished, Guard, InSession, Protection};

use super::prepared::Context;
use crate::host::RealHost;
use crate::lock::lock;
use crate::{Error, findings};

/// Most commands are over before a watch would have been set up.
const WATCH_AFTER: Duration = Duration::from_millis(30);

pub struct Guarded {
    guard: Guard,
    started: Instant,
}

impl Guarded {
    /// Call it just before the command starts. From then on, the run must be finished.
    pub fn arm(mut guard: Guard) -> Result<Self, Error> {
        guard.arm().map_err(Error::guarding)?;
        Ok(Self { guard, started: Instant::now() })
    }

    /// The descriptor to wait on or, until there is one, the time to ask again.
    pub fn watch(&mut self) -> Result<(Option<BorrowedFd<'_>>, Option<Instant>), Error> {
        if self.started.elapsed() < WATCH_AFTER {
            return Ok((None, Some(self.started + WATCH_AFTER)));
        }
        Ok((Some(self.guard.watch().map_err(Error::guarding)?), None))
    }

    pub fn on_events(&mut self, jail: &mut dyn Process, policy: &Policy) -> Result<(), Error> {
        let mut reapply = |protection: &Protection| {
            let (path, effect) = (&protection.path, findings::effect_of(protection));
            // A secret may have moved since the policy was resolved.
            let is_needed = match effect {
                Effect::Secret => findings::is_wanted(policy, protection),
                Effect::Write => policy.files.pins.contains_key(path),
                _ => {
                    policy.files.rule_for(path).is_some_and(|(at, _)| at == path)
                        || effect == Effect::Denied
                }
            };
            if !is_needed || !path.parent().is_some_and(|folder| policy.files.shows_host(folder)) {
                return Ok(());
            }
            let kind = RealHost::without_variables().kind(path).ok_or(io::ErrorKind::NotFound)?;
            jail.reapply(path, &effect, kind).map_err(|failure| match failure.is_stale() {
                true => io::ErrorKind::NotFound.into(),
                false => io::Error::other(failure),
            })
        };
        self.guard.on_events(&mut reapply).map_err(Error::guarding)
    }

    /// Takes back what was planted, and merges the private `copies`. If the command `owns_secrets`,
    /// those that it made stay usable in its session.
    pub fn finish(
        self,
        copies: &[(PathBuf, Vec<u8>)],
        context: &Context,
        owns_secrets: bool,
    ) -> Result<Vec<Denial>, Error> {
        let session = context.session.as_ref();
        let is_quiet = session
            .is_some_and(|(premises, seen)| premises.lookout.tally().notable == seen.notable);
        let Finished { mut denials, own_secrets } = self
            .guard
            .finish_in_session(copies, InSession { is_quiet, owns_secrets })
            .map_err(Error::guarding)?;
        if let Some(((premises, _), own)) = session.zip(own_secrets) {
            *lock(&premises.own_secrets) = own;
        }
        for denial in &mut denials {
            denial.grant.take_if(|_| {
                context.policy.files.effect_at(denial.target.as_ref()) == Some(&Effect::Denied)
            });
        }
        Ok(denials)
    }
}
