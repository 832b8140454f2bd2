//! Routes each message to the request that it belongs to, and notices when the link is lost.

use std::collections::{HashMap, HashSet};
use std::io::{BufRead, BufReader};
use std::process::Command;
use std::sync::atomic::{AtomicUsize, Ordering::Relaxed};
use std::sync::mpsc::{self, Receiver, Sender};
use std::sync::{Arc, Condvar, Mutex, PoisonError};
use std::time::Duration;

use serde::Serialize;
use serde_json::{Value, json};

use super::message::{self, Message};
use super::transport::Transport;
use crate::rpc::protocol::keepalive::{self, Silence};
use crate::rpc::protocol::params::KeepaliveParams;
use crate::threads::interrupt::spawn;
use crate::threads::lock;
use crate::{Error, ErrorCode, Event, EventKind};

/// The server gives its commands a second to end, and then saves what they changed.
const CLOSING_TIMEOUT: Duration = Duration::from_secs(10);
/// A transport whose output has ended is about to say why.
const BROKEN_TIMEOUT: Duration = Duration::from_secs(2);
/// The most that may have been read and not yet taken by a callback.
const MAX_BACKLOG_BYTES: usize = 2 * message::BOUNDS.bytes;
/// Past this much, a job's output is dropped, since it need never end.
const MAX_JOB_BACKLOG_BYTES: usize = 16 << 20;

pub struct Link {
    transport: Transport,
    state: Mutex<State>,
    ended: Condvar,
    backlog: Arc<AtomicUsize>,
}

struct State {
    sent: u64,
    /// By the id of a request in progress. `None` is for jobs' events.
    inboxes: HashMap<Option<u64>, Sender<Incoming>>,
    /// The jobs whose latest output was dropped.
    truncated: HashSet<String>,
    ending: Option<String>,
}

pub enum Incoming {
    Message(Message, Unread),
    /// Whoever made the request no longer waits for it.
    Abandoned,
    Lost(Error),
}

/// Counts toward the backlog until it is dropped.
pub struct Unread(usize, Arc<AtomicUsize>);

impl Drop for Unread {
    fn drop(&mut self) {
        self.1.fetch_sub(self.0, Relaxed);
    }
}

impl Link {
    /// Also gives the messages that no request waits for.
    pub fn open(
        command: &mut Command,
        timeout: Duration,
    ) -> Result<(Arc<Self>, Receiver<Incoming>), Error> {
        let interval = keepalive::interval(timeout)?;
        let (transport, output) = Transport::start(command, interval)?;
        let (inbox, uncaused) = mpsc::channel();
        let (inboxes, truncated) = ([(None, inbox)].into(), HashSet::new());
        let state = State { sent: 0, inboxes, truncated, ending: None }.into();
        let link =
            Arc::new(Self { transport, state, ended: Condvar::new(), backlog: Arc::default() });
        let timeout_ms = timeout.as_millis().try_into().unwrap_or(u64::MAX);
        link.notify("keepalive", KeepaliveParams { timeout_ms });

        let (reading, watching, silence) = (link.clone(), link.clone(), Silence::default());
        let output = silence.broken_by(BufReader::with_capacity(1 << 16, output));
        spawn(move || reading.read(output))
            .and_then(|()| spawn(move || watching.watch(&silence, interval, timeout)))
            .inspect_err(|_| link.close())?;
        Ok((link, uncaused))
    }

    /// Sends a request, whose messages go to `inbox`.
    pub fn begin(&self, method: &str, params: Value, inbox: Sender<Incoming>) -> Result<(), Error> {
        let id = {
            let mut state = lock(&self.state);
            state.sent += 1;
            Some(state.sent)
        };
        let line = message::encode(id, method, params)?;
        let mut state = lock(&self.state);
        if let Some(ending) = &state.ending {
            return Err(Error::new(ErrorCode::Closed, ending));
        }
        state.inboxes.insert(id, inbox);
        self.transport.send(line);
        Ok(())
    }

