//! Compiles a resolved policy to a plain list of operations, and carries the list out.
//!
//! This is the one crate with `unsafe` code.

mod backend;
mod discarded;
mod error;
pub mod ids;
mod launch;
mod linux;
pub mod seatbelt;
mod wrapped;

pub use backend::{Backend, Enclosure, Event, Grounds, Network, Process, Remains, Site};
pub use error::Error;
pub use launch::{Ending, Launch, Outcome, Role, Usage};
pub use linux::{
    Call, Check, Layer, Observer, Purpose, built_in, detach, probe, refuses_host_sockets,
    with_signals_blocked, without_sigpipe,
};
pub use wrapped::{Wrapper, Wrapping};
