//! Turns settings and facts about the host into a resolved policy, and answers "may this be done?"
//! with the rule that decides. It does no I/O.
//!
//! From the bottom up: `host`, `builtin` and `decision`; `network` and `settings`; `environment`,
//! `redact` and `files`; then `policy`, which joins them, `advice` and `import`.

#![forbid(unsafe_code)]

mod advice;
mod builtin;
mod decision;
mod environment;
mod error;
pub mod files;
#[cfg(any(test, fuzzing))]
pub mod fuzz;
mod host;
mod import;
pub mod java;
pub mod network;
mod policy;
pub mod redact;
mod settings;
mod text;

pub use builtin::toolchains::temporary_caches;
pub use builtin::variables::CA_FILE_VARIABLES;
pub use builtin::{credentials, git_keys, protected_paths, secret_names, temporary_names};
pub use decision::{Decision, Denial, Evidence, Operation, Source, describe_grant, shell_words};
pub use environment::{Environment, Variable};
pub use error::Invalid;
pub use files::places::Places;
pub use host::{Base, Host, Kind, Located, Platform, User, value_among, within};
pub use import::import_settings;
pub use policy::Policy;
pub use settings::{
    Agent, AgentFolder, AgentPreset, AgentSettings, ApprovalPolicy, CommandRule, Conversations,
    GrantKind, HistoryLimits, IsolationLevel, Limits, Mode, ProcView, SeatbeltBase, Settings,
    Target, Verdict, latest, parse_duration, parse_size, policy_schema,
};
