//! A command from its start to its report.

use std::os::fd::BorrowedFd;
use std::os::unix::process::ExitStatusExt;
use std::path::Path;

use stockade_jail::{Ending, Event, Outcome, Running};
use stockade_policy::files::{Effect, SCRAPS};

use super::prepared::Context;
use super::streams::Streams;
use crate::{Error, Limit, Report, Status, Usage};

pub struct Execution {
    pub running: Running,
    pub streams: Streams,
    pub context: Context,
}

impl Execution {
    pub fn wait(mut self, mut cancel: Option<BorrowedFd<'_>>) -> Result<Report, Error> {
        let outcome = loop {
            let [stdout, stderr] = self.streams.fds();
            match self.running.next([stdout, stderr, cancel], None).map_err(Error::confining)? {
                Event::Ended(outcome) => break outcome,
                Event::Ready([stdout, stderr, is_cancelled]) => {
                    for (stream, _) in
                        [stdout, stderr].into_iter().enumerate().filter(|(_, ready)| *ready)
                    {
                        self.streams.read(stream);
                    }
                    if is_cancelled {
                        cancel = None;
                        self.running.cancel();
                    }
                }
            }
        };
        Ok(self.report(outcome))
    }

    fn discarded(&self) -> Vec<String> {
        let files = &self.context.policy.files;
        // A folder that has a rule of its own is listed, or left out, by that rule.
        let is_ignored = |path: &Path| {
            SCRAPS.iter().any(|scrap| path.ends_with(scrap))
                || files.rule_for(path).is_some_and(|(at, _)| at == path)
        };
        let homes = files.rules().filter(|(_, rule)| rule.effect == Effect::Discarded);
        let left = homes.flat_map(|(home, _)| self.running.jail.left_in(home, &is_ignored));
        left.map(|path| path.to_string_lossy().into()).collect()
    }

    fn report(self, outcome: Outcome) -> Report {
        let signal = outcome.status.signal();
        let own_code = outcome.status.code().unwrap_or(128 + signal.unwrap_or(0));
        let (status, exit_code, limit) = match outcome.ending {
            None if signal.is_some() => (Status::Signalled, own_code, None),
            None => (Status::Exited, own_code, None),
            Some(Ending::TimedOut) => (Status::TimedOut, 124, None),
            Some(Ending::Cancelled) => (Status::Cancelled, own_code, None),
            Some(Ending::Memory) => (Status::LimitExceeded, 137, Some(Limit::Memory)),
            Some(Ending::Processes) => (Status::LimitExceeded, 137, Some(Limit::Processes)),
        };
        let discarded = self.discarded();
        let [stdout, stderr] = self.streams.finish();
        let Context { id, policy, isolation } = self.context;
        Report {
            id,
            status,
            exit_code,
            signal,
            limit,
            duration_ms: outcome.duration.as_millis() as u64,
            stdout,
            stderr,
            usage: Usage {
                cpu_ms: outcome.usage.cpu.as_millis() as u64,
                peak_memory_bytes: outcome.usage.memory,
            },
            changes: None,
            packages: Vec::new(),
            denials: Vec::new(),
            discarded,
            isolation,
            warnings: policy.warnings,
        }
    }
}
