//! What each preset's clients contact.
//!
//! No entry grants the whole of a host where anyone can have a bucket, a channel or a server, unless
//! that host is the preset's subject. No POST has `**` before its last name, since a branch or a
//! file with that name would bring an API that writes under the rule.

use super::Preset;

const EMPTY: Preset = Preset {
    names: &[],
    hosts: &[],
    writes: &[],
    shared: &[],
    queries: &[],
    mirror_queries: &[],
    reaches_repositories: false,
};

const PYPI: Preset = Preset {
    names: &["pypi", "pip", "uv"],
    // Uploads go to upload.pypi.org, which neither form grants.
    hosts: &[
        "pypi.org",
        "files.pythonhosted.org",
        // uv's CPython, its PyPy and its audit.
        "releases.astral.sh",
        "downloads.python.org",
        "api.osv.dev",
    ],
    queries: &[("api.osv.dev", &["/v1/querybatch"])],
    ..EMPTY
};

/// Today's clients use the first, and older npm, Yarn and pnpm the others.
const NPM_AUDITS: &[&str] = &[
    "/-/npm/v1/security/advisories/bulk",
    "/-/npm/v1/security/audits",
    "/-/npm/v1/security/audits/quick",
];

const NPM: Preset = Preset {
    names: &["npm", "yarn", "pnpm", "bun", "corepack"],
    hosts: &[
        "registry.npmjs.org",
        "registry.yarnpkg.com",
        // Corepack's Yarn 2 and later.
        "repo.yarnpkg.com",
        // node-gyp's headers.
        "nodejs.org",
        // The keys for `npm audit signatures`.
        "tuf-repo-cdn.sigstore.dev",
    ],
    queries: &[("registry.npmjs.org", NPM_AUDITS), ("registry.yarnpkg.com", NPM_AUDITS)],
    mirror_queries: NPM_AUDITS,
    ..EMPTY
};

const CRATES: Preset = Preset {
    names: &["crates", "crates.io", "crates-io", "cargo", "rustup"],
    hosts: &["crates.io", "index.crates.io", "static.crates.io", "static.rust-lang.org"],
    // An index may be a git repository.
    mirror_queries: &["/git-upload-pack"],
    ..EMPTY
};

const GO: Preset = Preset {
    names: &["go", "golang"],
    hosts: &["proxy.golang.org", "sum.golang.org"],
    // The proxy redirects large modules here, and toolchains, which are modules too.
    shared: &["GET storage.googleapis.com/proxy-golang-org-prod/**"],
    ..EMPTY
};

const MAVEN: Preset = Preset {
    names: &["maven", "mvn", "gradle"],
    hosts: &[
        "repo.maven.apache.org",
        "repo1.maven.org",
        "plugins.gradle.org",
        "plugins-artifacts.gradle.org",
        "services.gradle.org",
        "downloads.gradle.org",
    ],
    shared: &[
        // The wrapper is redirected to a release, and from there to a signed URL.
        "GET github.com/gradle/gradle-distributions/releases/download/**",
        "GET release-assets.githubusercontent.com/**",
        // Gradle's `google()`.
        "GET dl.google.com/dl/android/maven2/**",
    ],
    ..EMPTY
};

const NUGET: Preset = Preset {
    names: &["nuget", "dotnet"],
    hosts: &[
        "api.nuget.org",
        "www.nuget.org",
        "globalcdn.nuget.org",
        "azuresearch-usnc.nuget.org",
        "azuresearch-ussc.nuget.org",
        // A restore asks whether the certificates that signed a package were revoked.
        "crl3.digicert.com:80",
        "crl4.digicert.com:80",
        "ocsp.digicert.com:80",
        "s.symcb.com:80",
        "ts-crl.ws.symantec.com:80",
        "www.microsoft.com:80",
    ],
    ..EMPTY
};

const RUBYGEMS: Preset = Preset {
    names: &["rubygems", "gem", "gems", "bundler"],
    hosts: &["rubygems.org", "index.rubygems.org"],
    ..EMPTY
};

const COMPOSER: Preset = Preset {
    names: &["composer", "packagist"],
    hosts: &["repo.packagist.org", "packagist.org", "getcomposer.org"],
    // Packagist stores no archives. A repository that was renamed is found by its number.
    shared: &[
        "GET api.github.com/repos/*/*/zipball/**",
        "GET api.github.com/repositories/*/zipball/**",
        "GET codeload.github.com/*/*/legacy.zip/**",
    ],
    // The second counts downloads, which other registries do at each GET.
    queries: &[("packagist.org", &["/api/security-advisories/", "/downloads/"])],
    reaches_repositories: true,
    ..EMPTY
};

const CONDA_FORGE: Preset = Preset {
    names: &["conda-forge", "conda", "mamba", "micromamba", "pixi"],
    shared: &[
        "GET conda.anaconda.org/conda-forge/**",
        // Where pixi learns a package's name on PyPI.
        "GET conda-mapping.prefix.dev/**",
    ],
    ..EMPTY
};

const DEBIAN: Preset = Preset {
    names: &["debian", "apt"],
    hosts: &["deb.debian.org", "security.debian.org"],
    ..EMPTY
};

const GITHUB: Preset = Preset {
    names: &["github"],
    hosts: &[
        "github.com",
        "api.github.com",
        "codeload.github.com",
        "raw.githubusercontent.com",
        "objects.githubusercontent.com",
        "release-assets.githubusercontent.com",
        "media.githubusercontent.com",
        // Git LFS. The second is a bucket of GitHub's own.
        "github-cloud.githubusercontent.com",
        "github-cloud.s3.amazonaws.com",
    ],
    // Git LFS confirms an upload with the last, and uses it for an ssh remote.
    writes: &["github.com:22", "ssh.github.com:443", "lfs.github.com"],
    // A batch only gives out URLs. An upload to one is a PUT.
    queries: &[("github.com", &["/*/*/git-upload-pack", "/*/*.git/info/lfs/objects/batch"])],
    reaches_repositories: true,
    ..EMPTY
};

/// `/api/models/*/paths-info/**`, for a name with no owner, would also cover every POST to a
/// repository named `paths-info`.
const HUGGING_FACE_QUERIES: &[&str] = &[
    "/api/models/*/*/paths-info/**",
    "/api/datasets/*/*/paths-info/**",
    "/api/spaces/*/*/paths-info/**",
    "/*/*/git-upload-pack",
    "/datasets/*/*/git-upload-pack",
    "/spaces/*/*/git-upload-pack",
    "/*/*.git/info/lfs/objects/batch",
    "/datasets/*/*.git/info/lfs/objects/batch",
    "/spaces/*/*.git/info/lfs/objects/batch",
];

const HUGGING_FACE: Preset = Preset {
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
        "*.xethub-eu.hf.co",
    ],
    queries: &[("huggingface.co", HUGGING_FACE_QUERIES)],
    mirror_queries: HUGGING_FACE_QUERIES,
    ..EMPTY
};

#[rustfmt::skip]
pub const PRESETS: &[Preset] = &[
    PYPI, NPM, CRATES, GO, MAVEN, NUGET, RUBYGEMS, COMPOSER, CONDA_FORGE, DEBIAN, GITHUB, HUGGING_FACE,
];
