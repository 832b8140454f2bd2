//! Full isolation on Linux: namespaces, then Landlock, then seccomp.
//!
//! Three processes take part, and each has a file:
//! - the [`supervisor`] is the caller, which sets a jail up and then watches it [`running`];
//! - [`init`] is process 1 of the PID namespace, and makes the [`mounts`];
//! - the [`command`] confines itself, and becomes the user's program.
//!
//! The last two share the supervisor's memory until they exec or exit, so starting them costs the
//! same however large the host is. They therefore allocate nothing, take no lock and stay out of
//! libc, whose thread-local state isn't theirs: see [`sys`].

mod cgroup;
mod command;
mod commons;
mod identity;
mod init;
mod landlock;
mod layer;
mod message;
mod meter;
mod mounts;
mod network;
mod plan;
mod probe;
mod program;
mod running;
mod scratch;
mod seccomp;
mod signals;
mod supervisor;
mod sys;
mod terminal;
mod trace;

pub use commons::{Commons, detach};
pub use landlock::refuses_host_sockets;
pub use layer::Layer;
pub use network::{PrivateNetwork, with_signals_blocked};
pub use plan::{Extras, Plan};
pub use probe::{Check, probe};
pub use running::{Event, Running};
pub use scratch::Leftovers;
pub use signals::without_sigpipe;
pub use supervisor::Jail;
pub use trace::{Call, Observer, Purpose};
