//! Real clients trust the sandbox's CA for `api.test`, whose requests are judged, and what they
//! trusted before for `other.test`, whose TLS is end to end.

mod grpc;
mod java;
mod later;
mod toolchains;

use super::Site;
use crate::fixture::Done;

const JUDGING: &str = "--allow-request 'GET api.test:$TLS/api.test/**'";
const BOTH: &[&str] = &["api.test", "other.test"];

impl Site {
    /// Gives it the programs that `.ci/checks/clients` has installed.
    fn with_toolchains(self) -> Self {
        let prefix = toolchains_prefix();
        self.env("PATH", &format!("$ROOT/bin:{prefix}/bin:/usr/local/bin:/usr/bin:/bin"))
            .env("CONDA_PREFIX", &prefix)
    }

    /// Runs `client` with a `$URL` of each host, and checks that the server got its request. The
    /// server has nothing there, so the client fails after that.
    #[track_caller]
    fn is_reached(&self, hosts: &[&str], client: &str) -> Done {
        self.project.write("$OUTSIDE/requests", "");
        let each =
            |host| format!("URL=https://{host}:$TLS/{host}; (cd $(mktemp -d); {client}\n) || :\n");
        let is_judged = "curl -skd x https://api.test:$TLS/ | grep -q allow-request\n";
        let script = is_judged.to_owned() + &String::from_iter(hosts.iter().map(each));
        let done = self.run(&format!("{JUDGING} --allow-host other.test:$TLS"), &script);
        for host in hosts {
            assert!(self.requests().contains(&format!("/{host}")), "{host}, {client}: {done:#?}");
        }
        done
    }
}

fn toolchains_prefix() -> String {
    std::env::var("STOCKADE_TEST_CLIENTS").expect("run this through .ci/checks/clients")
}

const NPM: &str = "npm view --no-update-notifier --fetch-retries 0 --registry $URL demo";
const PIP: &str = "python3 -m pip download --disable-pip-version-check --retries 0 -i $URL demo";

#[test]
fn clients_trust_the_ca_and_the_bundle_that_a_variable_names() {
    let site = Site::trusting(&["SSL_CERT_FILE"]);
    for client in [
        "curl $URL",
        "git ls-remote $URL",
        "git init -q; git -c lfs.url=$URL lfs locks",
        "node -e 'fetch(process.argv[1])' $URL",
        "python3 -c 'import sys, urllib.request as u; u.urlopen(sys.argv[1])' $URL",
        "ruby -rnet/http -e 'Net::HTTP.get(URI(ARGV[0]))' $URL",
        "gem list --remote --clear-sources --source $URL demo",
    ] {
        site.is_reached(BOTH, client);
    }
}

#[test]
fn clients_trust_the_ca_and_the_bundle_that_their_own_settings_name() {
    for (file, text, client) in [
        ("../.npmrc", "\u{feff}cafile = ~/documents/cert.pem\r\n", NPM),
        ("../.config/pip/pip.conf", "[global]\ncert = $OUTSIDE/cert.pem\n", PIP),
        ("../.gitconfig", "[http]\n\tsslCAInfo = $OUTSIDE/cert.pem\n", "git ls-remote $URL"),
    ] {
        let site = Site::trusting(&[]);
        site.project.write(file, text);
        site.is_reached(BOTH, client);
    }
}

#[test]
fn ca_is_trusted_wherever_the_command_runs() {
    let site = Site::trusting(&[]);
    site.project.write("../.gitconfig", "[http]\nsslCAInfo = ~/documents/cert.pem\n");
    site.project.write("$OUTSIDE/www/api.test/hello", "hello");
    let script =
        "curl -fsS https://api.test:$TLS/api.test/hello; test -s $STOCKADE_JAVA_TRUST_STORE";
    let mut ways = vec!["--mode read-only", "--mode full-access", "--session s --idle 1s"];
    if !crate::fixture::is_basic() {
        ways.extend(["--fork f", "--workspace-at /project", "--deny /etc/ssl"]);
    }
    for way in ways {
        assert_eq!(site.run(&format!("{JUDGING} {way}"), script).ok(), "hello", "{way}");
    }
}

