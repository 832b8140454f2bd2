//! Gives a question its answer, in whichever process the person is.

use std::path::Path;

use super::Place;
use super::late_answers::LateAnswers;
use crate::session::directory::live;
use crate::session::store::{self, Store};
use crate::{Answer, ApprovalDecision, ApprovalRequest, Error, Grant, GrantScope, Sandbox};

/// `state` is the state folder of the run that asked, or else the default one is.
pub fn answer(
    store: &dyn Store,
    state: Option<&Path>,
    request: &ApprovalRequest,
    answer: &Answer,
) -> Result<(), Error> {
    answer.check(request)?;
    let words = request.grant().unwrap_or_default();
    let state = state.map_or_else(|| crate::state::folder(&Sandbox::new()), |it| Ok(it.into()))?;
    let place = Place { state, workspace: request.workspace.clone().into() };
    let is_live = live(store, Some(&place.state))?.contains(&request.session);
    let late = LateAnswers::of(&place);
    let decision =
        if answer.approves(&request.id) { answer.decision } else { ApprovalDecision::Deny };
    match decision {
        ApprovalDecision::Always => {
            place.sandbox().remember(&Grant::new(words)?, GrantScope::Repository)?;
        }
        // It is in place before a waiting call can see the answer, and take it away.
        _ if is_live || decision.approves() => late.leave(words, request, decision)?,
        _ => {}
    }
    if !is_live {
        return store.remove_request(&request.id);
    }
    // A waiting call withdraws its request once the grant is remembered.
    if store.answer(&request.id, answer)? || decision == ApprovalDecision::Always {
        return Ok(());
    }
    late.remove(words, &request.id);
    Err(store::not_pending(&request.id))
}
