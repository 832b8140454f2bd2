//! A process that carries out `run --session` for callers with no terminal, one after another, so
//! that each finds its sandbox built.
//!
//! A call starts one, which thereby inherits all that a command would have. A later caller that is
//! alike sends its arguments, folder, variables and stdio, and then only passes signals on. Any
//! other caller, and any while it is busy, supervises its own command.

mod caller;
mod messages;
mod relay;
mod server;

pub use self::caller::{hand_to_standby, start_standby};
pub use self::server::{Invocation, stand_by};
