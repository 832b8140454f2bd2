use std::path::PathBuf;

use super::*;
use crate::decision::Source;
use crate::network::{Network, SettingsFile};

fn granting(preset: &str, mirrors: &[Mirror]) -> Network {
    let mut network = Network::default();
    network.allow(&preset.parse().unwrap(), mirrors, &Source::Flag);
    network
}

/// Each line is a request after the forms that allow it: `both`, `whole` or `none`.
#[track_caller]
fn check_with(preset: &str, mirrors: &[Mirror], table: &str) {
    let forms = [granting(preset, mirrors), granting(&format!("{preset}:read"), mirrors)];
    for line in table.trim().lines() {
        let (verdict, request) = line.trim().split_once(' ').unwrap();
        let found = match forms.each_ref().map(|it| it.request(&parsed(request)).allowed) {
            [true, true] => "both",
            [true, false] => "whole",
            [false, true] => "read",
            [false, false] => "none",
        };
        assert_eq!(found, verdict, "{preset}: {request}");
    }
}

#[track_caller]
fn check(preset: &str, table: &str) {
    check_with(preset, &[], table);
}

#[test]
fn every_name_finds_its_own_preset_whose_entries_all_parse() {
    let mirror = &Mirror::in_variable("GOPROXY", "https://[2001:db8::1]:8443/a/*/%zz")[0];
    for preset in Preset::ALL {
        assert!(preset.names.iter().all(|name| Preset::named(name) == Some(preset)), "{preset}");
        assert!(preset.patterns().count() + preset.shared().count() > 1, "{preset}");
        assert!(preset.reads().chain(preset.reads_at(mirror)).count() > preset.hosts.len());
    }
}

#[test]
fn read_form_allows_nothing_that_the_whole_does_not() {
    for preset in Preset::ALL {
        assert!(preset.queries.iter().all(|(host, _)| preset.hosts.contains(host)), "{preset}");
        assert!(preset.shared.iter().all(|request| request.starts_with("GET ")), "{preset}");
    }
}

#[test]
fn most_used_presets_need_no_certificate_authority() {
    for preset in ["@pypi", "@npm", "@crates", "@github", "@huggingface"] {
        assert!(!granting(preset, &[]).terminates_tls(), "{preset}");
    }
}

#[test]
fn only_presets_that_reach_no_private_repository_count_as_packages() {
    for preset in Preset::ALL {
        let is_public = !["github", "composer"].contains(&preset.name());
        for form in [preset.to_string(), format!("{preset}:read")] {
            assert_eq!(granting(&form, &[]).reaches_only_packages(), is_public, "{form}");
        }
    }
}

#[test]
fn shared_host_is_advised_with_a_preset_only_where_its_clients_begin() {
    for (host, preset) in [
        ("conda.anaconda.org", Some("conda-forge")),
        ("github.com", Some("github")),
        ("codeload.github.com", Some("github")),
        ("storage.googleapis.com", None),
    ] {
        assert_eq!(Preset::covering(&parsed(host)).map(Preset::name), preset);
    }
}

#[test]
fn python() {
    check(
        "@uv",
        "both GET pypi.org/simple/requests/
         both HEAD files.pythonhosted.org/packages/f9/9b/335f/torch-2.9.0%2Bcpu-cp312-none-any.whl
         both GET releases.astral.sh/github/python-build-standalone/releases/download/20240713/cpython-3.12.4%2B20240713-x86_64-unknown-linux-gnu-install_only.tar.gz
         both GET downloads.python.org/pypy/pypy3.8-v7.3.7-osx64.tar.bz2
         both POST api.osv.dev/v1/querybatch
         whole POST pypi.org/legacy/
         none POST upload.pypi.org/legacy/",
    );
}

#[test]
fn javascript() {
    check(
        "@corepack",
        "both GET registry.npmjs.org/@types%2fnode
         both GET registry.npmjs.org/@types/node/-/node-22.0.0.tgz
         both GET repo.yarnpkg.com/4.9.1/packages/yarnpkg-cli/bin/yarn.js
         both GET nodejs.org/download/release/v22.0.0/node-v22.0.0-headers.tar.gz
         both POST registry.npmjs.org/-/npm/v1/security/advisories/bulk
         both POST registry.npmjs.org/-/npm/v1/security/audits/quick
         both POST registry.yarnpkg.com/-/npm/v1/security/audits
         whole PUT registry.npmjs.org/@acme%2fdemo
         whole PUT registry.yarnpkg.com/demo
         whole PUT registry.npmjs.org/-/package/demo/dist-tags/latest
         whole POST registry.npmjs.org/-/npm/v1/tokens
         whole POST registry.npmjs.org/-/v1/login
         whole DELETE registry.npmjs.org/demo/-rev/1",
    );
}

#[test]
fn rust() {
    check(
        "@rustup",
        "both GET index.crates.io/se/rd/serde
         both GET static.crates.io/crates/toml/0.9.8+spec-1.0.0/download
         both GET static.rust-lang.org/dist/channel-rust-stable.toml.sha256
         whole PUT crates.io/api/v1/crates/new
         whole DELETE crates.io/api/v1/crates/demo/1.0.0/yank",
    );
}

