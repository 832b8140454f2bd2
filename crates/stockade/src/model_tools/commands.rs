//! `bash`.

use schemars::JsonSchema;
use serde::Deserialize;
use serde_json::json;

use super::{Arguments, Context, Work, reply, seconds};
use crate::{Background, Command, Error};

const SHELL: &str = "main";

/// Runs a bash script in the sandbox. Gives its output, its exit code, the files that it changed and
/// what it was refused. Calls share one shell, so the folder, variables, functions and a `server &`
/// last. Stdin is empty. Paths in the other tools start at the workspace, wherever the shell is.
#[derive(Deserialize, JsonSchema)]
#[serde(deny_unknown_fields)]
pub struct Bash {
    /// The script.
    command: String,
    /// A folder of the workspace to start this call in. Default: where the shell is.
    cwd: Option<String>,
    /// Ends it after this many seconds. A timeout that the user set is the default and the most;
    /// without one the default is 120, or none in the background.
    timeout_s: Option<f64>,
    /// Returns at once with a job, for job_poll, job_write and job_stop.
    background: Option<bool>,
}

impl Arguments for Bash {
    fn plan(self, context: &Context) -> Result<Work, Error> {
        let command = Command::shell(&self.command).in_shell(SHELL);
        let mut command = self.cwd.into_iter().fold(command, Command::cwd);
        if let Some(timeout) = self.timeout_s {
            let timeout = seconds("timeout_s", timeout)?;
            if timeout.is_zero() {
                return Err(Error::invalid("timeout_s must be above zero"));
            }
            command = command
                .timeout(context.session.timeout().map_or(timeout, |most| timeout.min(most)));
        }
        if self.background != Some(true) {
            return context.approved(command, reply::report);
        }
        context.approved(Background::new(command), |_, job| {
            let text = format!("started job {}; job_poll gives its output", job.id());
            reply::success(text, json!({ "job": job.id() }))
        })
    }
}
