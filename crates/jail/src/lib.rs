//! Compiles a resolved policy to a plain list of operations, and carries the list out.
//!
//! This is the one crate with `unsafe` code.

mod error;
pub mod ids;
mod launch;
mod linux;

pub use error::Error;
pub use launch::{Ending, Launch, Outcome, Role, Usage};
pub use linux::{
    Call, Check, Commons, Event, Extras, Jail, Layer, Leftovers, Observer, Plan, PrivateNetwork,
    Purpose, Running, detach, probe, refuses_host_sockets, with_signals_blocked, without_sigpipe,
};
