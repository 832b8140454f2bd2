//! The hosts that each package registry and code host needs for downloads.

use std::fmt;

use super::{Endpoint, HostPattern};

/// A named list of hosts, such as `@pypi`.
#[derive(Debug, PartialEq, Eq)]
pub struct Preset {
    /// The name, then its other spellings.
    names: &'static [&'static str],
    hosts: &'static [&'static str],
}

impl Preset {
    /// Every preset. None has a wildcard over a domain where anyone can run a server.
    pub const ALL: &[Self] = &[
        Self { names: &["pypi", "pip"], hosts: &["pypi.org", "files.pythonhosted.org"] },
        Self { names: &["npm"], hosts: &["registry.npmjs.org", "registry.yarnpkg.com"] },
        Self {
            names: &["crates", "crates.io", "crates-io", "cargo"],
            hosts: &["crates.io", "index.crates.io", "static.crates.io"],
        },
        Self { names: &["go", "golang"], hosts: &["proxy.golang.org", "sum.golang.org"] },
        Self {
            names: &["maven"],
            hosts: &[
                "repo.maven.apache.org",
                "repo1.maven.org",
                "plugins.gradle.org",
                "plugins-artifacts.gradle.org",
            ],
        },
        Self { names: &["debian", "apt"], hosts: &["deb.debian.org", "security.debian.org"] },
        Self {
            names: &["github"],
            hosts: &[
                "github.com",
                "github.com:22",
                "ssh.github.com:443",
                "api.github.com",
                "codeload.github.com",
                "raw.githubusercontent.com",
                "objects.githubusercontent.com",
                "release-assets.githubusercontent.com",
                "media.githubusercontent.com",
                "github-cloud.githubusercontent.com",
            ],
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
        self.hosts.iter().map(|host| host.parse().expect("presets are well formed"))
    }
}

impl fmt::Display for Preset {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "@{}", self.name())
    }
}