#[test]
fn go() {
    check(
        "@go",
        "both GET proxy.golang.org/github.com/%21azure/azure-sdk-for-go/@v/v68.0.0+incompatible.zip
         both GET proxy.golang.org/golang.org/toolchain/@v/v0.0.1-go1.25.0.linux-amd64.zip
         both GET sum.golang.org/lookup/golang.org/x/text@v0.3.0
         both GET storage.googleapis.com/proxy-golang-org-prod/1f3c-github.com:aws:aws-sdk-go-v1.55.5.zip
         both GET storage.googleapis.com/proxy-golang-org-prod/1f3c-github.com%2Faws%2Faws-sdk-go.zip
         none PUT storage.googleapis.com/proxy-golang-org-prod/a
         none GET storage.googleapis.com/proxy-golang-org-prod-mine/a
         none GET storage.googleapis.com/proxy-golang-org-prod/../mine/a
         none GET mine.storage.googleapis.com/proxy-golang-org-prod/a",
    );
}

#[test]
fn java() {
    check(
        "@gradle",
        "both GET repo.maven.apache.org/maven2/junit/junit/4.13.2/junit-4.13.2.pom
         both GET services.gradle.org/distributions/gradle-8.8-bin.zip
         both GET github.com/gradle/gradle-distributions/releases/download/v8.8.0/gradle-8.8-bin.zip
         both GET release-assets.githubusercontent.com/github-production-release-asset/1/70d2c2c1
         both GET dl.google.com/dl/android/maven2/androidx/core/core-ktx/maven-metadata.xml
         whole PUT plugins.gradle.org/m2/a
         none GET github.com/acme/demo/releases/download/v1/a.zip
         none POST github.com/gradle/gradle-distributions/git-receive-pack",
    );
}

#[test]
fn dotnet_ruby_and_debian() {
    check(
        "@nuget",
        "both GET api.nuget.org/v3-flatcontainer/newtonsoft.json/13.0.3/newtonsoft.json.13.0.3.nupkg
         both GET azuresearch-usnc.nuget.org/query
         both GET http://crl3.digicert.com/DigiCertTrustedRootG4.crl
         whole PUT www.nuget.org/api/v2/package",
    );
    check(
        "@bundler",
        "both GET index.rubygems.org/info/rack
         both GET rubygems.org/gems/rack-3.1.0.gem
         whole POST rubygems.org/api/v1/gems",
    );
    check("@apt", "both GET http://deb.debian.org/debian/pool/main/g/gcc-12/g%2b%2b-12_12.deb");
}

#[test]
fn php() {
    check(
        "@composer",
        "both GET repo.packagist.org/p2/psr/log~dev.json
         both GET api.github.com/repos/php-fig/log/zipball/f16e1d58
         both GET codeload.github.com/php-fig/log/legacy.zip/f16e1d58
         both POST packagist.org/api/security-advisories/
         both POST packagist.org/downloads/
         whole POST packagist.org/api/create-package
         none GET api.github.com/repos/php-fig/log/issues
         none POST api.github.com/gists",
    );
}

#[test]
fn conda() {
    check(
        "@conda",
        "both HEAD conda.anaconda.org/conda-forge/noarch/repodata.json.zst
         both GET conda.anaconda.org/conda-forge/linux-64/x264-1%21164.3095-h166bdaf_2.tar.bz2
         none GET conda.anaconda.org/conda-forge-mine/noarch/repodata.json
         none GET repo.anaconda.com/pkgs/main/noarch/repodata.json
         none POST api.anaconda.org/stage/me/demo/1/demo.conda",
    );
}

#[test]
fn github() {
    check(
        "@github",
        "both GET github.com/acme/demo.git/info/refs
         both POST github.com/acme/demo.git/git-upload-pack
         both POST github.com/acme/demo/git-upload-pack
         both POST github.com/acme/demo.git/info/lfs/objects/batch
         both GET github-cloud.githubusercontent.com/alambic/media/1/59/f9/59f9
         both GET api.github.com/repos/acme/demo/releases/latest
         whole POST github.com/acme/demo.git/git-receive-pack
         whole POST github.com/acme/demo/tree-save/main/git-upload-pack
         whole POST github.com/acme/demo.git/info/lfs/locks
         whole PUT github-cloud.s3.amazonaws.com/alambic/media/1/59/f9/59f9
         whole POST lfs.github.com/acme/demo/objects/59f9/verify
         whole POST api.github.com/repos/acme/demo/issues
         whole POST api.github.com/gists
         whole POST api.github.com/graphql
         none PUT mine.s3.amazonaws.com/a",
    );
    for ssh in ["github.com:22", "ssh.github.com:443"].map(parsed) {
        assert!(granting("@github", &[]).connect(&ssh).allowed);
        assert!(!granting("@github:read", &[]).connect(&ssh).allowed);
    }
}

