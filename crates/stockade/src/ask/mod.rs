//! Puts a refusal before a person while the command waits.

use stockade_policy::{Denial, Operation, Places, Settings};

/// What a person said to a refusal.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Reply {
    /// The refusal stands.
    No,
    /// The calls that are waiting may go on.
    Once,
    /// The denial's grant holds until the run, or its session, ends.
    ForRun,
    /// The grant has been remembered, and live runs have taken it.
    Remembered,
}

/// Whoever is asked for one run, or for one session. It is called from many threads at once.
pub trait Asker: Send + Sync + std::fmt::Debug {
    /// Tells it where its commands run, before anything else. It does no I/O.
    fn attach(&self, _: &Places) {}

    /// What a person has granted to this run or its named session so far.
    fn granted(&self) -> Option<Settings> {
        None
    }

    /// Whether a refusal of this kind would be put to anyone now. It is quick.
    fn is_asking(&self, operation: Operation) -> bool;

    /// Waits for the answer. Denials with the same grant share one question. `is_waiting` turns
    /// false once the call is gone.
    fn ask(&self, denial: &Denial, is_waiting: &dyn Fn() -> bool) -> Reply;
}

/// For a sandbox in which nothing runs.
#[derive(Debug)]
pub struct Nobody;

impl Asker for Nobody {
    fn is_asking(&self, _: Operation) -> bool {
        false
    }

    fn ask(&self, _: &Denial, _: &dyn Fn() -> bool) -> Reply {
        Reply::No
    }
}
