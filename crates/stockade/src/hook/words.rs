//! Words of the command lines that an agent is given.

use std::path::Path;

use crate::Error;

/// Starts a file of rules that is Stockade's alone.
pub const RULES_HEADING: &str =
    "# From `stockade hook install`. It allows the line that the hook puts above each command.\n";

pub fn text(path: &Path) -> Result<&str, Error> {
    path.to_str().ok_or_else(|| Error::invalid(format!("{path:?} is not UTF-8")))
}
