//! Decides whether a call may run: by the session's policy, by rules, from memory or by asking.

mod call;
mod desk;
mod memory;
mod prompt;
mod request;
mod rules;
#[cfg(test)]
mod tests;

pub use call::{Call, Field, Need};
pub use desk::{Desk, Limits, Owner, Permit};
pub use prompt::{ApprovalStatus, Tone};
pub use request::{Answer, ApprovalDecision, ApprovalRequest, ReviewedCall};
pub use rules::{Ruling, judge};
pub use stockade_policy::ApprovalPolicy;
use stockade_policy::CommandRule;
