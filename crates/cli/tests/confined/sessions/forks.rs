//! Sessions in forks, and the methods on forks.

use serde_json::{Value, json};
use stockade::{ApplyFork, ApprovalPolicy, Command, ErrorCode, RemoteSession};

use super::rpc_client::{RpcClient, assert_holds};
use super::transport::over_transport;
use crate::fixture::{Project, is_basic};

fn project() -> Project {
    let project = Project::new();
    project.write("note", "real\n");
    project
}

/// Opens a session, to which the later calls go.
#[track_caller]
fn open(rpc: &mut RpcClient, mut params: Value) -> Value {
    params["approval"] = "allow".into();
    let state = rpc.ok("session.open", params);
    rpc.session = state["session"].clone();
    state
}

#[test]
fn a_forks_work_is_listed_compared_applied_and_undone() {
    let project = project();
    let mut rpc = RpcClient::start(&project, &[]);
    let state = open(&mut rpc, json!({ "fork": "a" }));
    let copy = if is_basic() { &state["workspace_at"] } else { &Value::Null };
    assert_eq!(state["fork"], json!({ "name": "a", "copy": copy }));
    assert_eq!(rpc.ok("exec", json!({ "script": "echo forked >note" }))["fork"], state["fork"]);
    assert_holds(&rpc.ok("tools.list", json!({}))["instructions"], "the fork \"a\"");

    let a = || json!({ "name": "a" });
    let listed = rpc.ok("fork.list", json!({}))["forks"][0].take();
    assert_eq!((&listed["in_use"], &listed["changes"][0]["path"]), (&json!(true), &json!("note")));
    assert_holds(&rpc.ok("fork.diff", a())["diff"], "-real\n+forked\n");
    rpc.refused("fork.drop", json!({ "name": "a", "force": true }), "busy");
    rpc.ok("session.close", json!({}));
    rpc.refused("fork.drop", a(), "conflict");

    rpc.ok("fork.apply", json!({ "name": "a", "dry_run": true }));
    assert_eq!(project.read("note"), "real\n");
    let applied = rpc.ok("fork.apply", a());
    assert_eq!(project.read("note"), "forked\n");
    rpc.ok("fork.drop", a());
    assert_eq!(rpc.ok("fork.list", json!({})), json!({ "forks": [] }));

    assert_eq!(open(&mut rpc, json!({}))["fork"], Value::Null);
    rpc.ok("undo", json!({ "id": applied["id"] }));
    assert_eq!(project.read("note"), "real\n");
}

#[test]
fn a_fork_can_be_dropped_as_soon_as_its_busy_session_is_closed() {
    let project = project();
    let mut rpc = RpcClient::start(&project, &[]);
    open(&mut rpc, json!({ "fork": "a" }));
    rpc.ok("exec", json!({ "script": "sleep 600 &", "shell": "main" }));
    rpc.ok("exec", json!({ "script": "sleep 600", "background": true }));
    rpc.ok("fs.download", json!({ "path": "note" }));
    rpc.send("exec", json!({ "script": "echo started; sleep 600" }));
    rpc.until(|message| message["params"]["text"] == "started\n");
    rpc.ok("session.close", json!({}));
    rpc.ok("fork.drop", json!({ "name": "a" }));
}

#[test]
fn the_servers_fork_is_the_default_and_keeps_sessions_out_of_the_real_tree() {
    let project = project();
    let mut rpc = RpcClient::start(&project, &[]);
    let real = open(&mut rpc, json!({}))["session"].take();
    let prepared = open(&mut rpc, json!({ "fork": "base" }))["session"].take();
    rpc.sh("echo prepared >note");
    rpc.ok("session.close", json!({}));

    let mut rpc = RpcClient::start(&project, &["--fork", "a", "--fork-from", "base"]);
    let state = open(&mut rpc, json!({ "workspace": project.fill("$WS") }));
    assert_eq!((&state["fork"]["name"], &*rpc.sh("cat note")), (&json!("a"), "prepared\n"));
    let moved = json!({ "id": state["session"], "fork": "b" });
    assert_holds(&rpc.refused("session.open", moved, "invalid_input")["message"], "can't change");
    open(&mut rpc, json!({ "fork": "b" }));
    assert_eq!(rpc.sh("cat note"), "real\n");
    assert_eq!(open(&mut rpc, json!({ "id": prepared }))["fork"]["name"], "base");
    let error = rpc.refused("session.open", json!({ "id": real }), "invalid_input");
    assert_holds(&error["message"], "works in the real tree");
}

