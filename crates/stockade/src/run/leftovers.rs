//! What becomes of the processes that outlast a command's first.

use std::time::{Duration, Instant};

use stockade_jail::Outcome;

use super::events::EventStream;
use super::execution::{Ended, Execution};
use super::launch::RunKind;
use crate::state::id;
use crate::{Denial, Report};

/// A process substitution or a short job ends within this, and so is part of its call.
const GRACE: Duration = Duration::from_millis(30);

const NO_ROOM: &str = "too many commands are running in this session to keep what this one started";

/// The first process's end, while others are left.
#[derive(Default)]
pub struct Leftovers {
    /// With the time at which the others become a job.
    waiting: Option<(Outcome, Instant)>,
    /// Set once they are a job, to the guard's denials that the call has reported.
    pub earlier_denials: Option<Vec<Denial>>,
}

impl Leftovers {
    pub fn is_new(&self, denial: &Denial) -> bool {
        self.earlier_denials.as_ref().is_none_or(|earlier| !earlier.contains(denial))
    }

    pub fn due(&self) -> Option<Instant> {
        self.waiting.map(|(_, due)| due)
    }

    pub fn take_due(&mut self) -> Option<Outcome> {
        self.waiting.take_if(|(_, due)| *due <= Instant::now()).map(|(outcome, _)| outcome)
    }
}

impl Execution {
    /// Only a shell's go on. Those of a background call stay in its job.
    pub(super) fn on_exit(&mut self, outcome: Outcome) {
        match &self.shell {
            Some(_) if self.kind == RunKind::Job => return,
            // Whoever has ended the call means its running program too.
            Some(_) if self.monitor.was_interrupted(&outcome) => {}
            Some(shell) if shell.call.has_room => {
                self.leftovers.waiting = Some((outcome, Instant::now() + GRACE));
                return;
            }
            Some(_) => self.context.policy.warnings.push(NO_ROOM.into()),
            None => {}
        }
        self.monitor.killed = self.monitor.leftovers(&self.command_line);
        self.monitor.kill_leftovers();
    }

    /// Reports the call, and goes on as a job with the id that the report gives.
    pub(super) fn hand_over(
        &mut self,
        outcome: Outcome,
        observed: Vec<Denial>,
        events: Option<&EventStream>,
    ) -> Report {
        let (job, running) = (id::new(), self.monitor.leftovers(&self.command_line));
        self.monitor.detach();
        self.save_shell();
        let judged = Vec::from_iter(self.guard.iter().flat_map(|it| it.guard.denials()));
        self.context.denials.extend(judged.iter().cloned());
        let traffic = self.context.gateway.as_mut().map(|it| it.hand_over()).unwrap_or_default();
        let output = self.streams.hand_over(events);
        let ended =
            Ended { outcome, traffic, output, observed, discarded: Vec::new(), prefix: None };
        let mut report = self.report(ended);
        (self.script, self.kind) = (running.join(" & "), RunKind::Job);
        (report.job, report.left_running) = (Some(job.clone()), running);
        if let Some(recording) = &mut self.recording {
            let workspace = &self.context.policy.places.workspace;
            recording.hand_over((&job, &self.script), &mut report, workspace);
        }
        (self.context.id, self.leftovers.earlier_denials) = (job, Some(judged));
        report
    }
}
