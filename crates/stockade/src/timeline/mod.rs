//! What sessions and recorded runs do, for other processes to watch and steer.
//!
//! A command only fills its [`Trace`] in memory. One thread of its process copies traces to a
//! database in the state folder, and finds there the orders that an [`Overseer`] leaves.

mod book;
mod entry;
mod kept;
mod orders;
mod overseer;
mod scribe;
#[cfg(test)]
mod tests;
mod trace;

pub use entry::{Activity, ActivityKind, Page, Progression, Sample, Selection, Tail};
pub use kept::RecordedWorkspace;
pub use orders::Directive;
pub use overseer::Overseer;
pub use scribe::Scribe;
pub use trace::Trace;
