//! The answer to "may this be done?".

use serde::Serialize;

use crate::denial::{Denial, Evidence, Operation};
use crate::settings::Source;

/// A verdict, with the rule that gave it.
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
