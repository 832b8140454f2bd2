//! What a user asks for, from flags or a policy file, before it is checked against the host.

mod agent;
mod grant;
mod narrowing;
mod policy_file;
mod units;

use std::ffi::OsString;
use std::fmt;
use std::path::PathBuf;
use std::time::Duration;

use serde::{Deserialize, Serialize};

use crate::decision::Source;
use crate::error::Invalid;
use crate::network::NetworkSettings;

pub use agent::{Agent, AgentFolder, AgentPreset, AgentSettings, Conversations};
pub use grant::{GrantKind, Target};
pub use policy_file::policy_schema;
pub use units::{parse_duration, parse_size};

/// Declares an enum of plain words, spelled alike in flags, policy files and JSON.
macro_rules! keyword_enum {
    ($(#[$meta:meta])* $name:ident { $($(#[$doc:meta])* $variant:ident = $word:literal,)* }) => {
        $(#[$meta])*
        #[derive(Clone, Copy, Debug, Default, PartialEq, Eq, PartialOrd, Ord, Hash)]
        #[derive(Serialize, Deserialize, schemars::JsonSchema)]
        #[non_exhaustive]
        pub enum $name { $($(#[$doc])* #[serde(rename = $word)] $variant,)* }

        impl std::str::FromStr for $name {
            type Err = Invalid;

            fn from_str(text: &str) -> Result<Self, Invalid> {
                match text {
                    $($word => Ok(Self::$variant),)*
                    _ => Err(Invalid(format!("{text:?} is not one of {}", [$($word),*].join(", ")))),
                }
            }
        }

        impl fmt::Display for $name {
            fn fmt(&self, out: &mut fmt::Formatter<'_>) -> fmt::Result {
                out.write_str(match self { $(Self::$variant => $word,)* })
            }
        }
    };
}

keyword_enum! {
    /// How much of the file system a command may change, from narrowest to widest.
    Mode {
        /// The workspace can be read.
        ReadOnly = "read-only",
        /// The workspace can be read and written.
        #[default]
        WorkspaceWrite = "workspace-write",
        /// Every file of the user. No defence against a hostile command.
        FullAccess = "full-access",
    }
}

keyword_enum! {
    /// Which mechanisms confine a command.
    IsolationLevel {
        /// The best that this host offers.
        #[default]
        Auto = "auto",
        /// Namespaces, Landlock and seccomp.
        Full = "full",
        /// Landlock and seccomp alone.
        Basic = "basic",
    }
}

keyword_enum! {
    /// What `/proc` shows.
    ProcView {
        /// The command's own processes.
        #[default]
        Private = "private",
        /// Nothing.
        Empty = "empty",
    }
}

keyword_enum! {
    /// What macOS does with an operation that Stockade's profile doesn't name.
    SeatbeltBase {
        /// Refuses it.
        #[default]
        Deny = "deny",
        /// Allows it, which opens the GPU and most system services. The rules for files, the network
        /// and other processes stay.
        Allow = "allow",
    }
}

keyword_enum! {
    /// When a session asks a person before it runs a call.
    ApprovalPolicy {
        /// Before anything that changes a file or runs a command.
        #[default]
        On = "on",
        /// Only where a rule says so, or a call would widen the sandbox.
        Allow = "allow",
        /// As `allow`, and commands can reach any public host.
        Network = "network",
    }
}

keyword_enum! {
    /// What a rule says of the commands that it matches.
    Verdict {
        /// Run them without asking.
        Allow = "allow",
        /// Ask, whatever the approval policy.
        #[default]
        Ask = "ask",
        /// Refuse them.
        Deny = "deny",
    }
}

/// Decides about a session's commands that start with some words.
#[derive(Clone, Debug, PartialEq, Eq, Deserialize, schemars::JsonSchema)]
#[serde(deny_unknown_fields, expecting = "a table")]
pub struct CommandRule {
    /// A program and its first arguments, one word each.
    #[serde(deserialize_with = "prefix")]
    #[schemars(length(min = 1))]
    pub command: Vec<String>,
    /// The strictest of the rules that match counts.
    pub decision: Verdict,
}

/// A rule that could never match would deny nothing, and say nothing of it.
fn prefix<'de, D: serde::Deserializer<'de>>(from: D) -> Result<Vec<String>, D::Error> {
    let words = Vec::<String>::deserialize(from)?;
    match words.first() {
        Some(program)
            if program.starts_with('/') || !(program.is_empty() || program.contains(' ')) =>
        {
            Ok(words)
        }
        _ => Err(serde::de::Error::custom(
            r#"a command is a list of single words, such as ["git", "push"]"#,
        )),
    }
}

/// Limits on one command's whole process tree. `None` leaves it to an earlier source.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub struct Limits {
    /// Wall-clock time.
    pub timeout: Option<Duration>,
    /// Bytes of memory.
    pub memory: Option<u64>,
    /// Processes alive at once.
    pub processes: Option<u64>,
    /// Whether built-in limits apply for those two, as they do in a session.
    pub has_defaults: bool,
    /// User and system time.
    pub cpu_time: Option<Duration>,
    /// Cores in use at once, in thousandths.
    pub millicores: Option<u64>,
    /// Bytes added to files and folders.
    pub disk: Option<u64>,
    /// Bytes kept of each captured stream.
    pub output: Option<u64>,
    /// What is kept for undo.
    pub history: HistoryLimits,
}

/// Limits on what is kept for undo in one workspace.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub struct HistoryLimits {
    /// Runs that changed something.
    pub runs: Option<u64>,
    /// Bytes in all.
    pub bytes: Option<u64>,
    /// Bytes of one file.
    pub file_bytes: Option<u64>,
}

impl Limits {
    /// The latest of each.
    pub fn of(layers: &[Settings]) -> Self {
        Self {
            timeout: latest(layers, |layer| layer.limits.timeout),
            memory: latest(layers, |layer| layer.limits.memory),
            processes: latest(layers, |layer| layer.limits.processes),
            has_defaults: false,
            cpu_time: latest(layers, |layer| layer.limits.cpu_time),
            millicores: latest(layers, |layer| layer.limits.millicores),
            disk: latest(layers, |layer| layer.limits.disk),
            output: latest(layers, |layer| layer.limits.output),
            history: HistoryLimits {
                runs: latest(layers, |layer| layer.limits.history.runs),
                bytes: latest(layers, |layer| layer.limits.history.bytes),
                file_bytes: latest(layers, |layer| layer.limits.history.file_bytes),
            },
        }
    }

    /// Whether any was asked for that takes measuring the command while it runs.
    pub fn are_measured(&self) -> bool {
        self.memory.or(self.processes).or(self.disk).is_some() || self.cpu_time.is_some()
    }

    /// A number of cores in thousandths. What is no positive number gives zero, which is refused.
    pub fn millicores_of(cores: f64) -> u64 {
        (cores * 1000.0).round() as u64
    }

    /// Captured output is always bounded.
    pub fn output_or_default(&self) -> u64 {
        self.output.unwrap_or(1 << 20)
    }
}

/// The settings of one source. Lists add to those of earlier sources; single values replace them.
#[derive(Clone, Debug, Default, PartialEq)]
pub struct Settings {
    /// Where they come from.
    pub source: Source,
    /// File access.
    pub mode: Option<Mode>,
    /// The path at which commands see the workspace.
    pub workspace_at: Option<PathBuf>,
    /// Which mechanisms to use.
    pub isolation: Option<IsolationLevel>,
    /// What `/proc` shows.
    pub proc: Option<ProcView>,
    /// What macOS does where no rule decides.
    pub seatbelt_base: Option<SeatbeltBase>,
    /// Paths that can be read.
    pub read: Vec<PathBuf>,
    /// Paths that can be read and written.
    pub write: Vec<PathBuf>,
    /// Paths and globs that stay hidden whatever is granted.
    pub deny: Vec<PathBuf>,
    /// Paths that are hidden, but for what is granted in them.
    pub hide: Vec<PathBuf>,
    /// Paths that can't be written whatever is granted.
    pub read_only: Vec<PathBuf>,
    /// Whether a session has its own layer over the package caches.
    pub private_caches: Option<bool>,
    /// Host Unix sockets that can be reached.
    pub sockets: Vec<PathBuf>,
    /// Devices that can be opened.
    pub devices: Vec<PathBuf>,
    /// The host's network, unfiltered.
    pub direct_network: Option<bool>,
    /// Hosts, ports, secrets and agents.
    pub network: NetworkSettings,
    /// Variables, set to a value or passed from the host.
    pub env: Vec<(OsString, Option<OsString>)>,
    /// Limits.
    pub limits: Limits,
    /// A new session's approval policy.
    pub approval: Option<ApprovalPolicy>,
    /// Rules for a session's commands.
    pub rules: Vec<CommandRule>,
}

/// The value of the last source that has one.
pub fn latest<T>(layers: &[Settings], pick: impl Fn(&Settings) -> Option<T>) -> Option<T> {
    layers.iter().rev().find_map(pick)
}
