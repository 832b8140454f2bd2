use serde_json::json;

use super::rpc_client::{RpcClient, assert_holds};
use crate::fixture::Project;

#[test]
fn every_command_and_file_write_is_recorded() {
    let project = Project::new();
    let mut rpc = RpcClient::open(&project, "allow", &[]);
    let report = rpc.ok("exec", json!({ "script": "echo two >> src/a.txt" }));
    assert_eq!(report["changes"][0]["path"], "src/a.txt");
    rpc.ok("fs.write", json!({ "path": "new/b.txt", "content": "b\n" }));
    rpc.ok("fs.edit", json!({ "path": "README.md", "old": "demo", "new": "edited" }));
    if !crate::fixture::is_basic() {
        rpc.ok("fs.write", json!({ "path": "/tmp/scratch", "content": "" }));
    }
    assert_holds(&rpc.ok("diff", json!({}))["diff"], "+# edited");
    for run in rpc.ok("log", json!({}))["runs"].as_array().unwrap() {
        rpc.ok("undo", json!({ "id": run["id"] }));
    }
    assert_eq!(rpc.sh("git status --short; ls"), "README.md\nsrc\n");
}

#[test]
fn the_users_edits_between_commands_are_not_the_commands() {
    let project = Project::new();
    let mut rpc = RpcClient::open(&project, "allow", &[]);
    rpc.sh("true");
    project.write("src/a.txt", "mine");
    assert_eq!(rpc.ok("exec", json!({ "script": "true" }))["changes"], json!([]));
    rpc.sh("rm src/a.txt");
    project.cli(&["undo"]).ok();
    assert_eq!(rpc.sh("cat src/a.txt"), "mine");
}

#[test]
fn undo_needs_approval_and_reverts_the_run_that_was_reviewed() {
    let project = Project::new();
    project.run(&["--record"], "touch first").ok();
    let mut rpc = RpcClient::open(&project, "on", &[]);
    assert_eq!(rpc.ok("undo", json!({ "dry_run": true }))["changes"][0]["path"], "first");
    let (id, request) = rpc.send_until_asked("undo", json!({}));
    assert_holds(&rpc.asked()[0]["prompt"], "created first");
    project.run(&["--record"], "touch second").ok();
    assert!(project.has("first"));
    rpc.ok("approval.respond", json!({ "request": request, "decision": "once" }));
    assert!(rpc.response(id)["result"]["id"].is_string());
    assert!(!project.has("first") && project.has("second"));
}

#[test]
fn a_job_and_a_command_beside_it_each_report_their_own_changes() {
    let project = Project::new();
    let mut rpc = RpcClient::open(&project, "allow", &[]);
    let script = "touch own; echo ready; sleep 100";
    let job = rpc.ok("exec", json!({ "script": script, "background": true }))["job"].take();
    rpc.ok("job.poll", json!({ "job": job, "wait_ms": 30_000 }));
    let changes = rpc.ok("exec", json!({ "script": "touch shared" }))["changes"].take();
    assert_eq!((&changes[0]["path"], &changes[1]), (&json!("shared"), &json!(null)));
    rpc.ok("job.stop", json!({ "job": job }));
    let changes = rpc.ok("job.poll", json!({ "job": job }))["report"]["changes"].take();
    assert_eq!((&changes[0]["path"], &changes[1]), (&json!("own"), &json!(null)));
}

#[test]
fn a_session_goes_back_to_a_checkpoint_or_for_some_paths() {
    let project = Project::new();
    let mut rpc = RpcClient::open(&project, "allow", &[]);
    rpc.ok("checkpoint", json!({ "name": "start" }));
    assert_eq!(rpc.ok("checkpoints", json!({}))["checkpoints"][0]["name"], "start");
    rpc.sh("echo 2 > src/a.txt; printf '\\0' > b.bin");
    rpc.ok("fs.write", json!({ "path": "c", "content": "" }));
    assert_holds(&rpc.ok("diff", json!({ "since": "start", "patch": true }))["diff"], "GIT binary");
    rpc.ok("undo", json!({ "to": "start", "paths": ["src"] }));
    assert_eq!(rpc.sh("git status --short"), "?? b.bin\n?? c\n");
    rpc.refused("undo", json!({ "to": "start", "id": "x" }), "invalid_input");
    rpc.ok("undo", json!({ "to": "start" }));
    assert_eq!(rpc.sh("git status --short"), "");
}

#[test]
fn a_session_neither_sees_nor_reverts_unasked_what_it_is_not_granted() {
    let project = Project::new();
    project.write("$OUTSIDE/a", "CANARY\n");
    project.run(&["--allow-write", "$OUTSIDE"], "rm $OUTSIDE/a").ok();
    assert!(project.cli(&["diff"]).ok().contains("-CANARY"));
    let mut rpc = RpcClient::open(&project, "allow", &[]);
    assert!(!rpc.ok("diff", json!({})).to_string().contains("CANARY"));
    let (id, request) = rpc.send_until_asked("undo", json!({}));
    assert!(!project.has("$OUTSIDE/a"));
    rpc.ok("approval.respond", json!({ "request": request, "decision": "once" }));
    assert!(rpc.response(id)["result"]["id"].is_string() && project.has("$OUTSIDE/a"));
}
