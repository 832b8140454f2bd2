//! Decides whether a call may run: by the session's policy, by rules, from memory or by asking.

mod approvals;
mod audited;
mod bounded_map;
mod call;
mod pending;
mod permit;
mod rules;
pub mod script;
#[cfg(test)]
mod tests;

pub use approvals::{Approvals, Enforcer, Notifier, ReviewLimits};
pub use bounded_map::BoundedMap;
pub use call::{Field, Need, ToolCall};
pub use pending::Outcome;
pub use permit::{Approval, Permit};
pub use rules::{Ruling, judge, reason_under};
pub use stockade_policy::ApprovalPolicy;
use stockade_policy::CommandRule;
