//! Gives a question its answer, in whichever process the person is.

use std::collections::HashMap;
use std::path::Path;

use super::Place;
use super::late_answers::LateAnswers;
use crate::session::directory::live;
use crate::session::listed::{ListedRun, is_among};
use crate::session::store::{self, Store};
use crate::{
    Answer, ApprovalDecision, ApprovalRequest, AuditEntry, Error, Grant, GrantScope, Sandbox,
};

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
            let origin = (Some(&*request.session), answer.decider());
            place.sandbox().remember_for(&Grant::new(words)?, GrantScope::Repository, origin)?;
        }
        // It is in place before a waiting call can see the answer, and take it away.
        _ if is_live || decision.approves() => late.leave(words, request, decision)?,
        _ => {}
    }
    if !is_live {
        store.remove_request(&request.id)?;
    } else if !store.answer(&request.id, answer)? && decision != ApprovalDecision::Always {
        // A waiting call withdraws its request once the grant is remembered, so that is no failure.
        late.remove(words, &request.id);
        return Err(store::not_pending(&request.id));
    }
    let trail = request.trail(&place.state);
    trail.note(answer.audit_entry(request));
    if decision == ApprovalDecision::Session {
        trail.note(AuditEntry::of_grant(words.into(), None, answer.decider()));
    }
    Ok(())
}

/// The store's requests. It withdraws the questions whose grants have been given by other means.
pub fn unanswered(store: &dyn Store, state: Option<&Path>) -> Result<Vec<ApprovalRequest>, Error> {
    let (mut open, mut by_workspace) = (Vec::new(), HashMap::new());
    for request in store.requests()? {
        let grant = request.grant().and_then(|words| Grant::new(words).ok());
        let is_given = grant.zip(state).is_some_and(|(grant, state)| {
            let remembered = by_workspace.entry(request.workspace.clone()).or_insert_with(|| {
                let place =
                    Place { state: state.into(), workspace: request.workspace.clone().into() };
                place.sandbox().remembered().unwrap_or_default()
            });
            let own = ListedRun::at(state, &request.session).grants();
            is_among(&grant, remembered) || own.iter().any(|it| it.words().eq(grant.words()))
        });
        if is_given { store.remove_request(&request.id)? } else { open.push(request) }
    }
    Ok(open)
}
