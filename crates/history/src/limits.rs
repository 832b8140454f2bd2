//! How much is kept.

/// Bounds on what is kept for one workspace.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct Limits {
    /// How many runs are kept. With `None`, their size and their age decide.
    pub runs: Option<usize>,
    /// The size of the kept runs, in all.
    pub bytes: u64,
    /// A larger file is not copied merely because it is opened for writing.
    pub file_bytes: u64,
    /// Whether a pause in a run's writing ends a step.
    pub steps_at_pauses: bool,
}

impl Default for Limits {
    fn default() -> Self {
        Self { runs: None, bytes: 4 << 30, file_bytes: 100 << 20, steps_at_pauses: true }
    }
}
