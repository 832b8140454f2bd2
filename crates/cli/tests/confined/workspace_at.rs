//! `--workspace-at`: the workspace at another path.

use serde_json::json;

use crate::fixture::Project;
use crate::sessions::rpc_client::RpcClient;

const AT: [&str; 2] = ["--workspace-at", "/testbed"];
/// The workspace's own path is a symlink, and then a second mount among the host's folders.
const BOTH: [&[&str]; 2] = [&AT, &["--workspace-at", "/testbed", "--allow-read", "$ROOT/home"]];

#[test]
fn both_paths_lead_to_the_same_files_and_the_run_is_undone() {
    for flags in BOTH {
        let p = Project::new();
        let script = "echo $PWD; pwd -P; realpath a.txt; echo new > /testbed/x
            python3 -c 'import os; os.rename(\"/testbed/x\", \"$WS/y\"); os.link(\"$WS/y\", \"z\")'
            mkdir ../d; echo two > $WS/d/../src/a.txt";
        let report = p.report(&[flags, &["--cwd", "/testbed/src"]].concat(), script);
        let printed = "/testbed/src\n/testbed/src\n/testbed/src/a.txt\n";
        assert_eq!((&report["stdout"]["text"], &report["exit_code"]), (&json!(printed), &json!(0)));
        assert_eq!(p.host("cat y src/a.txt; stat -c %h src/z"), "new\ntwo\n2\n");
        assert_eq!(p.host("stockade undo >&2; ls; git status -s"), "README.md\nsrc\n");
    }
}

#[test]
fn hidden_and_protected_files_hold_at_both_paths_and_are_told_by_the_hosts() {
    for flags in BOTH {
        let p = Project::new();
        p.host("echo K=CANARY > .env; echo CANARY > app.key; mkdir no; echo CANARY > no/f");
        let script = "for top in /testbed $WS; do cat $top/{.env,app.key,no/f} || true
            echo x > $top/.git/hooks/pre-commit || true; done; rm $WS || mv /testbed/no /testbed/yes";
        let report = p.report(&[flags, &["--deny", "/testbed/no"]].concat(), script);
        assert!(!report["stdout"].to_string().contains("CANARY"), "{report:#}");
        assert!(!p.has(".git/hooks/pre-commit") && p.has("no/f"));
        let denials = report["denials"].as_array().unwrap();
        for (target, flag) in [("app.key", "--allow-read"), (".env", "--allow-read")] {
            let target = p.fill(&format!("$WS/{target}"));
            let denial = denials.iter().find(|it| it["target"] == target).expect(&target);
            assert_eq!(p.grant(denial), [flag, &target]);
        }
        assert!(!report["denials"].to_string().contains("\"/testbed"), "{report:#}");

        let grants = ["--allow-read", "/testbed/*.key", "--allow-write", "/testbed/.git/hooks"];
        let script = "cat app.key $WS/app.key; echo x > .git/hooks/pre-commit";
        assert_eq!(p.run(&[flags, &grants].concat(), script).ok(), "CANARY\nCANARY\n");
        assert!(p.has(".git/hooks/pre-commit"));
    }
}

#[test]
fn explain_and_trace_take_the_commands_spelling() {
    let p = Project::new();
    p.host("echo key > app.key; ln -s /testbed/app.key link");
    let explain = |verb, path| p.cli(&[&["explain", verb, path], &AT[..]].concat());
    explain("write", "/testbed/src/new").ok();
    for path in ["/testbed/app.key", "link"] {
        let done = explain("read", path);
        assert!(
            done.code == 1 && done.out.contains(&p.fill("--allow-read $WS/app.key")),
            "{done:?}"
        );
    }
    let report = p.report(&[&AT[..], &["--trace"]].concat(), "cat /testbed/app.key 2>&- || true");
    let denials = report["denials"].as_array().unwrap();
    assert!(denials.iter().any(|it| it["target"] == p.fill("$WS/app.key")), "{report:#}");
}

#[test]
fn paths_that_git_writes_are_the_hosts() {
    let p = Project::new();
    let script = "git worktree add -q one; git worktree add -q gone; git worktree remove gone
        git -C one commit -qm one --allow-empty; git clone -q --shared /testbed copy
        git remote add copy /testbed/copy; git init -q --separate-git-dir apart.git apart
        git -C copy log -1 --format=%s";
    assert_eq!(p.run(&AT, script).ok(), "first\n");
    assert_eq!(p.host("grep -rl --exclude-dir=logs /testbed . || true"), "");
    let script = "git worktree prune; git -C one log -1 --format=%s; git -C copy fetch -q
        git fetch -q copy; git -C apart status -s; git worktree list | wc -l";
    assert_eq!(p.host(script), "one\n2\n");
}

#[test]
fn git_works_in_a_linked_work_tree_and_a_submodule_with_the_users_includes() {
    let p = Project::new();
    p.host(
        "git worktree add -q ../linked; git clone -q . $OUTSIDE/lib
        git -c protocol.file.allow=always submodule add -q $OUTSIDE/lib vendor/lib
        printf '[user]\nname = Work\n' > ~/.work; git config --global includeIf.gitdir:~/project/.path .work",
    );
    for workspace in ["$ROOT/home/linked", "$WS/vendor/lib", "$WS"] {
        let script = "git commit -qm inside --allow-empty; git rev-parse --show-toplevel";
        assert_eq!(p.run(&[&AT[..], &["-w", workspace]].concat(), script).ok(), "/testbed\n");
        assert_eq!(
            p.host(&format!("git -C {workspace} log -1 --format='%s %an'")),
            "inside Work\n"
        );
    }
}

