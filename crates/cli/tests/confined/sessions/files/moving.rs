//! `fs.move` and `fs.remove`.

use serde_json::json;

use super::TREE;
use crate::fixture::Project;
use crate::sessions::rpc_client::{RpcClient, assert_holds};

#[test]
fn each_move_and_removal_is_one_approval_and_one_step_of_undo() {
    let project = Project::new();
    project.host("mkdir -p d/e/empty; echo 1 > d/e/f; chmod 750 d/e/f; ln -s $OUTSIDE d/out; ln -s src link; touch $OUTSIDE/kept");
    let (mut rpc, before) = (RpcClient::open(&project, "on", &[]), project.host(TREE));
    let tmp = format!("/tmp/{}", rpc.session.as_str().unwrap());
    for (method, params, check) in [
        ("fs.move", json!({ "path": "d", "to": "new/er" }), "test ! -e d -a -x new/er/e/f"),
        ("fs.move", json!({ "path": "link", "to": "l" }), "test -L l -a -d src"),
        (
            "fs.move",
            json!({ "path": "d/e/f", "to": "README.md", "overwrite": true }),
            "grep 1 README.md",
        ),
        ("fs.move", json!({ "path": "d", "to": tmp }), "test ! -e d"),
        (
            "fs.remove",
            json!({ "path": "link/", "recursive": true }),
            "test ! -L link -a -f src/a.txt",
        ),
        ("fs.remove", json!({ "path": "d/e/empty" }), "test ! -e d/e/empty"),
        ("fs.remove", json!({ "path": "d", "recursive": true }), "test ! -e d -a -f $OUTSIDE/kept"),
    ] {
        rpc.decisions.push_back("deny");
        rpc.refused(method, params.clone(), "not_approved");
        assert_holds(&rpc.asked().last().unwrap()["prompt"], params["path"].as_str().unwrap());
        rpc.decisions.extend(["once", "once"]);
        rpc.ok(method, params.clone());
        project.host(check);
        rpc.ok("undo", json!({}));
        assert_eq!(project.host(TREE), before, "{params}");
    }
    rpc.decisions.push_back("once");
    rpc.ok("fs.move", json!({ "path": tmp, "to": "back" }));
    project.host("diff -r --no-dereference d back && test -x back/e/f");
    rpc.refused("fs.stat", json!({ "path": tmp }), "not_found");
}

#[test]
fn the_sessions_own_folders_take_every_change() {
    let project = Project::new();
    let mut rpc = RpcClient::open(&project, "allow", &[]);
    let name = rpc.session.as_str().unwrap().to_owned();
    for top in [format!("/tmp/{name}"), format!("/var/tmp/{name}"), "~/.own".into()] {
        let patch = "--- /dev/null\n+++ b/d/f\n@@ -0,0 +1 @@\n+hit\n";
        rpc.ok("fs.patch", json!({ "patch": patch, "path": top }));
        rpc.ok("fs.move", json!({ "path": format!("{top}/d"), "to": format!("{top}/e") }));
        let found = rpc.ok("fs.search", json!({ "pattern": "hit", "path": top }));
        assert_holds(&found["matches"][0]["path"], "/e/f");
        assert_eq!(rpc.sh(&format!("ln -s $PWD/README.md {top}l; cat {top}/e/f")), "hit\n");
        rpc.ok("fs.remove", json!({ "path": format!("{top}l") }));
        rpc.ok("fs.remove", json!({ "path": top, "recursive": true }));
        rpc.sh(&format!("test -f README.md -a ! -e {top} -a ! -L {top}l"));
    }
    rpc.refused("fs.remove", json!({ "path": "~", "recursive": true }), "denied");
    assert!(!project.home.join(".own").exists());
}

#[test]
fn secrets_and_protected_files_neither_move_nor_go_and_nobody_is_asked() {
    let project = Project::new();
    project.host(
        "mkdir -p keys app/.vscode staged node_modules/p/.vscode locked/in; echo CANARY > keys/server.key
        ln keys/server.key hard; echo {} | tee app/.vscode/tasks.json staged/tasks.json node_modules/p/.vscode/tasks.json
        touch locked/a locked/in/f a.private; chmod 555 locked/in; ln -s staged link",
    );
    let mut rpc = RpcClient::open(&project, "on", &["--deny", "*.private"]);
    let before = project.host(TREE);
    for (path, to, cause) in [
        ("keys/server.key", "notes", "secret"),
        ("hard", "/tmp/notes", "hard link"),
        ("keys", "other", "server.key"),
        ("a.private", "notes", "denied by"),
        ("README.md", "b.private", "denied by"),
        ("README.md", "keys/server.key", "secret"),
        ("app", "other", "tasks.json"),
        ("staged", ".vscode", "protected"),
        ("link", ".vscode", "protected"),
        ("node_modules/p", "p", "tasks.json"),
        ("README.md", ".git/hooks/pre-commit", "hooks"),
        ("README.md", "stockade.toml", "policy"),
        (".git", "other", "protected"),
        ("README.md", "../documents/f", "--allow-write"),
    ] {
        let params = json!({ "path": path, "to": to, "overwrite": true });
        assert_holds(&rpc.refused("fs.move", params, "denied")["message"], cause);
    }
    for path in
        ["keys", "app", ".git", ".git/HEAD", ".git/refs", ".", "..", "/tmp", "locked", "a.private"]
    {
        rpc.refused("fs.remove", json!({ "path": path, "recursive": true }), "denied");
    }
    for (method, params, cause) in [
        ("fs.remove", json!({ "path": "src" }), "recursive"),
        ("fs.move", json!({ "path": "src", "to": "src/in" }), "lies in it"),
        ("fs.move", json!({ "path": "README.md", "to": "src" }), "whole new path"),
        ("fs.move", json!({ "path": "README.md", "to": "src/a.txt" }), "overwrite"),
    ] {
        assert_holds(&rpc.refused(method, params, "invalid_input")["message"], cause);
    }
    rpc.refused("fs.remove", json!({ "path": "missing" }), "not_found");
    assert_eq!((project.host(TREE), rpc.asked().len()), (before, 0));
    project.host("chmod 755 locked/in");

    let mut granted = RpcClient::open(&project, "allow", &["--allow-write", "$OUTSIDE"]);
    granted.ok("fs.move", json!({ "path": "README.md", "to": "../documents/f" }));
    assert_eq!(project.read("$OUTSIDE/f"), "# demo\n");
    let mut reader = RpcClient::open(&project, "allow", &["--mode", "read-only"]);
    reader.refused("fs.remove", json!({ "path": "link" }), "denied");
}
