//! One call of a tool, on its way through approval, and what it tells the client meanwhile.

use std::convert::Infallible;
use std::pin::Pin;
use std::sync::Arc;
use std::time::Duration;

use rmcp::model::{CallToolRequestParams, ProgressNotificationParam};
use rmcp::service::RequestContext;
use rmcp::{ErrorData, RoleServer};
use stockade::front_end::{ApprovedToolCall, Notice, Tool};
use stockade::{ApprovalRequest, Error, EventKind, Session, ToolResult, printable};
use tokio::sync::{Notify, mpsc, watch};
use tokio::time::{Instant, sleep};

use super::elicitation;

/// A call that is quicker than this sends no progress.
const FIRST_PROGRESS: Duration = Duration::from_millis(100);
const PROGRESS_INTERVAL: Duration = Duration::from_millis(500);
const STATUS_CHARACTERS: usize = 200;

pub type Context = RequestContext<RoleServer>;
type Later<T> = Pin<Box<dyn Future<Output = Result<T, Error>> + Send>>;
/// An approved call. It starts when it is first awaited.
type Work = Later<ToolResult>;
/// A call's approval, which changes nothing.
type Plan = Later<Work>;

pub struct Call {
    pub status: Status,
    /// Told once it waits for a command or a person.
    pub begun: Arc<Notify>,
    plan: Plan,
    requests: (mpsc::UnboundedSender<ApprovalRequest>, mpsc::UnboundedReceiver<ApprovalRequest>),
}

pub enum Step {
    Approved(Work),
    Asks(Box<ApprovalRequest>),
}

impl Call {
    /// Nothing happens until [`next`](Self::next) is awaited.
    pub fn new(session: &Session, params: &CallToolRequestParams) -> Result<Self, ErrorData> {
        let (status, requests) =
            (Status(watch::Sender::new("running".into())), mpsc::unbounded_channel());
        let begun = Arc::new(Notify::new());
        let (told, asked, begins) = (status.clone(), requests.0.clone(), begun.clone());
        let session = session.observed(move |notice| {
            begins.notify_one();
            match notice {
                Notice::Asked(request) => {
                    told.set(&elicitation::waiting(request));
                    let _ = asked.send(request.clone());
                }
                Notice::Event { event, .. } => told.follow(&event.kind),
                _ => {}
            }
        });
        let tool = Tool::named(&params.name);
        let tool = tool.map_err(|unknown| ErrorData::invalid_params(unknown.message, None))?;
        let arguments = params.arguments.clone().unwrap_or_default().into();
        let approval = ApprovedToolCall::new(session, tool.name.into(), arguments);
        let plan = Box::pin(async { Ok(Box::pin(approval.await?.run()) as Work) });
        Ok(Self { status, begun, plan, requests })
    }

    /// Waits until the call is approved, or needs a person.
    pub async fn next(&mut self) -> Result<Step, Error> {
        tokio::select! {
            biased;
            work = &mut self.plan => work.map(Step::Approved),
            Some(request) = self.requests.1.recv() => Ok(Step::Asks(request.into())),
        }
    }

    /// Waits until the call is approved, whoever does it.
    pub async fn approval(&mut self) -> Result<Work, Error> {
        (&mut self.plan).await
    }

    /// Keeps work that has begun for the next round, in which [`next`](Self::next) gives it again.
    pub fn keep(&mut self, work: Work) {
        self.plan = Box::pin(std::future::ready(Ok(work)));
    }

    pub fn ask_again(&self, request: ApprovalRequest) {
        let _ = self.requests.0.send(request);
    }
}

/// One line on what a call is doing. Only the latest is kept, so a slow client costs no memory.
#[derive(Clone)]
pub struct Status(watch::Sender<String>);

impl Status {
    pub fn set(&self, line: &str) {
        let line: String = line.chars().take(STATUS_CHARACTERS).collect();
        self.0.send_replace(printable(&line));
    }

    fn follow(&self, event: &EventKind) {
        if let EventKind::Stdout { text, .. } | EventKind::Stderr { text, .. } = event
            && let Some(line) = text.rsplit(['\n', '\r']).find(|line| !line.trim().is_empty())
        {
            self.set(line);
        }
    }

    /// Sends progress until it is dropped, if the client asked for any. The figure is in seconds.
    pub fn report<'a>(&self, context: &'a Context) -> impl Future<Output = Infallible> + use<'a> {
        let (line, start) = (self.0.subscribe(), Instant::now());
        async move {
            let Some(token) = context.meta.get_progress_token() else {
                return std::future::pending().await;
            };
            sleep(FIRST_PROGRESS).await;
            loop {
                let seconds = start.elapsed().as_millis() as f64 / 1e3;
                let progress = ProgressNotificationParam::new(token.clone(), seconds)
                    .with_message(line.borrow().as_str());
                // A client that has gone away can't be told so.
                let _ = context.peer.notify_progress(progress).await;
                sleep(PROGRESS_INTERVAL).await;
            }
        }
    }
}
