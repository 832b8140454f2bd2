//! `stockade audit`, and the protocol's `audit`.

use serde_json::{Value, json};
use stockade::front_end::ControlClient;
use stockade::{ApprovalDecision, Sandbox};

use crate::fixture::{Project, eventually};
use crate::sessions::api_server::{ApiServer, with_api};
use crate::sessions::questions::{Run, pending};
use crate::sessions::rpc_client::RpcClient;

const FOLDER: &str = "~/.local/state/stockade/workspaces/*/audit";

fn trail(project: &Project, flags: &[&str]) -> Vec<Value> {
    let lines = project.cli(&[&["audit", "--json"], flags].concat()).ok();
    lines.lines().map(|line| serde_json::from_str(line).unwrap()).collect()
}

fn fits(entry: &Value, wanted: &Value) -> bool {
    match wanted {
        Value::Object(fields) => fields.iter().all(|(name, it)| fits(&entry[name], it)),
        Value::Array(items) => items.iter().enumerate().all(|(at, it)| fits(&entry[at], it)),
        _ => entry == wanted,
    }
}

/// Entries with these fields are there, in this order.
#[track_caller]
fn assert_has(entries: &[Value], wanted: Value) {
    let mut rest = entries.iter();
    for wanted in wanted.as_array().unwrap() {
        assert!(rest.any(|entry| fits(entry, wanted)), "wanted {wanted} in {:#}", json!(entries));
    }
}

#[test]
fn each_decision_names_who_made_it() {
    let p = Project::new();
    let rules = json!([
        { "command": ["pwd"], "decision": "allow" }, { "command": ["git", "push"], "decision": "deny" }
    ]);
    let mut rpc =
        RpcClient::with(&p, json!({ "approval": "on", "policy": { "rules": rules } }), &[]);
    let session = rpc.session.as_str().unwrap().to_owned();
    rpc.decisions = ["session", "deny"].into();
    for script in ["ls", "ls", "pwd"] {
        rpc.sh(script);
    }
    rpc.refused("exec", json!({ "script": "rm -r src" }), "not_approved");
    rpc.refused("exec", json!({ "script": "git push" }), "denied");
    let (id, request) = rpc.send_until_asked("fs.write", json!({ "path": "a", "content": "abc" }));
    p.cli(&["approve", &request, "once"]).ok();
    rpc.response(id);
    let (id, request) = rpc.send_until_asked("exec", json!({ "script": "id" }));
    let state = Sandbox::new().state_folder(p.home.join(".local/state/stockade"));
    let console = ControlClient::open(&state).unwrap();
    console.sessions().respond(&request, ApprovalDecision::Deny).unwrap();
    rpc.response(id);
    rpc.decisions.push_back("once");
    rpc.ok("session.grant", json!({ "grant": ["--allow-read", p.outside] }));
    p.cli(&["permissions", "allow"]).ok();
    rpc.ok("undo", json!({}));
    rpc.ok("session.close", json!({}));

    let call = |script, decision, by| json!({ "event": "call", "arguments": { "script": script }, "decision": decision, "by": by });
    let entries = trail(&p, &["--session", &session]);
    assert_has(
        &entries,
        json!([
            { "event": "open", "approval": "on", "session": session },
            { "event": "request", "arguments": { "script": "ls" } },
            call("ls", "allow", "approver"),
            { "event": "result", "call": entries[1]["call"], "exit_code": 0 },
            call("ls", "allow", "remembered"),
            call("pwd", "allow", "rule"),
            call("rm -r src", "deny", "approver"),
            call("git push", "deny", "rule"),
            { "tool": "fs.write", "arguments": { "content_bytes": 3 }, "by": "terminal", "answer": "once" },
            { "event": "result", "changes": [{ "path": "a", "kind": "created" }] },
            call("id", "deny", "console"),
            { "event": "grant", "grant": ["--allow-read", p.outside], "by": "approver" },
            { "event": "approval", "approval": "allow", "by": "terminal" },
            { "tool": "undo", "by": "policy" },
            { "event": "result", "changes": [{ "path": "a", "kind": "deleted" }] },
            { "event": "close" },
        ]),
    );
    let (mut paged, mut cursor) = (Vec::new(), json!(0));
    while !cursor.is_null() {
        let mut page = rpc.ok("audit", json!({ "cursor": cursor, "limit": 7 }));
        paged.append(page["entries"].as_array_mut().unwrap());
        cursor = page["next_cursor"].take();
    }
    assert_eq!(paged, entries);
    p.cli(&["audit", "--session", "nobody"]).refused("no audit trail has a session");

    let mut rpc = RpcClient::open(&p, "on", &["--approval-timeout", "10ms"]);
    rpc.refused("exec", json!({ "script": "late" }), "not_approved");
    assert_has(&trail(&p, &[]), json!([{ "session": session }, call("late", "deny", "timeout")]));
    assert_eq!(trail(&p, &["--session", &session]), entries);
}

