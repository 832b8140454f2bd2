//! A request's life: stored, shown, and then answered, withdrawn or out of time.
//!
//! Every answer goes through the store, so the first one counts wherever it was given.

use std::sync::PoisonError;
use std::time::{Duration, Instant};

use stockade_fs::lock;

use super::ToolCall;
use super::approvals::{Approvals, Notifier, State};
use crate::audit::{AuditedCall, Trail};
use crate::session::store::{self, POLL_INTERVAL};
use crate::threads::interrupt::Interrupt;
use crate::{
    Answer, ApprovalDecision, ApprovalRequest, AuditEntry, AuditEvent, Decider, Error, Mode,
};

const FULL_ACCESS: &str = "in full-access mode a command can read and change all your files, \
    including Stockade's own: it can answer approval requests and change the approval policy";
const BACKGROUND: &str = "a background job can be sent more input without another approval";

#[derive(Clone, Debug)]
pub enum Outcome {
    /// With the generation in which the answer came.
    Answered(Answer, u64),
    TimedOut,
    Withdrawn,
    Aborted,
    Closed,
}

impl Outcome {
    pub fn answer(&self) -> Option<&Answer> {
        match self {
            Self::Answered(answer, _) => Some(answer),
            _ => None,
        }
    }

    pub fn describe(&self, timeout: Duration) -> String {
        match self {
            Self::Answered(Answer { decision: ApprovalDecision::Abort, .. }, _) | Self::Aborted => {
                "the call was denied, and the session's work was aborted".into()
            }
            Self::Answered(..) => "the call was denied".into(),
            Self::TimedOut => format!("nobody answered the request for approval in {timeout:?}"),
            Self::Withdrawn => "the request for approval was withdrawn".into(),
            Self::Closed => "the session closed before the call was approved".into(),
        }
    }
}

pub struct Pending {
    request: ApprovalRequest,
    /// `None` is beyond the clock's range.
    deadline: Option<Instant>,
    /// False for one that a restart left behind. Its approval goes to the next identical call.
    is_awaited: bool,
    outcome: Option<Outcome>,
}

impl Pending {
    pub fn new(request: ApprovalRequest, timeout: Duration, is_awaited: bool) -> Self {
        Self { request, deadline: Instant::now().checked_add(timeout), is_awaited, outcome: None }
    }
}

/// A call that must be asked about.
pub struct Question<'a> {
    /// Its id in a batch.
    pub id: Option<&'a str>,
    pub call: &'a ToolCall<'a>,
    pub audited: &'a AuditedCall,
    pub why: String,
}

impl Question<'_> {
    /// It fails with nobody's answer.
    pub fn note_failure(&self, trail: &Trail, error: &Error) {
        let entry = self.call.audit_entry(trail).with_outcome(Some(error));
        self.audited.begin(entry.decided(false, Decider::Policy));
    }
}

