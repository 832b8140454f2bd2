//! Restarts, and other processes.

use serde_json::{Value, json};

use super::rpc_client::RpcClient;
use crate::fixture::Project;

fn listed(project: &Project, arguments: &[&str]) -> Value {
    serde_json::from_str(&project.cli(&[arguments, &["--json"]].concat()).ok()).unwrap()
}

#[test]
fn policies_survive_a_kill_and_approvals_do_not() {
    let project = Project::new();
    let mut rpc =
        RpcClient::with(&project, json!({ "policy": { "files": { "deny": ["src"] } } }), &[]);
    rpc.decisions.push_back("session");
    rpc.sh("true");
    let id = json!({ "id": rpc.session });
    drop(rpc);

    let mut rpc = RpcClient::with(&project, id.clone(), &["--approval", "allow"]);
    rpc.refused("fs.read", json!({ "path": "src/a.txt" }), "denied");
    rpc.decisions.push_back("deny");
    rpc.refused("exec", json!({ "script": "true" }), "not_approved");
    rpc.ok("session.set_approval", json!({ "approval": "network" }));
    drop(rpc);

    let mut rpc = RpcClient::start(&project, &[]);
    rpc.refused(
        "session.open",
        json!({ "id": id["id"], "workspace": project.outside }),
        "invalid_input",
    );
    rpc.refused("session.open", json!({ "id": "unknown" }), "not_found");
    assert_eq!(rpc.ok("session.open", id)["approval"], "network");
}

#[test]
fn pending_request_survives_a_restart_as_pending_even_if_it_was_answered() {
    let project = Project::new();
    let mut rpc = RpcClient::open(&project, "on", &[]);
    let run = json!({ "script": "echo x >> f" });
    let (_, request) = rpc.send_until_asked("exec", run.clone());
    rpc.server.signal("STOP");
    project.cli(&["approve", &request, "session"]).ok();
    let id = json!({ "id": rpc.session });
    drop(rpc);

    let mut rpc = RpcClient::with(&project, id.clone(), &[]);
    assert_eq!(rpc.ok("session.status", json!({}))["pending"][0]["request"], request);
    drop(rpc.server.0.stdin.take());
    assert_eq!(rpc.server.code(), Some(0));
    project.cli(&["approve", &request, "once"]).refused("not live");
    assert_eq!(listed(&project, &["approve"])[0]["request"], request);

    let mut rpc = RpcClient::with(&project, id, &[]);
    rpc.ok("approval.respond", json!({ "request": request, "decision": "once" }));
    assert!(!project.has("f"));
    rpc.stdout("exec", run.clone());
    rpc.decisions.push_back("deny");
    rpc.refused("exec", run, "not_approved");
    assert_eq!(project.read("f"), "x\n");
}

#[test]
fn approve_says_that_no_call_waits_for_a_request_from_before_a_resume() {
    let project = Project::new();
    let mut rpc = RpcClient::open(&project, "on", &[]);
    let (_, request) = rpc.send_until_asked("exec", json!({ "script": "touch f" }));
    let says = |text: String| text.contains("no call waits for it");
    assert!(!says(project.cli(&["approve", "--list"]).ok()));
    let id = json!({ "id": rpc.session });
    drop(rpc);

    let _resumed = RpcClient::with(&project, id, &[]);
    assert!(says(project.cli(&["approve", "--list"]).ok()));
    assert!(says(project.cli(&["approve", &request, "once"]).err));
    assert!(!project.has("f"));
}

#[test]
fn another_terminal_sees_and_answers_a_request() {
    let project = Project::new();
    let mut rpc = RpcClient::open(&project, "on", &[]);
    let (first, _) = rpc.send_until_asked("exec", json!({ "script": "touch a # \u{1b}[2K" }));
    let (second, _) = rpc.send_until_asked("exec", json!({ "script": "touch b" }));
    let sessions = listed(&project, &["sessions"]);
    assert_eq!((&sessions[0]["session"], &sessions[0]["pending"]), (&rpc.session, &json!(2)));

    assert!(project.host("stockade approve < /dev/null").contains("touch a # \\u{1b}[2K"));
    project.host("cd; printf 'y\\n\\n' | stockade approve");
    assert_eq!(rpc.response(first)["result"]["exit_code"], 0);
    assert_eq!(rpc.response(second)["error"]["data"]["code"], "not_approved");
    assert!(project.has("a") && !project.has("b"));

    rpc.ok("session.close", json!({}));
    assert_eq!(listed(&project, &["sessions"]), json!([]));
    assert_eq!(listed(&project, &["sessions", "--all"])[0]["live"], false);
}

#[test]
fn permissions_from_another_terminal_apply_to_the_next_call() {
    let project = Project::new();
    project.cli(&["permissions", "allow"]).refused("no session is live");
    let mut rpc = RpcClient::open(&project, "on", &[]);
    project.cli(&["permissions", "allow"]).ok();
    rpc.sh("true");
    assert_eq!(listed(&project, &["permissions"])["approval"], "allow");

    rpc.ok("session.open", json!({}));
    project.cli(&["permissions", "on"]).refused("--session");
    project.cli(&["permissions", "on", "--session", rpc.session.as_str().unwrap()]).ok();
    rpc.decisions.push_back("deny");
    rpc.refused("exec", json!({ "script": "true" }), "not_approved");
}

#[test]
fn only_a_full_access_command_can_change_the_policy() {
    let project = Project::new();
    let mut rpc = RpcClient::open(&project, "on", &["--allow-read", "$ROOT/bin"]);
    let script =
        format!("stockade --version && stockade permissions allow --session {}", rpc.session);
    rpc.decisions.extend(["once", "once"]);
    let report = rpc.ok("exec", json!({ "script": script }));
    assert!(report["exit_code"] == 125 && report["stdout"]["bytes"] != 0, "{report:#}");
    rpc.refused("fs.list", json!({ "path": "~/.local/state/stockade/sessions" }), "denied");
    assert_eq!(rpc.ok("session.status", json!({}))["approval"], "on");

    rpc.stdout("exec", json!({ "script": script, "mode": "full-access" }));
    assert_eq!(rpc.ok("session.status", json!({}))["approval"], "allow");
}

#[test]
fn servers_that_start_together_and_are_killed_while_writing_leave_a_sound_store() {
    let project = Project::new();
    let mut peers: Vec<_> = (0..6).map(|_| RpcClient::start(&project, &[])).collect();
    let opening: Vec<_> = peers.iter_mut().map(|rpc| rpc.send("session.open", json!({}))).collect();
    for (rpc, id) in peers.iter_mut().zip(opening) {
        rpc.session = rpc.response(id)["result"]["session"].take();
        rpc.ok("session.set_approval", json!({ "approval": "allow" }));
        for _ in 0..100 {
            rpc.send("session.set_approval", json!({ "approval": "allow" }));
        }
    }
    drop(peers);
    let sessions = listed(&project, &["sessions", "--all"]);
    let is_kept = |session: &&Value| session["approval"] == "allow" && session["live"] == false;
    assert_eq!(sessions.as_array().unwrap().iter().filter(is_kept).count(), 6, "{sessions:#}");
}

#[test]
fn plain_run_opens_no_store() {
    let project = Project::new();
    project.run(&[], "true").ok();
    assert!(!project.has("../.local/state/stockade/sessions"));
    project.cli(&["sessions"]).ok();
    assert_eq!(project.host("stat -c %a ~/.local/state/stockade/sessions"), "700\n");
}
