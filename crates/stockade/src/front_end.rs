//! What only the `stockade` binary needs. It is no part of the API, and can change in any release.

use std::time::Duration;

#[cfg(target_os = "linux")]
pub use stockade_jail::Waiter;
pub use stockade_policy::{describe_grant, shell_words};

use crate::Error;
pub use crate::config::ImportedPolicy;
pub use crate::control::{
    ChangeSet, ChangeSetView, ControlClient, ListedFork, Page, Query, RecordedWorkspace, Row,
    UndoOptions,
};
pub use crate::hook::{Hook, Installation, SettingsChange, WaitingCall};
pub use crate::inspect::policy_schema;
pub use crate::model_tools::{ApprovedToolCall, Effect, TOOLS, Tool};
pub use crate::rpc::protocol::framing::{leading_id, memory_bytes};
pub use crate::rpc::server::protocol_schema;
pub use crate::session::Notice;
#[cfg(target_os = "linux")]
pub use crate::session::named::standby::{Invocation, hand_to_standby, stand_by, start_standby};
pub use crate::timeline::{Activity, ActivityKind, ActivityState, Sample, Selection, Tail};

/// Parses `90`, `90s`, `500ms`, `1.5m` or `2h`. A bare number is seconds.
pub fn parse_duration(text: &str) -> Result<Duration, Error> {
    stockade_policy::parse_duration(text).map_err(Error::invalid)
}

/// Parses `4096`, `512KiB`, `1.5GiB` or `2GB`. A bare number is bytes.
pub fn parse_size(text: &str) -> Result<u64, Error> {
    stockade_policy::parse_size(text).map_err(Error::invalid)
}
