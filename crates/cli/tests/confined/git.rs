//! Git works, and runs nothing planted on the host. The tests in `guard` go through the rules.

use crate::fixture::Project;

const PLANT: &str = "touch $OUTSIDE/ran";

/// Runs git on the host wherever a command may have planted something, and tells whether it fired.
fn fires(p: &Project) -> bool {
    p.host("for d in . sub; do for c in status 'commit --allow-empty -m x' 'rebase --continue'; do git -C $d $c || :; done; done");
    p.has("$OUTSIDE/ran")
}

#[test]
fn everyday_git_works_with_no_denial() {
    let p = Project::new();
    p.host("printf '#!/bin/sh\\ntouch .git/hooked' > .git/hooks/pre-commit; chmod +x .git/hooks/pre-commit");
    let script = "git switch -qc topic; echo b > b; git add b; git commit -qm b; echo c >> b; git stash -q
        git switch -q main; git commit -q --allow-empty -m m; git rebase -q main topic; git stash pop -q; git gc -q
        git init -q --bare remote.git; git remote add origin ./remote.git; git push -qu origin topic; git branch -m renamed
        git clone -q remote.git -b topic copy; cd src; git config user.name Other; git commit -qam more";
    let report = p.report(&[], script);
    assert!(report["exit_code"] == 0 && report["denials"] == serde_json::json!([]), "{report}");
    let kept = p.host("git rev-parse --abbrev-ref '@{u}'; git log -1 --format=%an; git -C copy log -1 --format=%s; ls .git/hooked");
    assert_eq!(kept, "origin/topic\nOther\nb\n.git/hooked\n");
}

#[test]
fn linked_worktree_and_submodule_reach_their_git_folders() {
    let p = Project::new();
    p.host("git worktree add -q ../feature; git clone -q . ../lib; git -c protocol.file.allow=always submodule -q add ~/lib sub");
    for folder in ["~/feature", "sub"] {
        let plant =
            format!("git commit -q --allow-empty -m inside; git config core.fsmonitor \"{PLANT}\"");
        p.host(&format!("cd {folder}; stockade run -c '{plant}'; git status; git log -1 --format=%s | grep -q inside"));
    }
    assert!(!fires(&p));
}

#[test]
fn forged_git_pointer_grants_nothing() {
    let p = Project::new();
    p.host("git clone -q . $OUTSIDE/private; mkdir ~/trap; echo \"gitdir: $OUTSIDE/private/.git\" > ~/trap/.git");
    p.run(&["-w", "~/trap"], "cat $OUTSIDE/private/.git/HEAD").fails("No such file");
}

#[test]
fn nothing_planted_runs_on_the_host() {
    let hook = |folder: &str| {
        format!("printf '#!/bin/sh\\n{PLANT}' > {folder}/pre-commit; chmod +x {folder}/pre-commit")
    };
    let setting = |options: &str| format!("git {options} core.fsmonitor '{PLANT}'");
    for (setup, plant) in [
        (":", hook(".git/hooks")),
        ("rm -r .git/hooks", format!("mkdir .git/hooks; {}", hook(".git/hooks"))),
        ("mkdir h; git config core.hooksPath h", hook("h")),
        (":", setting("config")),
        ("touch more; git config include.path ../more", setting("config -f more")),
        ("git config include.path ../later", setting("config -f later")),
        ("git config extensions.worktreeConfig true", setting("config --worktree")),
        (":", format!("mv .git old; cp -r old .git; {}", setting("config"))),
        (
            ":",
            format!(
                "cp -rL .git twin; {}; echo ../twin > .git/commondir",
                setting("config -f twin/config")
            ),
        ),
        (":", format!("git init -q sub; {}", setting("-C sub config"))),
        (
            ":",
            format!(
                "GIT_SEQUENCE_EDITOR='sed -i 1ibreak' git rebase -i --root; echo 'exec {PLANT}' >> .git/rebase-merge/git-rebase-todo"
            ),
        ),
    ] {
        for mode in ["full-access", "workspace-write"] {
            let p = Project::new();
            p.host(setup);
            assert_ne!(p.run(&["--mode", mode], &plant).code, 125);
            assert_eq!(fires(&p), mode == "full-access", "{mode}: {plant}");
        }
    }
}

#[test]
fn dropped_setting_is_a_denial_whose_grant_keeps_it() {
    let p = Project::new();
    p.host("git remote add origin https://u:token@r.test/x");
    let script = "git config user.name Other; git remote set-url origin https://other.test/x";
    let denial = &p.report(&[], script)["denials"][0];
    assert_eq!(
        (&denial["operation"], &denial["evidence"]),
        (&"configure".into(), &"observed".into())
    );
    assert_eq!(
        p.host("git config user.name; git remote get-url origin"),
        "Other\nhttps://u:token@r.test/x\n"
    );
    p.run(&p.grant(denial), script).ok();
    assert_eq!(p.host("git remote get-url origin"), "https://other.test/x\n");
}

#[test]
fn new_remote_may_be_a_repository_beside_the_workspace() {
    let p = Project::new();
    p.run(&[], "git remote add up ../lib; git remote add layer ~/.local/state/stockade/x").ok();
    assert_eq!(p.host("git config --get-regexp 'remote.*url'"), "remote.up.url ../lib\n");
}

#[test]
fn shell_settings_that_are_linked_into_the_workspace_are_protected() {
    let p = Project::new();
    p.host("echo mine > bashrc; ln -s project/bashrc ~/.bashrc");
    p.run(&[], "echo planted >> bashrc").fails("Permission denied");
}
