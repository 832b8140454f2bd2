//! A session's sandbox and its listeners, as its approvals see them.

use std::sync::atomic::{AtomicUsize, Ordering};
use std::sync::{Arc, OnceLock, Weak};

use crate::approval::{Desk, Owner};
use crate::front_end::Activity;
use crate::runtime::Runtime;
use crate::timeline::Directive;
use crate::{
    Answer, ApprovalDecision, ApprovalPolicy, ApprovalRequest, Error, Event, Grant, interrupt,
};

pub type Approver = dyn Fn(&ApprovalRequest) -> Option<Answer> + Send + Sync;

/// Hears what happens in a session.
pub trait Observer: Send + Sync {
    /// `is_awaited` is true of a foreground command, whose result follows its last event.
    fn event(&self, session: &str, event: &Event, is_awaited: bool);
    fn asked(&self, _: &ApprovalRequest) {}
    fn settled(&self, _: &ApprovalRequest, _: Option<ApprovalDecision>) {}
}

impl<F: Fn(&Event) + Send + Sync> Observer for F {
    fn event(&self, _: &str, event: &Event, _: bool) {
        self(event);
    }
}

pub struct Engine {
    pub session: String,
    pub runtime: Runtime,
    pub observer: Option<Arc<dyn Observer>>,
    pub approver: Option<Arc<Approver>>,
    /// Where the approver's answers go.
    pub desk: OnceLock<Weak<Desk>>,
    pub running: Arc<AtomicUsize>,
}

impl Engine {
    /// Does what an overseer asks. Another process that holds the session may have the run.
    pub fn obey(&self, order: &Directive) -> Option<Result<(), Error>> {
        match order {
            Directive::Stop(run) => self.runtime.cancel(run).ok().map(Ok),
            Directive::Grant(words) => Some(Grant::new(words).and_then(|grant| {
                grant.check(self.runtime.workspace())?;
                grant.apply(&self.runtime)
            })),
        }
    }
}

impl Owner for Engine {
    fn apply(&self, policy: ApprovalPolicy) -> Result<(), Error> {
        // Nothing may go on under a network that could not be closed.
        self.runtime.set_any_host(policy == ApprovalPolicy::Network).inspect_err(|_| self.abort())
    }

    fn abort(&self) {
        self.runtime.cancel_all();
    }

    fn is_busy(&self) -> bool {
        self.running.load(Ordering::Relaxed) > 0
    }

    fn ask(&self, request: &ApprovalRequest) {
        self.observer.iter().for_each(|observer| observer.asked(request));
        if let (Some(approver), Some(desk)) = (self.approver.clone(), self.desk.get().cloned()) {
            let request = request.clone();
            // Without a thread nobody answers here, and the request runs out of time.
            let _ = interrupt::spawn(move || {
                if let Some(answer) = approver(&request)
                    && let Some(desk) = desk.upgrade()
                    && desk.respond(&request.id, &answer).is_err()
                {
                    // It was too late, or named a call that isn't in the batch.
                    let _ = desk.respond(&request.id, &ApprovalDecision::Deny.into());
                }
            });
        }
    }

    fn settled(&self, request: &ApprovalRequest, decision: Option<ApprovalDecision>) {
        if !decision.is_some_and(ApprovalDecision::approves) {
            self.runtime.note(Activity::of_unapproved(request, decision));
        }
        self.observer.iter().for_each(|observer| observer.settled(request, decision));
    }
}
