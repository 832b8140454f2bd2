//! A command that runs on the far side while its caller does other things.

use std::fmt;
use std::time::Duration;

use base64::prelude::{BASE64_STANDARD, Engine};

use super::caller::Caller;
use crate::rpc::protocol::params::{
    Encoding, JobParams, JobWriteParams, PollParams, ResizeParams, SignalParams,
};
use crate::rpc::protocol::results::Empty;
use crate::signal::SignalName;
use crate::{Error, Polled, Report};

const LONG_POLL: Duration = Duration::from_secs(60);

/// A [`Job`](crate::Job) of a [`RemoteSession`](super::RemoteSession). Its events go to the
/// session's sink. Clones refer to the same one, and dropping them doesn't end it.
#[derive(Clone)]
pub struct RemoteJob {
    pub(super) caller: Caller,
    pub(super) id: String,
}

impl RemoteJob {
    /// The id of its run.
    pub fn id(&self) -> &str {
        &self.id
    }

    /// Its output since the last poll. With none yet, it waits up to `wait` for some, or for the end.
    pub fn poll(&self, wait: Duration) -> Result<Polled, Error> {
        let wait_ms = Some(wait.as_millis().try_into().unwrap_or(u64::MAX));
        self.caller.request("job.poll", PollParams { job: self.id.clone(), wait_ms })
    }

    /// Polls until it has ended. The report has its output.
    pub fn wait(&self) -> Result<Report, Error> {
        loop {
            if let Some(report) = self.poll(LONG_POLL)?.report {
                return Ok(report);
            }
        }
    }

    /// Writes to its stdin or its pty, and waits while it isn't reading.
    pub fn write(&self, bytes: &[u8]) -> Result<(), Error> {
        self.feed(Some(BASE64_STANDARD.encode(bytes)), None)
    }

    /// Ends its stdin. On a pty, that types Ctrl-D.
    pub fn close_stdin(&self) -> Result<(), Error> {
        self.feed(None, Some(true))
    }

    /// Changes the size of its pty.
    pub fn resize(&self, rows: u16, columns: u16) -> Result<(), Error> {
        let params = ResizeParams { job: self.id.clone(), rows, columns };
        self.caller.request("job.resize", params).map(|Empty {}| ())
    }

    /// Sends each of its processes the signal that has this number on the far side.
    pub fn signal(&self, signal: i32) -> Result<(), Error> {
        let params = SignalParams { job: self.id.clone(), signal: SignalName::Number(signal) };
        self.caller.request("job.signal", params).map(|Empty {}| ())
    }

    /// Ends its whole process tree, and waits for that. Its output so far is kept.
    pub fn stop(&self) -> Result<(), Error> {
        self.caller.request("job.stop", JobParams { job: self.id.clone() }).map(|Empty {}| ())
    }

    fn feed(&self, data: Option<String>, close: Option<bool>) -> Result<(), Error> {
        let (job, encoding) = (self.id.clone(), Some(Encoding::Base64));
        let params = JobWriteParams { job, data, encoding, close };
        self.caller.request("job.write", params).map(|Empty {}| ())
    }
}

impl fmt::Debug for RemoteJob {
    fn fmt(&self, out: &mut fmt::Formatter<'_>) -> fmt::Result {
        out.debug_tuple("RemoteJob").field(&self.id).finish()
    }
}
