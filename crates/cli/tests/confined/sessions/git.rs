use serde_json::json;

use super::rpc_client::RpcClient;
use crate::fixture::Project;

#[test]
fn reading_asks_nobody_writing_asks_and_the_rest_is_refused() {
    let project = Project::new();
    project.write("README.md", "changed\n");
    let mut rpc = RpcClient::open(&project, "on", &[]);
    for (args, part) in [
        (json!(["status"]), "modified"),
        (json!(["diff"]), "+changed"),
        (json!(["log"]), "first"),
        (json!(["show", "HEAD:src/a.txt"]), "one"),
        (json!(["ls-files"]), "src/a.txt"),
        (json!(["blame", "src/a.txt"]), "Test"),
        (json!(["rev-parse", "--abbrev-ref", "HEAD"]), "main"),
    ] {
        assert!(rpc.stdout("git", json!({ "args": args })).contains(part), "{args}");
    }
    for args in [json!(["push"]), json!(["diff", "--outp=x"]), json!(["-c", "a.b=c", "log"])] {
        rpc.refused("git", json!({ "args": args }), "denied");
    }
    assert!(rpc.asked().is_empty());

    rpc.decisions.extend(["deny", "once"]);
    let commit = json!({ "args": ["commit", "-am", "second"] });
    rpc.refused("git", commit.clone(), "not_approved");
    rpc.stdout("git", commit);
    assert_eq!(project.host("git log --format='%an %s'"), "Test second\nTest first\n");
}

#[test]
fn git_tool_runs_no_hook_driver_editor_or_planted_git_and_is_not_redirected() {
    let project = Project::new();
    project.host(
        r#"mkdir bin; printf '#!/bin/sh\necho RAN >&2\n' > bin/git; chmod +x bin/git
        cp bin/git .git/hooks/pre-commit; echo '* diff=x' > .gitattributes; echo more >> README.md
        for key in core.fsmonitor core.pager core.editor diff.external diff.x.textconv; do git config $key $WS/bin/git; done"#,
    );
    let flags = [
        "--env",
        "PATH=$WS/bin:/usr/bin:/bin",
        "--env",
        "GIT_DIR=/nowhere",
        "--env",
        "GIT_INDEX_FILE=other",
    ];
    let mut rpc = RpcClient::open(&project, "allow", &flags);
    for args in [
        json!(["status"]),
        json!(["diff"]),
        json!(["log", "-p"]),
        json!(["blame", "README.md"]),
        json!(["stash"]),
        json!(["stash", "show", "-p"]),
        json!(["stash", "list", "-p"]),
        json!(["stash", "pop"]),
        json!(["commit", "-aem", "x"]),
    ] {
        let report = rpc.ok("git", json!({ "args": args }));
        assert!(
            report["exit_code"] == 0 && !report.to_string().contains("RAN"),
            "{args}: {report:#}"
        );
    }
    assert!(!project.has("other"));
    assert!(rpc.sh("unset GIT_DIR GIT_INDEX_FILE; /usr/bin/git show 2>&1").contains("RAN"));
}

#[test]
fn typed_switch_treats_any_name_as_a_name() {
    let project = Project::new();
    project.host("git update-ref refs/heads/--detach HEAD; echo changed > README.md");
    let mut rpc = RpcClient::open(&project, "allow", &[]);
    let mut switch = |branch: &str, create: bool| {
        let response = rpc.call("git.switch", json!({ "branch": branch, "create": create }));
        (response["result"]["exit_code"] == 0, project.host("git symbolic-ref --short HEAD"))
    };
    assert_eq!(switch("a;$(b)", true), (true, "a;$(b)\n".into()));
    for name in ["-", "@{-1}", "README.md", "--discard-changes", "HEAD~0"] {
        assert_eq!(switch(name, false), (false, "a;$(b)\n".into()), "{name}");
    }
    assert_eq!(switch("--detach", false), (true, "--detach\n".into()));
    assert_eq!(project.read("README.md"), "changed\n");
}

#[test]
fn symlink_in_a_git_folder_of_any_name_is_refused() {
    let project = Project::new();
    project.host("git init -q --separate-git-dir=.bare .");
    let mut rpc = RpcClient::open(&project, "allow", &[]);
    rpc.sh("true");
    rpc.try_sh("ln -s /nowhere .bare/logs/planted").fails("Permission denied");
    assert!(!project.has(".bare/logs/planted"));
}
