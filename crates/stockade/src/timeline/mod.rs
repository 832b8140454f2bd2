//! What sessions and recorded runs do, for other processes to watch.
//!
//! A command only fills its [`ActivityBuffer`] in memory. One thread of its process copies the
//! buffers to a [`Database`] in the state folder.

mod activity;
mod buffer;
mod database;
#[cfg(test)]
mod tests;
mod writer;

pub use activity::{Activity, ActivityKind, ActivityState, Sample, Selection, Tail};
pub use buffer::{ActivityBuffer, DenialLog};
pub use database::Database;
pub use writer::Writer;
