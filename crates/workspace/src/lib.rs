//! Surveys the folders that a command can reach, says what must be hidden or protected in them, and
//! takes back what the command planted for git, an agent or an editor to obey.
//!
//! A run is [`Guard::prepare`], mounting [`Plan::protections`], [`Guard::arm`], the command, and
//! [`Guard::finish`].
//! This crate mounts nothing and runs nothing, and treats every file it reads as hostile.

#![cfg(unix)]
#![forbid(unsafe_code)]

pub mod confined;
mod error;
mod git;
mod guard;
pub mod history;
mod masks;
mod obeyed;
mod plan;
#[cfg(all(test, target_os = "linux"))]
#[allow(dead_code, reason = "built for its tests")]
mod polling;
mod protection;
mod scope;
mod secrets;
mod state;
mod survey;
mod sweep;
#[cfg_attr(not(target_os = "linux"), path = "polling/mod.rs")]
mod watch;

pub use confined::Identity;
pub use error::{Error, Result};
pub use git::{UserGitConfig, user_git_config, work_tree_of};
#[cfg(any(test, fuzzing))]
pub use git::{config::fuzz as fuzz_config, store::fuzz as fuzz_store};
pub use guard::{Finished, Guard, InSession, recover};
pub use plan::Plan;
pub use protection::{Hidden, Kind, Protection};
pub use scope::{Grant, Scope};
pub use secrets::OwnSecrets;
pub use state::{Quarantine, Quarantined};
pub use watch::lookout::{Lookout, Tally};
