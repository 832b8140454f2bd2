//! A request for approval as an elicitation form, and the decision in the reply.

use rmcp::model::{
    CancelledNotificationParam, ClientResult, ElicitRequest, ElicitRequestParams, ElicitResult,
    ElicitationAction, InputRequest, InputRequests, InputResponses, RequestId, ServerRequest,
};
use rmcp::service::PeerRequestOptions;
use rmcp::{Peer, RoleServer};
use serde::Deserialize;
use serde_json::{Value, json};
use stockade::{ApprovalDecision, ApprovalRequest, Error};

use super::failed;

/// The form's name among a round's input requests.
const KEY: &str = "approval";

pub fn waiting(request: &ApprovalRequest) -> String {
    format!("waiting for approval; answer with `stockade approve {}`", request.id)
}

fn form(request: &ApprovalRequest) -> Result<ElicitRequest, Error> {
    let (description, choices) = match request.denial {
        None => (
            "once: run it. session: also run exactly this call again without asking. \
             deny: don't run it. abort: also end everything that is running.",
            ["once", "session", "deny", "abort"],
        ),
        Some(_) => (
            "once: allow it this time. session: allow it until this server ends. \
             always: remember it for this repository. deny: refuse it.",
            ["once", "session", "always", "deny"],
        ),
    };
    let decision = json!({
        "type": "string",
        "title": "Decision",
        "description": description,
        "enum": choices,
        "default": "once",
    });
    let schema = json!({ "type": "object", "properties": { "decision": decision } });
    Ok(ElicitRequest::new(ElicitRequestParams::FormElicitationParams {
        meta: None,
        message: request.summary(),
        requested_schema: serde_json::from_value(schema).map_err(failed("make the form"))?,
    }))
}

/// Accepting a form left empty approves once. Anything unexpected is a denial.
fn decision(reply: &ElicitResult) -> ApprovalDecision {
    let chosen = match (&reply.action, &reply.content) {
        (ElicitationAction::Accept, None) => None,
        (ElicitationAction::Accept, Some(Value::Object(fields))) => fields.get("decision"),
        _ => return ApprovalDecision::Deny,
    };
    chosen.map_or(ApprovalDecision::Once, |word| {
        ApprovalDecision::deserialize(word).unwrap_or(ApprovalDecision::Deny)
    })
}

/// From protocol version 2026-07-28 on, the form goes in a result, and the client calls again.
pub fn as_input(request: &ApprovalRequest) -> Result<InputRequests, Error> {
    Ok([(KEY.into(), InputRequest::Elicitation(form(request)?))].into())
}

pub fn decision_among(responses: &InputResponses) -> Option<ApprovalDecision> {
    let reply = ElicitResult::deserialize(responses.get(KEY)?);
    Some(reply.map_or(ApprovalDecision::Deny, |reply| decision(&reply)))
}

/// Before that version, the form is a request to the client. `None` if it failed to show it.
pub async fn elicit(
    request: &ApprovalRequest,
    peer: &Peer<RoleServer>,
) -> Result<Option<ApprovalDecision>, Error> {
    let form = ServerRequest::ElicitRequest(form(request)?);
    let sent = peer.send_cancellable_request(form, PeerRequestOptions::no_options()).await;
    let Ok(sent) = sent else { return Ok(None) };
    let mut shown = Shown { peer: peer.clone(), id: Some(sent.id.clone()) };
    let reply = sent.await_response().await;
    shown.id = None;
    Ok(reply.ok().map(|reply| match reply {
        ClientResult::ElicitResult(reply) => decision(&reply),
        _ => ApprovalDecision::Deny,
    }))
}

/// Takes a form off the screen if its call is cancelled, times out or is answered elsewhere.
struct Shown {
    peer: Peer<RoleServer>,
    id: Option<RequestId>,
}

impl Drop for Shown {
    fn drop(&mut self) {
        if let (Some(id), Ok(runtime)) = (self.id.take(), tokio::runtime::Handle::try_current()) {
            let (peer, reason) = (self.peer.clone(), "it is no longer pending".into());
            let notice = CancelledNotificationParam::new(Some(id), Some(reason));
            runtime.spawn(async move { peer.notify_cancelled(notice).await });
        }
    }
}
