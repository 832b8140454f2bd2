//! The protocol's side: what is offered, and one request from its arrival to its reply.

use std::sync::Arc;

use rmcp::model::{
    CallToolRequestParams, CallToolResponse, Implementation, InputRequiredResult, ListToolsResult,
    PaginatedRequestParams, ProtocolVersion, ServerCapabilities, ServerConfig,
};
use rmcp::{ErrorData, ServerHandler};
use stockade::front_end::memory_bytes;
use stockade::{ApprovalDecision, ApprovalRequest, Error, ErrorCode, Session};
use tokio::sync::Mutex;
use tokio::sync::mpsc::UnboundedReceiver;

use super::call::{Call, Context, Step};
use super::flow::Flow;
use super::suspended::SuspendedCalls;
use super::{blocking, elicitation, messages};
use crate::print;

pub struct Server {
    pub flow: Arc<Flow>,
    session: Session,
    suspended: SuspendedCalls,
    /// Whichever call is in progress puts these to the client.
    questions: Mutex<UnboundedReceiver<ApprovalRequest>>,
}

impl ServerHandler for Server {
    fn get_info(&self) -> ServerConfig {
        ServerConfig::new(ServerCapabilities::builder().enable_tools().build())
            .with_server_info(Implementation::new("stockade", env!("CARGO_PKG_VERSION")))
            .with_instructions(self.session.tools().instructions)
    }

    async fn list_tools(
        &self,
        _: Option<PaginatedRequestParams>,
        _: Context,
    ) -> Result<ListToolsResult, ErrorData> {
        let _slot = self.flow.admit(0).await;
        Ok(ListToolsResult::with_all_items(messages::tools()))
    }

    async fn call_tool(
        &self,
        params: CallToolRequestParams,
        context: Context,
    ) -> Result<CallToolResponse, ErrorData> {
        // Dropping a call withdraws its request for approval, or ends its command.
        tokio::select! {
            biased;
            () = context.ct.cancelled() => Err(ErrorData::internal_error("cancelled", None)),
            response = self.admit_and_call(params, &context) => response,
        }
    }
}

impl Server {
    pub fn new(session: Session, questions: UnboundedReceiver<ApprovalRequest>) -> Self {
        let (suspended, questions) = (SuspendedCalls::default(), Mutex::new(questions));
        Self { flow: Flow::new(), session, suspended, questions }
    }

    async fn admit_and_call(
        &self,
        mut params: CallToolRequestParams,
        context: &Context,
    ) -> Result<CallToolResponse, ErrorData> {
        // Cancellations and answers are no calls, but these are.
        let is_urgent =
            params.request_state.is_some() || ["job_stop", "job_signal"].contains(&&*params.name);
        let bytes = params.arguments.iter().flatten().map(|(_, it)| memory_bytes(it)).sum();
        let slot = if is_urgent { None } else { Some(self.flow.admit(bytes).await) };
        let (call, asked) = match params.request_state.take() {
            Some(state) => self.suspended.take(&state, &params).map(|it| (it.0, Some(it.1)))?,
            None => (Call::new(&self.session, &params)?, None),
        };
        let (progress, begun) = (call.status.report(context), call.begun.clone());
        let alongside = async {
            if let Some(slot) = slot {
                slot.keep_until(&begun).await;
            }
        };
        tokio::select! {
            biased;
            // The state of a call that runs is large, and one that waits need not carry it.
            outcome = Box::pin(self.execute(call, asked, params, context)) => {
                // A result rather than a protocol error, so that the model reads it.
                Ok(outcome.unwrap_or_else(|error| messages::result((&error).into()).into()))
            }
            (never, ()) = async { tokio::join!(progress, alongside) } => match never {},
        }
    }

    /// `asked` is the request that an earlier round put to the client.
    async fn execute(
        &self,
        mut call: Call,
        asked: Option<ApprovalRequest>,
        params: CallToolRequestParams,
        context: &Context,
    ) -> Result<CallToolResponse, Error> {
        if let Some(request) = asked {
            match params.input_responses.as_ref().and_then(elicitation::decision_among) {
                Some(decision) => self.decide(&request, decision).await?,
                None if self.is_pending(&request).await? => call.ask_again(request),
                None => {}
            }
        }
        let can_ask = context
            .client_capabilities()
            .and_then(|it| it.elicitation)
            .is_some_and(|it| it.supports_form());
        let takes_rounds = context
            .protocol_version()
            .is_some_and(|it| it.as_str() >= ProtocolVersion::V_2026_07_28.as_str());
        let mut work = match call.next().await? {
            Step::Approved(work) => work,
            Step::Asks(request) if can_ask && takes_rounds => {
                let questions = elicitation::as_input(&request)?;
                let state = self.suspended.put(call, *request, params)?;
                return Ok(InputRequiredResult::new(Some(questions), Some(state)).into());
            }
            Step::Asks(request) => tokio::select! {
                work = call.approval() => work?,
                asked = self.ask(&request, can_ask, context) => {
                    asked?;
                    call.approval().await?
                }
            },
        };
        call.status.set("running");
        loop {
            let question = tokio::select! {
                biased;
                result = &mut work => return Ok(messages::result(result?).into()),
                Some(question) = async { self.questions.lock().await.recv().await } => question,
            };
            if !self.is_pending(&question).await? {
                continue;
            }
            call.status.set(&elicitation::waiting(&question));
            if can_ask && takes_rounds {
                call.keep(work);
                let questions = elicitation::as_input(&question)?;
                let state = self.suspended.put(call, question, params)?;
                return Ok(InputRequiredResult::new(Some(questions), Some(state)).into());
            }
            tokio::select! {
                result = &mut work => return Ok(messages::result(result?).into()),
                asked = self.ask(&question, can_ask, context) => asked?,
            }
        }
    }

    /// Puts the request to the client if it can, and else leaves it to `stockade approve`.
    async fn ask(
        &self,
        request: &ApprovalRequest,
        can_ask: bool,
        context: &Context,
    ) -> Result<(), Error> {
        if can_ask && let Some(decision) = elicitation::elicit(request, &context.peer).await? {
            return self.decide(request, decision).await;
        }
        print::note(&elicitation::waiting(request));
        Ok(())
    }

    async fn decide(
        &self,
        request: &ApprovalRequest,
        decision: ApprovalDecision,
    ) -> Result<(), Error> {
        let (session, id) = (self.session.clone(), request.id.clone());
        let is_offered = decision != ApprovalDecision::Always || request.denial.is_some();
        let decision = if is_offered { decision } else { ApprovalDecision::Deny };
        match blocking(move || session.respond(&id, decision)).await {
            // The command goes on, and is refused when its wait ends.
            Err(error) if request.denial.is_some() => {
                print::note(&error.message);
                Ok(())
            }
            Err(error) if error.code != ErrorCode::NotFound => Err(error),
            // It was answered elsewhere or ran out of time. Nothing has run, so a denial still holds.
            Err(_) if !matches!(decision, ApprovalDecision::Once | ApprovalDecision::Session) => {
                Err(Error::new(ErrorCode::NotApproved, "the call was denied"))
            }
            _ => Ok(()),
        }
    }

    async fn is_pending(&self, request: &ApprovalRequest) -> Result<bool, Error> {
        let session = self.session.clone();
        Ok(blocking(move || session.pending()).await?.iter().any(|it| it.id == request.id))
    }
}
