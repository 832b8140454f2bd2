//! Calls and answers as the audit trail has them.

use serde_json::{Map, Value, json};

use super::{Field, ToolCall};
use crate::audit::Trail;
use crate::{Answer, ApprovalRequest, AuditEntry, AuditEvent, Decider};

/// The texts that name something. Any other may be input, and is given by its size.
const NAMES: &[&str] = &["path", "to", "cwd", "shell"];

impl ToolCall<'_> {
    pub fn audit_entry(&self, trail: &Trail) -> AuditEntry {
        let (text, mut arguments) = (String::from_utf8_lossy, Map::new());
        for &(name, ref field) in &self.fields {
            let value = match field {
                Field::Script(bytes) => text(bytes).into(),
                Field::Text(bytes) if NAMES.contains(&name) => text(bytes).into(),
                Field::Text(bytes) | Field::Content(bytes) => {
                    arguments.insert(format!("{name}_bytes"), bytes.len().into());
                    continue;
                }
                Field::Argv(_, words) | Field::Words(words) => {
                    words.iter().map(|word| text(word)).collect()
                }
                Field::Variables(all) => {
                    all.iter().for_each(|it| trail.hide_if_credential(&text(&it.0), &text(&it.1)));
                    all.iter().map(|(name, _)| text(name)).collect()
                }
                Field::Plain(value) => value.clone(),
            };
            arguments.insert(name.into(), value);
        }
        AuditEntry::of_call(self.name, Value::Object(arguments))
    }
}

impl Answer {
    /// The session's own approver gives one that doesn't say.
    pub(crate) fn decider(&self) -> Decider {
        self.by.unwrap_or(Decider::Approver)
    }

    /// Adds it to an entry about the call with this id.
    pub(crate) fn decide(&self, entry: AuditEntry, id: &str) -> AuditEntry {
        let answer = json!(self.decision).as_str().map(Into::into);
        AuditEntry { answer, ..entry.decided(self.approves(id), self.decider()) }
    }

    /// For a request that has no call waiting to write its own decision.
    pub(crate) fn audit_entry(&self, request: &ApprovalRequest) -> AuditEntry {
        let id = request.calls.iter().map(|call| &call.id).find(|id| self.approves(id));
        self.decide(request.audit_entry(AuditEvent::Answer), id.unwrap_or(&request.id))
    }
}

impl ApprovalRequest {
    pub(crate) fn audit_entry(&self, event: AuditEvent) -> AuditEntry {
        let (request, grant) = (Some(self.id.clone()), self.grant().map(Into::into));
        AuditEntry { request, grant, ..AuditEntry::new(event) }
    }

    pub(crate) fn trail(&self, state: &std::path::Path) -> Trail {
        Trail::new(state, self.workspace.as_ref()).of_session(&self.session, None)
    }
}
