//! Reads and writes the messages of each protocol. Nothing here decides or connects.

pub mod client_hello;
pub mod dns;
pub mod http;