#[test]
fn no_secret_input_or_output_is_stored() {
    let p = Project::new().env("PLAIN", "SECRET-one").env("MY_TOKEN", "SECRET-two");
    p.host("echo SECRET-file > file");
    let flags = ["--secret", "PLAIN=api.test"];
    let script =
        "cat file; : SECRET-one SECRET-two --password SECRET https://u:SECRET@a.test/?q=SECRET
        cat > made <<E\nSECRET\nE\nA=SECRET printf '\u{1b}[2J\u{9b}\u{202e}'";
    p.run(&flags, script).ok();
    let mut rpc = RpcClient::open(&p, "allow", &flags);
    rpc.ok("exec", json!({ "script": script, "stdin": "SECRET", "env": { "NAME": "SECRET" } }));
    rpc.ok("fs.write", json!({ "path": "b", "content": "SECRET" }));
    rpc.ok("fs.edit", json!({ "path": "b", "old": "SECRET", "new": "SECRET!" }));
    let job = rpc.ok("exec", json!({ "script": "head -1", "background": true }))["job"].take();
    rpc.ok("job.write", json!({ "job": job, "data": "SECRET\n" }));
    rpc.ok("exec", json!({ "shell": "main", "script": "export KEPT=SECRET" }));
    let left = rpc.ok("exec", json!({ "shell": "main", "script": "sleep 600 &" }))["job"].take();
    rpc.ok("session.close", json!({ "forget": true }));

    for shown in [p.host(&format!("cat {FOLDER}/*")), p.cli(&["audit"]).ok()] {
        assert!(shown.contains("cat file") && !shown.contains("SECRET"), "{shown}");
        assert!(!shown.contains(['\u{1b}', '\u{9b}', '\u{202e}']), "{shown:?}");
    }
    let entries = trail(&p, &["--session", rpc.session.as_str().unwrap()]);
    assert_has(&entries, json!([{ "event": "result", "run": job }]));
    assert_has(
        &entries,
        json!([
            { "arguments": { "stdin_bytes": 6, "env": ["NAME"] } },
            { "tool": "job.write", "run": job, "arguments": { "data_bytes": 7 } },
            { "arguments": { "shell": "main", "shell_variables": ["KEPT"] } },
            { "event": "result", "run": left, "status": "cancelled" },
        ]),
    );
}

#[test]
fn runs_outside_a_session_are_there_with_their_grants_hosts_and_denials() {
    let (p, api) = (Project::new(), ApiServer::start());
    let run = Run::start(&p, &["--ask", "--ask-timeout", "1h"], &api.fetch);
    eventually("a question is pending", || !pending(&p).is_empty());
    p.cli(&["approve", pending(&p)[0]["request"].as_str().unwrap(), "always"]).ok();
    run.output();
    p.cli(&["allow", "--remove", "host", &api.host]).ok();
    p.run(&with_api(&["--ask", "--ask-timeout", "10ms"]), &api.fetch);
    p.run(&["--session", "mine", "--idle", "1s"], "touch new; echo > .mcp.json");
    p.cli(&["undo"]).ok();
    p.run(&["--agent", "claude"], "true").ok();
    p.write("stockade.toml", "[[rules]]\ncommand = ['rm']\ndecision = 'deny'");
    let call =
        json!({ "session_id": "a", "tool_name": "Bash", "tool_input": { "command": "rm x" } });
    p.try_host(&format!("echo '{call}' | stockade hook claude"));

    let (grant, denied) = (json!(["--allow-host", api.host]), p.fill("$WS/.mcp.json"));
    assert_has(
        &trail(&p, &[]),
        json!([
            { "event": "call", "tool": "run", "session": null },
            { "event": "request", "grant": grant },
            { "event": "grant", "grant": grant, "scope": "repository", "by": "terminal" },
            { "event": "result", "hosts": [{ "host": "api.test" }] },
            { "event": "revoke", "grant": grant },
            { "event": "answer", "decision": "deny", "by": "timeout" },
            { "name": "mine", "changes": [{ "path": "new" }], "denials": [{ "target": denied }] },
            { "tool": "undo", "by": "terminal" },
            { "event": "result", "name": "claude" },
            { "name": "claude-a", "arguments": { "script": "rm x" }, "decision": "deny", "by": "rule" },
        ]),
    );
    assert_eq!(trail(&p, &["--session", "mine"]).len(), 2);
}

