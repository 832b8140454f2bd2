//! Serves sessions to a client.

mod admission;
mod audit;
mod calls;
mod connection;
mod files;
mod forks;
mod handlers;
mod methods;
mod outbox;
mod queues;
mod schema;
mod transfers;
mod watchdog;
mod windows;

use std::io::{BufRead, Write};

use self::outbox::Outbox;
pub use self::schema::protocol_schema;
use self::windows::WindowsPaths;
use crate::{Error, SessionBuilder};

/// Serves the protocol until `input` ends, and then ends every session that was opened.
///
/// `defaults` holds the options that each session starts from. Its events go to the peer, not to
/// its sink.
///
/// If the peer has asked for `keepalive` and goes silent, its sessions are ended and this fails. The
/// threads that are blocked on the two streams then stay until those close.
///
/// With `$STOCKADE_PATHS` set to `windows`, paths are spelled as Windows sees those of WSL.
pub fn serve(
    mut defaults: SessionBuilder,
    input: impl BufRead + Send + 'static,
    output: impl Write + Send + 'static,
) -> Result<(), Error> {
    let windows = WindowsPaths::of_environment();
    if let Some(windows) = &windows {
        windows.translate_options(&mut defaults.sandbox)?;
    }
    watchdog::run(defaults, Box::new(input), Outbox::new(Box::new(output), windows))
}
