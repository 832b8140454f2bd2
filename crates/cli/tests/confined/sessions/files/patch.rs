//! `fs.patch`.

use serde_json::json;

use super::TREE;
use crate::fixture::{Project, repeats};
use crate::sessions::rpc_client::{RpcClient, assert_holds};

/// Changes a few files at random, in each way that git has a header for.
const CHANGES: &str = r#"
import os, random, shutil, sys
random.seed(sys.argv[1])
NAMES = ["a", "b c", 'é"q', "d", "d/e", "d/f/g", "h/a", "tab\tbed"]
LINES = ["", "x", "x", " y ", "-- a/z", "++ b/z", "@@ -1 +1 @@", "\\ No", "- ", "*** Begin Patch", "é", "r\r"]
def lines(count): return [random.choice(LINES + [str(random.random())] * 6) for _ in range(count)]
def clear(path):
    for above in [path, os.path.dirname(path), path.split("/")[0]]:
        if os.path.islink(above) or os.path.isfile(above): os.remove(above)
    shutil.rmtree(path, ignore_errors=True)
    os.makedirs(os.path.dirname(path) or ".", exist_ok=True)
def write(path, rows):
    with open(path, "w", newline="") as file: file.write("\n".join(rows) + random.choice(["\n", "\n", ""]))
for _ in range(8):
    path, other = random.sample(NAMES, 2)
    is_file = os.path.isfile(path) and not os.path.islink(path)
    action = random.choice(["edit"] * 4 + ["move", "mode", "delete", "link", "new"]) if is_file else "new"
    if action in ("edit", "move"):
        rows = open(path, newline="").read().split("\n")
        for _ in range(random.randrange(4)):
            at = random.randrange(len(rows) + 1)
            rows[at:at + random.randrange(3)] = lines(random.randrange(3))
        if action == "move": clear(path); clear(path := other)
        write(path, rows)
    elif action == "mode": os.chmod(path, os.stat(path).st_mode ^ 0o111)
    else: clear(path)
    if action == "link": os.symlink(random.choice(["nowhere", "/nowhere"]), path)
    if action == "new": write(path, [row + random.choice(["", "\r"] if path == "a" else [""]) for row in lines(random.choice([0, 1, 40]))])
"#;

#[test]
fn what_git_diff_writes_turns_the_old_tree_into_the_new() {
    let project = Project::new();
    project.write("$OUTSIDE/change.py", CHANGES);
    project.host("git clone -q . $OUTSIDE/model");
    let mut rpc = RpcClient::open(&project, "allow", &[]);
    let options =
        ["-M", "-U1 -C --find-copies-harder", "--no-renames --no-prefix", "-B --no-renames -U9"];
    let tree = TREE.replace("%m", "");
    let tree = format!("{tree}; find . -name .git -prune -o -type f -perm -100 -print | sort");
    for (seed, options) in (0..repeats("STOCKADE_TEST_PATCHES", 12)).zip(options.iter().cycle()) {
        let patch = project.host(&format!(
            "cd $OUTSIDE/model; python3 ../change.py {seed}; git add -A; git clean -fdq
            git diff --cached {options}; git commit -q --allow-empty -m next"
        ));
        let response = rpc.call("fs.patch", json!({ "patch": patch }));
        assert!(
            patch.is_empty() || response.get("result").is_some(),
            "{seed}: {response}\n{patch}"
        );
        let expected = project.host(&format!("cd $OUTSIDE/model; {tree}"));
        assert_eq!(project.host(&tree), expected, "{seed}:\n{patch}");
    }
}

#[test]
fn patch_of_many_files_is_one_approval_and_one_step_of_undo() {
    let project = Project::new();
    project.host("echo old > gone; chmod 750 src/a.txt");
    let (mut rpc, before) = (RpcClient::open(&project, "on", &[]), project.host(TREE));
    let patch = "*** Begin Patch\n*** Update File: src/a.txt\n*** Move to: lib/b.txt\n@@\n-one\n+two
*** Add File: .env\n+K=own\n*** Delete File: gone\n*** Update File: README.md\n+more\n*** End Patch\n";
    rpc.decisions.extend(["once"; 3]);
    let files = json!([
        { "path": "lib/b.txt", "kind": "moved", "from": "src/a.txt" },
        { "path": ".env", "kind": "created", "from": null },
        { "path": "gone", "kind": "deleted", "from": null },
        { "path": "README.md", "kind": "modified", "from": null },
    ]);
    assert_eq!(rpc.ok("fs.patch", json!({ "patch": patch }))["files"], files);
    assert_holds(&rpc.asked()[0]["prompt"], "| move src/a.txt to lib/b.txt");
    let seen = rpc.sh("cat lib/b.txt .env README.md; stat -c %a lib/b.txt; ls");
    assert_eq!(seen, "two\nK=own\n# demo\nmore\n750\nREADME.md\nlib\n");
    rpc.ok("undo", json!({}));
    assert_eq!(project.host(TREE), before);
}

#[test]
fn patch_that_fails_anywhere_changes_nothing() {
    let project = Project::new();
    project.host("echo CANARY > server.key; echo one > fixed; chmod 444 fixed; ln -s $OUTSIDE out");
    let (mut rpc, before) = (RpcClient::open(&project, "allow", &[]), project.host(TREE));
    let good = "--- a/README.md\n+++ b/README.md\n@@ -1 +1 @@\n-# demo\n+changed
--- a/src/a.txt\n+++ /dev/null\n@@ -1 +0,0 @@\n-one\n";
    let create = |path: &str| format!("--- /dev/null\n+++ b/{path}\n@@ -0,0 +1 @@\n+x\n");
    let change = |path: &str| format!("--- a/{path}\n+++ b/{path}\n@@ -1 +1 @@\n-one\n+two\n");
    let link = |path: &str| {
        format!("diff --git a/{path} b/{path}\nnew file mode 120000\n{}", create(path))
    };
    let bare = ["r/HEAD", "r/config", "r/objects/x", "r/refs/x"].map(create).concat();
    for (bad, code, cause) in [
        (change("README.md"), "invalid_input", r#""README.md": hunk 1 of 1 does not match"#),
        (change("missing"), "not_found", "missing"),
        (change("fixed"), "denied", "Permission denied"),
        (change("server.key"), "denied", "secret"),
        (create("fixed"), "invalid_input", "exists already"),
        (create("fixed/under"), "invalid_input", "other than a folder"),
        (create("../documents/f"), "denied", "--allow-write"),
        (create("out/f"), "denied", "--allow-write"),
        (create(".git/hooks/pre-commit"), "denied", "hooks"),
        (link(".vscode"), "denied", "protected"),
        (link("l") + &create("l/f"), "invalid_input", "other than a folder"),
        (bare, "denied", "git would act on it"),
        (
            "diff --git a/server.key b/n\ncopy from server.key\ncopy to n\n".into(),
            "denied",
            "secret",
        ),
    ] {
        let refusal = rpc.refused("fs.patch", json!({ "patch": format!("{good}{bad}") }), code);
        assert_holds(&refusal["message"], cause);
        assert_eq!(project.host(TREE), before, "{bad}");
    }
    assert_eq!(
        (project.host("ls $OUTSIDE"), rpc.ok("log", json!({}))),
        ("".into(), json!({ "runs": [] }))
    );
}
