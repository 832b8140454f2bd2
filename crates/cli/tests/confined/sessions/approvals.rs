use serde_json::json;

use super::rpc_client::{RpcClient, assert_holds};
use crate::fixture::{Done, Project};

#[test]
fn session_decision_remembers_exactly_that_call_until_the_policy_is_set() {
    let project = Project::new();
    let mut rpc = RpcClient::with(&project, json!({}), &[]);
    let run = json!({ "script": "echo x >> $WS/count", "env": { "WS": project.ws } });
    rpc.decisions.extend(["deny", "once", "session"]);
    rpc.refused("exec", run.clone(), "not_approved");
    assert!(!project.has("count"));
    for _ in 0..3 {
        rpc.stdout("exec", run.clone());
    }
    assert_eq!(rpc.asked().len(), 3);

    let other = rpc.ok("session.open", json!({}))["session"].take();
    for (name, value) in [
        ("cwd", json!("src")),
        ("stdin", json!("y")),
        ("timeout_ms", json!(9000)),
        ("tty", json!(true)),
        ("env", json!({ "WS": project.ws, "A": "b" })),
        ("background", json!(true)),
        ("session", other),
    ] {
        let mut changed = run.clone();
        changed[name] = value;
        rpc.decisions.push_back("deny");
        rpc.refused("exec", changed, "not_approved");
    }
    rpc.ok("session.set_approval", json!({ "approval": "on" }));
    rpc.decisions.push_back("deny");
    rpc.refused("exec", run, "not_approved");
    assert_eq!(project.read("count"), "x\n".repeat(3));
}

#[test]
fn no_answer_is_a_denial_and_a_late_one_is_an_error() {
    let project = Project::new();
    let mut rpc = RpcClient::open(&project, "on", &["--approval-timeout", "100ms"]);
    assert_holds(
        &rpc.refused("exec", json!({ "script": "touch f" }), "not_approved")["message"],
        "nobody answered",
    );
    let request = rpc.asked()[0]["request"].clone();
    assert_eq!(rpc.notified("approval.resolved")[0]["request"], request);
    rpc.refused("approval.respond", json!({ "request": request, "decision": "once" }), "not_found");
    assert!(!project.has("f"));
}

#[test]
fn abort_cancels_what_runs_and_what_is_pending_and_the_session_goes_on() {
    let project = Project::new();
    let mut rpc = RpcClient::open(&project, "on", &[]);
    rpc.decisions.push_back("once");
    let running = rpc.send("exec", json!({ "script": "echo so far; sleep 1000" }));
    rpc.until(|message| message["params"]["kind"] == "stdout");
    let (pending, _) = rpc.send_until_asked("fs.write", json!({ "path": "a", "content": "" }));
    rpc.decisions.extend(["abort", "once"]);
    rpc.refused("exec", json!({ "script": "touch b" }), "not_approved");

    assert_eq!(rpc.response(pending)["error"]["data"]["code"], "not_approved");
    let report = rpc.response(running)["result"].take();
    assert_eq!(
        (&report["status"], &report["stdout"]["text"]),
        (&json!("cancelled"), &json!("so far\n"))
    );
    assert_eq!(rpc.sh("ls"), "README.md\nsrc\n");
}

#[test]
fn authorize_grants_only_the_reviewed_calls_each_for_one_use() {
    let project = Project::new();
    let mut rpc = RpcClient::open(&project, "on", &[]);
    let calls = json!({ "calls": [
        { "id": "a", "name": "exec", "arguments": { "script": "echo x >> a" } },
        { "id": "b", "name": "fs.write", "arguments": { "path": "b", "content": "" } },
        { "id": "c", "name": "git", "arguments": { "args": ["log"] } },
        { "id": "d", "name": "git", "arguments": { "args": ["push"] } },
    ] });
    rpc.decisions.extend(["deny", "once"]);
    assert_eq!(rpc.ok("authorize", calls.clone())["approved"], json!(["c"]));
    assert_eq!(rpc.ok("authorize", calls.clone())["approved"], json!(["a", "b", "c"]));
    assert_eq!(rpc.asked()[1]["calls"].as_array().unwrap().len(), 2);

    rpc.refused("exec", json!({ "script": "touch other", "call": "a" }), "not_approved");
    rpc.refused("exec", json!({ "script": "echo x >> a", "call": "z" }), "not_approved");
    rpc.stdout("exec", json!({ "script": "echo x >> a", "call": "a" }));
    rpc.refused("exec", json!({ "script": "echo x >> a", "call": "a" }), "not_approved");
    rpc.ok("session.set_approval", json!({ "approval": "on" }));
    rpc.refused("fs.write", json!({ "path": "b", "content": "", "call": "b" }), "not_approved");
    assert!(project.read("a") == "x\n" && !project.has("b") && !project.has("other"));

    let (id, request) = rpc.send_until_asked("authorize", calls);
    let answer = |calls| json!({ "request": request, "decision": "once", "calls": calls });
    rpc.refused("approval.respond", answer(["z"]), "invalid_input");
    rpc.ok("approval.respond", answer(["b"]));
    assert_eq!(rpc.response(id)["result"]["approved"], json!(["b", "c"]));
}

