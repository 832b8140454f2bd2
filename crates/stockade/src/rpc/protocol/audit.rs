//! What `audit` takes and gives.

use schemars::JsonSchema;
use serde::{Deserialize, Serialize};

use crate::AuditEntry;

/// Which entries of the audit trail to give.
#[derive(Serialize, Deserialize, JsonSchema)]
#[serde(deny_unknown_fields)]
pub struct AuditParams {
    /// Only this session's, whether it is open or not. A named session goes by its name too.
    pub session: Option<String>,
    /// The default is the server's.
    pub workspace: Option<String>,
    /// The `next_cursor` of the page before.
    pub cursor: Option<u64>,
    /// The most entries to give. The default, and the most, is 1,000.
    pub limit: Option<std::num::NonZeroUsize>,
}

/// Some entries of the audit trail.
#[derive(Serialize, Deserialize, JsonSchema)]
pub struct AuditPage {
    /// The oldest first.
    pub entries: Vec<AuditEntry>,
    /// Where the next page starts, if there is one.
    pub next_cursor: Option<u64>,
}
