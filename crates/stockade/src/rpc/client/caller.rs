//! Makes one request, and calls back while it is in progress.

use std::sync::{Arc, mpsc};

use serde::Serialize;
use serde::de::DeserializeOwned;
use serde_json::{Value, json};

use super::link::{Incoming, Link};
use super::message::Message;
use crate::rpc::protocol::params::{CancelParams, RespondParams};
use crate::threads::interrupt::{self, Interrupt};
use crate::{Answer, ApprovalDecision, ApprovalRequest, Error, ErrorCode, Event, printable};

/// The most that the approver has at once.
const MAX_QUESTIONS: usize = 64;

pub type Approver = Arc<dyn Fn(&ApprovalRequest) -> Option<Answer> + Send + Sync>;
pub type Sink = Arc<dyn Fn(&Event) + Send + Sync>;

#[derive(Clone)]
pub struct Caller {
    pub link: Arc<Link>,
    /// Empty until it is open.
    pub session: String,
    pub approver: Option<Approver>,
    pub sink: Option<Sink>,
}

impl Caller {
    pub fn request<R: DeserializeOwned>(
        &self,
        method: &str,
        params: impl Serialize,
    ) -> Result<R, Error> {
        parse(self.exchange(method, json!(params), &Interrupt::default())?)
    }

    /// The interrupt denies its request for approval, or ends its command.
    pub fn exchange(
        &self,
        method: &str,
        params: Value,
        interrupt: &Interrupt,
    ) -> Result<Value, Error> {
        let (inbox, incoming) = mpsc::channel();
        self.link.begin(method, params, inbox.clone())?;
        interrupt.on_raise(move || drop(inbox.send(Incoming::Abandoned)));
        let (mut question, mut run, mut is_abandoned) = (None, None, false);
        // A call asks once, so a server can't have threads started without end.
        let mut approver = self.approver.clone();
        for incoming in incoming {
            match incoming {
                Incoming::Lost(error) => return Err(error),
                Incoming::Abandoned => is_abandoned = true,
                Incoming::Message(Message::Response { outcome, .. }, _) => {
                    let job = outcome.as_ref().ok().and_then(|result| result.get("job"));
                    if let Some(job) = job.filter(|_| is_abandoned) {
                        self.link.notify("job.stop", json!({ "job": job }));
                    }
                    return outcome;
                }
                Incoming::Message(Message::Event { event, .. }, _unread) => {
                    self.sink.iter().for_each(|sink| sink(&event));
                    (question, run) = (None, Some(event.run));
                }
                Incoming::Message(Message::Question { request, .. }, _) => {
                    question = Some(request.id.clone());
                    if let Some(approver) = approver.take().filter(|_| !is_abandoned) {
                        self.ask(approver, request);
                    }
                }
                Incoming::Message(Message::Other, _) => {}
            }
            if let Some(request) = question.take_if(|_| is_abandoned) {
                answer(&self.link, request, ApprovalDecision::Deny.into());
            }
            if let Some(run) = run.take_if(|_| is_abandoned) {
                let session = self.session.clone();
                self.link.notify("cancel", CancelParams { session, run: Some(run) });
            }
        }
        Err(Error::new(ErrorCode::Closed, "the session is closed"))
    }

    /// Takes jobs' events, and questions about refusals, until the link ends.
    pub fn serve_uncaused(&self, uncaused: mpsc::Receiver<Incoming>) {
        // Each question's thread holds a clone, so a server can't have threads started without end.
        let approver = self
            .approver
            .clone()
            .map(|it| Arc::new(move |request: &ApprovalRequest| it(request)) as Approver);
        for incoming in uncaused {
            match (incoming, &approver) {
                (Incoming::Message(Message::Event { event, .. }, _unread), _) => {
                    self.sink.iter().for_each(|sink| sink(&event));
                }
                (Incoming::Message(Message::Question { request, .. }, _), Some(approver))
                    if request.denial.is_some() && Arc::strong_count(approver) <= MAX_QUESTIONS =>
                {
                    self.ask(approver.clone(), request);
                }
                _ => {}
            }
        }
    }

    fn ask(&self, approver: Approver, request: Box<ApprovalRequest>) {
        let (link, id) = (self.link.clone(), request.id.clone());
        let decide = move || {
            if let Some(given) = approver(&request) {
                answer(&link, request.id, given);
            }
        };
        if interrupt::spawn(decide).is_err() {
            answer(&self.link, id, ApprovalDecision::Deny.into());
        }
    }
}

/// It may be too late, which changes nothing.
fn answer(link: &Link, request: String, Answer { decision, only, .. }: Answer) {
    link.notify("approval.respond", RespondParams { request, decision, calls: only });
}

pub fn parse<R: DeserializeOwned>(result: Value) -> Result<R, Error> {
    serde_path_to_error::deserialize(result).map_err(malformed)
}

pub fn malformed(cause: impl ToString) -> Error {
    let cause: String = cause.to_string().chars().take(300).collect();
    Error::new(ErrorCode::Io, format!("the server's reply is malformed: {}", printable(&cause)))
}
