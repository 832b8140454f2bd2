//! Makes the entries of the audit trail.

use serde_json::Value;
use stockade_policy::ApprovalPolicy;

use crate::state::id::now_ms;
use crate::{
    AuditChange, AuditDecision, AuditEntry, AuditEvent, Change, Decider, Denial, Error, ErrorCode,
    GrantScope, HostTraffic, Report,
};

/// How each line begins. A string's quotes are escaped, so no string holds this.
pub const LINE_START: &[u8] = br#"{"time_ms":"#;
/// An entry lists this many denials, hosts and changes each, and counts the rest.
const MAX_LISTED: usize = 200;

impl AuditEntry {
    pub(crate) fn new(event: AuditEvent) -> Self {
        Self { time_ms: now_ms(), event, ..Self::default() }
    }

    pub(crate) fn of_call(tool: &str, arguments: Value) -> Self {
        let arguments = if let Value::Object(map) = arguments { Some(map) } else { None };
        Self { tool: Some(tool.into()), arguments, ..Self::new(AuditEvent::Call) }
    }

    pub(crate) fn of_grant(grant: Vec<String>, scope: Option<GrantScope>, by: Decider) -> Self {
        Self { grant: Some(grant), scope, by: Some(by), ..Self::new(AuditEvent::Grant) }
    }

    pub(crate) fn of_approval(policy: ApprovalPolicy, by: Decider) -> Self {
        Self { approval: Some(policy), by: Some(by), ..Self::new(AuditEvent::Approval) }
    }

    pub(crate) fn decided(self, is_allowed: bool, by: Decider) -> Self {
        let decision = if is_allowed { AuditDecision::Allow } else { AuditDecision::Deny };
        Self { decision: Some(decision), by: Some(by), ..self }
    }

    pub(crate) fn because(self, reason: &str) -> Self {
        Self { reason: Some(reason.into()), ..self }
    }

    /// With the decision of the sandbox's policy, which refuses by failing the call.
    pub(crate) fn with_outcome(self, error: Option<&Error>) -> Self {
        let is_allowed = error.is_none_or(|it| it.code != ErrorCode::Denied);
        let mut entry = self.decided(is_allowed, Decider::Policy);
        entry.set_error(error);
        entry
    }

    pub(super) fn set_error(&mut self, error: Option<&Error>) {
        self.error = error.map(|it| it.code);
        self.denials.extend(error.and_then(|it| it.denial.as_deref()).cloned());
    }

    pub(super) fn set_report(&mut self, report: &Report) {
        (self.run, self.status) = (Some(report.id.clone()), Some(report.status));
        (self.exit_code, self.limit) = (Some(report.exit_code), report.limit);
        self.duration_ms = Some(report.duration_ms);
        self.set_network(&report.denials, &report.hosts);
        self.add_changes(report.changes.as_deref().unwrap_or_default(), 0);
    }

    pub(crate) fn set_network(&mut self, denials: &[Denial], hosts: &[HostTraffic]) {
        self.denials = denials.iter().take(MAX_LISTED).cloned().collect();
        self.hosts = hosts.iter().take(MAX_LISTED).cloned().collect();
        self.omit(denials.len() + hosts.len() - self.denials.len() - self.hosts.len());
    }

    pub(crate) fn add_changes(&mut self, changes: &[Change], more: usize) {
        let room = MAX_LISTED - self.changes.len();
        let listed = |it: &Change| AuditChange { path: it.path.clone(), kind: it.kind };
        self.changes.extend(changes.iter().take(room).map(listed));
        self.omit(changes.len().saturating_sub(room) + more);
    }

    fn omit(&mut self, count: usize) {
        self.omitted = Some(self.omitted.unwrap_or(0) + count).filter(|count| *count > 0);
    }
}
