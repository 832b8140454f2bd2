//! The clients that take long to install.

use super::{BOTH, Site, is_told_of_its_roots, toolchains_prefix};

/// rustls takes no certificate for a server's that is a CA's too, as the test server's is.
const JUDGED: &[&str] = &["api.test"];
const PACKAGE: &str = r#"echo '{"name": "a", "dependencies": {"demo": "1"}}' > package.json"#;

fn site() -> Site {
    Site::trusting(&["SSL_CERT_FILE"]).with_toolchains()
}

#[test]
#[ignore = "it needs .ci/checks/clients"]
fn go_trusts_the_ca() {
    let go = "go telemetry off; GOTOOLCHAIN=local GOSUMDB=off GOPROXY=$URL go mod download demo.test/a@v1.0.0";
    site().is_reached(BOTH, go);
}

#[test]
#[ignore = "it needs .ci/checks/clients"]
fn cargo_trusts_the_ca_and_the_bundle_in_its_settings() {
    let site = Site::trusting(&[]).with_toolchains();
    site.project.write("../.cargo/config.toml", "[http]\ncainfo = \"$OUTSIDE/cert.pem\"\n");
    site.is_reached(BOTH, "cargo search --index sparse+$URL/ demo");
}

#[test]
#[ignore = "it needs .ci/checks/clients"]
fn uv_trusts_the_ca_or_is_told_that_it_does_not() {
    let uv = "echo demo | uv pip compile --no-cache --no-python-downloads --index-url $URL -";
    site().is_reached(JUDGED, uv);
    is_told_of_its_roots(&site(), &format!("unset SSL_CERT_FILE; export UV_HTTP_RETRIES=0; {uv}"));
}

#[test]
#[ignore = "it needs .ci/checks/clients"]
fn dotnet_trusts_the_ca() {
    let site = site()
        .env("DOTNET_ROOT", &format!("{}/lib/dotnet", toolchains_prefix()))
        .env("DOTNET_CLI_TELEMETRY_OPTOUT", "1")
        .env("DOTNET_CLI_WORKLOAD_UPDATE_NOTIFY_DISABLE", "1");
    site.project.write("get.cs", "await new HttpClient().GetAsync(args[0]);");
    site.project.write(
        "nuget.config",
        "<configuration><packageSources><clear/></packageSources></configuration>",
    );
    // The SDK takes its locks in /tmp/.dotnet, which only full isolation can give it.
    let build = "$DOTNET_ROOT/dotnet build get.cs -o . --disable-build-servers -p:PublishAot=false -p:UseAppHost=false";
    site.run("--isolation full", build).ok();
    site.is_reached(BOTH, &site.project.fill("$DOTNET_ROOT/dotnet $WS/get.dll $URL"));
    let site = site.env("STOCKADE_ISOLATION", "full");
    site.is_reached(BOTH, "$DOTNET_ROOT/dotnet package search demo --source $URL/index.json");
}

#[test]
#[ignore = "it needs .ci/checks/clients"]
fn bundler_trusts_the_ca_and_the_bundle_in_its_settings() {
    let bundler =
        r#"printf 'source "%s"\ngem "demo"\n' $URL > Gemfile; BUNDLE_RETRY=0 bundle lock"#;
    site().is_reached(BOTH, bundler);
    let site = Site::trusting(&[]);
    site.project.write("../.bundle/config", "---\nBUNDLE_SSL_CA_CERT: \"$OUTSIDE/cert.pem\"\n");
    site.is_reached(BOTH, bundler);
}

#[test]
#[ignore = "it needs .ci/checks/clients"]
fn php_and_composer_trust_the_ca() {
    let site = site();
    site.is_reached(BOTH, "php -r 'file_get_contents($argv[1]);' $URL");
    let composer = r#"echo '{"repositories": [{"type": "composer", "url": "'$URL'"}, {"packagist.org": false}],
        "require": {"demo/demo": "1"}}' > composer.json; composer -n update"#;
    site.is_reached(BOTH, composer);
}

#[test]
#[ignore = "it needs .ci/checks/clients"]
fn conda_and_micromamba_trust_the_ca_and_the_bundle_in_their_settings() {
    let with_settings = Site::trusting(&[]).with_toolchains();
    with_settings.project.write("../.condarc", "ssl_verify: $OUTSIDE/cert.pem\n");
    for site in [site(), with_settings] {
        for program in ["CONDA_NUMBER_CHANNEL_NOTICES=0 conda", "micromamba"] {
            site.is_reached(
                BOTH,
                &format!("CONDA_PKGS_DIRS=$PWD {program} search --override-channels -c $URL demo"),
            );
        }
    }
}

#[test]
#[ignore = "it needs .ci/checks/clients"]
fn javascripts_package_managers_trust_the_ca_and_the_bundle_in_npms_settings() {
    let with_settings = Site::trusting(&[]).with_toolchains();
    with_settings.project.write("../.npmrc", "cafile=$OUTSIDE/cert.pem\n");
    let inline = Site::trusting(&[]).with_toolchains();
    let certificate = inline.project.read("$OUTSIDE/cert.pem").replace('\n', "\\n");
    inline.project.write("../.npmrc", &format!("ca=\"{certificate}\"\n"));
    let clients = [
        (BOTH, "npm install --no-audit --no-update-notifier --fetch-retries 0 --registry $URL"),
        (BOTH, "pnpm install --config.update-notifier=false --fetch-retries 0 --registry $URL"),
        (BOTH, "YARN_DISABLE_SELF_UPDATE_CHECK=true yarn install --registry $URL"),
        (JUDGED, "DENO_NO_UPDATE_CHECK=1 NPM_CONFIG_REGISTRY=$URL deno install"),
        (BOTH, "DO_NOT_TRACK=1 bun install --registry $URL"),
    ];
    for (site, clients) in
        [(&site(), &clients[..]), (&with_settings, &clients), (&inline, &clients[..4])]
    {
        for (hosts, client) in clients {
            site.is_reached(hosts, &format!("{PACKAGE}; {client}"));
        }
    }
    // Nothing overrides a certificate in bun's settings.
    is_told_of_its_roots(&inline, &format!("{PACKAGE}; {}", clients[4].1));
}

#[cfg(target_os = "linux")]
#[test]
#[ignore = "it needs .ci/checks/clients"]
fn apt_trusts_the_ca() {
    site().is_reached(BOTH, "/usr/lib/apt/apt-helper download-file $URL/file file");
}
