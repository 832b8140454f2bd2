//! Changes the mounts and the broker's rules of a command that is running.

use std::os::fd::{AsFd, AsRawFd};
use std::sync::atomic::AtomicI32;

use rustix::io::Errno;
use stockade_policy::files::{Effect, Files};

use super::FullJail;
use crate::error::Doing;
use crate::linux::child::namespaces::{self, HostArguments};
use crate::linux::mounts::facts::HostFacts;
use crate::linux::mounts::plan::{HOST, Step};
use crate::{Error, PolicySwitch};

impl FullJail {
    pub(super) fn update(
        &mut self,
        (old, new): (&Files, &Files),
        switch: &mut dyn PolicySwitch,
    ) -> Result<Vec<Error>, Error> {
        self.follow_in_home(old, new)?;
        let Some(plan) = &mut self.plan else { return Ok(Vec::new()) };
        let is_new_write = |(path, rule): (_, &stockade_policy::files::Rule)| {
            rule.effect == Effect::Write && old.effect_at(path) != Some(&Effect::Write)
        };
        if !plan.brokering.writes && new.rules().any(is_new_write) {
            return Err(Error::new("grant writing while the command runs", Errno::NOTSUP));
        }
        let update = plan.update(old, new, &HostFacts::gather(new, self.layer.as_ref()))?;
        let unmade = plan.unmade.clone();
        if !update.preparing.is_empty() {
            let prepared = self.attach_host().and_then(|()| self.apply(&update.preparing));
            self.apply(&[Step::Repeat(Box::new(Step::Detach { path: HOST.into() }))])?;
            prepared.or_else(|failure| self.apply(&update.discarding).and(Err(failure)))?;
        }

        let service = self.serving.as_ref().map(|serving| serving.service.clone());
        let mut paused = service.as_ref().map(|it| it.broker.pause(|| switch.while_waiting()));
        let handlers = switch.switch().doing("follow the new grants")?;
        if let Some(paused) = &mut paused {
            paused.broker.level.follow(unmade, new);
            paused.broker = paused.broker.following(new.clone(), handlers).into();
        }
        if let Some(plan) = &mut self.plan {
            plan.commit(&update);
        }
        let mut failures = Vec::new();
        for replacement in &update.replacements {
            match self.apply(&replacement.steps) {
                Err(failure) if replacement.revokes => {
                    // No call may go on.
                    crate::Confinement::kill(self);
                    return Err(failure);
                }
                applied => failures.extend(applied.err()),
            }
        }
        Ok(failures)
    }

    /// Init has long let go of the host's mounts. A child of this process lends it a copy.
    fn attach_host(&mut self) -> Result<(), Error> {
        const ATTACH: &str = "reach the host's files from the sandbox";
        self.apply(&[Step::IfAbsent(Box::new(Step::Folder { path: HOST.into(), mode: 0o700 }))])?;
        let scratch = self.scratch.as_ref().ok_or(Errno::INVAL).doing(ATTACH)?.as_fd().as_raw_fd();
        let errno = AtomicI32::new(libc::ECANCELED);
        let outer = &self.overlay.as_ref().map_or(Vec::new(), |it| it.namespaces());
        let arguments = HostArguments { outer, init: self.pidfd.as_raw_fd(), scratch, errno };
        // SAFETY: it starts no child of its own.
        unsafe { namespaces::run(0, namespaces::attach_host, &arguments) }.doing(ATTACH)?;
        match arguments.errno.into_inner() {
            0 => Ok(()),
            errno => Err(Error::new(ATTACH, Errno::from_raw_os_error(errno))),
        }
    }
}
