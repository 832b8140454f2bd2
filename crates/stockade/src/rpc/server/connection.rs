//! Reads requests and runs them concurrently.
//!
//! Threads take turns to read. The one that reads a request handles it too, so that no hand-over
//! lies between a request and its command. One that must wait for admission is left to another thread,
//! and reading goes on, so that cancellations and answers get through.

use std::io::BufRead;
use std::sync::Mutex;
use std::sync::atomic::{AtomicUsize, Ordering::SeqCst};
use std::thread::{self, Scope};

use serde_json::Value;
use stockade_fs::lock;

use super::admission::{Admission, Arrival, Slot};
use super::handlers::Server;
use super::methods::{self, Concurrency, Method};
use super::outbox;
use super::queues::{Queues, Turn};
use crate::rpc::protocol::framing::{self, Unreadable, memory_bytes};
use crate::rpc::protocol::{Failure, MAX_CONCURRENT};
use crate::{Error, ErrorCode};

/// A thread with nothing to do ends if this many others have nothing either.
const SPARE_THREADS: usize = 2;

struct Connection<'a> {
    server: &'a Server,
    /// Once it has ended, this is how.
    input: Mutex<Result<Box<dyn BufRead + Send + 'a>, Option<Error>>>,
    queues: &'a Queues,
    admission: Admission<Task<'a>>,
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

/// What is left to do for a request that has been read.
enum Task<'a> {
    Handle { id: Option<Value>, method: &'static Method, params: Value, turn: Option<Turn<'a>> },
    Send(Vec<u8>),
}

pub fn run(server: &Server, input: Box<dyn BufRead + Send>) -> Result<(), Error> {
    let queues = Queues::default();
    let connection = Connection {
        server,
        input: Mutex::new(Ok(input)),
        queues: &queues,
        admission: Admission::new(),
        threads: 1.into(),
        spare: 1.into(),
    };
    thread::scope(|scope| connection.work(scope));
    // A session may have been opening when the input ended.
    server.shut_down();
    lock(&connection.input).as_ref().err().cloned().flatten().map_or(Ok(()), Err)
}

impl<'a> Connection<'a> {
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
        self.admission.wait_for_room();
        let request = match framing::read(reader) {
            Ok(Some(message)) => IncomingRequest::from(message),
            end => {
                *input = Err(end.err().map(Error::io("read a request")));
                self.admission.drain();
                self.server.shut_down();
                return false;
            }
        };
        let is_relieved = self.spare.fetch_sub(1, SeqCst) > 1 || self.add_thread(scope);
        let IncomingRequest { id, method, params } = request;
        let task = match method {
            Ok(method) if method.concurrency == Concurrency::InOrder => {
                let cancelled = (method.name == "cancel" && params["run"].is_null())
                    .then(|| params["session"].clone());
                let line =
                    (method.handle)(self.server, params, id.as_ref().unwrap_or(&Value::Null));
                if let Some(session) = cancelled {
                    self.admission.for_each_waiting(|task| task.cancel(&session));
                }
                Task::Send(if id.is_some() { line } else { Vec::new() })
            }
            Ok(_) if !is_relieved => Task::refusal(id, busy()),
            Ok(method) if method.concurrency == Concurrency::Urgent => {
                drop(input);
                self.carry_out(Task::Handle { id, method, params, turn: None }, None);
                return true;
            }
            Ok(method) => {
                let job =
                    params["job"].as_str().filter(|_| method.concurrency == Concurrency::PerJob);
                let turn = job.map(|job| self.queues.join(job));
                Task::Handle { id, method, params, turn }
            }
            Err(failure) => Task::refusal(id, failure),
        };
        let arrival = self.admission.arrive(task, Task::bytes);
        drop(input);
        match arrival {
            Arrival::Admitted(task, slot) => self.carry_out(task, Some(slot)),
            Arrival::First => self.start_waiting_tasks(scope),
            Arrival::Queued => {}
        }
        true
    }

    fn start_waiting_tasks<'scope>(&'scope self, scope: &'scope Scope<'scope, '_>) {
        while let Some((task, slot)) = self.admission.next(|| self.server.outbox.flush()) {
            let Task::Handle { id, .. } = &task else {
                self.carry_out(task, Some(slot));
                continue;
            };
            let id = id.clone();
            let handle = move || {
                self.carry_out(task, Some(slot));
                self.threads.fetch_sub(1, SeqCst);
            };
            if !self.spawn(scope, handle) {
                self.carry_out(Task::refusal(id, busy()), None);
            }
        }
    }

    fn carry_out(&self, task: Task<'a>, slot: Option<Slot>) {
        if let Some(slot) = slot {
            slot.hold();
        }
        let line = match task {
            Task::Send(line) => line,
            Task::Handle { id, method, params, turn } => {
                if let Some(turn) = &turn {
                    self.server.outbox.flush();
                    turn.wait();
                }
                let reply_to = id.as_ref().unwrap_or(&Value::Null);
                let handle = || (method.handle)(self.server, params, reply_to);
                let line = outbox::on_behalf_of(reply_to, handle);
                if id.is_some() { line } else { Vec::new() }
            }
        };
        self.server.outbox.send(&line, true);
    }

    fn add_thread<'scope>(&'scope self, scope: &'scope Scope<'scope, '_>) -> bool {
        self.spare.fetch_add(1, SeqCst);
        let is_started = self.spawn(scope, || self.work(scope));
        if !is_started {
            self.spare.fetch_sub(1, SeqCst);
        }
        is_started
    }

    /// `work` takes its thread off the count when it ends.
    fn spawn<'scope>(
        &self,
        scope: &'scope Scope<'scope, '_>,
        work: impl FnOnce() + Send + 'scope,
    ) -> bool {
        let start = || thread::Builder::new().spawn_scoped(scope, work).is_ok();
        let is_started = self.threads.fetch_add(1, SeqCst) <= MAX_CONCURRENT && start();
        if !is_started {
            self.threads.fetch_sub(1, SeqCst);
        }
        is_started
    }
}

fn busy() -> Failure {
    Error::new(ErrorCode::Busy, "too many requests are in progress; try again").into()
}

impl Task<'_> {
    fn refusal(id: Option<Value>, failure: Failure) -> Self {
        Self::Send(id.map_or_else(Vec::new, |id| outbox::response(&id, Err::<(), _>(failure))))
    }

    /// Keeps it from starting, if it is a call in this session.
    fn cancel(&mut self, session: &Value) {
        if let Self::Handle { id, method, params, turn: None } = self
            && params["session"] == *session
            && session.is_string()
            && method.name != "session.close"
        {
            let error = Error::new(ErrorCode::NotApproved, "it was cancelled before it started");
            *self = Self::refusal(id.take(), error.into());
        }
    }

    fn bytes(&self) -> usize {
        match self {
            Self::Handle { id, params, .. } => id.iter().chain([params]).map(memory_bytes).sum(),
            Self::Send(line) => line.capacity(),
        }
    }
}

impl From<Result<Value, Unreadable>> for IncomingRequest {
    fn from(message: Result<Value, Unreadable>) -> Self {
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
            Err(Unreadable { id, failure }) => return bad(Some(id), failure),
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
