//! One line of the audit trail.

use std::fmt::Write;

use schemars::JsonSchema;
use serde::{Deserialize, Serialize};
use serde_json::{Map, Value};

use crate::{
    ApprovalPolicy, ChangeKind, Denial, ErrorCode, GrantScope, HostTraffic, Limit, Status,
    printable,
};

/// One thing that happened in a workspace. It holds no secret, no output and no file's content.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize, JsonSchema)]
#[non_exhaustive]
pub struct AuditEntry {
    /// When it was written, in milliseconds since 1970.
    pub time_ms: u64,
    /// What happened.
    pub event: AuditEvent,
    /// The id of its session, named session or wrapped agent.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub session: Option<String>,
    /// The name of that named session or agent.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub name: Option<String>,
    /// All entries about one call have the same.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub call: Option<String>,
    /// The id of the run or the job, as `stockade log` has it if it changed something.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub run: Option<String>,
    /// The tool, named as in the protocol.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub tool: Option<String>,
    /// Its arguments. Input and content are given by their size, and variables by their names.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub arguments: Option<Map<String, Value>>,
    /// Whether it was allowed.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub decision: Option<AuditDecision>,
    /// Who decided.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub by: Option<Decider>,
    /// What a person answered: `once`, `session`, `always`, `deny` or `abort`.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub answer: Option<String>,
    /// The id of the request for approval.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub request: Option<String>,
    /// Why it was asked about or denied, or what a gap lacks.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub reason: Option<String>,
    /// The session's approval policy from here on.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub approval: Option<ApprovalPolicy>,
    /// What was granted, taken back or asked for, as flags. Of a run, what its options grant.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub grant: Option<Vec<String>>,
    /// Where that grant is remembered. Without it, the grant ends with its session or run.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub scope: Option<GrantScope>,
    /// How a command ended.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub status: Option<Status>,
    /// Its exit code.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub exit_code: Option<i32>,
    /// The limit that it exceeded.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub limit: Option<Limit>,
    /// How long it ran.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub duration_ms: Option<u64>,
    /// Why a call failed. The message is left out, since it may quote a file.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub error: Option<ErrorCode>,
    /// What was refused.
    #[serde(default, skip_serializing_if = "Vec::is_empty")]
    pub denials: Vec<Denial>,
    /// The hosts that were reached.
    #[serde(default, skip_serializing_if = "Vec::is_empty")]
    pub hosts: Vec<HostTraffic>,
    /// The paths that changed.
    #[serde(default, skip_serializing_if = "Vec::is_empty")]
    pub changes: Vec<AuditChange>,
    /// How many denials, hosts and changes are left out, past the first 200 of each.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub omitted: Option<usize>,
}

impl AuditEntry {
    /// One line of JSON, in which every character that a terminal would obey or hide is escaped.
    pub fn to_json(&self) -> String {
        let json = serde_json::to_string(self).unwrap_or_default();
        let mut line = String::with_capacity(json.len() + 1);
        for character in json.chars() {
            let mut bytes = [0; 4];
            let text = character.encode_utf8(&mut bytes);
            if matches!(character, ' '..='~') || printable(text) == *text {
                line.push(character);
                continue;
            }
            for unit in character.encode_utf16(&mut [0; 2]) {
                let _ = write!(line, "\\u{unit:04x}");
            }
        }
        line
    }
}

/// What an [`AuditEntry`] is about.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Serialize, Deserialize, JsonSchema)]
#[serde(rename_all = "snake_case")]
#[non_exhaustive]
pub enum AuditEvent {
    /// A session was opened or resumed.
    Open,
    /// It was closed.
    Close,
    /// A person was asked about a call, or about a refusal.
    Request,
    /// A call was allowed or denied. A read has its outcome here too.
    #[default]
    Call,
    /// A command that still runs was refused something, or has reached a host.
    Progress,
    /// A call that was allowed has ended.
    Result,
    /// A question about a refusal, or a request that nobody waited for, was answered.
    Answer,
    /// The approval policy was set.
    Approval,
    /// Access was granted.
    Grant,
    /// A remembered grant was taken back.
    Revoke,
    /// Entries are missing here.
    Gap,
}

/// Whether something may go ahead.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize, JsonSchema)]
#[serde(rename_all = "snake_case")]
#[non_exhaustive]
pub enum AuditDecision {
    /// It may.
    Allow,
    /// It may not.
    Deny,
}

/// Who or what made a decision.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize, JsonSchema)]
#[serde(rename_all = "snake_case")]
#[non_exhaustive]
pub enum Decider {
    /// The approval policy or the sandbox's, with nobody asked.
    Policy,
    /// One of the policy's `[[rules]]`.
    Rule,
    /// An earlier answer about the same call.
    Remembered,
    /// The program that holds the session, with its answer to a request.
    Approver,
    /// That program in any other way, such as by withdrawing a request or setting the policy.
    Client,
    /// The user from outside the session, with the `stockade` command or the library.
    Terminal,
    /// The user in the web console.
    Console,
    /// Nobody answered in time.
    Timeout,
    /// A coding agent, by its own permissions.
    Agent,
}

/// A path that changed.
#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize, JsonSchema)]
#[non_exhaustive]
pub struct AuditChange {
    /// Relative to the workspace, or absolute if it lies outside.
    pub path: String,
    /// What happened to it.
    pub kind: ChangeKind,
}
