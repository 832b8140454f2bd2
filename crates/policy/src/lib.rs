//! Turns settings and facts about the host into a resolved policy, and answers "may this be done?"
//! with the rule that decides. It does no I/O.

#![forbid(unsafe_code)]

mod agent;
pub mod credentials;
mod decision;
mod denial;
mod environment;
mod error;
mod file;
pub mod files;
pub mod git_keys;
mod host;
mod import;
mod narrowing;
pub mod network;
mod places;
mod policy;
pub mod protected_paths;
pub mod redact;
pub mod secret_names;
mod settings;
mod units;
mod user;

pub use agent::{Agent, AgentPreset, AgentSettings};
pub use decision::Decision;
pub use denial::{Denial, Evidence, Operation, describe_grant};
pub use environment::{CA_VARIABLES, Environment, Variable};
pub use error::Invalid;
pub use file::policy_schema;
pub use host::{Host, Kind, Located, Platform, within};
pub use import::import_sandbox_runtime;
pub use places::Places;
pub use policy::Policy;
pub use settings::{
    ApprovalPolicy, CommandRule, HistoryLimits, IsolationLevel, Limits, Mode, ProcView,
    SeatbeltBase, Settings, Source, Verdict, latest,
};
pub use units::{parse_duration, parse_size};
pub use user::{Base, User};
