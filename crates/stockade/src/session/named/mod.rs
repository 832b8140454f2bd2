//! Sessions that separate processes join by name.
//!
//! A holder process keeps the shared namespaces and serves the network. It runs nothing: a caller
//! borrows the namespaces and supervises its own command, so streams, signals and the terminal are
//! those of any other run. A caller with no terminal may leave that to a [`standby`].

#[cfg_attr(not(target_os = "linux"), allow(dead_code, reason = "it needs a watcher"))]
mod ahead;
mod background;
mod client;
mod connection;
mod holder;
mod messages;
mod network_options;
mod open_session;
#[cfg(target_os = "linux")]
pub mod standby;

pub use self::ahead::{NextCall, Participant};
pub use self::client::shell_state;
pub use self::holder::hold_session;
