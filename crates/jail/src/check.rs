//! What `doctor` is told.

/// One thing that Stockade asks of the host.
#[derive(Clone, Debug)]
pub struct Check {
    /// What it is.
    pub name: &'static str,
    /// Whether no command can run without it.
    pub is_required: bool,
    /// What was found.
    pub detail: String,
    /// How to get it, if it is missing.
    pub remedy: Option<String>,
}
