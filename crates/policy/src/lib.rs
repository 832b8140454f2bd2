//! Turns settings and facts about the host into a resolved policy, and answers "may this be done?"
//! with the rule that decides. It does no I/O.

#![forbid(unsafe_code)]

mod denial;
pub mod git_keys;
pub mod obeyed_paths;
pub mod secret_names;

pub use denial::{Denial, Evidence, Operation};
