//! Grants, for a session or for good.

use std::path::Path;

use schemars::JsonSchema;
use serde::{Deserialize, Serialize};
use stockade_policy::{GrantKind, Settings, Target};

use crate::Error;

/// Access to files, hosts, ports or variables, as a [`Denial`](crate::Denial) names it.
///
/// As a session's call it lasts for the rest of the session, and needs approval under every policy.
/// [`Sandbox::remember`](crate::Sandbox::remember) makes it last.
#[derive(Clone, Debug)]
pub struct Grant(pub(crate) Vec<(&'static GrantKind, String)>);

impl Grant {
    /// Takes the arguments that a [`Denial`](crate::Denial) gives as its grant, such as
    /// `["--allow-read", "/srv/data"]`.
    pub fn new(arguments: &[impl AsRef<str>]) -> Result<Self, Error> {
        let incomplete =
            || Error::invalid("a grant is a flag and its value, as a denial gives them");
        let (mut words, mut parts) = (arguments.iter().map(AsRef::as_ref), Vec::new());
        while let Some(flag) = words.next() {
            let kind = GrantKind::of_flag(flag).ok_or_else(|| match flag {
                "--mode" => Error::invalid("choose the mode for each call instead"),
                _ => unknown_kind(flag, |kind| kind.flag),
            })?;
            let target = if kind.target == Target::Nothing { Some("") } else { words.next() };
            let target = target.ok_or_else(incomplete)?;
            if kind.target == Target::Path && !Path::new(target).has_root() {
                return Err(Error::invalid(format!(
                    "{flag} needs an absolute path, not {target:?}"
                )));
            }
            kind.add(&mut Settings::default(), target).map_err(Error::invalid)?;
            parts.push((kind, target.into()));
        }
        if parts.is_empty() { Err(incomplete()) } else { Ok(Self(parts)) }
    }

    pub(crate) fn words(&self) -> impl Iterator<Item = &str> {
        self.0.iter().flat_map(|(kind, target)| {
            [kind.flag].into_iter().chain((kind.target != Target::Nothing).then_some(&**target))
        })
    }
}

/// Where a remembered grant applies.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize, JsonSchema)]
#[serde(rename_all = "snake_case")]
#[non_exhaustive]
pub enum GrantScope {
    /// In the workspace's repository and all of its work trees. With no repository, in the workspace.
    Repository,
    /// Everywhere.
    Global,
}

/// [`Sandbox::remember`](crate::Sandbox::remember) or [`Sandbox::forget`](crate::Sandbox::forget)
/// as a session's call. It needs approval under every policy.
#[derive(Clone, Debug)]
pub struct Allow {
    pub(crate) grant: Grant,
    pub(crate) scope: GrantScope,
    pub(crate) removes: bool,
}

impl Allow {
    /// Stores a grant, which outlasts the session.
    pub fn remember(grant: Grant, scope: GrantScope) -> Self {
        Self { grant, scope, removes: false }
    }

    /// Takes back a remembered grant.
    pub fn forget(grant: Grant, scope: GrantScope) -> Self {
        Self { grant, scope, removes: true }
    }

    pub(crate) fn method(&self) -> &'static str {
        if self.removes { "grants.forget" } else { "grants.remember" }
    }
}

/// One grant that has been remembered.
#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize, JsonSchema)]
#[non_exhaustive]
pub struct RememberedGrant {
    /// As `stockade allow` names it, such as `read` or `host`.
    pub kind: String,
    /// An absolute path, a host, a request, a port or a variable. It is empty for a kind that takes none.
    pub target: String,
    /// Where it applies.
    pub scope: GrantScope,
}

/// What became of a change to the remembered grants.
#[derive(Clone, Debug, Serialize, Deserialize, JsonSchema)]
#[non_exhaustive]
pub struct GrantChange {
    /// The grants that were added or removed.
    pub grants: Vec<RememberedGrant>,
    /// How many running commands have taken the change.
    pub live_runs: usize,
    /// What has no effect, or has it only from the next command.
    pub warnings: Vec<String>,
}

pub fn unknown_kind(word: &str, name: fn(&GrantKind) -> &'static str) -> Error {
    let known = Vec::from_iter(GrantKind::ALL.iter().map(name));
    Error::invalid(format!("{word:?} is not one of {}", known.join(", ")))
}
