//! Reads requests and runs them concurrently.
//!
//! Threads take turns to read. The one that reads a request handles it too, so that no hand-over
//! lies between a request and its command.

use std::io::BufRead;
use std::sync::Mutex;
use std::sync::atomic::{AtomicUsize, Ordering::SeqCst};
use std::thread::{self, Scope};

use serde_json::Value;
use stockade_fs::lock;

use super::handlers::Server;
use super::methods::{self, Concurrency, Method};
use super::outbox;
use super::queues::Queues;
use crate::rpc::protocol::{Failure, MAX_CONCURRENT, framing};
use crate::{Error, ErrorCode};

/// A thread with nothing to do ends if this many others have nothing either.
const SPARE_THREADS: usize = 2;

struct Connection<'a> {
    server: &'a Server,
    /// Once it has ended, this is how.
    input: Mutex<Result<Box<dyn BufRead + Send + 'a>, Option<Error>>>,
    queues: Queues,
    threads: AtomicUsize,
    /// Those that wait for their turn to read.
    spare: AtomicUsize,
}

struct IncomingRequest {
    /// `None` for a notification, which gets no response.
    id: Option<Value>,
    method: Result<&'static Method, Failure>,
    params: Value,
}

pub fn run<'a>(server: &'a Server, input: Box<dyn BufRead + Send + 'a>) -> Result<(), Error> {
    let connection = Connection {
        server,
        input: Mutex::new(Ok(input)),
        queues: Queues::default(),
        threads: 1.into(),
        spare: 1.into(),
    };
    thread::scope(|scope| connection.work(scope));
    // A session may have been opening when the input ended.
    server.shut_down();
    lock(&connection.input).as_ref().err().cloned().flatten().map_or(Ok(()), Err)
}

impl Connection<'_> {
    fn work<'scope>(&'scope self, scope: &'scope Scope<'scope, '_>) {
        while self.take_turn(scope) {
            let join = |spare| (spare < SPARE_THREADS).then_some(spare + 1);
            if self.spare.fetch_update(SeqCst, SeqCst, join).is_err() {
                break;
            }
        }
        self.threads.fetch_sub(1, SeqCst);
    }

    /// Reads and handles one request. Returns false at the end of the input.
    fn take_turn<'scope>(&'scope self, scope: &'scope Scope<'scope, '_>) -> bool {
        let mut input = lock(&self.input);
        let Ok(reader) = &mut *input else { return false };
        let request = match framing::read(reader) {
            Ok(Some(message)) => IncomingRequest::from(message),
            end => {
                *input = Err(end.err().map(Error::io("read a request")));
                self.server.shut_down();
                return false;
            }
        };
        let is_relieved = self.spare.fetch_sub(1, SeqCst) > 1 || self.add_thread(scope);
        let IncomingRequest { id, method, params } = request;
        let reply_to = id.as_ref().unwrap_or(&Value::Null);
        let line = match method {
            Ok(method) if method.concurrency == Concurrency::InOrder => {
                let line = (method.handle)(self.server, params, reply_to);
                drop(input);
                line
            }
            Ok(method) if is_relieved => {
                let job =
                    params["job"].as_str().filter(|_| method.concurrency == Concurrency::PerJob);
                let turn = job.map(|job| self.queues.join(job));
                drop(input);
                if let Some(turn) = &turn {
                    turn.wait();
                }
                outbox::on_behalf_of(reply_to, || (method.handle)(self.server, params, reply_to))
            }
            refused => {
                drop(input);
                let busy = || {
                    Error::new(ErrorCode::Busy, "too many requests are in progress; try again")
                        .into()
                };
                outbox::response(reply_to, Err::<(), _>(refused.err().unwrap_or_else(busy)))
            }
        };
        self.server.outbox.send(if id.is_some() { &line } else { &[] }, true);
        true
    }

    fn add_thread<'scope>(&'scope self, scope: &'scope Scope<'scope, '_>) -> bool {
        self.spare.fetch_add(1, SeqCst);
        let start = || thread::Builder::new().spawn_scoped(scope, || self.work(scope)).is_ok();
        let is_started = self.threads.fetch_add(1, SeqCst) <= MAX_CONCURRENT && start();
        if !is_started {
            self.threads.fetch_sub(1, SeqCst);
            self.spare.fetch_sub(1, SeqCst);
        }
        is_started
    }
}

impl From<Result<Value, Failure>> for IncomingRequest {
    fn from(message: Result<Value, Failure>) -> Self {
        let bad = |id: Option<Value>, failure| Self {
            id: Some(id.unwrap_or_default()),
            method: Err(failure),
            params: Value::Null,
        };
        let mut message = match message {
            Ok(Value::Object(message)) => message,
            Ok(_) => {
                return bad(None, Failure::malformed("a message is one object, and not a batch"));
            }
            Err(failure) => return bad(None, failure),
        };
        let id = message.remove("id");
        if matches!(id, Some(Value::Array(_) | Value::Object(_) | Value::Bool(_))) {
            return bad(None, Failure::malformed("`id` must be a string or a number"));
        }
        let params = message.remove("params").filter(|params| !params.is_null());
        let params = params.unwrap_or_else(|| Value::Object(Default::default()));
        let text = |key| message.get(key).and_then(Value::as_str);
        match (text("jsonrpc"), text("method")) {
            (Some("2.0"), Some(name)) => Self {
                id,
                method: methods::find(name).ok_or_else(|| Failure::no_method(name)),
                params,
            },
            (Some("2.0"), None) => bad(id, Failure::malformed("`method` must be a string")),
            _ => bad(id, Failure::malformed("`jsonrpc` must be \"2.0\"")),
        }
    }
}
