//! Reads repositories without running git, and without following what they point at unchecked.

pub(crate) mod config;
mod excludes;
mod layout;
pub(crate) mod store;
mod tracking;
mod user;

pub(crate) use excludes::excludes;
pub use layout::work_tree_of;
pub(crate) use layout::{
    Found, Repository, common_folder, common_of, is_in_dot_git, may_be_written_by_git,
    pointer_route, work_tree_named,
};
pub(crate) use store::{
    History, LISTS, LONGEST_LIST, Oid, POINTERS, Review, STASH_LIST, Version, head, loose_refs,
    staged, tips, without_subject, words,
};
pub(crate) use tracking::{Tracked, Tracking};
pub use user::{UserGitConfig, user_git_config};
