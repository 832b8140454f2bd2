//! Everything that the server sends.

use std::cell::RefCell;
use std::io::{BufWriter, Write};
use std::sync::Mutex;

use serde::Serialize;
use serde_json::Value;
use stockade_fs::lock;

use super::admission;
use super::windows::WindowsPaths;
use crate::rpc::protocol::results::{ApprovalRequested, ApprovalResolved, SessionEvent};
use crate::rpc::protocol::{EVENT, Failure, REQUESTED, RESOLVED};
use crate::session::Notice;
use crate::{ApprovalRequest, EventKind};

thread_local! {
    /// A request's thread asks for its approval and relays its foreground run.
    static CAUSE: RefCell<Value> = const { RefCell::new(Value::Null) };
}

/// A notification's parameters.
#[derive(Serialize)]
struct Caused<T> {
    #[serde(flatten)]
    params: T,
    #[serde(skip_serializing_if = "Value::is_null")]
    cause: Value,
}

/// What this thread notifies of during `work` names the request `id` as its cause.
pub fn on_behalf_of<T>(id: &Value, work: impl FnOnce() -> T) -> T {
    CAUSE.set(id.clone());
    let outcome = work();
    CAUSE.take();
    outcome
}

/// A peer that doesn't read holds up the threads that write, which keep later requests from starting.
pub struct Outbox {
    output: Mutex<BufWriter<Box<dyn Write + Send>>>,
    /// Set for a peer on Windows.
    pub windows: Option<WindowsPaths>,
}

#[derive(Serialize)]
#[serde(untagged)]
enum Body<'a, T> {
    Result { id: &'a Value, result: T },
    Error { id: &'a Value, error: Failure },
    Notification { method: &'static str, params: T },
}

#[derive(Serialize)]
struct Message<'a, T> {
    jsonrpc: &'static str,
    #[serde(flatten)]
    body: Body<'a, T>,
}

/// One response, ready to send.
pub fn response(id: &Value, outcome: Result<impl Serialize, Failure>) -> Vec<u8> {
    line(match outcome {
        Ok(result) => Body::Result { id, result },
        Err(error) => Body::Error { id, error },
    })
}

fn line(body: Body<'_, impl Serialize>) -> Vec<u8> {
    let mut line = Vec::with_capacity(512);
    // These types have only string keys and UTF-8, and writing to memory can't fail.
    let _ = serde_json::to_writer(&mut line, &Message { jsonrpc: "2.0", body });
    line.push(b'\n');
    line
}

impl Outbox {
    pub fn new(output: Box<dyn Write + Send>, windows: Option<WindowsPaths>) -> Self {
        Self { output: Mutex::new(BufWriter::new(output)), windows }
    }

    /// A response or a notification, with its paths as the peer spells them.
    pub fn for_peer(&self, method: &str, line: Vec<u8>) -> Vec<u8> {
        match &self.windows {
            Some(windows) => windows.translate_line(method, line),
            None => line,
        }
    }

    /// A peer that has gone is noticed where its input ends.
    pub fn send(&self, line: &[u8], flush: bool) {
        let mut output = lock(&self.output);
        let _ = output.write_all(line).and_then(|()| if flush { output.flush() } else { Ok(()) });
        admission::release();
    }

    /// Waits until the peer has taken what was sent. A request calls this before a long wait, so
    /// that others start meanwhile.
    pub fn flush(&self) {
        self.send(&[], true);
    }

    fn notify(&self, method: &'static str, params: impl Serialize, flush: bool) {
        let params = Caused { params, cause: CAUSE.with_borrow(Value::clone) };
        self.send(&self.for_peer(method, line(Body::Notification { method, params })), flush);
    }

    /// Passes on what a session tells.
    pub fn observe(&self, notice: Notice<'_>) {
        match notice {
            Notice::Asked(request) => {
                self.notify(REQUESTED, ApprovalRequested::from(request.clone()), true);
            }
            Notice::Resolved(ApprovalRequest { id, session, .. }, decision) => {
                self.notify(RESOLVED, ApprovalResolved { request: id, session, decision }, true);
            }
            Notice::Event { session, event, is_awaited } => {
                // The last event and the response go in one write, which wakes the peer once.
                let response_follows =
                    is_awaited && matches!(event.kind, EventKind::Finished { .. });
                self.notify(EVENT, SessionEvent { session, event }, !response_follows);
            }
        }
    }
}
