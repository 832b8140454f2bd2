use serde_json::json;

use super::peer::{Peer, assert_holds};
use crate::fixture::Project;

#[test]
fn every_command_and_file_write_is_recorded() {
    let project = Project::new();
    let mut peer = Peer::open(&project, "allow", &[]);
    let report = peer.ok("exec", json!({ "script": "echo two >> src/a.txt" }));
    assert_eq!(report["changes"][0]["path"], "src/a.txt");
    peer.ok("fs.write", json!({ "path": "new/b.txt", "content": "b\n" }));
    peer.ok("fs.edit", json!({ "path": "README.md", "old": "demo", "new": "edited" }));
    if !crate::fixture::is_basic() {
        peer.ok("fs.write", json!({ "path": "/tmp/scratch", "content": "" }));
    }
    assert_holds(&peer.ok("diff", json!({}))["diff"], "+# edited");
    for run in peer.ok("log", json!({}))["runs"].as_array().unwrap() {
        peer.ok("undo", json!({ "id": run["id"] }));
    }
    assert_eq!(peer.sh("git status --short; ls"), "README.md\nsrc\n");
}

#[test]
fn the_users_edits_between_commands_are_not_the_commands() {
    let project = Project::new();
    let mut peer = Peer::open(&project, "allow", &[]);
    peer.sh("true");
    project.write("src/a.txt", "mine");
    assert_eq!(peer.ok("exec", json!({ "script": "true" }))["changes"], json!([]));
    peer.sh("rm src/a.txt");
    project.cli(&["undo"]).ok();
    assert_eq!(peer.sh("cat src/a.txt"), "mine");
}

#[test]
fn undo_needs_approval_and_reverts_the_run_that_was_reviewed() {
    let project = Project::new();
    project.run(&["--record"], "touch first").ok();
    let mut peer = Peer::open(&project, "on", &[]);
    assert_eq!(peer.ok("undo", json!({ "dry_run": true }))["changes"][0]["path"], "first");
    let (id, request) = peer.send_until_asked("undo", json!({}));
    assert_holds(&peer.asked()[0]["prompt"], "created first");
    project.run(&["--record"], "touch second").ok();
    assert!(project.has("first"));
    peer.ok("approval.respond", json!({ "request": request, "decision": "once" }));
    assert!(peer.response(id)["result"]["id"].is_string());
    assert!(!project.has("first") && project.has("second"));
}

#[test]
fn a_job_and_a_command_beside_it_each_report_their_own_changes() {
    let project = Project::new();
    let mut peer = Peer::open(&project, "allow", &[]);
    let script = "touch own; echo ready; sleep 100";
    let job = peer.ok("exec", json!({ "script": script, "background": true }))["job"].take();
    peer.ok("job.poll", json!({ "job": job, "wait_ms": 30_000 }));
    let changes = peer.ok("exec", json!({ "script": "touch shared" }))["changes"].take();
    assert_eq!((&changes[0]["path"], &changes[1]), (&json!("shared"), &json!(null)));
    peer.ok("job.stop", json!({ "job": job }));
    let changes = peer.ok("job.poll", json!({ "job": job }))["report"]["changes"].take();
    assert_eq!((&changes[0]["path"], &changes[1]), (&json!("own"), &json!(null)));
}

#[test]
fn a_session_goes_back_to_a_checkpoint_or_for_some_paths() {
    let project = Project::new();
    let mut peer = Peer::open(&project, "allow", &[]);
    peer.ok("checkpoint", json!({ "name": "start" }));
    assert_eq!(peer.ok("checkpoints", json!({}))["checkpoints"][0]["name"], "start");
    peer.sh("echo 2 > src/a.txt; printf '\\0' > b.bin");
    peer.ok("fs.write", json!({ "path": "c", "content": "" }));
    assert_holds(
        &peer.ok("diff", json!({ "since": "start", "patch": true }))["diff"],
        "GIT binary",
    );
    peer.ok("undo", json!({ "to": "start", "paths": ["src"] }));
    assert_eq!(peer.sh("git status --short"), "?? b.bin\n?? c\n");
    peer.refused("undo", json!({ "to": "start", "id": "x" }), "invalid_input");
    peer.ok("undo", json!({ "to": "start" }));
    assert_eq!(peer.sh("git status --short"), "");
}

#[test]
fn a_session_neither_sees_nor_reverts_unasked_what_it_is_not_granted() {
    let project = Project::new();
    project.write("$OUTSIDE/a", "CANARY\n");
    project.run(&["--allow-write", "$OUTSIDE"], "rm $OUTSIDE/a").ok();
    assert!(project.cli(&["diff"]).ok().contains("-CANARY"));
    let mut peer = Peer::open(&project, "allow", &[]);
    assert!(!peer.ok("diff", json!({})).to_string().contains("CANARY"));
    let (id, request) = peer.send_until_asked("undo", json!({}));
    assert!(!project.has("$OUTSIDE/a"));
    peer.ok("approval.respond", json!({ "request": request, "decision": "once" }));
    assert!(peer.response(id)["result"]["id"].is_string() && project.has("$OUTSIDE/a"));
}
