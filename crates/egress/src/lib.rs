//! Carries a confined command's network traffic to the hosts it may reach, and no others.
//!
//! A [`NetworkPlan`] says what the command's private network needs: addresses, sockets, variables
//! and files. Whoever makes that network hands the sockets to [`NetworkPlan::start`], and the
//! [`Egress`] serves them from outside, on one thread.
//!
//! `server` accepts a connection, `proxy` checks it against the rules in `state`, and `dial`
//! connects it. Modules import only in that direction, and only `sys` knows the platform.

#![forbid(unsafe_code)]

mod codec;
mod dial;
mod error;
#[cfg(any(test, fuzzing))]
pub mod fuzz;
mod handle;
mod layout;
mod limits;
mod plan;
#[cfg(test)]
mod properties;
mod proxy;
mod secret;
mod server;
mod state;
mod stream;
#[cfg_attr(target_os = "linux", path = "sys/linux.rs")]
#[cfg_attr(not(target_os = "linux"), path = "sys/portable.rs")]
mod sys;
mod tls;

pub use error::Error;
pub use handle::Egress;
pub use layout::{Layout, SocketRole};
pub use plan::{EgressSettings, NetworkPlan};
pub use state::{Asker, Callbacks, Relay, Reply};
pub use stream::{SentRequest, Traffic};
pub use tls::{Roots, TrustStore};
