//! The answer to "may this be done?".

mod denial;

use std::fmt;
use std::path::PathBuf;

use serde::Serialize;

pub use denial::{CREDENTIALS_NOTE, Denial, Evidence, Operation, describe_grant, shell_words};

/// Where a setting or a rule comes from.
#[derive(Clone, Debug, Default, PartialEq, Eq)]
pub enum Source {
    /// Stockade's defaults.
    #[default]
    BuiltIn,
    /// A policy file.
    File(PathBuf),
    /// A flag, or the same option in the library.
    Flag,
    /// A grant that a person approved in a session.
    Approval,
    /// A grant that `stockade allow` has stored.
    Remembered,
}

impl fmt::Display for Source {
    fn fmt(&self, out: &mut fmt::Formatter<'_>) -> fmt::Result {
        match self {
            Self::BuiltIn => out.write_str("built-in"),
            Self::File(path) => path.display().fmt(out),
            Self::Flag => out.write_str("flag"),
            Self::Approval => out.write_str("approval"),
            Self::Remembered => out.write_str("stockade allow"),
        }
    }
}

/// Allowed or refused, with the rule that says so.
#[derive(Clone, Debug, PartialEq, Eq, Serialize)]
#[non_exhaustive]
pub struct Decision {
    /// Whether it may be done.
    pub allowed: bool,
    /// The rule that decides.
    pub rule: String,
    /// Where that rule comes from: `built-in`, `flag` or a policy file's path.
    pub source: String,
    /// For a refusal, the command-line arguments that would allow it, if any can.
    pub grant: Option<Vec<String>>,
}

impl Decision {
    #[doc(hidden)]
    pub fn allow(rule: &str, source: &Source) -> Self {
        Self { allowed: true, rule: rule.into(), source: source.to_string(), grant: None }
    }

    #[doc(hidden)]
    pub fn deny(rule: &str, source: &Source, grant: Option<[String; 2]>) -> Self {
        Self { allowed: false, grant: grant.map(Vec::from), ..Self::allow(rule, source) }
    }

    /// The denial to report, if this is a refusal.
    #[doc(hidden)]
    pub fn denial(
        self,
        operation: Operation,
        target: String,
        evidence: Evidence,
    ) -> Option<Denial> {
        let Self { allowed, rule, grant, .. } = self;
        (!allowed).then_some(Denial { operation, target, rule, grant, evidence })
    }
}
