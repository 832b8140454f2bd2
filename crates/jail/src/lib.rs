//! Compiles a resolved policy to a plain list of operations, and carries the list out.
//!
//! This is the one crate with `unsafe` code.

mod backend;
mod cancel;
mod ceilings;
mod check;
mod discarded;
mod error;
mod fallback;
mod folders;
pub mod ids;
mod judge;
mod launch;
mod layers;
#[cfg(target_os = "linux")]
mod linux;
#[cfg(any(target_os = "macos", test))]
#[cfg_attr(
    not(target_os = "macos"),
    allow(dead_code, unused_imports, reason = "built for its tests")
)]
mod macos;
mod observer;
mod recorder;
mod screen;
pub mod seatbelt;
mod signals;
pub mod socket;
mod spelling;
pub mod stdio;
mod terminal;
mod vigil;
mod wrapped;

pub use backend::{
    Backend, BuildContext, Event, Features, Handlers, Network, PendingSandbox, PrivateFiles,
    Process, Relay, SharedResources,
};
pub use cancel::Cancel;
pub use check::Check;
pub use error::Error;
pub use fallback::{fall_back, is_fallback};
pub use judge::{Change, Judge, NO_BROKER, Opening, Source, Verdict, Write};
pub use launch::{Ending, Launch, Outcome, Role, Usage};
#[cfg(target_os = "linux")]
use linux as native;
#[cfg(target_os = "macos")]
use macos as native;
pub use native::{
    Layer, best_level, built_in, detach, has_writer, learn_limits, probe, refuses_host_sockets,
    with_signals_blocked, without_sigpipe,
};
pub use observer::{Call, PathObserver, Purpose};
pub use recorder::{CALL_BEGINS, CALL_ENDS, Operation, Recorder};
pub use screen::{Gone, Mask, SavePart, SecretTracker};
pub use spelling::stored_spelling;
pub use wrapped::{Wrapper, Wrapping};
