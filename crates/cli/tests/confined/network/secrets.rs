//! `--secret`.

use super::Site;

const REAL: &str = "the-real-value";
const SECRET: &str = "--secret TOKEN=api.test:$TLS";

fn site() -> Site {
    Site::trusting(&["SSL_CERT_FILE"]).env("TOKEN", REAL)
}

#[test]
fn curl_python_and_node_trust_the_sandboxs_ca_and_send_the_real_value() {
    let site = site();
    let script = r#"url=https://api.test:$TLS/echo
        curl -fsS -H "Authorization: Bearer $TOKEN" $url
        python3 -c "import ssl, urllib.request as u
strict = ssl.create_default_context(); strict.verify_flags |= ssl.VERIFY_X509_STRICT
print(u.urlopen(u.Request('$url', None, {'Authorization': 'Bearer $TOKEN'}), context=strict).read())"
        node -e "fetch('$url', {headers: {authorization: 'Bearer $TOKEN'}}).then(r => r.text()).then(console.log)""#;
    assert_eq!(site.run(SECRET, script).ok().matches("Bearer **************").count(), 3);
    assert_eq!(site.requests(), format!("/echo Bearer {REAL}\n").repeat(3));
}

#[test]
fn git_logs_in_with_a_secret_that_it_never_holds() {
    let site = site();
    site.run(SECRET, "git clone -q https://me:$TOKEN@api.test:$TLS/private.git /tmp/$TAG-clone")
        .ok();
    assert!(site.requests().contains("Basic bWU6dGhlLXJlYWwtdmFsdWU="));
}

#[test]
fn real_value_is_nowhere_inside_nor_in_the_report_nor_sent_to_another_host() {
    let site = site();
    let script = r#"env; cat /proc/*/environ || :; grep -rh 'PRIVATE KEY' /dev/.stockade || true
        curl -fsS -H "Authorization: $TOKEN" https://other.test:$TLS/echo"#;
    let report = site.report(&format!("{SECRET} --env TOKEN --allow-host other.test:$TLS"), script);
    let shown = report.to_string();
    assert!(
        report["exit_code"] == 0 && !shown.contains(REAL) && !shown.contains("PRIVATE"),
        "{shown}"
    );
    assert!(site.requests().starts_with("/echo stockade_stand_in_"));
}

#[test]
fn policy_file_names_secrets_and_addresses() {
    let site = site();
    let text = "network.addresses = {'b.test' = '127.0.0.1'}\nsecrets.TOKEN = ['b.test:$HTTP']";
    site.project.write("$OUTSIDE/policy.toml", &site.fill(text));
    let script = r#"curl -fsS -H "Authorization: $TOKEN" http://b.test:$HTTP/echo"#;
    site.run("--config $OUTSIDE/policy.toml", script).ok();
    assert_eq!(site.requests(), format!("/echo {REAL}\n"));
}
