//! The first request rule comes after the start.

use serde_json::json;

use super::{JUDGING, Site};
use crate::sessions::rpc_client::RpcClient;

const RULE: &str = "GET api.test:$TLS/api.test/**";
const CURL: &str = "curl -fsS https://api.test:$TLS/api.test/hello";
const NODE: &str = "node -e 'fetch(process.argv[1]).then(r => r.text()).then(console.log)' \
                    https://api.test:$TLS/api.test/hello";
const HAS_NO_CA: &str = r#"test -z "$NODE_EXTRA_CA_CERTS$JAVA_TOOL_OPTIONS""#;

fn site() -> Site {
    let site = Site::trusting(&["SSL_CERT_FILE"]);
    site.project.write("$OUTSIDE/www/api.test/hello", "hello");
    site
}

#[test]
fn sessions_next_command_trusts_the_ca() {
    for is_remembered in [false, true] {
        let site = site();
        let mut rpc = site.with_flags("", |flags| RpcClient::open(&site.project, "allow", flags));
        rpc.stdout("exec", json!({ "script": HAS_NO_CA, "shell": "main" }));
        if is_remembered {
            site.project.cli(&["allow", "request", &site.fill(RULE)]).ok();
        } else {
            rpc.decisions.extend(["once"]);
            rpc.ok("session.grant", json!({ "grant": ["--allow-request", site.fill(RULE)] }));
        }
        let in_shell = json!({ "script": site.fill(NODE), "shell": "main" });
        assert_eq!(rpc.stdout("exec", in_shell), "hello\n");
        assert_eq!(rpc.sh(&site.fill(CURL)), "hello");
    }
}

#[test]
fn named_sessions_call_trusts_the_ca_while_it_has_a_rule() {
    let site = site();
    let run = |rule: &str, script| {
        let script = site.fill(script);
        let call = |flags: &[&str]| site.project.cli(&[&["run"], flags, &["-c", &script]].concat());
        site.with_flags(&format!("--session s --idle 3s --shell main {rule}"), call).ok()
    };
    run("", HAS_NO_CA);
    assert_eq!(run(JUDGING, NODE), "hello\n");
    run("", HAS_NO_CA);
}

#[cfg(target_os = "linux")]
#[test]
fn running_commands_new_programs_trust_the_ca_and_the_rest_is_warned_of_once() {
    for (flags, client) in [("", CURL), ("--session s --idle 1s", CURL), ("--agent claude", NODE)] {
        let site = site();
        let mut shell =
            site.with_flags(flags, |it| crate::allow::shell::Shell::start(&site.project, it));
        let allowed = site.project.cli(&["allow", "request", &site.fill(RULE)]);
        assert!(allowed.err.contains("needs a new run in programs that"), "{flags}: {allowed:?}");
        assert_eq!(shell.ok(&site.fill(client)), "hello", "{flags}");

        let more = "stockade allow request 'GET api.test/more'; stockade allow read $OUTSIDE";
        let allowed = site.project.try_host(more);
        assert!(!allowed.err.contains("new run"), "{flags}: {allowed:?}");
        assert_eq!(shell.ok(&site.fill(client)), "hello", "{flags}");
        shell.end();
    }
}
