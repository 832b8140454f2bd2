//! Full isolation on Linux: namespaces, then Landlock, then seccomp.
//!
//! Three processes take part, and each has a file:
//! - the [`supervisor`] is the caller, which sets a jail up and then watches it [`running`];
//! - [`init`] is process 1 of the PID namespace, and makes the [`mounts`];
//! - the [`command`] confines itself, and becomes the user's program.
//!
//! Each call that changes a file goes to the [`broker`], which is threads of the supervisor.
//!
//! Init and the command share the supervisor's memory until they exec or exit, so starting them costs the
//! same however large the host is. They therefore allocate nothing, take no lock and stay out of
//! libc, whose thread-local state isn't theirs: see [`sys`].
//!
//! Hosts with no user namespaces get [`basic`] isolation, which shares some of these parts.

mod basic;
mod broker;
mod cache_folder;
mod cgroup;
mod command;
mod commons;
mod cores;
mod failure;
mod full;
mod identity;
mod init;
mod landlock;
mod layer;
mod lease;
mod message;
mod meter;
mod mounted;
mod mounts;
mod network;
mod parent;
mod plan;
mod probe;
mod program;
mod running;
mod scratch;
mod seccomp;
mod signals;
mod supervisor;
mod sys;
mod trace;
mod tracer;

use stockade_policy::IsolationLevel;

pub use self::commons::detach;
pub use self::landlock::refuses_host_sockets;
pub use self::layer::Layer;
pub use self::lease::has_writer;
pub use self::network::with_signals_blocked;
pub use self::probe::{best_level, learn_limits, probe};
pub use self::signals::without_sigpipe;
use crate::{Backend, Error, terminal};

/// This platform's back end for `level`.
pub fn built_in(level: IsolationLevel) -> Result<&'static dyn Backend, Error> {
    Ok(if level == IsolationLevel::Basic { &basic::Basic } else { &full::Full })
}