#[test]
fn hugging_face() {
    check(
        "@hf",
        "both HEAD huggingface.co/acme/demo/resolve/refs%2Fpr%2F1/config.json
         both POST huggingface.co/api/datasets/acme/demo/paths-info/refs%2Fconvert%2Fparquet
         both POST huggingface.co/datasets/acme/demo/git-upload-pack
         both POST huggingface.co/acme/demo.git/info/lfs/objects/batch
         both GET cas-server.xethub.hf.co/v1/reconstructions/ead5
         both GET transfer.xethub-eu.hf.co/xorbs/default/ead5
         whole POST cas-server.xethub.hf.co/v1/xorbs/default/ead5
         whole POST huggingface.co/api/models/acme/demo/commit/main
         whole POST huggingface.co/api/models/acme/demo/commit/git-upload-pack
         whole POST huggingface.co/api/models/acme/paths-info/commit/main
         whole POST huggingface.co/acme/demo/git-receive-pack
         none GET acme-demo.hf.space/",
    );
}

#[test]
fn mirror_takes_queries_only_under_its_url_whose_path_no_rule_shows() {
    let mirrors = Mirror::in_variable("npm_config_registry", "https://m.test/hunter2/npm/");
    check_with(
        "@npm",
        &mirrors,
        "both GET m.test/files/demo.tgz
         both POST m.test/hunter2/npm/-/npm/v1/security/advisories/bulk
         whole POST m.test/api/files/a/-/npm/v1/security/advisories/bulk
         whole PUT m.test/hunter2/npm/demo",
    );
    assert!(!format!("{:?}", granting("@npm:read", &mirrors)).contains("hunter2"));
    check_with(
        "@crates",
        &Mirror::in_variable("CARGO_REGISTRIES_M_INDEX", "https://m.test/acme/index.git"),
        "both POST m.test/acme/index.git/git-upload-pack
         whole POST m.test/acme/index.git/git-receive-pack
         whole POST m.test/api/v1/repos/acme/demo/contents/git-upload-pack",
    );
}

#[test]
fn settings_of_nuget_ruby_composer_and_conda_name_mirrors() {
    let nuget = r#"<configuration><packageSources><clear />
        <add key="https://no.test" value="https://a.test/v3/index.json" protocolVersion="3" />
        <!-- <add key="old" value="https://no.test" /> -->
        <add value = 'http://b.test:81/nuget' key='b'/><add key="local" value="/srv/nuget" />
        </packageSources><config><add key="http_proxy" value="https://no.test" /></config>"#;
    let gem = "---\n:sources:\n- https://a.test/\n# - https://no.test\n- 'http://b.test:81'\n\
               http_proxy: https://no.test\n";
    let bundler = "---\nBUNDLE_MIRROR__HTTPS://RUBYGEMS__ORG/: \"https://a.test\"\n\
                   BUNDLE_MIRROR__ALL: http://b.test:81 # https://no.test\n\
                   BUNDLE_HTTPS://NO__TEST/: \"me:pw\"\n";
    let composer = r#"{"repositories": {"packagist.org": false,
        "a": {"type": "composer", "url": "https:\/\/a.test"},
        "b": {"type": "composer", "url": "http://b.test:81"},
        "c": {"type": "vcs", "url": "https://no.test/c.git"}}}"#;
    let listed = r#"{"repositories": [{"type": "composer", "url": "https://a.test"},
        {"type": "composer", "url": "http://b.test:81"}]}"#;
    let conda = "channel_alias: https://a.test/conda\nchannels:\n  - https://no.test/main\n  \
                 - https://conda.anaconda.org/conda-forge\n\
                 custom_channels:\n  conda-forge: http://b.test:81/cloud\n  c: https://no.test\n";
    let flow = "channel_alias: https://conda.anaconda.org\n\
                channels: [https://a.test/conda-forge, https://no.test/c, \
                'http://b.test:81/conda-forge']";
    for (preset, file, text) in [
        ("nuget", ".nuget/NuGet/NuGet.Config", nuget),
        ("rubygems", ".gemrc", gem),
        ("rubygems", ".bundle/config", bundler),
        ("composer", ".config/composer/config.json", composer),
        ("composer", ".composer/config.json", listed),
        ("conda-forge", ".condarc", conda),
        ("conda-forge", ".condarc", flow),
    ] {
        let (preset, path) = (Preset::named(preset).unwrap(), PathBuf::from("/h").join(file));
        let files = SettingsFile::of(preset, |name| (name == "HOME").then(|| "/h".into()));
        let mirrors = files.iter().find(|each| each.path == path).unwrap().mirrors(text);
        assert!(mirrors.iter().all(|mirror| mirror.joins(preset)));
        let found = Vec::from_iter(mirrors.iter().map(|mirror| mirror.endpoint.to_string()));
        assert_eq!(found, ["a.test:443", "b.test:81"], "{text}");
    }
    let mirrors = Mirror::in_variable("BUNDLE_MIRROR__ALL", "https://a.test");
    check_with("@rubygems", &mirrors, "both GET a.test/info/rack");
}
