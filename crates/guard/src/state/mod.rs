//! What is kept between runs in a workspace's state folder.

mod memory;
mod provenance;
mod quarantine;
pub(crate) mod record;
pub(crate) mod register;

pub(crate) use memory::Memory;
pub(crate) use provenance::{Fact, Provenance};
pub use quarantine::{Quarantine, Quarantined};
