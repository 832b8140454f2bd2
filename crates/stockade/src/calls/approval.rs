//! A question for a person, and the answer.

use std::str::FromStr;

use schemars::JsonSchema;
use serde::{Deserialize, Serialize};
use serde_json::{Map, Value};

use crate::{Decider, Denial, Error};

/// Calls that wait for a person's decision, or a question about a refusal.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize, JsonSchema)]
#[non_exhaustive]
pub struct ApprovalRequest {
    /// Names the request.
    #[serde(rename = "request")]
    pub id: String,
    /// The session or the run that asks.
    pub session: String,
    /// That session's workspace.
    pub workspace: String,
    /// What is wanted, and why it needs approval.
    pub reason: String,
    /// What an approver should know before allowing it.
    pub warnings: Vec<String>,
    /// One call, or a batch.
    pub calls: Vec<ReviewedCall>,
    /// When it was made, in milliseconds since 1970.
    pub created_ms: u64,
    /// Only a question has it: what a running command is refused, unless the answer allows it.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub denial: Option<Denial>,
}

impl ApprovalRequest {
    /// What a question offers.
    pub(crate) fn grant(&self) -> Option<&[String]> {
        self.denial.as_ref()?.grant.as_deref()
    }
}

/// One call, as the approver sees it.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize, JsonSchema)]
#[non_exhaustive]
pub struct ReviewedCall {
    /// Its id in a batch. A single call has its request's.
    pub id: String,
    /// The tool, named as in the protocol.
    pub name: String,
    /// Its arguments. Control and direction characters are spelled out, except line ends and tabs.
    pub arguments: Map<String, Value>,
    /// The SHA-256 of the session, the tool and the exact arguments.
    pub digest: String,
}

impl ReviewedCall {
    /// Names it, and leaves out its input and its content.
    #[cfg(unix)]
    pub(crate) fn summary(&self) -> String {
        let subject = ["script", "argv", "args", "path", "grant", "command"];
        let words = match subject.iter().find_map(|name| self.arguments.get(*name)) {
            Some(Value::Array(words)) => words.iter().collect(),
            word => Vec::from_iter(word),
        };
        let tool = Some(&*self.name).filter(|name| *name != "exec");
        let words = tool.into_iter().chain(words.into_iter().filter_map(Value::as_str));
        words.collect::<Vec<_>>().join(" ")
    }
}

/// What a person decides.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize, JsonSchema)]
#[serde(rename_all = "snake_case")]
#[non_exhaustive]
pub enum ApprovalDecision {
    /// Run it this time.
    Once,
    /// Run it, and exactly this call again without asking. A question's grant holds until its run
    /// or its session ends.
    #[serde(alias = "run")]
    Session,
    /// Remember a question's grant, as `stockade allow` does. No other request takes it.
    Always,
    /// Don't run it.
    #[serde(alias = "no")]
    Deny,
    /// Deny it, and cancel all that the session has running and pending.
    Abort,
}

impl ApprovalDecision {
    /// Reads the reply to a [prompt](ApprovalRequest::prompt). Anything unexpected is a denial.
    pub fn from_reply(reply: &str) -> Self {
        match reply.trim().to_ascii_lowercase().as_str() {
            "y" | "yes" | "o" => Self::Once,
            "a" | "r" => Self::Session,
            "q" => Self::Abort,
            word => word.parse().unwrap_or(Self::Deny),
        }
    }

    pub(crate) fn approves(self) -> bool {
        matches!(self, Self::Once | Self::Session | Self::Always)
    }
}

impl FromStr for ApprovalDecision {
    type Err = Error;

    fn from_str(word: &str) -> Result<Self, Error> {
        serde_json::from_value(word.into()).map_err(|_| {
            Error::invalid(format!(
                "{word:?} is not one of once, session (or run), always, deny (or no), abort"
            ))
        })
    }
}

/// A decision, for all of a request's calls or for some.
#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
#[non_exhaustive]
pub struct Answer {
    /// What was decided.
    pub decision: ApprovalDecision,
    /// The ids of the calls that it approves, if not all. The others are denied.
    pub only: Option<Vec<String>>,
    /// Where it was given, if that was outside the session.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub(crate) by: Option<Decider>,
}

impl Answer {
    /// Approves only these calls of a batch.
    pub fn only(
        decision: ApprovalDecision,
        ids: impl IntoIterator<Item = impl Into<String>>,
    ) -> Self {
        Self { decision, only: Some(ids.into_iter().map(Into::into).collect()), by: None }
    }

    pub(crate) fn approves(&self, id: &str) -> bool {
        self.decision.approves()
            && self.only.as_ref().is_none_or(|ids| ids.iter().any(|it| it == id))
    }

    pub(crate) fn check(&self, request: &ApprovalRequest) -> Result<(), Error> {
        if self.decision == ApprovalDecision::Always && request.denial.is_none() {
            return Err(Error::invalid(format!(
                "request {} is for a call, and only a refusal's grant can be remembered; answer once or session",
                request.id
            )));
        }
        let is_unknown = |id: &&String| !request.calls.iter().any(|call| call.id == **id);
        match self.only.iter().flatten().find(is_unknown) {
            Some(id) => Err(Error::invalid(format!("request {} has no call {id:?}", request.id))),
            None => Ok(()),
        }
    }
}

impl From<ApprovalDecision> for Answer {
    fn from(decision: ApprovalDecision) -> Self {
        Self { decision, only: None, by: None }
    }
}
