//! Restarts, and other processes.

use serde_json::{Value, json};

use super::peer::Peer;
use crate::fixture::Project;

fn listed(project: &Project, arguments: &[&str]) -> Value {
    serde_json::from_str(&project.cli(&[arguments, &["--json"]].concat()).ok()).unwrap()
}

#[test]
fn policies_survive_a_kill_and_approvals_do_not() {
    let project = Project::new();
    let mut peer = Peer::with(&project, json!({ "policy": { "files": { "deny": ["src"] } } }), &[]);
    peer.decisions.push_back("session");
    peer.sh("true");
    let id = json!({ "id": peer.session });
    drop(peer);

    let mut peer = Peer::with(&project, id.clone(), &["--approval", "allow"]);
    peer.refused("fs.read", json!({ "path": "src/a.txt" }), "denied");
    peer.decisions.push_back("deny");
    peer.refused("exec", json!({ "script": "true" }), "not_approved");
    peer.ok("session.set_approval", json!({ "approval": "network" }));
    drop(peer);

    let mut peer = Peer::start(&project, &[]);
    peer.refused(
        "session.open",
        json!({ "id": id["id"], "workspace": project.outside }),
        "invalid_input",
    );
    peer.refused("session.open", json!({ "id": "unknown" }), "not_found");
    assert_eq!(peer.ok("session.open", id)["approval"], "network");
}

#[test]
fn pending_request_survives_a_restart_as_pending_even_if_it_was_answered() {
    let project = Project::new();
    let mut peer = Peer::open(&project, "on", &[]);
    let run = json!({ "script": "echo x >> f" });
    let (_, request) = peer.send_until_asked("exec", run.clone());
    peer.server.signal("STOP");
    project.cli(&["approve", &request, "session"]).ok();
    let id = json!({ "id": peer.session });
    drop(peer);

    let mut peer = Peer::with(&project, id.clone(), &[]);
    assert_eq!(peer.ok("session.status", json!({}))["pending"][0]["request"], request);
    drop(peer.server.0.stdin.take());
    assert_eq!(peer.server.code(), Some(0));
    project.cli(&["approve", &request, "once"]).refused("not live");
    assert_eq!(listed(&project, &["approve"])[0]["request"], request);

    let mut peer = Peer::with(&project, id, &[]);
    peer.ok("approval.respond", json!({ "request": request, "decision": "once" }));
    assert!(!project.has("f"));
    peer.stdout("exec", run.clone());
    peer.decisions.push_back("deny");
    peer.refused("exec", run, "not_approved");
    assert_eq!(project.read("f"), "x\n");
}

#[test]
fn another_terminal_sees_and_answers_a_request() {
    let project = Project::new();
    let mut peer = Peer::open(&project, "on", &[]);
    let (first, _) = peer.send_until_asked("exec", json!({ "script": "touch a # \u{1b}[2K" }));
    let (second, _) = peer.send_until_asked("exec", json!({ "script": "touch b" }));
    let sessions = listed(&project, &["sessions"]);
    assert_eq!((&sessions[0]["session"], &sessions[0]["pending"]), (&peer.session, &json!(2)));

    assert!(project.host("stockade approve < /dev/null").contains("touch a # \\u{1b}[2K"));
    project.host("cd; printf 'y\\n\\n' | stockade approve");
    assert_eq!(peer.response(first)["result"]["exit_code"], 0);
    assert_eq!(peer.response(second)["error"]["data"]["code"], "not_approved");
    assert!(project.has("a") && !project.has("b"));

    peer.ok("session.close", json!({}));
    assert_eq!(listed(&project, &["sessions"]), json!([]));
    assert_eq!(listed(&project, &["sessions", "--all"])[0]["live"], false);
}

#[test]
fn permissions_from_another_terminal_apply_to_the_next_call() {
    let project = Project::new();
    project.cli(&["permissions", "allow"]).refused("no session is live");
    let mut peer = Peer::open(&project, "on", &[]);
    project.cli(&["permissions", "allow"]).ok();
    peer.sh("true");
    assert_eq!(listed(&project, &["permissions"])["approval"], "allow");

    peer.ok("session.open", json!({}));
    project.cli(&["permissions", "on"]).refused("--session");
    project.cli(&["permissions", "on", "--session", peer.session.as_str().unwrap()]).ok();
    peer.decisions.push_back("deny");
    peer.refused("exec", json!({ "script": "true" }), "not_approved");
}

#[test]
fn only_a_full_access_command_can_change_the_policy() {
    let project = Project::new();
    let mut peer = Peer::open(&project, "on", &["--allow-read", "$ROOT/bin"]);
    let script =
        format!("stockade --version && stockade permissions allow --session {}", peer.session);
    peer.decisions.extend(["once", "once"]);
    let report = peer.ok("exec", json!({ "script": script }));
    assert!(report["exit_code"] == 125 && report["stdout"]["bytes"] != 0, "{report:#}");
    peer.refused("fs.list", json!({ "path": "~/.local/state/stockade/sessions" }), "denied");
    assert_eq!(peer.ok("session.status", json!({}))["approval"], "on");

    peer.stdout("exec", json!({ "script": script, "mode": "full-access" }));
    assert_eq!(peer.ok("session.status", json!({}))["approval"], "allow");
}

#[test]
fn servers_that_start_together_and_are_killed_while_writing_leave_a_sound_store() {
    let project = Project::new();
    let mut peers: Vec<_> = (0..6).map(|_| Peer::start(&project, &[])).collect();
    let opening: Vec<_> =
        peers.iter_mut().map(|peer| peer.send("session.open", json!({}))).collect();
    for (peer, id) in peers.iter_mut().zip(opening) {
        peer.session = peer.response(id)["result"]["session"].take();
        peer.ok("session.set_approval", json!({ "approval": "allow" }));
        for _ in 0..100 {
            peer.send("session.set_approval", json!({ "approval": "allow" }));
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
