//! The workspace's guard during one run.

use std::io;
use std::os::fd::BorrowedFd;
use std::path::{Path, PathBuf};
use std::sync::Arc;
use std::time::{Duration, Instant};

use rustix::io::Errno;
use stockade_guard::{Finished, Guard, Mounting};
use stockade_jail::{Confinement, Judge, Mask, Recorder};
use stockade_policy::Host;
use stockade_policy::files::Effect;

use super::prepared::RunContext;
use super::remotes::Remotes;
use crate::Error;
use crate::config::survey;
use crate::host::RealHost;

/// The shortest commands are over before a watch would have been set up.
const WATCH_AFTER: Duration = Duration::from_millis(4);

pub struct ActiveGuard {
    pub guard: Guard,
    started: Instant,
}

impl ActiveGuard {
    /// Call it just before the command starts. Also gives the judge of its writes.
    pub fn arm(
        mut guard: Guard,
        context: &RunContext,
        recorder: Option<Arc<dyn Recorder>>,
    ) -> Result<(Self, Option<Arc<dyn Judge>>), Error> {
        let remotes = Arc::new(Remotes(context.sandbox.clone()));
        let judge = guard.arm(remotes, recorder).map_err(Error::guarding)?;
        Ok((Self { guard, started: Instant::now() }, judge))
    }

    /// The descriptors to wait on and, until the watch has started, the time to ask again.
    pub fn watch(&mut self) -> Result<([Option<BorrowedFd<'_>>; 2], Option<Instant>), Error> {
        let due = Some(self.started + WATCH_AFTER).filter(|due| Instant::now() < *due);
        if due.is_none() {
            self.guard.start_watching().map_err(Error::guarding)?;
        }
        Ok((self.guard.poll_fds(), due))
    }

    pub fn on_changes(
        &mut self,
        jail: &mut dyn Confinement,
        context: &RunContext,
    ) -> Result<(), Error> {
        let RunContext { policy, features, .. } = context;
        let failed = |failure: stockade_jail::Error| match failure.is_stale() {
            true => Errno::NOENT.into(),
            false => io::Error::other(failure),
        };
        let is_shown =
            |path: &Path| path.parent().is_some_and(|folder| policy.files.shows_host(folder));
        let mut reapply = |mounting: Mounting<'_>| {
            let protection = match mounting {
                Mounting::Again(protection) => protection,
                // A `--deny` has no copy.
                Mounting::Mask(path, _)
                    if policy.files.effect_at(path) == Some(&Effect::Denied) && is_shown(path) =>
                {
                    return jail.mask(path, Some(&Mask::Closed)).map_err(failed);
                }
                Mounting::Mask(path, mask) if is_shown(path) => {
                    return jail.mask(path, mask).map_err(failed);
                }
                Mounting::Mask(..) => return Ok(()),
            };
            let (path, effect) = (&protection.path, survey::effect_of(protection));
            // A secret may have moved since the policy was resolved.
            let is_needed = match effect {
                Effect::Secret => survey::is_wanted(policy, *features, protection),
                Effect::Write => policy.files.pins.contains_key(path),
                _ => {
                    policy.files.rule_for(path).is_some_and(|(at, _)| at == path)
                        || effect == Effect::Denied
                }
            };
            if !is_needed || !is_shown(path) {
                return Ok(());
            }
            let kind = RealHost::without_variables().kind(path).ok_or(Errno::NOENT)?;
            jail.reapply(path, &effect, kind).map_err(failed)
        };
        self.guard.on_changes(&mut reapply).map_err(Error::guarding)?;
        self.guard.refresh_copies(jail).map_err(Error::guarding)
    }

    /// Adds the guard's denials, and merges the private `copies`. With no broker, the secrets
    /// of a command that `owns_secrets` stay usable in its session.
    pub fn finish(
        self,
        copies: &[(PathBuf, Vec<u8>)],
        context: &mut RunContext,
        owns_secrets: bool,
    ) -> Result<(), Error> {
        let Finished { mut denials, appeared, new_secrets, warnings, survey } =
            self.guard.finish(copies, owns_secrets).map_err(Error::guarding)?;
        context.spent_survey = Some(survey);
        let warning = |path| {
            format!(
                "{path:?} appeared during the run, and a program on the host will act on it; look at it"
            )
        };
        context.policy.warnings.extend(appeared.iter().map(warning).chain(warnings));
        // It was asked about, or has been allowed since.
        denials.retain(|denial| match denial.grant.as_deref() {
            Some([flag, path]) if flag == "--allow-write" => {
                !context.policy.files.is_granted(path.as_ref(), true)
            }
            _ => true,
        });
        for denial in &mut denials {
            denial.grant.take_if(|_| {
                context.policy.files.effect_at(denial.target.as_ref()) == Some(&Effect::Denied)
            });
        }
        context.denials.extend(denials);
        new_secrets.iter().for_each(|it| survey::protect(&context.host, it, &mut context.policy));
        Ok(())
    }
}