    /// Sends a request whose outcome doesn't matter.
    pub fn notify(&self, method: &str, params: impl Serialize) {
        if let Ok(line) = message::encode(None, method, json!(params)) {
            self.transport.send(line);
        }
    }

    /// Ends the server's input, upon which it ends every command, and waits for that.
    pub fn close(&self) {
        if self.end("the session is closed".into()) {
            self.transport.stop(CLOSING_TIMEOUT);
        }
    }

    /// Fails every request, now and later. False if that had been done.
    fn end(&self, reason: String) -> bool {
        let mut state = lock(&self.state);
        if state.ending.is_some() {
            return false;
        }
        for (_, inbox) in state.inboxes.drain() {
            let _ = inbox.send(Incoming::Lost(Error::new(ErrorCode::Closed, &reason)));
        }
        state.ending = Some(reason);
        self.ended.notify_all();
        true
    }

    fn read(&self, mut output: impl BufRead) {
        while let Ok(Some(line)) = message::BOUNDS.next_line(&mut output) {
            // A line that the link's end cut short says less than the transport will.
            if !line.ends_with(b"\n") && line.len() <= message::BOUNDS.bytes {
                break;
            }
            if let Err(reason) = message::decode(&line).and_then(|it| self.route(it, line.len())) {
                if self.end(reason) {
                    self.transport.stop(BROKEN_TIMEOUT);
                }
                return;
            }
        }
        self.lose_transport();
    }

    fn lose_transport(&self) {
        if lock(&self.state).ending.is_none() {
            let how = self.transport.stop(BROKEN_TIMEOUT);
            self.end(format!("lost the connection to Stockade: {how}"));
        }
    }

    fn route(&self, mut message: Message, bytes: usize) -> Result<(), String> {
        let mut state = lock(&self.state);
        if let Message::Event { cause: None, event: Event { run, kind } } = &mut message {
            let is_behind = self.backlog.load(Relaxed) > MAX_JOB_BACKLOG_BYTES;
            match kind {
                EventKind::Stdout { .. } | EventKind::Stderr { .. } | EventKind::Truncated {}
                    if is_behind =>
                {
                    if !state.truncated.insert(run.clone()) {
                        return Ok(());
                    }
                    *kind = EventKind::Truncated {};
                }
                EventKind::Telemetry { .. } => {}
                _ => drop(state.truncated.remove(run)),
            }
        }
        let inbox = match &message {
            Message::Response { id, .. } => state.inboxes.remove(&Some(*id)),
            Message::Event { cause, .. } | Message::Question { cause, .. } => {
                state.inboxes.get(cause).cloned()
            }
            Message::Other => None,
        };
        let unread = Unread(bytes, self.backlog.clone());
        if self.backlog.fetch_add(bytes, Relaxed) > MAX_BACKLOG_BYTES {
            return Err("the server sends events faster than `on_event` takes them".into());
        }
        if let Some(inbox) = inbox {
            let _ = inbox.send(Incoming::Message(message, unread));
        }
        Ok(())
    }

    fn watch(&self, silence: &Silence, interval: Duration, timeout: Duration) {
        loop {
            let is_open = |state: &mut State| state.ending.is_none();
            let waited = self.ended.wait_timeout_while(lock(&self.state), interval, is_open);
            if !waited.unwrap_or_else(PoisonError::into_inner).1.timed_out() {
                return;
            }
            if silence.tick() {
                break;
            }
        }
        // Its own children may have held its output open.
        if self.transport.has_exited() {
            return self.lose_transport();
        }
        let (name, stderr_bytes) = (&self.transport.name, self.transport.stderr_tail());
        let cause = format!("nothing has come through {name} for {timeout:?}{stderr_bytes}");
        if self.end(format!("lost the connection to Stockade: {cause}")) {
            self.transport.stop(Duration::ZERO);
        }
    }
}
