mod lines;
mod moving;
mod patch;
mod search;
mod transfer;

use serde_json::json;

use super::rpc_client::{RpcClient, assert_holds};
use crate::fixture::{Background, Project};

/// Lists each path but git's, with its type, mode, link and content.
const TREE: &str =
    "find . -name .git -prune -o -printf '%p %y %m %l\\n' -type f -exec cksum {} + | sort";

fn keep_exchanging(project: &Project, one: &str, other: &str) -> Background {
    project.start_on_host(&format!(
        r#"touch ready; exec python3 -c 'import ctypes
while True: ctypes.CDLL(None).renameat2(-100, b"{one}", -100, b"{other}", 2)'"#
    ))
}

#[test]
fn text_is_read_in_ranges_that_never_split_a_character() {
    let project = Project::new();
    project.host("printf 'aé€' > f; printf 'a\\377' > binary; head -c 1048577 /dev/zero | tr '\\0' x > big; truncate -s 51M huge");
    let mut rpc = RpcClient::open(&project, "on", &[]);
    for (offset, max_bytes, content, next) in [
        (0, 2, "a", json!(1)),
        (1, 1, "é", json!(3)),
        (1, 9, "é€", json!(null)),
        (99, 1, "", json!(null)),
    ] {
        let read =
            rpc.ok("fs.read", json!({ "path": "f", "offset": offset, "max_bytes": max_bytes }));
        assert_eq!(read, json!({ "content": content, "next_offset": next, "size": 6 }));
    }
    assert_eq!(rpc.ok("fs.read", json!({ "path": "f", "offset": u64::MAX }))["content"], "");
    assert_eq!(
        rpc.ok("fs.read", json!({ "path": "big", "max_bytes": u64::MAX }))["next_offset"],
        1 << 20
    );
    assert_holds(
        &rpc.refused("fs.read", json!({ "path": "binary" }), "invalid_input")["message"],
        "base64",
    );
    assert_eq!(
        rpc.ok("fs.read", json!({ "path": "binary", "encoding": "base64" }))["content"],
        "Yf8="
    );
    rpc.refused("fs.read", json!({ "path": "huge", "encoding": "base64" }), "too_large");
    assert_eq!(
        rpc.ok("fs.read", json!({ "path": "huge", "encoding": "base64", "max_bytes": 3 }))["content"],
        "AAAA"
    );
    rpc.refused("fs.read", json!({ "path": "missing" }), "not_found");
}

#[test]
fn write_replaces_in_one_step_keeps_the_mode_and_makes_folders() {
    let project = Project::new();
    project.host("echo old > run; chmod 750 run; ln run earlier; ln -s run link");
    let mut rpc = RpcClient::open(&project, "allow", &[]);
    rpc.ok("fs.write", json!({ "path": "link", "content": "new\n" }));
    rpc.ok(
        "fs.write",
        json!({ "path": project.fill("$WS/a/b/c"), "content": "AP8=", "encoding": "base64" }),
    );
    assert_eq!(
        project.host("stat -c %a run; cat run earlier; readlink link; od -An -tx1 a/b/c"),
        "750\nnew\nold\nrun\n 00 ff\n"
    );
    for path in ["src", "new/", "run/x", ""] {
        rpc.refused("fs.write", json!({ "path": path, "content": "" }), "invalid_input");
    }
    let entries = rpc.ok("fs.list", json!({ "path": "." }))["entries"].take();
    let names: Vec<_> =
        entries.as_array().unwrap().iter().map(|it| it["name"].as_str().unwrap()).collect();
    assert_eq!(names, [".git", "README.md", "a", "earlier", "link", "run", "src"]);
    assert_eq!((&entries[4]["kind"], &entries[5]["bytes"]), (&json!("symlink"), &json!(4)));
}

#[test]
fn edit_needs_one_exact_match_and_keeps_every_other_byte() {
    let project = Project::new();
    project.host("printf 'a\\377\\r\\nbb c bb' > f");
    let mut rpc = RpcClient::open(&project, "allow", &[]);
    let edit = |old, all| json!({ "path": "f", "old": old, "new": "X", "all": all });
    assert_holds(&rpc.refused("fs.edit", edit("bb", false), "invalid_input")["message"], "2 times");
    rpc.refused("fs.edit", edit("z", true), "not_found");
    rpc.refused("fs.edit", edit("", true), "invalid_input");
    assert_eq!(rpc.ok("fs.edit", edit("c", false))["replaced"], 1);
    assert_eq!(rpc.ok("fs.edit", edit("bb", true))["replaced"], 2);
    assert_eq!(std::fs::read(project.ws.join("f")).unwrap(), b"a\xff\r\nX X X");
}

