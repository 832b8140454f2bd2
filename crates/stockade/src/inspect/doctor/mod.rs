//! What this host can enforce, and how to get the rest.

mod fix;
mod profile;
mod trial;

use serde::{Deserialize, Serialize};

pub use self::fix::Fix;
use crate::Isolation;

/// The result of [`doctor`].
#[derive(Clone, Debug, Serialize, Deserialize)]
#[non_exhaustive]
pub struct Diagnosis {
    /// What a command would get, or `None` if none can run.
    pub isolation: Option<Isolation>,
    /// Each thing that was tried.
    pub checks: Vec<Check>,
}

/// One thing that Stockade asks of the host.
#[derive(Clone, Debug, Serialize, Deserialize)]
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

impl Check {
    fn of(stockade_jail::Check { name, detail, remedy }: stockade_jail::Check) -> Self {
        Self { name: name.into(), ok: remedy.is_none(), detail, remedy }
    }
}

impl Diagnosis {
    /// What the kernel allows to be set up. It is quick, and runs no program.
    pub(crate) fn probed() -> Self {
        let (checks, level) = stockade_jail::probe();
        Self {
            isolation: level.map(|(level, missing)| Isolation::new(level, missing)),
            checks: checks.into_iter().map(Check::of).collect(),
        }
    }

    fn lacks(&self, name: &str) -> bool {
        self.checks.iter().any(|it| it.name == name && !it.ok)
    }

    /// Takes the place of an earlier check of that name.
    fn add(&mut self, check: Check) {
        match self.checks.iter_mut().find(|it| it.name == check.name) {
            Some(earlier) => *earlier = check,
            None => self.checks.push(check),
        }
    }
}

/// Probes this host, and then runs real commands in a throwaway workspace with the default policy.
pub fn doctor() -> Diagnosis {
    let mut diagnosis = Diagnosis::probed();
    trial::run_all(&mut diagnosis);
    diagnosis
}
