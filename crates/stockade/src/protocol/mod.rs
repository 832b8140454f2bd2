//! JSON-RPC 2.0 over any pair of byte streams, one message a line.

mod calls;
mod connection;
mod failure;
pub mod framing;
pub mod keepalive;
mod methods;
pub mod outbox;
pub mod params;
#[cfg(test)]
mod properties;
mod queues;
pub mod results;
mod schema;
mod server;
mod watchdog;

use std::io::{BufRead, Write};

pub use self::failure::Failure;
pub use self::schema::protocol_schema;
use crate::{Error, SessionBuilder};

/// Goes up when a change would break a client.
pub const VERSION: u32 = 1;

/// Serves the protocol until `input` ends, and then ends every session that was opened.
///
/// `defaults` holds the options that each session starts from. Its events go to the peer, not to
/// its sink.
///
/// If the peer has asked for `keepalive` and goes silent, its sessions are ended and this fails. The
/// threads that are blocked on the two streams then stay until those close.
pub fn serve(
    defaults: SessionBuilder,
    input: impl BufRead + Send + 'static,
    output: impl Write + Send + 'static,
) -> Result<(), Error> {
    watchdog::run(defaults, Box::new(input), Box::new(output))
}
