//! Carries a confined command's network traffic to the hosts it may reach, and no others.
//!
//! A [`NetworkPlan`] says what the command's private network needs: addresses, sockets, variables and
//! files. Whoever makes that network hands the sockets to [`NetworkPlan::start`], and the [`Egress`] serves
//! them from outside, on one thread.
//!
//! A connection comes in through `inbound`, is judged by the `gate`, and leaves through `outbound`.

#![forbid(unsafe_code)]

mod bounds;
mod dns;
mod egress;
mod error;
#[cfg(any(test, fuzzing))]
pub mod fuzz;
mod gate;
mod http;
mod inbound;
mod layout;
mod outbound;
mod plan;
#[cfg(test)]
mod properties;
mod secret;
mod service;
mod traffic;
mod tunnel;
mod wire;

pub use egress::{Egress, Hooks, Relay};
pub use error::Error;
pub use layout::{Kind, Layout, Request, Role, Socket};
pub use plan::{NetworkPlan, Settings};
pub use traffic::Traffic;
