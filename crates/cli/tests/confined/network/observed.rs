//! Refusals that are seen with nothing granted, and grants that arrive while a command runs.

use serde_json::{Value, json};

use super::{Site, free_port};
use crate::fixture::{Project, eventually};

fn grants(report: &Value) -> Vec<&Value> {
    let denials = report["denials"].as_array().unwrap().iter();
    denials.filter(|it| it["evidence"] == "observed").map(|it| &it["grant"]).collect()
}

#[test]
fn silent_refusal_names_its_true_port_or_its_preset() {
    let script = "set +e; exec &>/dev/null; curl http://web.test/; : <>/dev/tcp/db.test/5432
                  curl https://mirror.test/; curl http://no.test/; curl http://a.invalid/
                  getent hosts name.test";
    // Whatever got out would end at the test's own server.
    let site = Site::new().env("all_proxy", "http://127.0.0.1:$HTTP").env("no_proxy", "");
    let site = site.env("npm_config_registry", "https://mirror.test");
    let report = site.report("--deny-host no.test", script);
    assert_eq!(site.requests(), "");
    let host = |target| json!(["--allow-host", target]);
    let expected =
        [host("web.test:80"), host("db.test:5432"), host("@npm"), Value::Null, host("name.test")];
    assert_eq!(grants(&report), Vec::from_iter(&expected), "{report:#}");
}

#[test]
fn hosts_port_is_advised_only_where_a_server_listens() {
    let site = Site::new();
    let get = "curl -fs http://localhost:$HTTP/hello";
    let report = site.report("", &format!("curl -s localhost:{} || {get}", free_port()));
    let port = site.fill("$HTTP");
    assert_eq!(grants(&report), [&json!(["--allow-port", port])], "{report:#}");
    assert_eq!(site.requests(), "");
    assert_eq!(site.run(&super::grant(&report), get).ok(), "hello\n");
}

#[test]
fn polling_for_ones_own_server_is_no_denial_though_the_host_has_that_port() {
    let site = Site::new();
    let script = "! curl -s localhost:$HTTP; python3 -m http.server $HTTP &>/dev/null &
                  until curl -fs localhost:$HTTP/src/a.txt; do kill -0 $!; sleep 0.05; done";
    let report = site.report("", script);
    assert_eq!((&report["stdout"]["text"], &report["denials"]), (&json!("one\n"), &json!([])));
}

#[test]
fn with_nothing_granted_every_call_fails_as_it_does_offline() {
    let script = r#"python3 -c "
import socket
for call in [
    lambda: socket.create_connection(('web.test', 80)),
    lambda: socket.socket(type=socket.SOCK_DGRAM).sendto(b'', (socket.gethostbyname('web.test'), 123)),
    lambda: socket.gethostbyname('missing'),
]:
    try: call()
    except OSError as error: print(error.strerror)""#;
    let project = Project::new().env("http_proxy", "not a proxy");
    let expected = "Network is unreachable\nNetwork is unreachable\nName or service not known\n";
    assert_eq!(project.run(&[], script).ok(), expected);
}

#[test]
fn host_and_port_are_given_to_a_live_run_and_taken_back() {
    for session in ["", "--session live"] {
        let site = Site::new();
        let script = "touch ready; for step in 1 2 3; do
                          until [ -e go$step ]; do sleep 0.01; done
                          for host in api.test localhost; do
                              curl -fs --noproxy '*' http://$host:$HTTP/hello || echo refused
                          done >> seen; touch done$step
                      done";
        let flags = if session.is_empty() { String::new() } else { format!("{session} --idle 1s") };
        let _run = site.with_flags(&flags, |it| site.project.start(it, &site.fill(script)));
        let grant = "stockade allow host api.test:$HTTP; stockade allow port $HTTP";
        let removal = grant.replace("allow", "allow --remove");
        for (step, change) in (1..).zip(["", grant, &removal]) {
            site.project.host(&site.fill(&format!("{change}\ntouch go{step}")));
            eventually("the step is done", || site.project.has(&format!("done{step}")));
        }
        let expected = "refused\nrefused\nhello\nhello\nrefused\nrefused\n";
        assert_eq!(site.project.read("seen"), expected, "{session}");
    }
}
