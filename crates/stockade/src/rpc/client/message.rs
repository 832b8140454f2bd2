//! What crosses the link. Nothing that comes in is trusted.

use serde::Deserialize;
use serde_json::{Value, json};

use crate::rpc::protocol::framing::{self, Bounds};
use crate::rpc::protocol::{EVENT, Failure, REQUESTED};
use crate::{ApprovalRequest, Error, Event, printable};

/// Wider than a request's: a listing or a diff can be longer.
pub const BOUNDS: Bounds = Bounds { bytes: 256 << 20, values: 4_000_000 };
const QUOTED_BYTES: usize = 200;

/// A line from the server. `cause` is the request that waits for it.
#[derive(Debug)]
pub enum Message {
    Response {
        id: u64,
        outcome: Result<Value, Error>,
    },
    Event {
        cause: Option<u64>,
        event: Event,
    },
    Question {
        cause: Option<u64>,
        request: Box<ApprovalRequest>,
    },
    /// A notification of no use here, or of a kind that a later version added.
    Other,
}

/// Without an id, the server does not respond. It can't say which request an unreadable line was,
/// so none is sent.
pub fn encode(id: Option<u64>, method: &str, params: Value) -> Result<Vec<u8>, Error> {
    let mut message = json!({ "jsonrpc": "2.0", "method": method });
    message["params"] = params;
    if let Some(id) = id {
        message["id"] = id.into();
    }
    let line = format!("{message}\n").into_bytes();
    framing::check_request(&line).map_err(|failure| {
        let error = Error::from(failure);
        Error::new(error.code, format!("cannot send {method}: {error}"))
    })?;
    Ok(line)
}

/// The error says why the link can't go on.
pub fn decode(line: &[u8]) -> Result<Message, String> {
    let unexpected = |advice: &str| {
        let start = String::from_utf8_lossy(&line[..line.len().min(QUOTED_BYTES)]);
        let start = printable(start.trim_end());
        format!("expected a message from `stockade serve`, and got \"{start}\"{advice}")
    };
    let over_limit = |failure| format!("the server's reply is too large: {}", Error::from(failure));
    BOUNDS.check(line).map_err(over_limit)?;
    let Ok(Value::Object(mut message)) = serde_json::from_slice(line) else {
        return Err(unexpected("; nothing else may print to the transport's stdout"));
    };
    let mut take = |key| message.remove(key);
    let (id, method, params) = (take("id"), take("method"), take("params").unwrap_or_default());
    let cause = params["cause"].as_u64();
    match (id.as_ref().map(Value::as_u64), method.as_ref().and_then(Value::as_str)) {
        (Some(_), Some(_)) => Err(unexpected("; the transport echoes, so give it no terminal")),
        (Some(Some(id)), None) => match (take("result"), take("error").map(Failure::deserialize)) {
            (Some(result), None) => Ok(Message::Response { id, outcome: Ok(result) }),
            (None, Some(Ok(failure))) => Ok(Message::Response { id, outcome: Err(failure.into()) }),
            _ => Err(unexpected("")),
        },
        (None, Some(EVENT)) => {
            let event = Event::deserialize(params);
            Ok(event.map_or(Message::Other, |event| Message::Event { cause, event }))
        }
        (None, Some(REQUESTED)) => match ApprovalRequest::deserialize(params) {
            Ok(request) => Ok(Message::Question { cause, request: request.into() }),
            Err(_) => Err(unexpected("")),
        },
        (None, Some(_)) => Ok(Message::Other),
        _ => Err(unexpected("")),
    }
}
