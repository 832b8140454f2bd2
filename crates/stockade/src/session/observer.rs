//! The one way by which a session tells of its commands and its requests.

use std::sync::Arc;

use serde_json::Value;

use super::Session;
use super::approval::Notifier;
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

    fn resolved(&self, request: &ApprovalRequest, decision: Option<ApprovalDecision>) {
        if !decision.is_some_and(ApprovalDecision::approves) {
            self.inner.state.note(unapproved(request, decision));
        }
        if let Some(observer) = &self.observer {
            observer(Notice::Resolved(request, decision));
        }
    }
}

/// Names the calls, and leaves out their input and their content.
fn unapproved(request: &ApprovalRequest, decision: Option<ApprovalDecision>) -> Activity {
    let line = |call: &ReviewedCall| {
        let subject = ["script", "argv", "args", "path", "grant", "command"];
        let words = match subject.iter().find_map(|name| call.arguments.get(*name)) {
            Some(Value::Array(words)) => words.iter().collect(),
            word => Vec::from_iter(word),
        };
        let tool = Some(&*call.name).filter(|name| *name != "exec");
        let words = tool.into_iter().chain(words.into_iter().filter_map(Value::as_str));
        words.collect::<Vec<_>>().join(" ")
    };
    let calls = request.calls.iter().map(line).collect::<Vec<_>>().join("\n");
    let why = match decision {
        Some(ApprovalDecision::Abort) => "It was denied, and the session's work was aborted.",
        Some(_) => "It was denied.",
        None => "It was withdrawn, or nobody answered in time.",
    };
    Activity {
        error: Some(why.into()),
        ..Activity::new(ActivityKind::Unapproved, &request.id, &calls)
    }
}
