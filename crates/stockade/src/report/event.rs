//! What a command does, as it happens.

use schemars::JsonSchema;
use serde::{Deserialize, Serialize};

use crate::{Denial, Package, Report};

/// One thing that happened in a run. Events come in order, from `started` to `finished`.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize, JsonSchema)]
#[non_exhaustive]
pub struct Event {
    /// The run's id.
    pub run: String,
    /// What happened.
    #[serde(flatten)]
    pub kind: EventKind,
}

/// What an [`Event`] says.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize, JsonSchema)]
#[serde(tag = "kind", rename_all = "snake_case")]
#[non_exhaustive]
pub enum EventKind {
    /// The command is running.
    #[non_exhaustive]
    Started {
        /// Its script, or its arguments joined by spaces.
        command: String,
        /// Its folder.
        cwd: String,
    },
    /// Whole characters of stdout, or of a pty.
    #[non_exhaustive]
    Stdout {
        /// Invalid UTF-8 is replaced with U+FFFD.
        text: String,
    },
    /// Whole characters of stderr.
    #[non_exhaustive]
    Stderr {
        /// Invalid UTF-8 is replaced with U+FFFD.
        text: String,
    },
    /// Output is left out here. A command sends this once, at the output limit, past which a stream
    /// sends no events. A job's events go on, and have this wherever their consumer fell behind.
    #[non_exhaustive]
    Truncated {},
    /// Every 500 ms. A consumer that is behind gets only the latest.
    #[non_exhaustive]
    Telemetry {
        /// Since the start.
        elapsed_ms: u64,
        /// The whole tree's so far.
        cpu_ms: u64,
        /// The whole tree's now.
        memory_bytes: u64,
    },
    /// Something was refused.
    Denial(Denial),
    /// A package was installed.
    Package(Package),
    /// A file that a person would open was created or changed.
    #[non_exhaustive]
    Artifact {
        /// Relative to the workspace.
        path: String,
        /// Its MIME type.
        mime: String,
        /// Its size.
        bytes: u64,
    },
    /// The command and everything it started have ended.
    #[non_exhaustive]
    Finished {
        /// The account of it.
        report: Box<Report>,
    },
}
