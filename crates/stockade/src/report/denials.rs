//! Denials as a person or a model reads them: one entry for each grant.

use std::fmt;

use crate::{Denial, Report};

/// The denials that one grant answers, or that one rule makes with no grant.
#[derive(Clone, Debug, PartialEq, Eq)]
#[non_exhaustive]
pub struct DenialGroup<'a> {
    /// The first of them, which stands for the rest.
    pub first: &'a Denial,
    /// How many more there are.
    pub more: usize,
}

impl Report {
    /// Its denials by grant, in their order.
    pub fn denial_groups(&self) -> Vec<DenialGroup<'_>> {
        let mut groups: Vec<DenialGroup<'_>> = Vec::new();
        for denial in &self.denials {
            let is_alike = |DenialGroup { first, .. }: &&mut DenialGroup<'_>| {
                first.grant == denial.grant
                    && (first.grant.is_some()
                        || (first.operation, &first.rule) == (denial.operation, &denial.rule))
            };
            match groups.iter_mut().find(is_alike) {
                Some(group) => group.more += 1,
                None => groups.push(DenialGroup { first: denial, more: 0 }),
            }
        }
        groups
    }
}

/// As its first denial, with the number of the others.
impl fmt::Display for DenialGroup<'_> {
    fn fmt(&self, out: &mut fmt::Formatter<'_>) -> fmt::Result {
        let mut shown = self.first.clone();
        if self.more > 0 {
            shown.target += &format!(" and {} more", self.more);
        }
        shown.fmt(out)
    }
}
