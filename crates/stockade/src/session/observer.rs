//! The one way by which a session tells of its commands and its requests.

use std::sync::Arc;

use super::Session;
use super::approval::{Notifier, Outcome};
use crate::threads::interrupt;
use crate::timeline::{Activity, ActivityKind};
use crate::{Answer, ApprovalDecision, ApprovalRequest, Event, ReviewedCall};

pub type Observer = Arc<dyn Fn(Notice<'_>) + Send + Sync>;
pub type Approver = Arc<dyn Fn(&ApprovalRequest) -> Option<Answer> + Send + Sync>;

/// What an [observed](Session::observed) call is doing.
#[derive(Clone, Copy, Debug)]
#[non_exhaustive]
pub enum Notice<'a> {
    /// It waits for an answer to this request.
    Asked(&'a ApprovalRequest),
    /// It no longer does. There is no decision if nobody gave one.
    Resolved(&'a ApprovalRequest, Option<ApprovalDecision>),
    /// Its command did something.
    Event {
        /// The session's id.
        session: &'a str,
        /// What it did.
        event: &'a Event,
        /// True of a foreground command, whose result follows its last event.
        is_awaited: bool,
    },
}

impl Session {
    /// The same session. Calls made through this handle and its clones tell `observer` what they are
    /// doing, in place of any other, and on the calling thread unless they are background jobs.
    #[doc(hidden)]
    pub fn observed(&self, observer: impl Fn(Notice<'_>) + Send + Sync + 'static) -> Self {
        Self { inner: self.inner.clone(), observer: Some(Arc::new(observer)) }
    }
}

impl Notifier for Session {
    fn asked(&self, request: &ApprovalRequest) {
        if let Some(observer) = &self.observer {
            observer(Notice::Asked(request));
        }
        let Some(approver) = self.inner.approver.clone() else { return };
        let (request, session) = (request.clone(), Arc::downgrade(&self.inner));
        // Without a thread nobody answers here, and the request runs out of time.
        let _ = interrupt::spawn(move || {
            if let Some(answer) = approver(&request)
                && let Some(session) = session.upgrade()
                && session.respond(&request.id, &answer).is_err()
            {
                // It was too late, or named a call that isn't in the batch.
                let _ = session.respond(&request.id, &ApprovalDecision::Deny.into());
            }
        });
    }

    fn resolved(&self, request: &ApprovalRequest, outcome: &Outcome) {
        if let Some(activity) = unapproved(request, outcome) {
            self.inner.state.note(activity);
        }
        let decision = outcome.answer().map(|answer| answer.decision);
        if let Some(observer) = &self.observer {
            observer(Notice::Resolved(request, decision));
        }
    }
}

/// The calls that won't run, if any.
fn unapproved(request: &ApprovalRequest, outcome: &Outcome) -> Option<Activity> {
    let is_refused =
        |call: &&ReviewedCall| outcome.answer().is_none_or(|it| !it.approves(&call.id));
    let calls = Vec::from_iter(request.calls.iter().filter(is_refused).map(ReviewedCall::summary));
    let why = match outcome {
        Outcome::Answered(answer, _) => match answer.decision {
            ApprovalDecision::Abort => "It was denied, and the session's work was aborted.",
            ApprovalDecision::Deny => "It was denied.",
            _ => "It was left out when the rest of its batch was approved.",
        },
        Outcome::Aborted => "It was still waiting when the session's work was aborted.",
        Outcome::TimedOut => "Nobody answered in time.",
        Outcome::Withdrawn => "Its caller withdrew it.",
        Outcome::Closed => "The session closed before anybody answered.",
    };
    (!calls.is_empty()).then(|| Activity {
        error: Some(why.into()),
        ..Activity::new(ActivityKind::Unapproved, &request.id, &calls.join("\n"))
    })
}
