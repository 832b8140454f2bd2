//! JSON-RPC 2.0 over any pair of byte streams, one message a line.

pub mod client;
#[cfg(test)]
mod properties;
pub mod protocol;
#[cfg(unix)]
pub mod server;
