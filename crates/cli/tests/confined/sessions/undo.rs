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
    let (id, request) = peer.pend("undo", json!({}));
    assert_holds(&peer.asked()[0]["prompt"], "created first");
    project.run(&["--record"], "touch second").ok();
    assert!(project.has("first"));
    peer.ok("approval.respond", json!({ "request": request, "decision": "once" }));
    assert!(peer.response(id)["result"]["id"].is_string());
    assert!(!project.has("first") && project.has("second"));
}

#[test]
fn a_change_beside_a_job_is_marked_and_a_cancelled_job_reports_its_own() {
    let project = Project::new();
    let mut peer = Peer::open(&project, "allow", &[]);
    let script = "touch own; echo ready; sleep 100";
    let job = peer.ok("exec", json!({ "script": script, "background": true }))["job"].take();
    peer.ok("job.poll", json!({ "job": job, "wait_ms": 30_000 }));
    assert_eq!(
        peer.ok("exec", json!({ "script": "touch shared" }))["changes"][0]["overlapped"],
        true
    );
    peer.ok("job.stop", json!({ "job": job }));
    let changes = peer.ok("job.poll", json!({ "job": job }))["report"]["changes"].take();
    assert_eq!((&changes[0]["path"], &changes[0]["overlapped"]), (&json!("own"), &json!(false)));
}

#[test]
fn a_successful_install_is_reported_and_is_an_event() {
    let project = Project::new();
    project.host("printf '#!/bin/sh\\n[ $2 != missing ]\\n' > pip; chmod +x pip");
    let mut peer = Peer::open(&project, "allow", &[]);
    assert_eq!(
        peer.ok("exec", json!({ "script": "./pip install missing" }))["packages"],
        json!([])
    );
    let report = peer.ok("exec", json!({ "script": "cd src && ../pip install numpy==2 -t lib" }));
    assert_eq!(report["packages"], json!([{ "manager": "pip", "name": "numpy" }]));
    assert!(
        peer.notified("event").iter().any(|it| it["kind"] == "package" && it["name"] == "numpy")
    );
}
