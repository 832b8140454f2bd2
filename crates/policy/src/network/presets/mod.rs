//! The hosts and requests that each package registry and code host needs.

mod list;
#[cfg(test)]
mod tests;

use std::fmt;
use std::str::FromStr;

use super::{Endpoint, HostPattern, Mirror, RequestLine, RequestPattern};

/// A named list of hosts and requests, such as `@pypi`.
#[derive(Debug, PartialEq, Eq)]
pub struct Preset {
    /// The name, then its other spellings.
    names: &'static [&'static str],
    /// Granted whole by `@NAME`, and for GET by `@NAME:read`.
    hosts: &'static [&'static str],
    /// Granted by `@NAME` alone: those that only take uploads, and those that speak ssh.
    writes: &'static [&'static str],
    /// Requests to hosts that others share, granted by both forms.
    shared: &'static [&'static str],
    /// By host, the paths to which `@NAME:read` allows a POST.
    queries: &'static [(&'static str, &'static [&'static str])],
    /// Such paths under a mirror's URL.
    mirror_queries: &'static [&'static str],
    /// Whether it reaches a code host, and so private repositories.
    pub(super) reaches_repositories: bool,
}

impl Preset {
    /// Every preset.
    pub const ALL: &[Self] = list::PRESETS;

    pub(super) fn named(name: &str) -> Option<&'static Self> {
        Self::ALL.iter().find(|preset| preset.names.iter().any(|n| n.eq_ignore_ascii_case(name)))
    }

    /// The preset whose clients would begin at `target`.
    pub(super) fn covering(target: &Endpoint) -> Option<&'static Self> {
        Self::ALL.iter().find(|preset| {
            preset.patterns().any(|pattern| pattern.covers(target))
                || preset.hosts.is_empty() && preset.shares(target)
        })
    }

    /// Whether this grants only some paths of `target`.
    pub(super) fn shares(&self, target: &Endpoint) -> bool {
        self.shared().any(|request| request.hosts.covers(target))
    }

    /// The preset whose `:read` form would allow `request`. A host's own comes before one that
    /// borrows a path there.
    pub(super) fn reading(request: &RequestLine) -> Option<&'static Self> {
        let own = Self::ALL.iter().find(|it| it.reads().any(|rule| rule.covers(request)));
        own.or_else(|| Self::ALL.iter().find(|it| it.shared().any(|rule| rule.covers(request))))
    }

    pub(crate) fn name(&self) -> &'static str {
        self.names[0]
    }

    pub(super) fn patterns(&self) -> impl Iterator<Item = HostPattern> {
        self.hosts.iter().chain(self.writes).map(|host| parsed(host))
    }

    pub(super) fn shared(&self) -> impl Iterator<Item = RequestPattern> {
        self.shared.iter().map(|request| parsed(request))
    }

    /// What the `:read` form allows on the preset's own hosts.
    pub(super) fn reads(&self) -> impl Iterator<Item = RequestPattern> {
        let queries = self.queries.iter().flat_map(|&(host, paths)| posts(host, paths));
        self.hosts.iter().map(gets).chain(queries)
    }

    /// The same, on one of its mirrors.
    pub(super) fn reads_at(&self, mirror: &Mirror) -> impl Iterator<Item = RequestPattern> {
        // Rules are shown, and the URL's own segments may hold a token.
        let base = format!("{}{}", mirror.endpoint, "/*".repeat(mirror.depth));
        [gets(&mirror.endpoint)].into_iter().chain(posts(base, self.mirror_queries))
    }
}

fn gets(host: impl fmt::Display) -> RequestPattern {
    parsed(&format!("GET {host}/**"))
}

fn posts(base: impl fmt::Display, paths: &[&str]) -> impl Iterator<Item = RequestPattern> {
    paths.iter().map(move |path| parsed(&format!("POST {base}{path}")))
}

fn parsed<T: FromStr<Err: fmt::Debug>>(text: &str) -> T {
    text.parse().expect("presets are well formed")
}

impl fmt::Display for Preset {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "@{}", self.name())
    }
}
