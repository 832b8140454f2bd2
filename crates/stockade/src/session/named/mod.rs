//! Sessions that separate processes join by name.
//!
//! A holder process keeps the shared namespaces and serves the network. It runs nothing: a caller
//! borrows the namespaces and supervises its own command, so streams, signals and the terminal are
//! those of any other run.

mod client;
mod connection;
mod holder;
mod messages;
mod network_options;

pub use self::client::{NamedCall, shell_state};
pub use self::holder::hold_session;
