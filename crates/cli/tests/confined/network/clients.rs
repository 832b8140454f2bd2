//! Each kind of client reaches an allowed host, and no other.

use super::{Site, grant};

/// Runs a script for `$HOST`: refused with nothing sent, and then with the grant that its denial names.
#[track_caller]
fn refused_then_granted(site: &Site, script: &str) -> String {
    let script = script.replace("$HOST", "api.test");
    let (others, before) = ("--allow-host other.test:$HTTP", site.requests());
    let refused = site.report(others, &script);
    assert_ne!(refused["exit_code"], 0, "{refused:#}");
    assert_eq!(refused["denials"][0]["evidence"], "observed", "{refused:#}");
    assert_eq!(site.requests(), before);
    site.run(&format!("{others} {}", grant(&refused)), &script).ok()
}

#[test]
fn python_finds_an_http_proxy_for_websockets() {
    let script = "python3 -c 'import urllib.request as it; print(it.getproxies()[\"wss\"])'; echo $https_proxy";
    let shown = Site::new().run("--allow-host api.test", script).ok();
    assert_eq!(shown.lines().next(), shown.lines().nth(1));
}

#[test]
fn curl_works_through_every_way_in() {
    let site = Site::new();
    for way in ["", "-x $SOCKS_PROXY", "--noproxy '*'"] {
        for url in ["http://$HOST:$HTTP", "https://$HOST:$TLS"] {
            assert_eq!(
                refused_then_granted(&site, &format!("curl -fsS {way} {url}/hello")),
                "hello\n"
            );
        }
    }
}

#[test]
fn clients_that_ignore_proxies_work() {
    let site = Site::new();
    for script in [
        r#"node -e 'fetch("https://$HOST:$TLS/hello").then(r => r.text()).then(console.log)'"#,
        r"exec 3<>/dev/tcp/$HOST/$HTTP; printf 'GET /hello HTTP/1.0\r\n\r\n' >&3; cat <&3 # $HOST:$HTTP",
    ] {
        assert!(refused_then_granted(&site, script).contains("hello"));
    }
}

#[test]
fn git_clones_over_https() {
    let site = Site::new();
    let script =
        "git clone -q https://me:pw@$HOST:$TLS/private.git /tmp/$TAG-c; cat /tmp/$TAG-c/src/a.txt";
    assert_eq!(refused_then_granted(&site, script), "one\n");
}

#[test]
fn tls_and_http2_stay_end_to_end() {
    let site = Site::new();
    let _server = site.project.start_on_host(
        r#"cd "$OUTSIDE"; exec node -e 'const fs = require("fs");
        const keys = {key: fs.readFileSync("key.pem"), cert: fs.readFileSync("cert.pem")};
        const server = require("http2").createSecureServer(keys, (q, r) => r.end(q.httpVersion));
        server.listen(0, "127.0.0.1", () => {
            fs.writeFileSync("h2", `${server.address().port}`); fs.writeFileSync("$WS/ready", "") })'"#,
    );
    let target = format!("api.test:{}", site.project.read("$OUTSIDE/h2"));
    let script = format!("curl -fsS https://{target}; curl -fsS --noproxy '*' https://{target}");
    assert_eq!(site.run(&format!("--allow-host {target}"), &script).ok(), "2.02.0");
}

/// The real registries are denied, so that a client which misses its mirror reaches nothing.
const PYPI_MIRROR: &str = "--allow-host @pypi --deny-host *.org";
const NPM_MIRROR: &str = "--allow-host @npm --deny-host *.org --deny-host *.com";

const WHEEL: &str = r#"
    cd "$OUTSIDE/www"; mkdir -p simple/demo demo-1.dist-info; echo 'print("from pip")' > demo.py
    printf 'Metadata-Version: 2.1\nName: demo\nVersion: 1\n' > demo-1.dist-info/METADATA
    printf 'Wheel-Version: 1.0\nRoot-Is-Purelib: true\n' > demo-1.dist-info/WHEEL
    touch demo-1.dist-info/RECORD
    python3 -m zipfile -c simple/demo/demo-1-py3-none-any.whl demo.py demo-1.dist-info"#;

#[test]
fn pip_installs_from_the_users_mirror_and_never_from_the_workspaces() {
    let site = Site::new();
    site.project.host(WHEEL);
    let install =
        "python3 -m pip install -q --disable-pip-version-check --retries 0 -t /tmp/$TAG-lib demo
                   python3 /tmp/$TAG-lib/demo.py";
    let settings = site.fill("[global]\nindex-url = https://api.test:$TLS/simple\n");
    site.project.write("pip.conf", &settings);
    let site = site.env("PIP_CONFIG_FILE", "$WS/pip.conf");
    let from_workspace = format!("export PIP_CONFIG_FILE=pip.conf; {install}");
    assert_eq!(
        grant(&site.report(PYPI_MIRROR, &from_workspace)),
        site.fill("--allow-host api.test:$TLS")
    );
    assert_eq!(site.requests(), "");
    site.project.write("../.config/pip/pip.conf", &settings);
    assert_eq!(grant(&site.report("", install)), "--allow-host @pypi");
    assert_eq!(site.run(PYPI_MIRROR, install).ok(), "from pip\n");
}

const TARBALL: &str = r#"
    cd "$OUTSIDE/www"; mkdir package; echo 'console.log("from npm")' > package/index.js
    echo '{"name": "demo", "version": "1.0.0"}' > package/package.json; tar czf demo.tgz package
    echo '{"name": "demo", "dist-tags": {"latest": "1.0.0"}, "versions": {"1.0.0": {"name": "demo",
        "version": "1.0.0", "dist": {"tarball": "http://localhost:$HTTP/demo.tgz"}}}}' > demo"#;

#[test]
fn npm_installs_from_a_mirror_on_the_hosts_loopback_named_in_a_variable() {
    let site = Site::new().env("npm_config_registry", "http://me:hunter2@localhost:$HTTP/");
    site.project.host(&site.fill(TARBALL));
    let script =
        "npm install -s --no-audit --no-update-notifier demo; node -e 'require(\"demo\")'; env";
    let shown = site.run(NPM_MIRROR, script).ok();
    assert!(shown.starts_with("from npm\n") && !shown.contains("hunter2"), "{shown}");
}
