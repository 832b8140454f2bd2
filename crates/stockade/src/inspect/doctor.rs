//! What this host can enforce.

use serde::Serialize;

use crate::Isolation;

/// The result of [`doctor`].
#[derive(Clone, Debug, Serialize)]
#[non_exhaustive]
pub struct Diagnosis {
    /// What a command would get, or `None` if none can run.
    pub isolation: Option<Isolation>,
    /// Each thing that was tried.
    pub checks: Vec<Check>,
}

/// One thing that Stockade asks of the host.
#[derive(Clone, Debug, Serialize)]
#[non_exhaustive]
pub struct Check {
    /// What it is.
    pub name: String,
    /// Whether the host has it.
    pub ok: bool,
    /// What was found.
    pub detail: String,
    /// How to get it.
    pub remedy: Option<String>,
}

/// Probes this host by setting up real sandboxes. It runs no program.
pub fn doctor() -> Diagnosis {
    let (found, level) = stockade_jail::probe();
    let checks = found.into_iter().map(|stockade_jail::Check { name, detail, remedy }| Check {
        name: name.into(),
        ok: remedy.is_none(),
        detail,
        remedy,
    });
    Diagnosis {
        isolation: level.map(|(level, missing)| Isolation::new(level, missing)),
        checks: checks.collect(),
    }
}
