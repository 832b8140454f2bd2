//! The commands that run in the background.

use std::time::{Duration, Instant};

use schemars::JsonSchema;
use serde::Deserialize;
use serde_json::json;

use super::{Arguments, Context, Work, reply, seconds, unasked};
use crate::signal::SignalName;
use crate::{Error, ErrorCode, Job, Polled, Session, ToolResult, printable};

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
    fn plan(self, context: &Context) -> Result<Work, Error> {
        let describe = |job: &Job| {
            let (id, script, running) = (job.id(), job.command(), job.is_running());
            let state = if running { "running" } else { "ended" };
            let line = format!("{id} {state}: {}\n", printable(script));
            (line, json!({ "job": id, "running": running, "command": script }))
        };
        let (text, jobs): (String, Vec<_>) = context.session.jobs().iter().map(describe).unzip();
        let text = if jobs.is_empty() { "there are no jobs".into() } else { text };
        unasked(move |_| Ok(reply::success(text, json!({ "jobs": jobs }))))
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
    fn plan(self, context: &Context) -> Result<Work, Error> {
        let wait = seconds("wait_s", self.wait_s.unwrap_or(DEFAULT_WAIT_SECONDS))?;
        let (job, start) = (find(&context.session, &self.job)?, Instant::now());
        // A poll that blocked would outlive a cancelled call, and take output that nobody gets.
        unasked(move |Context { session, interrupt }| {
            while !interrupt.is_raised() {
                let polled = job.poll(Duration::ZERO)?;
                let is_quiet = polled.stdout.is_empty() && polled.stderr.is_empty();
                if !(is_quiet && polled.running) || start.elapsed() >= wait {
                    return Ok(progress(session, polled));
                }
                std::thread::sleep(POLL_INTERVAL);
            }
            Err(Error::new(ErrorCode::Closed, "the call was cancelled"))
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
    fn plan(self, context: &Context) -> Result<Work, Error> {
        let job = find(&context.session, &self.job)?;
        unasked(move |_| {
            job.write(self.data.as_bytes())?;
            if self.close == Some(true) {
                job.close_stdin();
            }
            let bytes = self.data.len();
            Ok(reply::success(format!("wrote {bytes} bytes"), json!({ "bytes": bytes })))
        })
    }
}

/// Sends a signal to each process of a job, such as INT for Ctrl-C or HUP to reload. What was started
/// with `&` ignores INT, so send that TERM. job_poll gives what follows.
#[derive(Deserialize, JsonSchema)]
#[serde(deny_unknown_fields)]
pub struct Signal {
    /// As bash gave it.
    job: String,
    /// Its name, such as INT, TERM or USR1, or its number.
    #[schemars(with = "String")]
    signal: SignalName,
}

impl Arguments for Signal {
    fn plan(self, context: &Context) -> Result<Work, Error> {
        let (job, signal) = (find(&context.session, &self.job)?, self.signal.number()?);
        unasked(move |_| {
            job.signal(signal)?;
            Ok(reply::success(format!("sent signal {signal}"), json!({ "signal": signal })))
        })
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
    fn plan(self, context: &Context) -> Result<Work, Error> {
        let job = find(&context.session, &self.job)?;
        unasked(move |context| {
            job.stop();
            let result = progress(&context.session, job.poll(Duration::ZERO)?);
            Ok(ToolResult { is_error: false, ..result })
        })
    }
}

fn progress(session: &Session, polled: Polled) -> ToolResult {
    let dropped = if polled.truncated { "(older output was dropped)\n" } else { "" };
    let Some(mut report) = polled.report.clone() else {
        let streams = [("stdout", &polled.stdout), ("stderr", &polled.stderr)];
        let streams = streams.iter().filter(|(_, text)| !text.is_empty());
        let output: String = streams
            .map(|(name, text)| format!("{name}:\n{}\n", text.strip_suffix('\n').unwrap_or(text)))
            .collect();
        return reply::success(format!("{dropped}{output}still running\n"), &polled);
    };
    // The model has read the rest already.
    (report.stdout.text, report.stderr.text) = (polled.stdout.clone(), polled.stderr.clone());
    let result = reply::success(format!("{dropped}{}", reply::render(&report)), &polled);
    reply::conclude(result, session, &report)
}