#[test]
fn killed_run_is_there_and_no_command_reaches_the_trail() {
    let (p, api) = (Project::new(), ApiServer::start());
    let script = format!("{} > got; touch ready; exec sleep 600", api.fetch);
    let run = p.start(&with_api(&["--allow-host", &api.host]), &script);
    let reached = json!({ "event": "progress", "hosts": [{ "host": "api.test" }] });
    eventually("the host is noted", || trail(&p, &[]).iter().any(|it| fits(it, &reached)));
    drop(run);
    let before = trail(&p, &[]);
    assert_has(&before, json!([{ "grant": ["--allow-host", api.host] }, reached]));

    let file = p.host(&format!("ls {FOLDER}/*"));
    for script in [format!("cat {file}"), format!("echo > {file}"), format!("rm {file}")] {
        let done = p.run(&["--allow-write", "$ROOT/home"], &script);
        done.fails_with_one_of(&["No such file", "Permission denied"]);
    }
    assert_eq!(trail(&p, &[])[..before.len()], before);
}

#[test]
fn damage_and_dropped_entries_are_admitted_and_hide_nothing_else() {
    let p = Project::new();
    p.run(&[], ": first").ok();
    p.host(&format!(r#"printf '{{"time_ms":1,"event":"ca' >> {FOLDER}/current.jsonl"#));
    p.host("for i in 1 2 3 4 5 6; do stockade run -c \": $(seq -s ' ' 2000)\" & done; wait");
    let events = |p| Vec::from_iter(trail(p, &[]).iter().map(|it| it["event"].to_string()));
    let count = |name| events(&p).iter().filter(|it| it.contains(name)).count();
    assert_eq!((count("call"), count("result"), count("gap")), (7, 7, 1));

    let done = p.try_host("ulimit -f 8; stockade run true");
    assert!(done.code == 0 && done.err.contains("audit trail can't be written"), "{done:#?}");

    p.host(&format!(
        "cd {FOLDER}; mv current.jsonl 000000.jsonl; touch 00000{{1..7}}.jsonl; truncate -s 8M current.jsonl"
    ));
    p.run(&[], ": last").ok();
    assert_eq!(p.host(&format!("ls {FOLDER} | wc -l")).trim(), "9");
    let entries = trail(&p, &[]);
    assert!(entries[0]["reason"].as_str().unwrap().contains("dropped"), "{entries:?}");
    assert_has(
        &entries[1..],
        json!([{ "arguments": { "argv": ["bash", "-ec", ": last"] } }, { "exit_code": 0 }]),
    );
}

#[test]
fn every_file_method_of_the_protocol_is_there() {
    let p = Project::new();
    let mut rpc = RpcClient::open(&p, "allow", &[]);
    let transfer = rpc.ok("transfer.write", json!({ "data": "" }))["transfer"].take();
    let file = json!({ "path": "README.md" });
    let patch = "*** Begin Patch\n*** Add File: c\n+SECRET\n*** End Patch\n";
    let calls = json!({
        "fs.download": file, "fs.read": file, "fs.read_lines": file, "fs.stat": file,
        "fs.edit": { "path": "src/a.txt", "old": "one", "new": "SECRET" },
        "fs.glob": { "pattern": "*" }, "fs.search": { "pattern": "SECRET" },
        "fs.list": { "path": "." }, "fs.which": { "program": "sh" },
        "fs.mkdir": { "path": "a" }, "fs.move": { "path": "a", "to": "b" }, "fs.remove": { "path": "b" },
        "fs.patch": { "patch": patch }, "fs.upload": { "path": "d", "transfer": transfer },
        "fs.write": { "path": "e", "content": "SECRET" },
    });
    let schema: Value = serde_json::from_str(&p.cli(&["serve", "--schema"]).ok()).unwrap();
    let mut methods = Vec::from_iter(schema["methods"].as_object().unwrap().keys());
    methods.retain(|name| name.starts_with("fs."));
    methods.sort();
    for &method in &methods {
        assert!(calls[method].is_object(), "add a call of {method} to this test");
        rpc.ok(method, calls[method].clone());
    }
    p.write("$OUTSIDE/a", "SECRET");
    rpc.refused("fs.read", json!({ "path": p.outside.join("a") }), "denied");

    let mut entries = trail(&p, &[]);
    assert!(!json!(entries).to_string().contains("SECRET"), "{entries:?}");
    assert_has(&entries, json!([{ "tool": "fs.patch", "changes": [{ "path": "c" }] }]));
    entries.retain(|entry| entry["event"] == "call");
    let refused = json!({ "decision": "deny", "denials": [{ "operation": "read" }] });
    assert!(fits(&entries.pop().unwrap(), &refused));
    assert_eq!(json!(Vec::from_iter(entries.iter().map(|it| &it["tool"]))), json!(methods));
}
