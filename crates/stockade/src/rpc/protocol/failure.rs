//! JSON-RPC's error object.

use schemars::JsonSchema;
use serde::{Deserialize, Serialize};

use crate::calls::MAX_BYTES;
use crate::{Denial, Error, ErrorCode, printable};

const PARSE_ERROR: i32 = -32700;
const INVALID_REQUEST: i32 = -32600;
const METHOD_NOT_FOUND: i32 = -32601;
const INVALID_PARAMS: i32 = -32602;
const SERVER_ERROR: i32 = -32000;

/// Why a request failed.
#[derive(Debug, Serialize, Deserialize, JsonSchema)]
pub struct Failure {
    /// JSON-RPC's number for it.
    code: i32,
    /// One line that names the cause and, where there is one, the remedy.
    message: String,
    data: FailureData,
}

#[derive(Debug, Serialize, Deserialize, JsonSchema)]
struct FailureData {
    code: ErrorCode,
    /// What a file tool was refused, with its grant.
    #[serde(skip_serializing_if = "Option::is_none")]
    denial: Option<Box<Denial>>,
}

impl Failure {
    fn numbered(code: i32, error: Error) -> Self {
        Self { code, ..error.into() }
    }

    pub fn unparsed(cause: serde_json::Error) -> Self {
        Self::numbered(PARSE_ERROR, Error::invalid(format!("the line is not JSON: {cause}")))
    }

    pub fn over_limit(limit: usize, unit: &str) -> Self {
        let message = format!("the message has more than {limit} {unit}");
        Self::numbered(INVALID_REQUEST, Error::new(ErrorCode::TooLarge, message))
    }

    pub fn too_long(bytes: usize) -> Self {
        let (message, file) = (bytes >> 20, MAX_BYTES >> 20);
        let message = format!(
            "the message has more than {message} MiB; one write takes at most {file} MiB, \
             so upload a larger file"
        );
        Self::numbered(INVALID_REQUEST, Error::new(ErrorCode::TooLarge, message))
    }

    pub fn malformed(cause: &str) -> Self {
        Self::numbered(INVALID_REQUEST, Error::invalid(cause))
    }

    pub fn no_method(name: &str) -> Self {
        let message = format!("there is no method {name:?}");
        Self::numbered(METHOD_NOT_FOUND, Error::new(ErrorCode::NotFound, message))
    }
}

/// The peer chose the message, and it may be bound for a terminal.
impl From<Failure> for Error {
    fn from(Failure { message, data: FailureData { code, denial }, .. }: Failure) -> Self {
        Self { code, message: printable(&message), denial }
    }
}

impl From<Error> for Failure {
    fn from(Error { code, message, denial }: Error) -> Self {
        let number = if code == ErrorCode::InvalidInput { INVALID_PARAMS } else { SERVER_ERROR };
        Self { code: number, message, data: FailureData { code, denial } }
    }
}
