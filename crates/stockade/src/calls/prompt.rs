//! The words that a front end shows.

use std::fmt;

use schemars::JsonSchema;
use serde::Serialize;
use serde_json::Value;

use crate::{ApprovalPolicy, ApprovalRequest, printable};

const CHOICES: &str = "Allow? [y] once  [a] session  [N] deny  [q] abort: ";
const QUESTION_CHOICES: &str = "Allow? [y] once  [r] for this run  [always] always  [N] no: ";

/// How much attention a status deserves.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, JsonSchema)]
#[serde(rename_all = "snake_case")]
#[non_exhaustive]
pub enum Tone {
    /// The default.
    Normal,
    /// Calls run without anyone being asked.
    Warning,
}

/// A session's approval policy, for a status line.
#[derive(Clone, Debug, PartialEq, Eq, Serialize, JsonSchema)]
#[non_exhaustive]
pub struct ApprovalStatus {
    /// The policy.
    pub approval: ApprovalPolicy,
    /// A few words.
    pub label: String,
    /// How to colour them.
    pub tone: Tone,
    /// One sentence on what the policy means.
    pub description: String,
}

impl From<ApprovalPolicy> for ApprovalStatus {
    fn from(approval: ApprovalPolicy) -> Self {
        let (label, description) = match approval {
            ApprovalPolicy::Allow => ("permissions: allow", "Calls run without asking."),
            ApprovalPolicy::Network => (
                "permissions: network",
                "Calls run without asking, and commands can reach any public host.",
            ),
            _ => ("permissions: on", "Asks before anything that changes a file or runs a command."),
        };
        let tone = if approval == ApprovalPolicy::On { Tone::Normal } else { Tone::Warning };
        Self { approval, label: label.into(), tone, description: description.into() }
    }
}

impl fmt::Display for ApprovalStatus {
    fn fmt(&self, out: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(out, "{}. {}", self.label, self.description)
    }
}

impl ApprovalRequest {
    /// The whole request as lines that are safe for a terminal.
    pub fn summary(&self) -> String {
        let mut lines = vec![
            self.reason.clone(),
            format!("Session {} in {}, request {}", self.session, self.workspace, self.id),
        ];
        for call in &self.calls {
            lines.extend(match call.id == self.id {
                true => self.denial.is_none().then(|| format!("  {}", call.name)),
                false => Some(format!("  {} (call {})", call.name, call.id)),
            });
            for (name, value) in &call.arguments {
                match value {
                    // The bar keeps an argument's lines from passing for the prompt's own.
                    Value::String(text) if text.contains('\n') => {
                        lines.push(format!("    {name}:"));
                        let text = text.replace('\t', "    ");
                        lines.extend(text.lines().map(|line| format!("      | {line}")));
                    }
                    Value::String(text) => lines.push(format!("    {name}: {text}")),
                    other => lines.push(format!("    {name}: {other}")),
                }
            }
        }
        lines.extend(self.warnings.iter().map(|warning| format!("Warning: {warning}")));
        lines.iter().map(|line| printable(line) + "\n").collect()
    }

    /// The [summary](Self::summary) and the choices, with no final line end. Give the reply to
    /// [`ApprovalDecision::from_reply`](super::ApprovalDecision::from_reply).
    pub fn prompt(&self) -> String {
        self.summary() + if self.denial.is_some() { QUESTION_CHOICES } else { CHOICES }
    }
}
