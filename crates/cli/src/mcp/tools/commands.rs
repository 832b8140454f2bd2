//! `bash` and `git`.

use schemars::JsonSchema;
use serde::Deserialize;
use serde_json::json;
use stockade::{Background, Command, Error, Session};

use super::{Arguments, Work, approved, invalid, seconds};
use crate::mcp::reply;

/// Runs a bash script in the sandbox. Gives its output, its exit code, the files that it changed and
/// what it was refused. Each call is a new shell with an empty stdin; calls share /tmp and localhost.
/// Every process that a script starts ends with it, so start a server with `background`.
#[derive(Deserialize, JsonSchema)]
#[serde(deny_unknown_fields)]
pub struct Bash {
    /// The script.
    command: String,
    /// The folder to start in, inside the workspace. Default: the workspace.
    cwd: Option<String>,
    /// Ends it after this many seconds. A timeout that the user set is the default and the most;
    /// without one the default is 120, or none in the background.
    timeout_s: Option<f64>,
    /// Returns at once with a job, for job_poll, job_write and job_stop.
    background: Option<bool>,
}

impl Arguments for Bash {
    async fn plan(self, session: Session) -> Result<Work, Error> {
        let mut command = self.cwd.into_iter().fold(Command::shell(&self.command), Command::cwd);
        if let Some(timeout) = self.timeout_s {
            let timeout = seconds("timeout_s", timeout)?;
            if timeout.is_zero() {
                return Err(invalid("timeout_s must be above zero".into()));
            }
            command = command.timeout(session.timeout().map_or(timeout, |most| timeout.min(most)));
        }
        if self.background != Some(true) {
            return approved(session, command, reply::report).await;
        }
        let approved = session.approve_async(Background::new(command)).await?;
        let start = move || {
            let job = session.run(approved)?;
            let text = format!("started job {}; job_poll gives its output", job.id());
            Ok(reply::success(text, json!({ "job": job.id() })))
        };
        Ok(Box::pin(crate::mcp::blocking(start)))
    }
}

/// Runs git in the workspace, with no pager, prompt, editor, hooks or network. It reads with status,
/// diff, log, show, ls-files, blame and rev-parse, and writes with add, commit, restore, checkout,
/// switch, stash, mv, rm, branch, merge, rebase, cherry-pick, revert and tag. Use bash for the rest.
#[derive(Deserialize, JsonSchema)]
#[serde(deny_unknown_fields)]
pub struct Git {
    /// The subcommand and its arguments, such as `["log", "-3"]`. No shell reads them.
    args: Vec<String>,
}

impl Arguments for Git {
    async fn plan(self, session: Session) -> Result<Work, Error> {
        approved(session, stockade::Git::new(self.args)?, reply::report).await
    }
}
