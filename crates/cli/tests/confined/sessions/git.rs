use serde_json::json;

use super::rpc_client::{RpcClient, assert_holds};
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

const PATCH: &str = "--- a/src/a.txt\n+++ b/src/a.txt\n@@ -1 +1 @@\n-one\n+two\n";

#[test]
fn searches_and_dry_runs_ask_nobody_and_apply_reset_and_clean_ask_and_can_be_undone() {
    let project = Project::new();
    project.write("scratch", "one\n");
    let mut rpc = RpcClient::open(&project, "on", &[]);
    let head = project.host("git rev-parse HEAD");
    for (params, output) in [
        (json!({ "args": ["grep", "-n", "-e", "--output", "-e", "^one"] }), "src/a.txt:1:one\n"),
        (json!({ "args": ["merge-base", "HEAD", "main"] }), &head),
        (json!({ "args": ["clean", "-nd"] }), "Would remove scratch\n"),
        (json!({ "args": ["apply", "--numstat"], "stdin": PATCH }), "1\t1\tsrc/a.txt\n"),
    ] {
        assert_eq!(rpc.stdout("git", params), output);
    }
    // What looks like a dry run and isn't one can't write.
    let feigned = rpc.ok("git", json!({ "args": ["clean", "-f", "-n", "--no-dry-run"] }));
    assert!(feigned["exit_code"] != 0 && project.has("scratch"), "{feigned:#}");
    rpc.refused("git", json!({ "args": ["log", "--stdin"], "stdin": "" }), "invalid_input");
    assert!(rpc.asked().is_empty());

    rpc.decisions.extend(["once"; 4]);
    rpc.stdout("git", json!({ "args": ["apply"], "stdin": PATCH }));
    assert_eq!(rpc.asked()[0]["calls"][0]["arguments"]["stdin"], PATCH);
    assert_eq!(project.read("src/a.txt"), "two\n");
    rpc.stdout("git", json!({ "args": ["reset", "--hard"] }));
    assert_eq!(project.read("src/a.txt"), "one\n");
    rpc.stdout("git", json!({ "args": ["clean", "-f"] }));
    assert!(!project.has("scratch"));
    rpc.ok("undo", json!({}));
    assert_eq!((project.read("scratch"), rpc.asked().len()), ("one\n".into(), 4));
}

#[test]
fn grep_shows_no_hidden_file_and_clean_reset_and_apply_destroy_none() {
    let project = Project::new();
    let secrets = [".env", "server.key", "deploy/id.pem", "tracked.key"];
    project
        .host("mkdir deploy; echo old > tracked.key; git add -f tracked.key; git commit -qm key");
    for path in secrets {
        project.write(path, "API_TOKEN=hunter2\n");
    }
    project.write(".gitignore", ".env\ndeploy\nbuilt\n");
    project.write("built", "API_TOKEN=plain\n");
    let mut rpc = RpcClient::open(&project, "allow", &[]);
    let found =
        rpc.ok("git", json!({ "args": ["grep", "--untracked", "--no-exclude-standard", "TOKEN"] }));
    assert!(found.to_string().contains("plain") && !found.to_string().contains("hunter2"));

    let removal = "--- a/server.key\n+++ /dev/null\n@@ -1 +0,0 @@\n-API_TOKEN=hunter2\n";
    for params in [
        json!({ "args": ["apply"], "stdin": removal }),
        json!({ "args": ["reset", "--hard"] }),
        json!({ "args": ["clean", "-ffdx"] }),
    ] {
        let report = rpc.ok("git", params.clone());
        for path in secrets {
            assert!(project.has(path), "{params} took {path}: {report:#}");
            assert_eq!(project.read(path), "API_TOKEN=hunter2\n", "{params}");
        }
    }
    assert!(!project.has("built"));
    rpc.ok("undo", json!({}));
    assert_eq!(project.read("built"), "API_TOKEN=plain\n");
}

#[test]
fn cut_output_is_never_a_success() {
    let project = Project::new();
    project.host("seq 30000 >> README.md");
    let diff = json!({ "args": ["diff"] });
    let mut rpc = RpcClient::open(&project, "allow", &["--max-output", "4KiB"]);
    assert_holds(&rpc.refused("git", diff.clone(), "too_large")["message"], "--max-output");
    assert!(rpc.stdout("git", json!({ "args": ["diff", "--stat"] })).contains("30000"));

    // A model gets less than a program does.
    let mut rpc = RpcClient::open(&project, "allow", &[]);
    assert!(rpc.stdout("git", diff.clone()).contains("\n+15000\n"));
    rpc.sh("seq 30000 > numbers");
    for (name, arguments) in [("git", diff), ("diff", json!({}))] {
        let result = rpc.ok("tools.call", json!({ "name": name, "arguments": arguments }));
        assert_eq!(result["is_error"], true);
        assert_holds(&result["text"], "so it was cut");
    }
}
