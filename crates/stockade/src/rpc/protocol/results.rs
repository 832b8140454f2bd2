//! What the methods give, and what notifications carry.

use schemars::JsonSchema;
use serde::{Deserialize, Serialize};

use super::{MAX_CONCURRENT, framing};
use crate::calls::MAX_BYTES;
use crate::{
    ApprovalDecision, ApprovalRequest, ApprovalStatus, Checkpoint, Entry, Event, ForkUsed,
    Isolation, KeptRun, RememberedGrant, Report,
};

#[derive(Serialize, Deserialize, JsonSchema)]
pub struct Empty {}

#[derive(Serialize, Deserialize, JsonSchema)]
pub struct Runs {
    /// The latest first.
    pub runs: Vec<KeptRun>,
}

#[derive(Serialize, Deserialize, JsonSchema)]
pub struct Checkpoints {
    /// The earliest first.
    pub checkpoints: Vec<Checkpoint>,
}

#[derive(Serialize, Deserialize, JsonSchema)]
pub struct RememberedGrants {
    pub grants: Vec<RememberedGrant>,
}

#[derive(Serialize, JsonSchema)]
pub struct Hello {
    /// Stockade's version.
    pub version: &'static str,
    /// Goes up when a change would break a client.
    pub protocol: u32,
    /// What confines a command on this host. Null if none can run.
    pub isolation: Option<Isolation>,
    pub limits: ProtocolLimits,
}

#[derive(Serialize, JsonSchema)]
pub struct ProtocolLimits {
    /// The longest line that the server reads.
    message_bytes: usize,
    /// The deepest nesting in it.
    message_depth: usize,
    /// The most values in it.
    message_values: usize,
    /// The most requests in progress at once.
    concurrent_requests: usize,
    /// The most content in one `fs.write`.
    write_bytes: u64,
}

pub const LIMITS: ProtocolLimits = ProtocolLimits {
    message_bytes: framing::REQUESTS.bytes,
    message_depth: framing::MAX_DEPTH,
    message_values: framing::REQUESTS.values,
    concurrent_requests: MAX_CONCURRENT,
    write_bytes: MAX_BYTES,
};

#[derive(Serialize, JsonSchema)]
#[schemars(rename = "SessionState")]
pub struct SessionStatus {
    pub session: String,
    pub workspace: String,
    /// The path at which commands see the workspace.
    pub workspace_at: String,
    /// The fork that it works in. Null for the real tree.
    pub fork: Option<ForkUsed>,
    #[serde(flatten)]
    pub status: ApprovalStatus,
    /// The requests without an answer, with those that a restart left.
    pub pending: Vec<ApprovalRequested>,
}

#[derive(Serialize, JsonSchema)]
pub struct PermissionsReply {
    /// The reply to show.
    pub text: String,
    #[serde(flatten)]
    pub status: ApprovalStatus,
}

/// A report, or the job that runs in the background.
#[derive(Serialize, JsonSchema)]
#[serde(untagged)]
pub enum Executed {
    Finished(Box<Report>),
    Started { job: String },
}

#[derive(Serialize, Deserialize, JsonSchema)]
pub struct Replaced {
    pub replaced: usize,
}

#[derive(Serialize, Deserialize, JsonSchema)]
pub struct Entries {
    pub entries: Vec<Entry>,
}

#[derive(Serialize, Deserialize, JsonSchema)]
pub struct ProgramPath {
    /// Null if a command would not find it.
    pub path: Option<String>,
}

#[derive(Serialize, Deserialize, JsonSchema)]
pub struct Authorized {
    /// The ids of the calls that may run, each once.
    pub approved: Vec<String>,
}

#[derive(Serialize, JsonSchema)]
pub struct ApprovalRequested {
    #[serde(flatten)]
    request: ApprovalRequest,
    /// All of it as text for a terminal, ending with the choices.
    prompt: String,
}

impl From<ApprovalRequest> for ApprovalRequested {
    fn from(request: ApprovalRequest) -> Self {
        Self { prompt: request.prompt(), request }
    }
}

/// A request that a call was waiting for is no longer pending.
#[derive(Serialize, JsonSchema)]
pub struct ApprovalResolved<'a> {
    pub request: &'a str,
    pub session: &'a str,
    /// Null if it ran out of time or was withdrawn.
    pub decision: Option<ApprovalDecision>,
}

#[derive(Serialize, JsonSchema)]
pub struct SessionEvent<'a> {
    pub session: &'a str,
    #[serde(flatten)]
    pub event: &'a Event,
}
