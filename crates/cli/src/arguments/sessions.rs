//! The arguments of the subcommands that serve and steer sessions.

use std::time::Duration;

use clap::Args;
use stockade::front_end::parse_duration;
use stockade::{ApprovalDecision, ApprovalPolicy, SessionBuilder};

use super::{Options, Workspace};

#[derive(Args)]
pub struct Serve {
    /// A new session's approval policy: on (the default), allow or network
    #[arg(long, value_name = "POLICY")]
    pub approval: Option<ApprovalPolicy>,
    #[command(flatten)]
    pub review: Review,
    /// Print the protocol's JSON Schema instead
    #[arg(long)]
    pub schema: bool,
    #[command(flatten)]
    pub options: Options,
}

#[derive(Args)]
pub struct Review {
    /// Deny a request that has no answer after this long [default: 120s]
    #[arg(long, value_name = "DURATION", value_parser = parse_duration)]
    pub approval_timeout: Option<Duration>,
    /// The longest script that a person is asked to review [default: 4000]
    #[arg(long, value_name = "CHARACTERS")]
    pub review_limit: Option<usize>,
}

impl Review {
    pub fn apply(self, builder: SessionBuilder) -> SessionBuilder {
        let builder =
            self.approval_timeout.into_iter().fold(builder, SessionBuilder::approval_timeout);
        self.review_limit.into_iter().fold(builder, SessionBuilder::review_limit)
    }
}

#[derive(Args)]
pub struct Permissions {
    /// on, allow or network. Setting it forgets what was approved
    pub policy: Option<ApprovalPolicy>,
    /// [default: the one that is live in this workspace]
    #[arg(long, value_name = "ID")]
    pub session: Option<String>,
    #[command(flatten)]
    pub workspace: Workspace,
}

#[derive(Args)]
pub struct Audit {
    /// Only this session's, in any workspace. A named session goes by its name too
    #[arg(long, value_name = "ID")]
    pub session: Option<String>,
    #[command(flatten)]
    pub workspace: Workspace,
}

#[derive(Args)]
pub struct Approve {
    /// Only this request
    pub request: Option<String>,
    /// Answer it without a prompt: once, session (or run), deny (or no), abort or, for a refusal, always
    pub decision: Option<ApprovalDecision>,
    /// Only this session's requests
    #[arg(long, value_name = "ID")]
    pub session: Option<String>,
    /// Show the requests, and answer none
    #[arg(long, conflicts_with = "decision")]
    pub list: bool,
    /// Keep waiting for more requests. Meanwhile, refused connections and writes wait and are asked
    #[arg(long, conflicts_with_all = ["request", "list"])]
    pub watch: bool,
}

#[derive(Args)]
pub struct Mcp {
    /// allow (the default: the host asks on its own), on (ask through the client) or network
    #[arg(long, value_name = "POLICY")]
    pub approval: Option<ApprovalPolicy>,
    #[command(flatten)]
    pub review: Review,
    #[command(flatten)]
    pub options: Options,
}

#[derive(Args)]
pub struct Ui {
    /// Listen on this port of 127.0.0.1 [default: the last one used, or else a free one]
    #[arg(long, value_name = "N")]
    pub port: Option<u16>,
}
