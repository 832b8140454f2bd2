//! Transports that misbehave, and servers that lie.

use std::time::Duration;

use serde_json::json;
use stockade::{Command, Error, ErrorCode, RemoteSession};

use super::{HOLD, allowing, wait_until_freed, wait_until_held};
use crate::fixture::Project;
use crate::sessions::rpc_client::RpcClient;

fn shell(script: &str) -> std::process::Command {
    let mut shell = std::process::Command::new("sh");
    shell.args(["-c", script]);
    shell
}

fn failure(transport: std::process::Command) -> Error {
    RemoteSession::builder(transport).open().unwrap_err()
}

#[test]
fn transport_that_fails_is_named() {
    let missing = failure(std::process::Command::new("/no/such/program"));
    assert!(missing.message.starts_with("cannot start /no/such/program"), "{missing}");
    for (script, cause) in [
        ("echo no route >&2; exit 255", "sh exited with status 255: no route"),
        (r"printf '\033[2J' >&2; printf '{\042id'", r"status 0: \u{1b}[2J"),
        ("echo Welcome; cat > /dev/null", "\"Welcome\"; nothing else may print"),
        ("exec cat", "give it no terminal"),
        ("printf %099d | tr 0 [; echo", "levels of nesting"),
        ("exec cat /dev/zero", "too large"),
    ] {
        let error = failure(shell(script));
        assert!(error.code == ErrorCode::Closed && error.message.contains(cause), "{error}");
    }
}

#[test]
fn reply_that_makes_no_sense_is_an_error() {
    let refusal = json!({ "code": 1, "message": "a\u{1b}b", "data": { "code": "busy" } });
    for (reply, cause) in [
        (
            json!({ "id": 1, "result": { "protocol": 0, "version": "0\n" } }),
            r"0\n speaks protocol 0",
        ),
        (json!({ "id": 1, "result": 7 }), "reply is malformed"),
        (json!({ "id": 1, "error": refusal }), r"a\u{1b}b"),
        (json!({ "id": null, "error": refusal }), "expected a message"),
        (json!({ "id": 1 }), "expected a message"),
    ] {
        let mut server = shell(r#"read _; read _; printf '%s\n' "$@"; cat > /dev/null"#);
        let ignored = [json!({ "id": 9, "result": {} }), json!({ "method": "event", "params": 1 })];
        server.arg("sh").args(ignored.iter().chain([&reply]).map(ToString::to_string));
        let error = failure(server);
        assert!(error.message.contains(cause), "{reply}: {error}");
    }
}

#[test]
fn transport_that_never_answers_is_given_up() {
    let builder = RemoteSession::builder(shell("exec sleep 600"));
    let error = builder.link_timeout(Duration::from_millis(100)).open().unwrap_err();
    assert!(error.message.contains("nothing has come through sh for 100ms"), "{error}");
}

#[test]
fn idle_link_lives_and_one_that_hangs_ends_the_commands_on_both_sides() {
    let project = Project::new();
    project.write(
        "$OUTSIDE/transport.py",
        include_str!("../../../../../sdk/tools/hanging_transport.py"),
    );
    let mut transport = project.command("python3");
    transport.arg(project.outside.join("transport.py")).args(["stockade", "serve"]);
    let session =
        allowing(&project, transport).link_timeout(Duration::from_secs(4)).open().unwrap();
    std::thread::sleep(Duration::from_millis(5500));
    let error = std::thread::scope(|scope| {
        let call = scope.spawn(|| session.call(Command::shell(HOLD)));
        wait_until_held(&project);
        project.host("touch ~/hang");
        call.join().unwrap().unwrap_err()
    });
    assert!(
        error.code == ErrorCode::Closed && error.message.contains("nothing has come"),
        "{error}"
    );
    wait_until_freed(&project);
}

#[test]
fn server_leaves_a_silent_client_even_with_its_output_blocked() {
    let project = Project::new();
    let script =
        r#"stockade serve 2> ~/said | { head -n 1; until [ -s ~/said ]; do sleep 0.02; done; }"#;
    let mut rpc = RpcClient::of(project.command("sh").args(["-c", script]));
    rpc.session = rpc.ok("session.open", json!({ "approval": "allow" }))["session"].take();
    rpc.send("exec", json!({ "script": format!("seq 100000; {HOLD}") }));
    wait_until_held(&project);
    rpc.request("keepalive", json!({ "timeout_ms": 100 }));
    let _kept_open = rpc.server.0.stdin.take();
    rpc.server.code();
    assert!(project.read("../said").contains("the client has gone silent"));
    project.host("flock -n held true");
}

#[test]
fn dropping_the_session_ends_its_jobs() {
    let project = Project::new();
    let session = allowing(&project, project.stockade(&["serve"])).open().unwrap();
    let job = session.call(stockade::Background::new(Command::shell(HOLD))).unwrap();
    wait_until_held(&project);
    drop(session);
    wait_until_freed(&project);
    assert_eq!(job.wait().unwrap_err().code, ErrorCode::Closed);
}
