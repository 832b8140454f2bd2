//! A command that runs while its caller does other things.

use std::fs::File;
use std::io::{ErrorKind, PipeWriter, Write};
use std::sync::{Arc, Mutex};
use std::time::Duration;

use rustix::event::{PollFd, PollFlags, Timespec, poll};
use stockade_fs::lock;
use stockade_jail::Cancel;
use stockade_jail::stdio::resize;

use crate::audit::AuditedCall;
use crate::run::{EventStream, Execution, RunKind};
use crate::{Error, Event, Polled, Report};

/// How often a write that the command doesn't take checks whether it has ended.
const WRITE_RETRY: Timespec = Timespec { tv_sec: 0, tv_nsec: 100_000_000 };

const MAX_SIGNAL: u8 = 64;

/// Ctrl-D.
const END: u8 = 4;

/// A running or finished command of a session. Clones refer to the same one, and dropping them
/// doesn't end it.
#[derive(Clone, Debug)]
pub struct Job(Arc<JobState>);

#[derive(Debug)]
struct JobState {
    events: EventStream,
    command: String,
    is_background: bool,
    /// A foreground command's caller writes its result.
    audited: Option<AuditedCall>,
    /// Given up when the command ends, so that a finished job holds no descriptor.
    ends: Mutex<Ends>,
    /// Keeps one write from being mixed into another.
    writing: Mutex<()>,
}

#[derive(Debug, Default)]
struct Ends {
    cancel: Option<Arc<Cancel>>,
    input: Option<Arc<File>>,
    signals: Option<PipeWriter>,
    is_terminal: bool,
    /// Whether the last line written has no end yet.
    is_in_line: bool,
}

impl Ends {
    /// The first Ctrl-D only hands over a line that has no end.
    fn keys_to_end(&self) -> &'static [u8] {
        if self.is_in_line { &[END, END] } else { &[END] }
    }
}

impl Job {
    pub(crate) fn new(execution: &mut Execution, events: EventStream, cancel: Arc<Cancel>) -> Self {
        let is_background = execution.kind == RunKind::Job;
        let signals;
        (execution.signals, signals) =
            is_background.then(std::io::pipe).and_then(Result::ok).unzip();
        let ends = Mutex::new(Ends {
            signals,
            cancel: Some(cancel),
            input: execution.streams.input.take().map(Arc::new),
            is_terminal: execution.streams.is_terminal,
            is_in_line: false,
        });
        let command = execution.script.clone();
        let audited = execution.audited.clone().filter(|_| is_background);
        let writing = Mutex::default();
        Self(Arc::new(JobState { events, command, is_background, audited, ends, writing }))
    }

    pub(crate) fn events(&self) -> &EventStream {
        &self.0.events
    }

    pub(super) fn is_background(&self) -> bool {
        self.0.is_background
    }

    pub(super) fn finish(&self, result: Result<Report, Error>) {
        *lock(&self.0.ends) = Ends::default();
        self.0.events.finish(match &self.0.audited {
            Some(call) => call.end_command(result),
            None => result,
        });
    }

    /// Its script, or its arguments joined by spaces.
    pub fn command(&self) -> &str {
        &self.0.command
    }

    /// The id of its run.
    pub fn id(&self) -> &str {
        &self.0.events.run
    }

    /// False once it and everything it started have ended.
    pub fn is_running(&self) -> bool {
        self.0.events.is_running()
    }

    /// Waits for its next event. `None` follows the last. Each event is given once, to one caller.
    pub fn next_event(&self) -> Option<Event> {
        self.0.events.next()
    }

    /// Waits for it to end.
    pub fn wait(&self) -> Result<Report, Error> {
        self.0.events.wait()
    }

    /// A background job's output since the last poll. With none yet, it waits up to `wait` for
    /// some, or for the end.
    pub fn poll(&self, wait: Duration) -> Result<Polled, Error> {
        self.0.events.poll(wait)
    }

    /// Writes to its stdin or its pty, and waits while it isn't reading.
    pub fn write(&self, mut bytes: &[u8]) -> Result<(), Error> {
        let _in_turn = lock(&self.0.writing);
        if let Some(call) = &self.0.audited {
            call.note_job_call("job.write", serde_json::json!({ "data_bytes": bytes.len() }));
        }
        while !bytes.is_empty() {
            let input = lock(&self.0.ends)
                .input
                .clone()
                .ok_or_else(|| Error::invalid("the job's stdin is closed"))?;
            match stockade_jail::without_sigpipe(|| input.as_ref().write(bytes)) {
                Ok(count) => {
                    lock(&self.0.ends).is_in_line =
                        !matches!(bytes[..count], [.., b'\n' | b'\r' | END]);
                    bytes = &bytes[count..];
                }
                Err(error) if error.kind() == ErrorKind::WouldBlock => {
                    let _ = poll(&mut [PollFd::new(&input, PollFlags::OUT)], Some(&WRITE_RETRY));
                }
                Err(_) => return Err(Error::invalid("the job has closed its stdin")),
            }
        }
        Ok(())
    }

    /// Ends its stdin. On a pty, that types Ctrl-D.
    pub fn close_stdin(&self) {
        let mut ends = lock(&self.0.ends);
        match &ends.input {
            Some(terminal) if ends.is_terminal => {
                drop(terminal.as_ref().write(ends.keys_to_end()));
                ends.is_in_line = false;
            }
            _ => ends.input = None,
        }
    }

    /// Types all of its input, and waits while the pty is full.
    pub(crate) fn type_and_end(&self, bytes: &[u8]) -> Result<(), Error> {
        self.write(bytes)?;
        let keys = lock(&self.0.ends).keys_to_end();
        self.write(keys)
    }

    /// Changes the size of its pty.
    pub fn resize(&self, rows: u16, columns: u16) -> Result<(), Error> {
        let ends = lock(&self.0.ends);
        let terminal = ends
            .input
            .as_ref()
            .filter(|_| ends.is_terminal)
            .ok_or_else(|| Error::invalid("the job has no pty, or has ended"))?;
        resize(terminal, rows, columns).map_err(Error::io("resize the pty"))
    }

    /// Sends the signal with this number to each of its processes.
    pub fn signal(&self, signal: i32) -> Result<(), Error> {
        let number = u8::try_from(signal).ok().filter(|number| (1..=MAX_SIGNAL).contains(number));
        let number =
            number.ok_or_else(|| Error::invalid(format!("there is no signal {signal}")))?;
        if let Some(call) = &self.0.audited {
            call.note_job_call("job.signal", serde_json::json!({ "signal": signal }));
        }
        let ends = lock(&self.0.ends);
        let send =
            |mut pipe: &PipeWriter| stockade_jail::without_sigpipe(|| pipe.write(&[number])).ok();
        ends.signals
            .as_ref()
            .and_then(send)
            .map(drop)
            .ok_or_else(|| Error::invalid("the job has ended"))
    }

    /// Starts ending its whole process tree: SIGTERM, and SIGKILL a second later.
    pub fn cancel(&self) {
        if let Some(cancel) = &lock(&self.0.ends).cancel {
            cancel.raise();
        }
    }

    /// Cancels it, and waits until it has ended. Its output so far is kept.
    pub fn stop(&self) {
        self.cancel();
        drop(self.wait());
    }
}