#[test]
fn file_tools_are_refused_what_commands_are_and_nobody_is_asked_in_vain() {
    let project = Project::new();
    project.host("echo K=1 > .env; echo o > $OUTSIDE/f; mkdir $OUTSIDE/open; echo g > $OUTSIDE/open/g; ln -s $OUTSIDE out; ln -s $OUTSIDE/new dangling
        git remote add origin https://me:CANARY@example.invalid/r; mkdir -p bare/refs; echo 'ref: refs/heads/x' > bare/HEAD");
    let mut rpc =
        RpcClient::open(&project, "on", &["--allow-read", "$OUTSIDE/open", "--deny", "*.private"]);
    for path in [
        ".env",
        "out/f",
        "../documents/f",
        "/proc/self/environ",
        "/proc/self/cwd/README.md",
        "/dev/zero",
        "/etc/shadow",
    ] {
        rpc.refused("fs.read", json!({ "path": path }), "denied");
    }
    rpc.refused("fs.list", json!({ "path": "out" }), "denied");
    for path in [
        ".env",
        "dangling",
        "out/open/g",
        "~/.bashrc",
        "/etc/x",
        "a.private",
        ".git/hooks/pre-commit",
        ".git/config",
        ".git/rebase-merge/git-rebase-todo",
        "src/.git",
        "bare/objects/x",
        ".git/refs/heads/planted",
        ".git/index",
        "stockade.toml",
        "src/.vscode/tasks.json",
    ] {
        rpc.refused("fs.write", json!({ "path": path, "content": "x" }), "denied");
    }
    assert_eq!(rpc.ok("fs.read", json!({ "path": "out/open/g" }))["content"], "g\n");
    let config = rpc.ok("fs.read", json!({ "path": ".git/config" }))["content"].to_string();
    assert!(config.contains("example.invalid") && !config.contains("CANARY"), "{config}");

    let mut rpc = RpcClient::open(
        &project,
        "allow",
        &["--mode", "read-only", "--allow-write", "$OUTSIDE/open"],
    );
    rpc.refused("fs.write", json!({ "path": "f", "content": "" }), "denied");
    rpc.ok("fs.write", json!({ "path": "out/open/g", "content": "new" }));
    assert_eq!(project.read("$OUTSIDE/open/g"), "new");
}

#[test]
fn tmp_is_the_sessions_own() {
    let project = Project::new();
    let mut rpc = RpcClient::open(&project, "allow", &[]);
    let path = format!("/tmp/{}", rpc.session.as_str().unwrap());
    rpc.ok("fs.write", json!({ "path": format!("{path}/a"), "content": "a" }));
    assert_eq!(rpc.sh(&format!("cat {path}/a; echo b > {path}/b; ln -s {path}/b in; ln -s $PWD/README.md {path}/back; ln -s $PWD/../documents {path}/out")), "a");
    assert_eq!(rpc.ok("fs.read", json!({ "path": "in" }))["content"], "b\n");
    assert_eq!(rpc.ok("fs.read", json!({ "path": format!("{path}/back") }))["content"], "# demo\n");
    rpc.refused("fs.write", json!({ "path": format!("{path}/out/f"), "content": "" }), "denied");
    assert!(!project.has(&path));

    rpc.session = rpc.ok("session.open", json!({}))["session"].take();
    rpc.refused("fs.read", json!({ "path": format!("{path}/a") }), "not_found");
}

#[test]
fn fifo_does_not_hang_a_file_tool() {
    let project = Project::new();
    project.host("mkfifo pipe");
    let mut rpc = RpcClient::open(&project, "allow", &[]);
    rpc.refused("fs.read", json!({ "path": "pipe" }), "invalid_input");
    rpc.refused("fs.list", json!({ "path": "pipe" }), "invalid_input");
    rpc.refused("fs.write", json!({ "path": "pipe", "content": "" }), "invalid_input");
    rpc.refused("fs.edit", json!({ "path": "pipe", "old": "a", "new": "b" }), "invalid_input");
}

#[test]
fn symlink_swapped_in_meanwhile_never_leads_outside() {
    let project = Project::new();
    project.host("echo CANARY > $OUTSIDE/f; mkdir d; echo inside > d/f; ln -s $OUTSIDE link");
    let mut rpc = RpcClient::open(&project, "allow", &[]);
    let _swapping = keep_exchanging(&project, "d", "link");
    let (mut reached, mut refused) = (0, 0);
    while reached < 15 || refused < 15 {
        rpc.call("fs.write", json!({ "path": "d/f", "content": "inside\n" }));
        match rpc.call("fs.read", json!({ "path": "d/f" }))["result"]["content"].as_str() {
            Some("inside\n") => reached += 1,
            Some(content) => panic!("read {content:?}"),
            None => refused += 1,
        }
    }
    assert_eq!(project.host("ls -A $OUTSIDE; cat $OUTSIDE/f"), "f\nCANARY\n");
}

#[test]
fn which_looks_on_the_commands_path() {
    let project = Project::new();
    project.host(
        "mkdir bin; touch bin/mine bin/inert $OUTSIDE/unseen; chmod +x bin/mine $OUTSIDE/unseen",
    );
    let mut rpc = RpcClient::open(&project, "on", &["--env", "PATH=$WS/bin:/usr/bin"]);
    for (program, path) in [
        ("mine", json!(project.fill("$WS/bin/mine"))),
        ("env", json!("/usr/bin/env")),
        ("inert", json!(null)),
        ("../documents/unseen", json!(null)),
        ("", json!(null)),
    ] {
        assert_eq!(rpc.ok("fs.which", json!({ "program": program }))["path"], path);
    }
}

#[test]
fn secret_that_a_file_tool_wrote_stays_usable_until_the_host_changes_it() {
    let project = Project::new();
    let mut rpc = RpcClient::open(&project, "allow", &[]);
    rpc.ok("fs.write", json!({ "path": ".env", "content": "K=1" }));
    rpc.ok("fs.edit", json!({ "path": ".env", "old": "1", "new": "2" }));
    assert_eq!(rpc.sh("cat .env"), "K=2");
    project.write(".env", "K=real");
    rpc.refused("fs.read", json!({ "path": ".env" }), "denied");
}

#[test]
fn secret_stays_hidden_from_a_read_while_its_folder_moves() {
    let project = Project::new();
    project.host("mkdir a b; echo CANARY > a/.env");
    let mut rpc = RpcClient::open(&project, "allow", &[]);
    rpc.ok("fs.write", json!({ "path": "src/.env", "content": "own" }));
    assert_eq!(rpc.ok("fs.read", json!({ "path": "src/.env" }))["content"], "own");
    let _swapping = keep_exchanging(&project, "a", "b");
    for _ in 0..30 {
        let response = rpc.call("fs.read", json!({ "path": "b/.env" }));
        let code = &response["error"]["data"]["code"];
        assert!(code == "denied" || code == "not_found", "{response}");
    }
}

#[test]
fn permission_bits_bind_file_tools_as_they_bind_commands() {
    let project = Project::new();
    project.host("echo old | tee kept shut; chmod 444 kept; chmod 200 shut");
    let mut rpc = RpcClient::open(&project, "allow", &[]);
    rpc.try_sh("echo new > kept").fails("Permission denied");
    rpc.try_sh("cat shut").fails("Permission denied");
    let write = json!({ "path": "kept", "content": "new\n" });
    rpc.refused("fs.write", write.clone(), "denied");
    rpc.refused("fs.read", json!({ "path": "shut" }), "denied");
    assert_eq!(project.host("cat kept; chmod 644 kept shut"), "old\n");
    rpc.ok("fs.write", write);
    assert_eq!(rpc.ok("fs.read", json!({ "path": "shut" }))["content"], "old\n");
}

#[test]
fn folder_past_the_limit_is_not_listed() {
    let project = Project::new();
    project.host("mkdir many; cd many; touch f; python3 -c 'import os\nfor n in range(49999): os.link(\"f\", str(n))'");
    let mut rpc = RpcClient::open(&project, "allow", &[]);
    let listed = rpc.ok("fs.list", json!({ "path": "many" }));
    assert_eq!(listed["entries"].as_array().unwrap().len(), 50_000);
    project.host("touch many/more");
    rpc.refused("fs.list", json!({ "path": "many" }), "too_large");
}
