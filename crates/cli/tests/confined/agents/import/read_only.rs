//! Globs in `files.read_only`.

use crate::fixture::Project;

const POLICY: &[&str] = &["--config", "$ROOT/policy.toml"];

fn project(globs: &str) -> Project {
    let project = Project::new();
    project.write("$ROOT/policy.toml", &format!("files.read_only = [{globs}]"));
    project
}

#[test]
fn match_can_be_read_but_not_changed_removed_or_made_by_any_means() {
    let project = project("'*.lock', '$WS/conf/*.ini'");
    let set_up = "mkdir -p sub other; echo kept | tee sub/a.lock target > other/b.ini; \
                  ln -f sub/a.lock second; ln -sf target link.lock";
    project.host(set_up);
    assert_eq!(
        project.run(POLICY, "cat sub/a.lock; echo > sub/free; mv other o; mv o other").ok(),
        "kept\n"
    );
    let attempts = [
        "echo > sub/a.lock",
        "echo > second",
        "echo > target",
        "echo > src/new.lock",
        "echo > $OUTSIDE/new.lock",
        "chmod 600 sub/a.lock",
        "ln sub/a.lock third",
        "ln -s README.md new.lock",
        "echo > t; mv t sub/a.lock",
        "mkdir folder.lock",
        "ln -s other conf && rm conf",
        "mv other conf",
        "mv sub moved && mv moved sub",
        "rm sub/a.lock",
    ];
    let granted = ["--allow-write", "sub/a.lock", "--allow-write", "$OUTSIDE"];
    for attempt in attempts {
        let report = project.report(&[POLICY, &granted].concat(), attempt);
        let denial = &report["denials"][0];
        let is_refused = report["exit_code"] != 0 && denial["grant"].is_null();
        let rule = denial["rule"].as_str().unwrap_or_default();
        assert!(is_refused && rule.starts_with("files.read_only"), "{attempt}: {report}");
    }
    assert_eq!(
        project.host("cat sub/a.lock target; find . -name '*new.lock' -o -name conf"),
        "kept\nkept\n"
    );
    project.run(&granted[2..], &attempts.join(" && ")).ok();
}

#[test]
fn gits_own_lock_files_are_no_match() {
    let project = project("'*.lock', '**/*.lock'");
    let script = "echo more >> README.md && git commit -qam more && git branch b && git gc -q \
                  && git worktree add -q tree && git -C tree commit -q --allow-empty -m empty \
                  && git init -q --bare bare.git && git push -q bare.git b && git clone -q -b b bare.git copy";
    project.run(POLICY, script).ok();
    project.run(POLICY, "echo > tree/Cargo.lock").fails("Permission denied");
}

#[test]
fn explain_agrees_and_full_access_is_refused() {
    let project = project("'*.lock'");
    let explain = |verb, path| project.cli(&[&["explain", verb, path], POLICY].concat());
    let done = explain("write", "src/new.lock");
    assert!(done.code == 1 && done.out.contains("files.read_only *.lock"), "{done:#?}");
    explain("read", "src/new.lock").ok();
    explain("write", ".git/index.lock").ok();
    project.run(&[POLICY, &["--mode", "full-access"]].concat(), "true").refused("list the paths");
}
