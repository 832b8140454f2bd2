//! The hosts that each package registry and code host needs for downloads.

use std::fmt;

use super::{Endpoint, HostPattern, Mirror, RequestPattern};

/// A named list of hosts, such as `@pypi`.
#[derive(Debug, PartialEq, Eq)]
pub struct Preset {
    /// The name, then its other spellings.
    names: &'static [&'static str],
    /// Granted whole, or for any GET in the `:read` form.
    hosts: &'static [&'static str],
    /// What the `:read` form leaves out.
    ssh: &'static [&'static str],
    /// Requests to hosts that others share, in both forms.
    shared: &'static [&'static str],
    /// The other requests that only read.
    queries: &'static [&'static str],
    /// The paths of a mirror to which a POST only reads.
    mirror_queries: &'static [&'static str],
}

const EMPTY: Preset =
    Preset { names: &[], hosts: &[], ssh: &[], shared: &[], queries: &[], mirror_queries: &[] };

impl Preset {
    /// Every preset. None has a wildcard over a domain where anyone can run a server.
    pub const ALL: &[Self] = &[
        Self { names: &["pypi", "pip"], hosts: &["pypi.org", "files.pythonhosted.org"], ..EMPTY },
        Self {
            names: &["npm"],
            hosts: &["registry.npmjs.org", "registry.yarnpkg.com"],
            queries: &["POST registry.npmjs.org/-/npm/v1/security/**"],
            mirror_queries: &["/**/-/npm/v1/security/**"],
            ..EMPTY
        },
        Self {
            names: &["crates", "crates.io", "crates-io", "cargo"],
            hosts: &["crates.io", "index.crates.io", "static.crates.io"],
            ..EMPTY
        },
        Self {
            names: &["go", "golang"],
            hosts: &["proxy.golang.org", "sum.golang.org"],
            shared: &["GET storage.googleapis.com/proxy-golang-org-prod/**"],
            ..EMPTY
        },
        Self {
            names: &["maven"],
            hosts: &[
                "repo.maven.apache.org",
                "repo1.maven.org",
                "plugins.gradle.org",
                "plugins-artifacts.gradle.org",
            ],
            ..EMPTY
        },
        Self {
            names: &["debian", "apt"],
            hosts: &["deb.debian.org", "security.debian.org"],
            ..EMPTY
        },
        Self {
            names: &["github"],
            ssh: &["github.com:22", "ssh.github.com:443"],
            queries: &["POST github.com/*/*/git-upload-pack"],
            hosts: &[
                "github.com",
                "api.github.com",
                "codeload.github.com",
                "raw.githubusercontent.com",
                "objects.githubusercontent.com",
                "release-assets.githubusercontent.com",
                "media.githubusercontent.com",
                "github-cloud.githubusercontent.com",
            ],
            ..EMPTY
        },
        Self {
            names: &["huggingface", "hf", "hugging-face"],
            // Large files come from storage hosts under hf.co. Users' Spaces are under hf.space.
            hosts: &[
                "huggingface.co",
                "cdn-lfs.huggingface.co",
                "hf.co",
                "cdn-lfs.hf.co",
                "cdn-lfs-us-1.hf.co",
                "cdn-lfs-eu-1.hf.co",
                "*.cdn.hf.co",
                "*.xethub.hf.co",
            ],
            ..EMPTY
        },
    ];

    pub(super) fn named(name: &str) -> Option<&'static Self> {
        Self::ALL.iter().find(|preset| preset.names.iter().any(|n| n.eq_ignore_ascii_case(name)))
    }

    /// The preset that would allow `target`.
    pub(super) fn covering(target: &Endpoint) -> Option<&'static Self> {
        Self::ALL.iter().find(|preset| preset.patterns().any(|pattern| pattern.covers(target)))
    }

    pub(crate) fn name(&self) -> &'static str {
        self.names[0]
    }

    pub(super) fn patterns(&self) -> impl Iterator<Item = HostPattern> {
        self.hosts.iter().chain(self.ssh).map(|host| parsed(host))
    }

    pub(super) fn shared(&self) -> impl Iterator<Item = RequestPattern> {
        self.shared.iter().map(|request| parsed(request))
    }

    /// What the `:read` form allows on the preset's own hosts.
    pub(super) fn reads(&self) -> impl Iterator<Item = RequestPattern> {
        let gets = self.hosts.iter().map(|host| parsed(&format!("GET {host}/**")));
        gets.chain(self.queries.iter().map(|request| parsed(request)))
    }

    /// The same, on one of its mirrors.
    pub(super) fn reads_at(&self, mirror: &Mirror) -> impl Iterator<Item = RequestPattern> {
        let host = &mirror.endpoint;
        let posts = self.mirror_queries.iter().map(move |path| format!("POST {host}{path}"));
        [format!("GET {host}/**")].into_iter().chain(posts).map(|request| parsed(&request))
    }
}

fn parsed<T: std::str::FromStr<Err: fmt::Debug>>(text: &str) -> T {
    text.parse().expect("presets are well formed")
}

impl fmt::Display for Preset {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "@{}", self.name())
    }
}
