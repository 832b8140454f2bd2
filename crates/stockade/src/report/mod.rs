//! What happened in a run. Its JSON form is what `stockade run --json` prints.

mod changes;
mod denials;
mod event;
mod render;

use schemars::JsonSchema;
use serde::{Deserialize, Serialize};

pub use self::changes::{Change, ChangeKind};
pub use self::denials::DenialGroup;
pub use self::event::{Event, EventKind};
use crate::{Denial, IsolationLevel};

/// The account of one command.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize, JsonSchema)]
#[non_exhaustive]
pub struct Report {
    /// Names the run. Later runs sort after earlier ones.
    pub id: String,
    /// How it ended.
    pub status: Status,
    /// The command's status, 128 + its signal, or 124 after a timeout.
    pub exit_code: i32,
    /// The signal that ended its first process.
    pub signal: Option<i32>,
    /// The limit that it exceeded.
    pub limit: Option<Limit>,
    /// From its start to the end of its last process.
    pub duration_ms: u64,
    /// Empty unless captured.
    pub stdout: Output,
    /// Empty unless captured.
    pub stderr: Output,
    /// What the whole process tree used.
    pub usage: Usage,
    /// `None` unless the run was recorded.
    pub changes: Option<Vec<Change>>,
    /// The packages that appeared in the recorded folders, or in their lock files.
    pub packages: Vec<Package>,
    /// The hosts that it reached.
    pub hosts: Vec<HostTraffic>,
    /// What was refused, each with its grant.
    pub denials: Vec<Denial>,
    /// What it left in folders that ended with it: its private home, or in a session its `TMPDIR`.
    pub discarded: Vec<String>,
    /// The command lines of what it had left running, which was killed when it ended.
    #[serde(default)]
    pub killed: Vec<String>,
    /// The same of what goes on, since it ran in a shell.
    #[serde(default)]
    pub left_running: Vec<String>,
    /// The id of the job that those have become.
    #[serde(default)]
    pub job: Option<String>,
    /// The names of the caller's variables that it did not get.
    #[serde(default)]
    pub withheld: Vec<String>,
    /// The fork that it ran in, in place of the real tree.
    #[serde(default)]
    pub fork: Option<ForkUsed>,
    /// What confined it.
    pub isolation: Isolation,
    /// Settings that had no effect.
    pub warnings: Vec<String>,
}

impl Report {
    /// The form in which it is stored. The output may hold a secret that the command was allowed to
    /// read, and the history has the changes.
    pub(crate) fn for_storage(&self) -> Self {
        let size_only = |output: &Output| Output { bytes: output.bytes, ..Output::default() };
        // Spelled out, since a clone of the whole would copy the output.
        Self {
            id: self.id.clone(),
            stdout: size_only(&self.stdout),
            stderr: size_only(&self.stderr),
            changes: None,
            packages: self.packages.clone(),
            hosts: self.hosts.clone(),
            denials: self.denials.clone(),
            discarded: self.discarded.clone(),
            // A command line may hold a secret too.
            killed: Vec::new(),
            left_running: Vec::new(),
            job: self.job.clone(),
            withheld: self.withheld.clone(),
            fork: self.fork.clone(),
            isolation: self.isolation.clone(),
            warnings: self.warnings.clone(),
            ..*self
        }
    }
}

/// The fork that a command ran in.
#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize, JsonSchema)]
#[non_exhaustive]
pub struct ForkUsed {
    /// Its name.
    pub name: String,
    /// Where the command saw it, if it is a copy at another path than the workspace's.
    pub copy: Option<String>,
}

/// How a command ended.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize, JsonSchema)]
#[serde(rename_all = "snake_case")]
#[non_exhaustive]
pub enum Status {
    /// By itself, with any exit code.
    Exited,
    /// By a signal that Stockade did not send.
    Signalled,
    /// Its time ran out.
    TimedOut,
    /// The caller ended it.
    Cancelled,
    /// It took too much memory, CPU time or disk space, or started too many processes.
    LimitExceeded,
}

/// A limit that ends a command.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize, JsonSchema)]
#[serde(rename_all = "snake_case")]
#[non_exhaustive]
pub enum Limit {
    /// `--memory`.
    Memory,
    /// `--max-processes`.
    Processes,
    /// `--cpu-time`.
    Cpu,
    /// `--disk`.
    Disk,
}

/// One captured stream.
#[derive(Clone, Debug, Default, PartialEq, Eq, Serialize, Deserialize, JsonSchema)]
#[non_exhaustive]
pub struct Output {
    /// Its text, or its start and end around a note. Invalid UTF-8 is replaced with U+FFFD.
    pub text: String,
    /// How much was written in all.
    pub bytes: u64,
    /// Whether the middle was left out.
    pub truncated: bool,
}

/// What a process tree used.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Serialize, Deserialize, JsonSchema)]
#[non_exhaustive]
pub struct Usage {
    /// User and system time.
    pub cpu_ms: u64,
    /// The larger of the biggest process's peak and the biggest sample of the whole tree.
    pub peak_memory_bytes: u64,
}

/// An installed package.
#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize, JsonSchema)]
#[non_exhaustive]
pub struct Package {
    /// Such as `pip` or `npm`.
    pub manager: String,
    /// Without a version.
    pub name: String,
    /// As its manager gives it. A run that an earlier Stockade kept has none.
    #[serde(default)]
    pub version: Option<String>,
}

/// Such as `numpy 2.1.0 (pip)`.
impl std::fmt::Display for Package {
    fn fmt(&self, out: &mut std::fmt::Formatter<'_>) -> std::fmt::Result {
        let version = self.version.as_ref().map(|version| format!(" {version}"));
        write!(out, "{}{} ({})", self.name, version.unwrap_or_default(), self.manager)
    }
}

/// What crossed to and from one host and port.
#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize, JsonSchema)]
#[non_exhaustive]
pub struct HostTraffic {
    /// Its name or address.
    pub host: String,
    /// Its port.
    pub port: u16,
    /// Connections made to it.
    pub connections: u64,
    /// Bytes to it, TLS included.
    pub bytes_sent: u64,
    /// Bytes from it.
    pub bytes_received: u64,
    /// What it was asked, if it has request rules or secrets.
    #[serde(default, skip_serializing_if = "Vec::is_empty")]
    pub requests: Vec<RequestTraffic>,
}

/// The HTTP requests of one method and path that a host was sent.
#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize, JsonSchema)]
#[non_exhaustive]
pub struct RequestTraffic {
    /// Their method.
    pub method: String,
    /// Their path, without the query. It is `**` for all those past the first hundred paths that
    /// are read, or the first hundred others.
    pub path: String,
    /// How many were sent.
    pub count: u64,
}

/// What was really enforced.
#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize, JsonSchema)]
#[non_exhaustive]
pub struct Isolation {
    /// The mechanisms in use.
    pub level: IsolationLevel,
    /// What this host could not enforce.
    pub missing: Vec<String>,
}

impl Isolation {
    /// This level, without what is `missing`.
    pub fn new(
        level: IsolationLevel,
        missing: impl IntoIterator<Item = impl Into<String>>,
    ) -> Self {
        Self { level, missing: missing.into_iter().map(Into::into).collect() }
    }
}
