//! `stockade mcp`: one session, offered as MCP tools on stdin and stdout.

mod call;
mod elicitation;
mod flow;
mod messages;
mod server;
mod suspended;
mod transport;

use std::fmt::Display;

use rmcp::ServiceExt;
use rmcp::service::ServerInitializeError;
use stockade::{ApprovalPolicy, Error, ErrorCode, Session};

use crate::arguments::Mcp;
use server::Server;
use transport::Stdio;

pub fn serve(arguments: Mcp) -> Result<u8, Error> {
    let builder = Session::builder(arguments.options.sandbox());
    let builder = arguments.review.apply(builder).fallback_approval(ApprovalPolicy::Allow);
    // Only under `--ask` does the approver get the questions about refusals.
    let (asked, questions) = tokio::sync::mpsc::unbounded_channel();
    let builder = builder.approver(move |request| {
        if request.denial.is_some() {
            drop(asked.send(request.clone()));
        }
        None
    });
    let session = arguments.approval.into_iter().fold(builder, |it, to| it.approval(to)).open()?;
    let runtime = tokio::runtime::Builder::new_current_thread().enable_time().build();
    let runtime = runtime.map_err(failed("start a runtime"))?;
    let outcome = runtime.block_on(converse(Server::new(session.clone(), questions)));
    session.close();
    // A read of stdin can't be cancelled, so it is not waited for.
    runtime.shutdown_background();
    outcome.map(|()| 0)
}

async fn converse(server: Server) -> Result<(), Error> {
    let stdio = Stdio::new(server.flow.clone());
    match server.serve(stdio).await {
        Ok(running) => running.waiting().await.map(drop).map_err(failed("serve MCP")),
        // A client may leave after `server/discover`.
        Err(ServerInitializeError::ConnectionClosed(_)) => Ok(()),
        Err(cause) => Err(failed("begin with the MCP client")(cause)),
    }
}

/// For `map_err`: completes "cannot …".
fn failed<E: Display>(step: &str) -> impl FnOnce(E) -> Error {
    move |cause| Error::new(ErrorCode::Io, format!("cannot {step}: {cause}"))
}

/// Keeps what may wait for a disk or a command off the thread that serves the client.
async fn blocking<T: Send + 'static>(
    work: impl FnOnce() -> Result<T, Error> + Send + 'static,
) -> Result<T, Error> {
    tokio::task::spawn_blocking(work).await.map_err(failed("finish the call"))?
}