#[test]
fn script_too_long_to_review_is_refused_only_when_a_person_would_be_asked() {
    let project = Project::new();
    let mut rpc = RpcClient::open(&project, "on", &[]);
    let script = |characters: usize| format!("#{}", "é".repeat(characters - 1));
    for call in [json!({ "script": script(4001) }), json!({ "argv": ["sh", "-c", script(4001)] })] {
        assert_holds(&rpc.refused("exec", call, "too_large")["message"], "put it in a file");
    }
    rpc.decisions.extend(["once", "once"]);
    rpc.sh(&script(4000));
    rpc.ok("fs.write", json!({ "path": "long.sh", "content": script(9000) }));
    assert_eq!(rpc.asked()[1]["calls"][0]["arguments"]["content"], script(9000));
    rpc.ok("session.set_approval", json!({ "approval": "allow" }));
    rpc.sh(&script(4001));
}

#[test]
fn wider_mode_is_asked_about_under_every_policy_and_full_access_warns() {
    let project = Project::new();
    let mut rpc = RpcClient::open(&project, "allow", &[]);
    let write = |mode| json!({ "script": project.fill("touch $OUTSIDE/f"), "mode": mode });
    Done::of_report(&rpc.ok("exec", write("workspace-write"))).fails("Permission denied");
    let narrower = json!({ "script": "touch f", "mode": "read-only" });
    Done::of_report(&rpc.ok("exec", narrower)).fails("Read-only");
    rpc.decisions.extend(["deny", "once"]);
    rpc.refused("exec", write("full-access"), "not_approved");
    assert!(!project.has("$OUTSIDE/f"));
    rpc.stdout("exec", write("full-access"));
    assert!(project.has("$OUTSIDE/f"));
    assert_holds(&rpc.asked()[0]["prompt"], "it can answer approval requests");
}

#[test]
fn refused_path_can_be_approved_for_the_rest_of_the_session() {
    let project = Project::new();
    project.write("$OUTSIDE/f", "data");
    let mut rpc = RpcClient::open(&project, "allow", &[]);
    let read = json!({ "path": project.fill("$OUTSIDE/f") });
    let grant = json!({ "grant": rpc.refused("fs.read", read.clone(), "denied")["data"]["denial"]["grant"] });
    rpc.decisions.extend(["deny", "once"]);
    rpc.refused("session.grant", grant.clone(), "not_approved");
    rpc.refused("fs.read", read.clone(), "denied");
    rpc.ok("session.grant", grant);
    assert_eq!(rpc.ok("fs.read", read.clone())["content"], "data");
    assert_eq!(rpc.sh("cat ../documents/f"), "data");

    rpc.session = rpc.ok("session.open", json!({}))["session"].take();
    rpc.refused("fs.read", read, "denied");
}

#[test]
fn permissions_command_shows_and_sets_the_policy() {
    let project = Project::new();
    let mut rpc = RpcClient::with(&project, json!({}), &[]);
    assert_eq!(rpc.ok("session.permissions", json!({}))["tone"], "normal");
    let reply = rpc.ok("session.permissions", json!({ "argument": " Allow " }));
    assert_eq!(
        (&reply["label"], &reply["tone"]),
        (&json!("permissions: allow"), &json!("warning"))
    );
    let error = rpc.refused("session.permissions", json!({ "argument": "off" }), "invalid_input");
    assert_holds(&error["message"], "on, allow, network");
}

#[test]
fn approved_path_cannot_be_pointed_elsewhere() {
    let project = Project::new();
    project.host("echo CANARY > $OUTSIDE/f");
    let mut rpc = RpcClient::open(&project, "allow", &[]);
    let grant = json!({ "grant": ["--allow-read", project.fill("$WS/notes")] });
    rpc.decisions.push_back("once");
    rpc.ok("session.grant", grant.clone());
    rpc.sh("ln -s ../documents/f notes");

    rpc.refused("fs.read", json!({ "path": "notes" }), "denied");
    assert_eq!(rpc.sh("cat notes || true"), "");
    assert_holds(&rpc.refused("session.grant", grant, "invalid_input")["message"], "real path");
}