impl Approvals {
    pub(super) fn ask(
        &self,
        questions: &[Question<'_>],
        notifier: &dyn Notifier,
        interrupt: &Interrupt,
    ) -> Result<(ApprovalRequest, Outcome), Error> {
        let (request, outcome) =
            self.post_and_wait(questions, notifier, interrupt).inspect_err(|error| {
                questions.iter().for_each(|it| it.note_failure(&self.trail, error));
            })?;
        for Question { id, call, audited, .. } in questions {
            let entry =
                AuditEntry { request: Some(request.id.clone()), ..call.audit_entry(&self.trail) };
            audited.begin(match &outcome {
                Outcome::Answered(answer, _) => answer.decide(entry, id.unwrap_or(&request.id)),
                Outcome::TimedOut => entry.decided(false, Decider::Timeout),
                _ => entry
                    .decided(false, Decider::Client)
                    .because(&outcome.describe(self.limits.timeout)),
            });
        }
        Ok((request, outcome))
    }

    fn post_and_wait(
        &self,
        questions: &[Question<'_>],
        notifier: &dyn Notifier,
        interrupt: &Interrupt,
    ) -> Result<(ApprovalRequest, Outcome), Error> {
        let request = self.compose(questions)?;
        let mut state = self.current()?;
        let is_replaced = |old: &Pending| {
            let is_asked =
                |digest: &String| request.calls.iter().any(|call| call.digest == *digest);
            !old.is_awaited && old.request.calls.iter().all(|call| is_asked(&call.digest))
        };
        for id in open_ids(&state, is_replaced) {
            self.settle(&mut state, &id, Outcome::Withdrawn, true);
        }
        for Question { call, audited, why, .. } in questions {
            let (event, request) = (AuditEvent::Request, Some(request.id.clone()));
            audited
                .note(AuditEntry { event, request, ..call.audit_entry(&self.trail) }.because(why));
        }
        self.store.add_request(&request)?;
        state
            .pending
            .insert(request.id.clone(), Pending::new(request.clone(), self.limits.timeout, true));
        drop(state);

        notifier.asked(&request);
        let outcome = self.wait(&request.id, interrupt);
        notifier.resolved(&request, outcome.as_ref().unwrap_or(&Outcome::Withdrawn));
        Ok((request, outcome?))
    }

    fn compose(&self, questions: &[Question<'_>]) -> Result<ApprovalRequest, Error> {
        let id = crate::state::id::new();
        let review = |Question { id: call_id, call, .. }: &Question<'_>| {
            call.for_review(call_id.unwrap_or(&id), &self.session, self.limits.script_characters)
        };
        let calls = questions.iter().map(review).collect::<Result<_, _>>()?;
        let mut causes: Vec<_> = questions.iter().map(|it| it.why.as_str()).collect();
        causes.sort_unstable();
        causes.dedup();
        let purpose = match questions {
            [only] => only.call.purpose.into(),
            _ => format!("make {} calls", questions.len()),
        };
        let any = |test: fn(&ToolCall<'_>) -> bool| questions.iter().any(|it| test(it.call));
        let warnings = [
            (FULL_ACCESS, any(|call| call.mode == Some(Mode::FullAccess))),
            (BACKGROUND, any(|call| call.fields.iter().any(|(name, _)| *name == "background"))),
        ];
        Ok(ApprovalRequest {
            session: self.session.clone(),
            workspace: self.workspace.clone(),
            reason: format!("Approval is needed to {purpose}: {}.", causes.join("; ")),
            warnings: warnings.iter().filter(|it| it.1).map(|it| it.0.into()).collect(),
            created_ms: crate::state::id::now_ms(),
            denial: None,
            calls,
            id,
        })
    }

    fn wait(&self, id: &str, interrupt: &Interrupt) -> Result<Outcome, Error> {
        loop {
            let failure = self.current().err();
            let mut state = lock(&self.state);
            if failure.is_some() || interrupt.is_raised() {
                self.settle(&mut state, id, Outcome::Withdrawn, true);
            }
            if let Some(outcome) = state.pending.get_mut(id).and_then(|it| it.outcome.take()) {
                state.pending.remove(id);
                return failure.filter(|_| !state.is_closed).map_or(Ok(outcome), Err);
            }
            drop(
                self.settled
                    .wait_timeout(state, POLL_INTERVAL)
                    .unwrap_or_else(PoisonError::into_inner),
            );
        }
    }

    /// Answers one of this session's requests.
    pub fn respond(&self, id: &str, answer: &Answer) -> Result<(), Error> {
        let state = self.current()?;
        let pending = state.pending.get(id).filter(|pending| pending.outcome.is_none());
        store::answer(
            &*self.store,
            &pending.ok_or_else(|| store::not_pending(id))?.request,
            answer,
        )?;
        drop(state);
        self.current().map(drop)
    }

    /// The requests without an answer, oldest first.
    pub fn pending(&self) -> Result<Vec<ApprovalRequest>, Error> {
        let state = self.current()?;
        let ids = open_ids(&state, |_| true);
        Ok(ids.iter().map(|id| state.pending[id].request.clone()).collect())
    }

    /// The ids of those that a restart left behind.
    pub fn inherited(&self) -> Vec<String> {
        open_ids(&lock(&self.state), |it| !it.is_awaited)
    }

    /// Whether this request, or any if none is named, is without an answer.
    pub fn awaits(&self, id: Option<&str>) -> bool {
        !open_ids(&lock(&self.state), |it| id.is_none_or(|id| it.request.id == id)).is_empty()
    }

    pub(super) fn collect_answers(&self, state: &mut State) -> Result<(), Error> {
        for id in open_ids(state, |_| true) {
            let deadline = state.pending.get(&id).and_then(|pending| pending.deadline);
            if let Some(answer) = self.store.answer_to(&id)? {
                let aborts = answer.decision == ApprovalDecision::Abort;
                self.settle(state, &id, Outcome::Answered(answer, state.generation), true);
                if aborts {
                    self.abort_locked(state);
                }
            } else if deadline.is_some_and(|deadline| deadline <= Instant::now()) {
                self.settle(state, &id, Outcome::TimedOut, true);
            }
        }
        Ok(())
    }

    pub(super) fn end_pending(&self, state: &mut State, outcome: Outcome, withdraw: bool) {
        for id in open_ids(state, |_| true) {
            self.settle(state, &id, outcome.clone(), withdraw);
        }
    }

    fn settle(&self, state: &mut State, id: &str, outcome: Outcome, withdraw: bool) {
        let Some(pending) = state.pending.get_mut(id).filter(|it| it.outcome.is_none()) else {
            return;
        };
        if withdraw {
            // One that stays in the store can at worst be asked about again.
            let _ = self.store.remove_request(id);
        }
        if let Outcome::Answered(answer, _) = &outcome
            && (answer.decision == ApprovalDecision::Session || !pending.is_awaited)
        {
            for call in pending.request.calls.iter().filter(|call| answer.approves(&call.id)) {
                state.remembered.insert(call.digest.clone(), answer.decision);
                if answer.decision == ApprovalDecision::Session {
                    self.enforcer.approved_for_session(call, state.revision.unwrap_or_default());
                }
            }
        }
        if let (Outcome::Answered(answer, _), false) = (&outcome, pending.is_awaited) {
            self.trail.note(answer.audit_entry(&pending.request));
        }
        pending.outcome = Some(outcome);
        if !pending.is_awaited {
            state.pending.remove(id);
        }
        self.settled.notify_all();
    }
}

/// Ids sort by age.
fn open_ids(state: &State, wanted: impl Fn(&Pending) -> bool) -> Vec<String> {
    let open = state.pending.iter().filter(|(_, it)| it.outcome.is_none() && wanted(it));
    let mut ids: Vec<_> = open.map(|(id, _)| id.clone()).collect();
    ids.sort_unstable();
    ids
}
