//! Reads repositories without running git, and without following what they point at unchecked.

pub(crate) mod config;
pub(crate) mod copied_index;
mod ignores;
mod layout;
pub(crate) mod sequencer;
mod session_config;
pub(crate) mod store;
mod tracking;
mod user;

pub(crate) use ignores::{excludes, is_ignored};
pub(crate) use layout::{
    Repository, WRITTEN_BY_GIT, common_folder, common_of, is_in_dot_git, linked_pointer,
    may_be_written_by_git, pointer_route, work_tree_named,
};
pub use layout::{common_folder_of, main_work_tree, work_tree_of};
pub use session_config::{merge_user_settings, with_safe_settings};
pub use tracking::tracked_files;
pub(crate) use tracking::{Tracked, Tracking};
pub use user::{UserGitConfig, user_git_config};
