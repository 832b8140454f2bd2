//! What `doctor` is told.

/// One thing that Stockade asks of the host.
#[derive(Clone, Debug)]
pub struct Check {
    /// What it is.
    pub name: &'static str,
    /// What was found.
    pub detail: String,
    /// How to get it, if it is missing.
    pub remedy: Option<String>,
}