#[test]
fn folder_of_the_host_at_that_path_is_neither_shown_nor_changed() {
    let p = Project::new();
    p.host("mkdir -p $ROOT/a/b/bin; echo host > $ROOT/a/b/bin/f");
    let flags = ["--workspace-at", "$ROOT/a/b", "--env", "PATH=$ROOT/a/b/bin:/usr/bin:/bin"];
    for mode in ["workspace-write", "full-access"] {
        let flags = [&flags[..], &["--mode", mode]].concat();
        assert_eq!(p.run(&flags, "ls; touch src/made").ok(), "README.md\nsrc\n");
        p.run(&flags, "mv $ROOT/a $ROOT/moved").fails("busy");
    }
    assert_eq!(p.host("cd $ROOT/a; find . -type f"), "./b/bin/f\n");
}

#[test]
fn host_root_and_granted_neighbours_are_still_reached() {
    let p = Project::new();
    p.host("echo notes > $OUTSIDE/n; echo key > app.key");
    let flags = [&AT[..], &["--mode", "full-access", "--deny", "app.key"]].concat();
    let script = "pwd -P; cat $OUTSIDE/n; touch new; ! cat app.key && ! cat $WS/app.key";
    assert_eq!(p.run(&flags, script).ok(), "/testbed\nnotes\n");
    let flags = [&AT[..], &["--allow-read", ".."]].concat();
    assert_eq!(p.run(&flags, "cat ../documents/n").ok(), "notes\n");
    let flags = [&AT[..], &["--allow-read", "../documents", "--allow-write", "../feat"]].concat();
    let script = "git worktree add -q ../feat; cat ../documents/n ../feat/src/a.txt";
    assert_eq!(p.run(&flags, script).ok(), "notes\none\n");
    assert_eq!(p.host("git -C ../feat branch --show-current"), "feat\n");
}

#[test]
fn session_takes_either_spelling_and_keeps_the_path_when_resumed() {
    let p = Project::new();
    p.host("echo key > app.key");
    let open = json!({ "approval": "allow", "workspace_at": "/testbed" });
    let mut rpc = RpcClient::with(&p, open, &[]);
    rpc.ok("fs.write", json!({ "path": "/testbed/src/b.txt", "content": "b" }));
    rpc.refused("fs.read", json!({ "path": "/testbed/app.key" }), "denied");
    let exec = json!({ "script": p.fill("pwd; cat $WS/src/b.txt"), "cwd": "/testbed/src" });
    assert_eq!(rpc.stdout("exec", exec), "/testbed/src\nb");
    let in_shell = |script| json!({ "script": script, "shell": "main" });
    rpc.stdout("exec", in_shell("cd src; git remote add own /testbed; git config user.name In"));
    assert_eq!(rpc.stdout("exec", in_shell("echo $PWD; git fetch -q own")), "/testbed/src\n");
    assert_eq!(p.host("git config --get-all remote.own.url"), p.fill("$WS\n"));
    rpc.ok("session.close", json!({}));
    let id = rpc.session.clone();
    let elsewhere = json!({ "id": id, "workspace_at": "/other" });
    rpc.refused("session.open", elsewhere, "invalid_input");
    assert_eq!(
        rpc.ok("session.open", json!({ "id": id, "policy": {} }))["workspace_at"],
        "/testbed"
    );
    assert_eq!(rpc.sh("pwd"), "/testbed\n");
}

#[test]
fn named_session_runs_commands_with_and_without_it() {
    let p = Project::new();
    p.host("git init -q $OUTSIDE/deep");
    for workspace in ["$WS", "$OUTSIDE/deep"] {
        for (name, order) in [("a", ["/testbed", workspace]), ("b", [workspace, "/testbed"])] {
            for at in order {
                let session = ["--session", name, "--idle", "1s", "-w", workspace];
                let flags = [&session[..], &["--workspace-at", at]].concat();
                let done = p.run(&flags, &format!("ls {workspace}/.git/HEAD >&2; pwd -P"));
                assert_eq!(done.ok().trim(), p.fill(at));
            }
        }
    }
}

#[test]
fn projects_file_sets_it_once_trusted() {
    let p = Project::new();
    p.write("stockade.toml", "workspace_at = '/testbed'");
    assert_eq!(p.run(&[], "pwd").ok(), p.fill("$WS\n"));
    p.cli(&["trust"]).ok();
    assert_eq!(p.run(&[], "pwd").ok(), "/testbed\n");
}

#[test]
#[cfg(target_os = "linux")]
fn unsuitable_path_or_level_is_refused_with_its_cause() {
    let p = Project::new();
    for (path, cause) in [
        ("testbed", "an absolute path"),
        ("/a/../b", "without `..`"),
        ("/", "the root folder"),
        ("/usr", "a system folder"),
        ("/etc/x", "a system folder"),
        ("/proc", "a system folder"),
        ("/tmp", "a temporary folder"),
        ("$ROOT/home", "your home folder"),
        ("$WS/src", "the workspace's own path"),
        ("$ROOT/home/.local", "the state folder"),
        ("$OUTSIDE", "would cover"),
        ("$OUTSIDE/x", "it lies in"),
    ] {
        let flags = ["--workspace-at", path, "--allow-read", "$OUTSIDE", "--isolation", "full"];
        p.run(&flags, "touch ran").refused(cause);
    }
    let flags = ["--workspace-at", "/tmp/w", "--session", "s", "--isolation", "full"];
    p.run(&flags, "touch ran").refused("could move it");
    let flags = ["--workspace-at", "$ROOT/none", "--mode", "full-access", "--isolation", "full"];
    p.run(&flags, "touch ran").refused("create that folder");
    p.run(&[&AT[..], &["--isolation", "basic"]].concat(), "touch ran")
        .refused("only full isolation");
    assert!(!p.has("ran") && !p.has("$ROOT/none"));
}
