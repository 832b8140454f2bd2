//! The commands that run in the background.

use std::time::Duration;

use rmcp::model::CallToolResult;
use schemars::JsonSchema;
use serde::Deserialize;
use serde_json::json;
use stockade::{Error, ErrorCode, Job, Polled, Session, printable};
use tokio::time::{Instant, sleep};

use super::{Arguments, Work, seconds, unasked};
use crate::mcp::{blocking, reply};

const POLL_INTERVAL: Duration = Duration::from_millis(20);
const DEFAULT_WAIT_SECONDS: f64 = 1.0;

fn find(session: &Session, id: &str) -> Result<Job, Error> {
    let message = || format!("there is no job {id:?}; see job_list");
    let job = session.jobs().into_iter().find(|job| job.id() == id);
    job.ok_or_else(|| Error::new(ErrorCode::NotFound, message()))
}

/// Lists the background jobs, running and lately ended.
#[derive(Deserialize, JsonSchema)]
#[serde(deny_unknown_fields)]
pub struct List {}

impl Arguments for List {
    async fn plan(self, session: Session) -> Result<Work, Error> {
        let describe = |job: &Job| {
            let (id, script, running) = (job.id(), job.command(), job.is_running());
            let state = if running { "running" } else { "ended" };
            let line = format!("{id} {state}: {}\n", printable(script));
            (line, json!({ "job": id, "running": running, "command": script }))
        };
        let (text, jobs): (String, Vec<_>) = session.jobs().iter().map(describe).unzip();
        let text = if jobs.is_empty() { "there are no jobs".into() } else { text };
        unasked(async move { Ok(reply::success(text, json!({ "jobs": jobs }))) })
    }
}

/// Gives a job's output since the last poll, and its report once it has ended.
#[derive(Deserialize, JsonSchema)]
#[serde(deny_unknown_fields)]
pub struct Poll {
    /// As bash gave it.
    job: String,
    /// With no new output, waits up to this many seconds for some, or for the end. Default: 1.
    wait_s: Option<f64>,
}

impl Arguments for Poll {
    async fn plan(self, session: Session) -> Result<Work, Error> {
        let wait = seconds("wait_s", self.wait_s.unwrap_or(DEFAULT_WAIT_SECONDS))?;
        let (job, start) = (find(&session, &self.job)?, Instant::now());
        // A poll that blocked would outlive a cancelled call, and take output that nobody gets.
        unasked(async move {
            loop {
                let polled = job.poll(Duration::ZERO)?;
                let is_quiet = polled.stdout.is_empty() && polled.stderr.is_empty();
                if !(is_quiet && polled.running) || start.elapsed() >= wait {
                    return progress(session, polled).await;
                }
                sleep(POLL_INTERVAL).await;
            }
        })
    }
}

/// Writes to a job's stdin, and waits while the job isn't reading.
#[derive(Deserialize, JsonSchema)]
#[serde(deny_unknown_fields)]
pub struct Write {
    /// As bash gave it.
    job: String,
    /// The text, with any line end that it needs.
    #[serde(default)]
    data: String,
    /// Ends the job's stdin afterwards.
    close: Option<bool>,
}

impl Arguments for Write {
    async fn plan(self, session: Session) -> Result<Work, Error> {
        let job = find(&session, &self.job)?;
        unasked(blocking(move || {
            job.write(self.data.as_bytes())?;
            if self.close == Some(true) {
                job.close_stdin();
            }
            let bytes = self.data.len();
            Ok(reply::success(format!("wrote {bytes} bytes"), json!({ "bytes": bytes })))
        }))
    }
}

/// Ends a job and every process that it started. Gives the rest of its output, and its report.
#[derive(Deserialize, JsonSchema)]
#[serde(deny_unknown_fields)]
pub struct Stop {
    /// As bash gave it.
    job: String,
}

impl Arguments for Stop {
    async fn plan(self, session: Session) -> Result<Work, Error> {
        let job = find(&session, &self.job)?;
        unasked(async move {
            job.cancel();
            while job.is_running() {
                sleep(POLL_INTERVAL).await;
            }
            let mut result = progress(session, job.poll(Duration::ZERO)?).await?;
            result.is_error = Some(false);
            Ok(result)
        })
    }
}

async fn progress(session: Session, polled: Polled) -> Result<CallToolResult, Error> {
    let dropped = if polled.truncated { "(older output was dropped)\n" } else { "" };
    let Some(mut report) = polled.report.clone() else {
        let streams = [("stdout", &polled.stdout), ("stderr", &polled.stderr)];
        let streams = streams.iter().filter(|(_, text)| !text.is_empty());
        let output: String = streams
            .map(|(name, text)| format!("{name}:\n{}\n", text.strip_suffix('\n').unwrap_or(text)))
            .collect();
        return Ok(reply::success(format!("{dropped}{output}still running\n"), &polled));
    };
    // The model has read the rest already.
    (report.stdout.text, report.stderr.text) = (polled.stdout.clone(), polled.stderr.clone());
    let result = reply::success(format!("{dropped}{}", reply::render(&report)), &polled);
    reply::conclude(result, session, &report).await
}