#[test]
fn folder_of_certificates_is_trusted_too() {
    let site = Site::trusting(&[]).env("SSL_CERT_DIR", "$OUTSIDE/roots");
    site.project.host(r#"cd "$OUTSIDE"; mkdir roots; cat key.pem cert.pem > roots/company.pem"#);
    let done = site.is_reached(BOTH, "curl -so /dev/null $URL; cat $SSL_CERT_FILE");
    assert!(done.out.contains("BEGIN CERTIFICATE") && !done.out.contains("PRIVATE"));
}

#[cfg(target_os = "linux")]
#[test]
fn client_that_reads_no_variable_finds_the_ca_beside_the_systems_roots() {
    let site = Site::trusting(&["SSL_CERT_FILE"]);
    let path = "/etc/ssl/certs/ca-certificates.crt";
    let before = std::fs::read_to_string(path).unwrap();
    let shown = site.is_reached(BOTH, &format!("env -i wget -q $URL || cat {path}")).out;
    assert!(before.lines().all(|line| shown.contains(line)));
    assert_eq!(std::fs::read_to_string(path).unwrap(), before);
}

#[test]
fn projects_bundle_serves_its_clients_but_vouches_for_no_server_to_the_proxy() {
    let site = Site::trusting(&[]);
    site.project.host(r#"cp "$OUTSIDE/cert.pem" root.crt; echo cafile=root.crt > .npmrc"#);
    let script = "curl -s https://api.test:$TLS/api.test/; curl -s -o /dev/null $URL";
    let done = site.is_reached(&["other.test"], script);
    assert!(done.out.contains("certificate") && !site.requests().contains("api.test"), "{done:?}");
}

#[test]
fn command_cannot_change_what_the_proxy_trusts() {
    let get = "curl -s https://api.test:$TLS/api.test/";
    let site = Site::trusting(&[]).env("SSL_CERT_FILE", "$WS/roots.crt");
    site.project.host(r#"cp "$OUTSIDE/cert.pem" server.crt; touch roots.crt"#);
    assert!(
        site.run(JUDGING, &format!("cp server.crt roots.crt; {get}")).ok().contains("certificate")
    );
    assert_eq!(site.requests(), "");
    // The user's variable does vouch for what is there at the start.
    site.is_reached(&["api.test"], "curl $URL");
}

#[test]
fn project_cannot_have_a_certificate_copied_that_it_may_not_read() {
    let site = Site::trusting(&[]);
    site.project.write(".npmrc", "cafile=$OUTSIDE/cert.pem\n");
    let certificate = site.project.read("$OUTSIDE/cert.pem");
    let bundle = site.run(JUDGING, "cat $SSL_CERT_FILE").ok();
    assert!(bundle.contains("BEGIN CERTIFICATE") && !bundle.contains(&certificate));
}

#[test]
fn client_with_roots_of_its_own_gets_a_denial_that_says_so() {
    let site = Site::trusting(&["SSL_CERT_FILE"]);
    site.project.host(r#"cp "$OUTSIDE/cert.pem" pinned.crt"#);
    for client in [
        "curl --cacert pinned.crt $URL",
        r#"node -e 'https.get(process.argv[1], {ca: fs.readFileSync("pinned.crt")})' $URL"#,
        r#"python3 -c 'import ssl, sys, urllib.request as u
u.urlopen(sys.argv[1], context=ssl.create_default_context(cafile="pinned.crt"))' $URL"#,
    ] {
        is_told_of_its_roots(&site, client);
    }
}

#[track_caller]
fn is_told_of_its_roots(site: &Site, client: &str) {
    site.project.write("$OUTSIDE/requests", "");
    let report = site.report(JUDGING, &format!("URL=https://api.test:$TLS/api.test/; {client}"));
    assert!(
        report["denials"].to_string().contains("doesn't trust the sandbox's CA"),
        "{client}: {report:#}"
    );
    assert_eq!(site.requests(), "");
}
