//! A refusal, with what would allow it.

use std::fmt;

use schemars::{JsonSchema, Schema};
use serde::{Deserialize, Serialize};

/// What a command tried to do.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash, Serialize, Deserialize, JsonSchema)]
#[serde(rename_all = "snake_case")]
#[non_exhaustive]
pub enum Operation {
    /// Read a file or list a folder.
    Read,
    /// Create, change or remove a file.
    Write,
    /// Connect to `host:port`.
    Connect,
    /// Change a git setting.
    Configure,
    /// Read a variable.
    Env,
    /// Send an HTTP request.
    Request,
}

/// How Stockade knows of a denial.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize, JsonSchema)]
#[serde(rename_all = "snake_case")]
#[non_exhaustive]
pub enum Evidence {
    /// Stockade saw it happen.
    Observed,
    /// A path in the command's error text was confirmed against the policy.
    Output,
}

/// Stands in the rule of a refusal whose grant names a credential store, a part of one or a folder
/// above one.
pub const CREDENTIALS_NOTE: &str = "the grant may expose credentials";

/// One refused action.
#[derive(Clone, Debug, PartialEq, Eq, Deserialize, JsonSchema)]
#[schemars(transform = add_allow_line)]
#[non_exhaustive]
pub struct Denial {
    /// What was tried.
    pub operation: Operation,
    /// The absolute path, `host:port`, git setting, variable or `METHOD host:port/path`.
    pub target: String,
    /// The rule that refused it.
    pub rule: String,
    /// The command-line arguments that would allow it, if any can.
    pub grant: Option<Vec<String>>,
    /// How Stockade knows.
    pub evidence: Evidence,
}

/// Describes the field that serialising adds.
fn add_allow_line(schema: &mut Schema) {
    if let Some(properties) = schema.get_mut("properties") {
        properties["allow"] = serde_json::json!({
            "description": "The `stockade allow` line that remembers the grant, if one can.",
            "type": ["string", "null"],
        });
    }
}

impl Denial {
    /// A denial that Stockade saw happen.
    #[doc(hidden)]
    pub fn observed(
        operation: Operation,
        target: impl Into<String>,
        rule: impl Into<String>,
        grant: Option<Vec<String>>,
    ) -> Self {
        let (target, rule) = (target.into(), rule.into());
        Self { operation, target, rule, grant, evidence: Evidence::Observed }
    }
}

/// What was refused, by which rule, and what would allow it.
impl fmt::Display for Denial {
    fn fmt(&self, out: &mut fmt::Formatter<'_>) -> fmt::Result {
        let verb = match self.operation {
            Operation::Read => "reading",
            Operation::Write => "writing",
            Operation::Connect => "connecting to",
            Operation::Configure => "setting",
            Operation::Env => "the variable",
            Operation::Request => "sending",
        };
        let remedy = describe_grant(self.grant.as_deref());
        write!(out, "{verb} {} ({}); {remedy}", self.target, self.rule)
    }
}

/// The flags that allow something, ready to be pasted into a shell.
pub fn describe_grant(grant: Option<&[String]>) -> String {
    grant.map_or("no grant allows it".into(), |words| {
        format!("allow it with {}", shell_words(words.iter().map(String::as_str)))
    })
}

/// A line that a shell splits into these words.
pub fn shell_words<'a>(words: impl Iterator<Item = &'a str>) -> String {
    let is_plain = |c: char| c.is_alphanumeric() || "-_./:=@+,".contains(c);
    let quoted = |word: &str| match !word.is_empty() && word.chars().all(is_plain) {
        true => word.to_owned(),
        false => format!("'{}'", word.replace('\'', "'\\''")),
    };
    words.map(quoted).collect::<Vec<_>>().join(" ")
}
