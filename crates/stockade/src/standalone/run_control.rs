//! Lets the console see and stop a recorded run that is in no session.

use std::sync::Arc;

use stockade_jail::Cancel;

use crate::Error;
use crate::run::{self, Execution};
use crate::session::questions::{Questions, RunOwner};
use crate::session::store::{ControlCommand, Mailbox, Recipient};
use crate::timeline::Writer;

pub struct RunControl {
    pub timeline: Arc<Writer>,
    /// Is raised once the run is to be stopped.
    pub stop: Arc<Cancel>,
    _mailbox: Arc<Mailbox>,
}

struct Stopper {
    run: String,
    /// `None` if the caller has its own way to cancel the run.
    stop: Option<Arc<Cancel>>,
}

impl RunControl {
    /// `None` unless a record was asked for, or it is listed. A run that can't be shown still runs.
    pub fn of(
        execution: &Execution,
        questions: &Arc<Questions<RunOwner>>,
        is_stoppable: bool,
    ) -> Option<Self> {
        let is_long = questions.owner.is_long();
        let context = Some(&execution.context).filter(|context| context.needs_record || is_long)?;
        if is_long {
            drop(questions.owner.list(questions.place()?));
        }
        let (places, stop) = (&context.policy.places, run::new_cancel().ok()?);
        let stopper = Stopper { run: context.id.clone(), stop: is_stoppable.then(|| stop.clone()) };
        let owner = places.origin().to_string_lossy();
        Some(Self {
            timeline: Writer::of_run(&places.state, &owner, questions.clone()).ok()?,
            _mailbox: Mailbox::open(Some(&places.state), &owner, Arc::new(stopper)).ok()?,
            stop,
        })
    }
}

impl Drop for RunControl {
    fn drop(&mut self) {
        self.timeline.close();
    }
}

impl Recipient for Stopper {
    fn handle(&self, command: &ControlCommand) -> Option<Result<(), Error>> {
        let refusal = || Error::invalid("only the program that started this run can stop it");
        matches!(command, ControlCommand::Stop(run) if *run == self.run)
            .then(|| self.stop.as_deref().map(Cancel::raise).ok_or_else(refusal))
    }
}
