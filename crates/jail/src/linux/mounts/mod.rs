//! The command's file system: the [`plan`] of its mounts, and the host's folders behind them.

pub mod cache_copy;
pub mod cache_folder;
pub mod facts;
pub mod layer;
pub mod plan;
pub mod scratch;
