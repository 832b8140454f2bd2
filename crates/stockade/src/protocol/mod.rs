//! JSON-RPC 2.0 over any pair of byte streams, one message a line.

mod calls;
mod connection;
mod failure;
mod framing;
mod methods;
mod outbox;
mod params;
mod queues;
mod results;
mod schema;
mod server;

use std::io::{BufRead, Write};

use self::failure::Failure;
pub use self::schema::protocol_schema;
use crate::{Error, SessionBuilder};

/// Goes up when a change would break a client.
const VERSION: u32 = 1;

/// Serves the protocol until `input` ends, and then ends every session that was opened.
///
/// `defaults` holds the options that each session starts from. Its events go to the peer, not to
/// its sink.
pub fn serve(
    defaults: SessionBuilder,
    input: impl BufRead + Send,
    output: impl Write + Send + 'static,
) -> Result<(), Error> {
    connection::run(&server::Server::new(defaults, Box::new(output)), Box::new(input))
}