#[test]
fn bad_calls_on_forks_name_their_cause() {
    let project = project();
    let mut rpc = RpcClient::start(&project, &[]);
    rpc.ok("fork.create", json!({ "name": "a" }));
    let home = project.fill("$ROOT/home");
    for (method, params, code, cause) in [
        ("session.open", json!({ "fork_from": "a" }), "invalid_input", "new fork"),
        ("session.open", json!({ "fork": "../a" }), "invalid_input", "../a"),
        ("fork.create", json!({ "name": "b", "fork_from": "none" }), "not_found", "none"),
        ("fork.create", json!({ "name": "b", "workspace": home }), "invalid_input", "home"),
        ("fork.apply", json!({ "name": "a", "policy": { "odd": 1 } }), "invalid_input", "odd"),
        ("fork.drop", json!({ "name": "none" }), "not_found", "none"),
    ] {
        assert_holds(&rpc.refused(method, params, code)["message"], cause);
    }
}

#[test]
fn the_servers_flags_and_the_calls_policy_bind_an_apply() {
    let project = project();
    let script = "echo forked | tee note .envrc";
    project.write(".envrc", "real\n");
    project.run(&["--fork", "a", "--allow-write", ".envrc"], script).ok();
    let mut rpc = RpcClient::start(&project, &["--deny", "note"]);
    let left_out = rpc.ok("fork.apply", json!({ "name": "a" }))["left_out"].take();
    assert_eq!([&left_out[0]["path"], &left_out[1]["path"]], [".envrc", "note"]);
    assert_eq!(project.read(".envrc"), "real\n");
    rpc.ok("fork.apply", json!({ "name": "a", "policy": { "files": { "write": [".envrc"] } } }));
    assert_eq!([project.read(".envrc"), project.read("note")], ["forked\n", "real\n"]);
}

#[test]
fn sessions_go_on_while_calls_on_forks_wait() {
    let project = project();
    let mut rpc = RpcClient::start(&project, &[]);
    open(&mut rpc, json!({ "fork": "a" }));
    // Whoever makes a fork holds this lock.
    let folder = project.host("echo ~/.local/state/stockade/workspaces/*/forks/1");
    let lock = std::fs::File::open(folder.trim_end()).unwrap();
    lock.lock().unwrap();
    let waiting = Vec::from_iter(
        (0..8).map(|at| rpc.send("fork.create", json!({ "name": format!("b{at}") }))),
    );
    assert_eq!(rpc.sh("cat note"), "real\n");
    assert!(!rpc.received.iter().any(|message| waiting.iter().any(|id| message["id"] == *id)));
    lock.unlock().unwrap();
    for id in waiting {
        assert_holds(&rpc.response(id)["result"]["name"], "b");
    }
}

#[test]
fn the_remote_client_works_in_a_fork_and_merges_it_with_markers() {
    let project = project();
    let remote = || RemoteSession::builder(over_transport(&project, project.stockade(&["serve"])));
    let forks = remote().workspace(project.fill("$WS")).forks().unwrap();
    forks.create_fork("base", None).unwrap();
    let builder = remote().fork("a").fork_from("base").approval(ApprovalPolicy::Allow);
    let session = builder.open().unwrap();
    assert_eq!(session.fork().unwrap().name, "a");
    session.call(Command::shell("echo forked >note")).unwrap();
    session.close();

    assert_eq!(forks.forks().unwrap()[0].parent.as_deref(), Some("base"));
    assert!(forks.diff_fork("a", true).unwrap().diff.contains("+forked\n"));
    project.write("note", "edited\n");
    assert_eq!(forks.apply_fork(&ApplyFork::new("a")).unwrap_err().code, ErrorCode::Conflict);
    assert_eq!(forks.apply_fork(&ApplyFork::new("a").markers(true)).unwrap().conflicts, ["note"]);
    assert!(project.read("note").contains("edited\n") && project.read("note").contains("forked\n"));
    forks.drop_fork("a", true).unwrap();
    assert_eq!(forks.forks().unwrap().len(), 1);
}

#[test]
fn private_caches_last_for_their_session_alone() {
    let project = project();
    let mut rpc = RpcClient::start(&project, &[]);
    let file = "${XDG_CACHE_HOME:-~/.cache}/pip/note";
    let add = |word| format!("mkdir -p $(dirname {file}); echo {word} >>{file}");
    for (fork, is_private, seen) in
        [("a", false, "a\n"), ("b", true, "b\n"), ("c", false, "a\nc\n")]
    {
        let policy = json!({ "files": { "private_caches": is_private } });
        open(&mut rpc, json!({ "fork": fork, "policy": policy }));
        rpc.sh(&add(fork));
        assert_eq!(rpc.sh(&format!("cat {file}")), seen);
        rpc.ok("session.close", json!({ "forget": true }));
    }
}
