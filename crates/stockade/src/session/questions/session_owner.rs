//! A [`Session`](crate::Session) as the owner of questions.

use std::sync::mpsc::{self, Sender};
use std::sync::{Arc, OnceLock, Weak};

use super::{Listener, Owner, Place};
use crate::session::approval::{Approvals, Notifier, Outcome};
use crate::session::observer::Observer;
use crate::session::state::SessionState;
use crate::session::store::Store;
use crate::session::{Inner, Session};
use crate::threads::interrupt;
use crate::{ApprovalDecision, ApprovalRequest, Error, ErrorCode, Grant};

pub struct SessionOwner {
    id: String,
    store: Arc<dyn Store>,
    /// Whether its store is the one in the state folder, which other processes can see.
    is_visible: bool,
    /// Whether its own approver listens.
    listens: bool,
    /// Not the session itself: its last handle waits for its commands, so no asking thread has one.
    parts: OnceLock<(Weak<SessionState>, Weak<Approvals>)>,
    /// Set if its approver and its observer are told of questions.
    notices: OnceLock<Sender<(ApprovalRequest, Option<ApprovalDecision>)>>,
}

impl SessionOwner {
    pub fn new(id: String, store: Arc<dyn Store>, is_visible: bool, listens: bool) -> Self {
        Self { id, store, is_visible, listens, parts: OnceLock::new(), notices: OnceLock::new() }
    }

    /// An approver that has not opted in may approve every call, and must not widen the sandbox.
    pub(in crate::session) fn serve(
        &self,
        inner: &Arc<Inner>,
        observer: Option<Observer>,
        asks: bool,
    ) -> Result<(), Error> {
        self.parts.get_or_init(|| (Arc::downgrade(&inner.state), Arc::downgrade(&inner.approvals)));
        if !asks && !self.listens {
            return Ok(());
        }
        let ((sender, notices), session) = (mpsc::channel(), Arc::downgrade(inner));
        self.notices.get_or_init(|| sender);
        // The threads that ask are the broker's and the proxy's, on which no user's code may run.
        interrupt::spawn(move || {
            for (request, decision) in notices {
                let Some(inner) = session.upgrade() else { return };
                let session = Session { inner, observer: observer.clone() };
                match decision {
                    None => session.asked(&request),
                    Some(decision) => {
                        session.resolved(&request, &Outcome::Answered(decision.into(), 0))
                    }
                }
            }
        })
    }

    /// Whether the session's own approver may see and answer its questions.
    fn has_opted_in(&self) -> bool {
        self.notices.get().is_some()
    }

    /// Those without an answer, if it has opted in.
    pub fn pending(&self, place: Option<&Place>) -> Result<Vec<ApprovalRequest>, Error> {
        if !self.has_opted_in() {
            return Ok(Vec::new());
        }
        let mut pending = super::unanswered(&*self.store, place.map(|it| &*it.state))?;
        pending.retain(|it| it.session == self.id && it.denial.is_some());
        Ok(pending)
    }

    pub fn store(&self) -> &dyn Store {
        &*self.store
    }

    fn tell(&self, request: &ApprovalRequest, decision: Option<ApprovalDecision>) {
        if let Some(notices) = self.notices.get() {
            // The session has ended.
            let _ = notices.send((request.clone(), decision));
        }
    }
}

impl Owner for SessionOwner {
    fn register(&self, _: &Place) -> Result<(String, Arc<dyn Store>), Error> {
        Ok((self.id.clone(), self.store.clone()))
    }

    fn has_listener(&self, place: &Place) -> bool {
        self.listens || self.is_visible && Listener::is_any(&place.state, Some(&self.id))
    }

    fn grant(&self, _: &Place, grant: Grant) -> Result<(), Error> {
        let state = self.parts.get().and_then(|(state, _)| state.upgrade());
        let state = state.ok_or_else(|| Error::new(ErrorCode::Closed, "the session is closed"))?;
        grant.apply(&state)
    }

    fn asked(&self, request: &ApprovalRequest) {
        self.tell(request, None);
    }

    fn resolved(&self, request: &ApprovalRequest, decision: ApprovalDecision) {
        if decision == ApprovalDecision::Abort
            && let Some(approvals) = self.parts.get().and_then(|(_, it)| it.upgrade())
        {
            approvals.abort();
        }
        self.tell(request, Some(decision));
    }
}
