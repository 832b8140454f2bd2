use serde_json::{Value, json};

use super::rpc_client::{RpcClient, assert_holds};
use crate::fixture::Project;

#[test]
fn bad_line_gets_an_error_and_the_server_goes_on() {
    let project = Project::new();
    let mut rpc = RpcClient::start(&project, &[]);
    let limits = rpc.ok("hello", json!({}))["limits"].take();
    let over = |name: &str, piece: &str| {
        piece.repeat(limits[name].as_u64().unwrap() as usize + 1).into_bytes()
    };
    for (line, number, code) in [
        (b"{".to_vec(), -32700, "invalid_input"),
        (b"\"\xff\"".to_vec(), -32700, "invalid_input"),
        (b"[]".to_vec(), -32600, "invalid_input"),
        (br#"{"id":"a","method":"hello"}"#.to_vec(), -32600, "invalid_input"),
        (br#"{"jsonrpc":"2.0","id":{},"method":"hello"}"#.to_vec(), -32600, "invalid_input"),
        (br#"{"jsonrpc":"2.0","id":"a","method":"nothing"}"#.to_vec(), -32601, "not_found"),
        (
            br#"{"jsonrpc":"2.0","id":"a","method":"exec","params":[]}"#.to_vec(),
            -32602,
            "invalid_input",
        ),
        (over("message_depth", "["), -32600, "too_large"),
        (over("message_values", "1,"), -32600, "too_large"),
    ] {
        rpc.write(&line);
        rpc.write(b"\r\n\n");
        let error = rpc.next()["error"].take();
        assert_eq!(
            (&error["code"], &error["data"]["code"]),
            (&json!(number), &json!(code)),
            "{error}"
        );
    }
    rpc.write(br#"{"jsonrpc":"2.0","id":"long","method":"fs.write","params":{"content":""#);
    rpc.write(&over("message_bytes", "x"));
    rpc.write(b"\"}}\n");
    let refused = rpc.next();
    assert!(refused["id"] == "long" && refused["error"]["data"]["code"] == "too_large");
    assert_holds(&refused["error"]["message"], "at most 50 MiB");
    rpc.write(b"{\"jsonrpc\":\"2.0\",\"method\":\"nothing\"}\n");
    let id = rpc.send("hello", json!({}));
    assert_eq!(rpc.next()["id"], id);
}

#[test]
fn bad_parameter_is_named() {
    let project = Project::new();
    let mut rpc = RpcClient::open(&project, "allow", &[]);
    for (params, part) in [
        (json!({ "script": "true", "mod": "read-only" }), "`mod`"),
        (json!({ "script": "true", "timeout_ms": -1 }), "timeout_ms"),
        (json!({ "script": "true", "argv": ["true"] }), "either"),
        (json!({ "script": "a\0b" }), "NUL"),
        (json!({ "argv": [] }), "no program"),
        (json!({ "script": "true", "cwd": "/" }), "outside the workspace"),
    ] {
        assert_holds(&rpc.refused("exec", params, "invalid_input")["message"], part);
    }
    rpc.refused("exec", json!({ "session": "unknown", "script": "true" }), "not_found");
    rpc.refused("session.open", json!({ "policy": { "fils": {} } }), "invalid_input");
}

#[test]
fn requests_are_handled_concurrently() {
    let project = Project::new();
    let mut rpc = RpcClient::open(&project, "allow", &[]);
    let meet = "touch src/$N; until [ $(ls src | wc -l) = 9 ]; do sleep 0.02; done; echo $N";
    let ids: Vec<_> = (0..8)
        .map(|n| rpc.send("exec", json!({ "script": meet, "env": { "N": n.to_string() } })))
        .collect();
    for (n, id) in ids.into_iter().enumerate() {
        assert_eq!(rpc.response(id)["result"]["stdout"]["text"], format!("{n}\n"));
    }
}

#[test]
fn schema_describes_what_the_server_sends_and_the_manual_names_every_method() {
    let project = Project::new();
    let schema: Value = serde_json::from_str(&project.cli(&["serve", "--schema"]).ok()).unwrap();
    let mut rpc = RpcClient::open(&project, "on", &[]);
    rpc.decisions.extend(["once", "once"]);
    rpc.sh("echo a; echo b >&2; cat ../documents; true");
    rpc.ok("hello", json!({}));
    rpc.ok("fs.list", json!({}));
    rpc.refused("fs.read", json!({ "path": "/etc/shadow" }), "denied");

    let (mut compiler, mut compiled) = (boon::Compiler::new(), boon::Schemas::new());
    compiler.add_resource("urn:protocol", schema.clone()).unwrap();
    let root = compiler.compile("urn:protocol", &mut compiled).unwrap();
    let is_valid = |message: &Value| compiled.validate(message, root).is_ok();
    for message in &rpc.received {
        assert!(is_valid(message), "{message:#}");
    }
    let exec = |params| json!({ "jsonrpc": "2.0", "id": 1, "method": "exec", "params": params });
    assert!(is_valid(&exec(json!({ "session": "s", "script": "true" }))));
    assert!(!is_valid(&exec(json!({ "session": "s", "script": 1 }))));

    let manual = std::fs::read_to_string(concat!(
        env!("CARGO_MANIFEST_DIR"),
        "/../../docs/reference/protocol.md"
    ))
    .unwrap();
    for name in ["methods", "notifications"]
        .iter()
        .flat_map(|list| schema[list].as_object().unwrap().keys())
    {
        assert!(manual.contains(&format!("`{name}`")), "{name}");
    }
}

#[test]
fn notifications_name_their_request_so_one_of_two_equal_commands_can_be_cancelled() {
    let project = Project::new();
    let mut rpc = RpcClient::open(&project, "on", &[]);
    let mut start = || {
        rpc.decisions.push_back("once");
        let id = rpc.send("exec", json!({ "script": "until [ -e go ]; do sleep 0.01; done" }));
        (id, rpc.until(|it| it["params"]["kind"] == "started" && it["params"]["cause"] == id))
    };
    let ((kept, _), (cancelled, started)) = (start(), start());
    for method in ["approval.requested", "approval.resolved"] {
        let causes: Vec<_> = rpc.notified(method).iter().map(|it| &it["cause"]).collect();
        assert_eq!(causes, [kept, cancelled]);
    }
    rpc.ok("cancel", json!({ "run": started["run"] }));
    assert_eq!(rpc.response(cancelled)["result"]["status"], "cancelled");
    rpc.decisions.push_back("once");
    rpc.sh("touch go");
    assert_eq!(rpc.response(kept)["result"]["status"], "exited");
}

#[test]
fn forgetting_a_session_deletes_its_record_timeline_and_home_and_no_others() {
    let project = Project::new();
    let [mut open, mut closed, mut kept] = ["open", "closed", "kept"].map(|name| {
        let mut rpc = RpcClient::open(&project, "allow", &[]);
        rpc.sh(&format!("mkdir -p ~/.local; touch ~/.local/note-{name}"));
        rpc
    });
    let forget = json!({ "forget": true });
    let held = json!({ "session": kept.session, "forget": true });
    assert_holds(&open.refused("session.close", held, "busy")["message"], "open elsewhere");
    kept.ok("session.close", json!({}));
    closed.ok("session.close", json!({}));
    for rpc in [&mut open, &mut closed] {
        rpc.ok("session.close", forget.clone());
        rpc.refused("session.open", json!({ "id": rpc.session }), "not_found");
        rpc.refused("session.close", forget.clone(), "not_found");
    }
    assert_eq!(project.host("find ~ -name 'note-*' -printf '%f\\n'"), "note-kept\n");
    let owners = "import sqlite3, sys; print(*sqlite3.connect(sys.argv[1]).execute('SELECT DISTINCT owner FROM activities'))";
    let owners = project.host(&format!("python3 -c \"{owners}\" $(find ~ -name timeline.db)"));
    assert_eq!(owners, format!("('{}',)\n", kept.session.as_str().unwrap()));
}
