//! Answers a wrapped agent's hooks with what has been refused.

use std::sync::mpsc::Receiver;

use super::events::EventStream;
use super::execution::Execution;
use super::prepared::RunContext;
use crate::denials::{self, Run, Sources, Success, record};
use crate::{Denial, Operation};

impl Execution {
    /// `observed` has what the broker has refused so far.
    pub(super) fn answer_hooks(
        &mut self,
        events: Option<&EventStream>,
        observed: &mut Vec<Denial>,
    ) {
        let Some(mut agent) = self.agent.take() else { return };
        agent.answer_hooks(|call| {
            observed.extend(self.observed.iter().flat_map(Receiver::try_iter));
            let age = self.monitor.age();
            let RunContext { host, policy, gateway, .. } = &self.context;
            host.clear_cache();
            let sources = Sources {
                certain: self.guard.iter().flat_map(|guarded| guarded.guard.denials()).collect(),
                connections: gateway.iter().flat_map(|gateway| gateway.denials()).collect(),
                observed: observed.clone(),
                is_traced: false,
                stdout: "",
                stderr: &call.output,
                has_unread_output: false,
                prefix: None,
                withheld: &policy.env.withheld(host),
            };
            // Even a failure is no reason to list all that the agent itself has tried.
            let success = if call.has_succeeded {
                Success::of((crate::Status::Exited, 0), &call.script)
            } else {
                Success::Unknown
            };
            let cwd = call.cwd.as_ref().unwrap_or(&self.cwd);
            let run = Run { script: &call.script, cwd, ..self.run(age, success) };
            let found = denials::collect(host, policy, &run, sources);
            if let Some(audited) = self.audited.as_ref().filter(|_| !call.script.is_empty()) {
                audited.note_agent_call(&call.script, &found);
            }
            for denial in &found {
                if let Some(events) = events {
                    events.denial(denial);
                }
                // The gateway keeps its own for the report.
                if denial.operation != Operation::Connect {
                    record(&mut self.context.denials, denial.clone());
                }
            }
            found
        });
        self.agent = Some(agent);
    }
}
