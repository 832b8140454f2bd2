//! Confinement on Linux. Each module imports only those below it in this table.
//!
//! | Module | Holds |
//! |---|---|
//! | [`probe`] | Finds out which level this host can give |
//! | [`full`], [`basic`] | The supervisor's side of each level: with namespaces, and without |
//! | [`broker`] | Threads of the supervisor, which make the calls that change a file |
//! | [`tree`], [`failure`], [`host`] | Measuring a started command, and explaining one that didn't start |
//! | [`child`] | All that runs in the cloned processes. Start a review here |
//! | [`mounts`] | Compiles a policy to the steps that the children carry out |
//! | [`seccomp`], [`landlock`], [`signals`], [`process`], [`sys`] | The kernel's interfaces |

mod basic;
mod broker;
mod child;
mod failure;
mod full;
mod host;
mod inherited;
mod landlock;
mod lease;
mod mounts;
mod probe;
mod process;
mod seccomp;
mod signals;
mod sys;
mod tree;
mod var_tmp;
mod waiter;
mod witness;

use stockade_policy::IsolationLevel;

pub use self::inherited::inherited_from;
pub use self::lease::has_writer;
pub use self::mounts::layer::Layer;
pub use self::probe::{best_level, learn_limits, probe};
pub use self::process::detach;
pub use self::signals::{SignalState, without_sigpipe};
pub use self::var_tmp::clear_var_tmp;
pub use self::waiter::Waiter;
pub use self::witness::GroupWitness;
use crate::{Backend, Error, OverlayLayers};

/// This platform's back end for `level`.
pub fn built_in(level: IsolationLevel) -> Result<&'static dyn Backend, Error> {
    static FULL: full::Full = full::Full { overlay: None };
    Ok(if level == IsolationLevel::Basic { &basic::Basic } else { &FULL })
}

/// Mounts a fork, unless that is done, and gives the back end of its commands.
pub fn mount_overlay(layers: &OverlayLayers<'_>) -> Result<Box<dyn Backend>, Error> {
    Ok(Box::new(full::Full { overlay: Some(full::OverlayMount::open(layers)?) }))
}
