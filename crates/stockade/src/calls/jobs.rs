//! Commands that run in the background.

use schemars::JsonSchema;
use serde::{Deserialize, Serialize};

use crate::{Command, Report};

/// A command to start as a [`Job`](crate::Job), without waiting for it.
#[derive(Clone, Debug)]
pub struct Background(pub(crate) Command);

impl Background {
    /// A job that runs `command`.
    pub fn new(command: Command) -> Self {
        Self(command)
    }
}

/// What a job has done since it was last polled.
#[derive(Clone, Debug, Serialize, Deserialize, JsonSchema)]
#[non_exhaustive]
pub struct Polled {
    /// New output. Past the output limit, the oldest is dropped.
    pub stdout: String,
    /// The same of stderr.
    pub stderr: String,
    /// Whether any was dropped.
    pub truncated: bool,
    /// False once it has ended.
    pub running: bool,
    /// Its report, once it has ended.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub report: Option<Report>,
}
