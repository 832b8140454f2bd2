//! Surveys the folders that a command can reach, says what must be hidden in them, and judges each
//! write to the settings of git, an agent or an editor.
//!
//! A run is [`Guard::prepare`], mounting [`ProtectionPlan::protections`], [`Guard::arm`], the command, and
//! [`Guard::finish`].
//! This crate mounts nothing and runs nothing, and treats every file it reads as hostile.

#![cfg(unix)]
#![forbid(unsafe_code)]

mod area;
mod caller;
mod checksum;
mod deny;
mod error;
mod git;
mod git_wrapper;
mod guard;
mod mounts;
mod own_secrets;
mod plan;
mod private_keys;
mod protected;
mod protection;
mod scope;
mod secrets;
mod state;
mod survey;
mod tracker;
mod watch;
mod writes;

pub use deny::Deny;
pub use error::{Error, Result};
pub use git::copied_index::{index_for_copy, index_of};
pub use git::sequencer::MARKER;
pub use git::store::{Refs, is_same_index};
pub use git::{
    UserGitConfig, common_folder_of, main_work_tree, tracked_files, user_git_config, work_tree_of,
};
#[cfg(any(test, fuzzing))]
pub use git::{config::fuzz as fuzz_config, store::fuzz as fuzz_store};
pub use git::{merge_user_settings, with_safe_settings};
pub use git_wrapper::GitWrapper;
pub use guard::{Finished, Guard, SpentSurvey};
pub use mounts::Mounting;
pub use own_secrets::{OwnSecrets, Writing};
pub use plan::ProtectionPlan;
pub use protection::{Hidden, Kind, Protection};
pub use scope::{GrantedPath, Scope};
pub use secrets::stand_in::{is_stand_in, stand_in};
pub use secrets::{has_credentials, has_secret_name, is_secret_by_name};
pub use state::{Quarantine, Quarantined};
pub use survey::SessionWatch;
pub use writes::{AskRemote, Remote};
