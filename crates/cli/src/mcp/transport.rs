//! Stdin and stdout, with limits on a message and on what waits for the client to read.

use std::io;
use std::sync::Arc;

use rmcp::model::{ClientJsonRpcMessage, RequestId, ServerJsonRpcMessage};
use rmcp::transport::Transport;
use rmcp::transport::async_rw::{AsyncRwTransport, DEFAULT_MAX_LINE_LENGTH};
use rmcp::{ErrorData, RoleServer};
use stockade::front_end::leading_id;
use tokio::io::{AsyncBufReadExt, AsyncReadExt, AsyncWriteExt, BufReader, DuplexStream, Stdout};
use tokio::sync::mpsc;

use super::flow::Flow;

const BUFFER_BYTES: usize = 64 << 10;

pub struct Stdio {
    lines: AsyncRwTransport<RoleServer, DuplexStream, Stdout>,
    too_long: mpsc::Receiver<Option<RequestId>>,
    flow: Arc<Flow>,
}

impl Stdio {
    pub fn new(flow: Arc<Flow>) -> Self {
        let ((passed, input), (refused, too_long)) =
            (tokio::io::duplex(BUFFER_BYTES), mpsc::channel(1));
        tokio::spawn(sort_lines(passed, refused));
        Self { lines: AsyncRwTransport::new(input, tokio::io::stdout()), too_long, flow }
    }
}

/// `rmcp` would refuse a line that is too long without saying why, so it gets only the others.
async fn sort_lines(
    mut passed: DuplexStream,
    refused: mpsc::Sender<Option<RequestId>>,
) -> io::Result<()> {
    let (mut stdin, mut is_rest) =
        (BufReader::with_capacity(BUFFER_BYTES, tokio::io::stdin()), false);
    loop {
        let mut line = Vec::new();
        (&mut stdin).take(DEFAULT_MAX_LINE_LENGTH as u64).read_until(b'\n', &mut line).await?;
        let is_whole = line.ends_with(b"\n");
        match (is_rest, is_whole) {
            (_, false) if line.len() < DEFAULT_MAX_LINE_LENGTH => return Ok(()),
            (false, true) => passed.write_all(&line).await?,
            (false, false) => {
                drop(refused.send(serde_json::from_value(leading_id(&line)).ok()).await)
            }
            (true, _) => {}
        }
        is_rest = !is_whole;
    }
}

impl Transport<RoleServer> for Stdio {
    type Error = io::Error;

    fn send(
        &mut self,
        message: ServerJsonRpcMessage,
    ) -> impl Future<Output = io::Result<()>> + Send + 'static {
        let (flow, held, send) = (self.flow.clone(), self.flow.hold(0), self.lines.send(message));
        async move {
            let _kept = (held, flow.output().await);
            send.await
        }
    }

    async fn receive(&mut self) -> Option<ClientJsonRpcMessage> {
        loop {
            self.flow.wait_for_room().await;
            let id = tokio::select! {
                biased;
                Some(id) = self.too_long.recv() => id,
                message = self.lines.receive() => return message,
            };
            let limit = DEFAULT_MAX_LINE_LENGTH >> 20;
            let cause = format!("the message has more than {limit} MiB; write a file in parts");
            let error = ErrorData::invalid_request(cause, None);
            tokio::spawn(self.send(ServerJsonRpcMessage::error(error, id)));
        }
    }

    async fn close(&mut self) -> io::Result<()> {
        self.lines.close().await
    }
}
