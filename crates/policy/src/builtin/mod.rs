//! The lists that every policy starts from, and the functions that match against them.

pub mod credential_stores;
pub mod credentials;
pub mod git_keys;
pub mod protected_paths;
pub mod secret_names;
pub mod temporary_names;
pub mod toolchains;
pub mod variables;
