//! How a fork's commits arrive.

use super::{FILES, answer, apply, diverged, in_fork};
use crate::fixture::Project;

const COMMIT: &str = "echo two > src/a.txt; git commit -qam theirs";
const OURS: &str = "echo mine > README.md; git commit -qam ours";
const REPOSITORY: &str = "git fsck --no-dangling 2>&1 | sed /^notice/d; git for-each-ref
    git rev-parse -q --verify HEAD || :; git ls-files --stage; git stash list";
/// Each ref with its commit's subject, and then the status.
const SUMMARY: &str = "git for-each-ref --format='%(refname:short) %(subject)'; git status --short";

/// Checks what `script` prints once the fork `a` is applied, and that an undo takes that back.
#[track_caller]
fn arrives(project: &Project, script: &str, wanted: &str) {
    let state = format!("{REPOSITORY}; {FILES}");
    let before = project.host(&state);
    let said = apply(project, "a");
    assert_eq!(project.host(&format!("git fsck --no-dangling; {script}")), wanted, "{said}");
    assert!(!said.contains("left out .git/refs/heads"), "{said}");
    project.cli(&["undo"]).ok();
    assert_eq!(project.host(&state), before);
}

#[test]
fn branch_moves_forward_and_keeps_the_users_staged_and_unstaged_work() {
    let ours = "echo staged > new; git add new; echo unstaged >> README.md";
    let project = diverged(":", &format!("{COMMIT}; touch loose"), ours);
    arrives(&project, SUMMARY, "main theirs\n M README.md\nA  new\n?? loose\n");
    apply(&project, "a");
    in_fork(&project, "a", "git add loose; git commit -qm more");
    arrives(&project, SUMMARY, "main more\n M README.md\nA  new\n");
}

#[test]
fn commits_that_cannot_move_the_branch_get_their_own() {
    let project = diverged("git branch fork-a", COMMIT, OURS);
    arrives(&project, SUMMARY, "fork-a first\nfork-a-2 theirs\nmain ours\n M src/a.txt\n");
    assert_eq!(answer(&project, &["apply", "a"])["refs"][0]["instead_of"], "refs/heads/main");
    in_fork(&project, "a", "git commit -q --allow-empty -m more");
    arrives(&project, SUMMARY, "fork-a first\nfork-a-2 more\nmain ours\n M src/a.txt\n");
}

#[test]
fn staged_work_on_the_same_file_stays_staged() {
    let set_up = "seq 9 > n; git add n; git commit -qm n";
    let project =
        diverged(set_up, "sed -i s/1/a/ n; git commit -qam theirs", "sed -i s/9/b/ n; git add n");
    let script = format!("{SUMMARY}; git show :n | paste -s -d ''; paste -s -d '' n");
    arrives(&project, &script, "fork-a theirs\nmain n\nMM n\n12345678b\na2345678b\n");
}

#[test]
fn rewritten_history_never_replaces_the_users() {
    let theirs =
        "git commit -q --amend -m amended; git checkout -q topic; git rebase -q --onto main HEAD~";
    let set_up =
        "git checkout -qb topic; touch t; git add t; git commit -qm topic; git checkout -q main";
    let wanted = "fork-a amended\nfork-a-2 topic\nmain first\ntopic topic\n?? t\n";
    arrives(&diverged(set_up, theirs, ":"), SUMMARY, wanted);
}

#[test]
fn new_branches_and_tags_arrive_and_none_is_deleted_or_replaced() {
    let theirs = format!(
        "git branch -qD old; git checkout -qb new; {COMMIT}; git tag light; git tag -m note annotated; git tag -f v1"
    );
    let wanted =
        "main first\nnew theirs\nold first\nannotated note\nlight theirs\nv1 first\n M src/a.txt\n";
    let project = diverged("git branch old; git tag v1", &theirs, ":");
    arrives(&project, SUMMARY, wanted);
    assert!(apply(&project, "a").contains("left out .git/refs/tags/v1"));
}

#[test]
fn each_of_the_forks_stashes_gets_a_branch() {
    let stash = |name: &str| format!("echo {name} > README.md; git stash -q -m {name}; ");
    let project = diverged(&stash("ours"), &(stash("one") + &stash("two")), ":");
    arrives(
        &project,
        SUMMARY,
        "fork-a On main: one\nfork-a-2 On main: two\nmain first\nstash On main: ours\n",
    );
}

#[test]
fn detached_head_moves_forward_only_if_the_users_is_detached_too() {
    let project = diverged("git checkout -q --detach", COMMIT, ":");
    arrives(&project, &format!("{SUMMARY}; git log -1 --format=%s"), "main first\ntheirs\n");
    project.host("git checkout -q main");
    arrives(&project, SUMMARY, "fork-a theirs\nmain first\n M src/a.txt\n");
}

#[test]
fn unborn_branch_gets_its_first_commit() {
    let project = diverged("rm -rf .git; git init -q", "git add -A; git commit -qm theirs", ":");
    arrives(&project, SUMMARY, "main theirs\n");
}

#[test]
fn either_side_may_pack_and_prune() {
    let project = diverged("git tag v1", &format!("{COMMIT}; git tag v2; git gc -q"), "git gc -q");
    arrives(&project, SUMMARY, "main theirs\nv1 first\nv2 theirs\n");
    let prune = "git tag -d v1; git commit -q --amend -m ours; git reflog expire --expire=all --all; git gc -q --prune=now";
    let project = diverged("git tag v1", COMMIT, prune);
    arrives(&project, SUMMARY, "fork-a theirs\nmain ours\n M src/a.txt\n");
}

#[test]
fn merge_in_progress_keeps_its_branch_and_the_forks_stays_behind() {
    let set_up =
        "git checkout -qb topic; touch t; git add t; git commit -qm topic; git checkout -q main";
    let project = diverged(set_up, COMMIT, "git merge -q --no-ff --no-commit topic");
    let script = format!("{SUMMARY}; ls .git/MERGE_HEAD");
    arrives(
        &project,
        &script,
        "fork-a theirs\nmain first\ntopic topic\n M src/a.txt\nA  t\n.git/MERGE_HEAD\n",
    );
    let project = diverged(
        ":",
        &format!("{COMMIT}; git rebase -q --exec false HEAD~ || test -d .git/rebase-merge"),
        ":",
    );
    arrives(&project, &format!("{SUMMARY}; test ! -e .git/rebase-merge"), "main theirs\n");
}

#[test]
fn linked_work_tree_gets_commits_in_its_outside_git_folder() {
    let set_up = "cd ..; mv project main; git -C main worktree add -q -b side ../project";
    let project = diverged(set_up, COMMIT, ":");
    arrives(&project, &format!("{SUMMARY}; git -C ../main status -s"), "main first\nside theirs\n");
    let project = diverged(&format!("{set_up}; git -C project checkout -q --detach"), COMMIT, ":");
    arrives(
        &project,
        &format!("{SUMMARY}; git log -1 --format=%s"),
        "main first\nside first\ntheirs\n",
    );
}

#[test]
fn submodule_gets_its_commits() {
    let set_up = "git clone -q . $OUTSIDE/lib; git -c protocol.file.allow=always submodule -q add $OUTSIDE/lib
        git commit -qm lib; git -C lib checkout -q --detach";
    let project = diverged(set_up, &format!("(cd lib; {COMMIT}); git commit -qam update"), ":");
    let script = format!("{SUMMARY}; cd lib; git fsck --no-dangling; git log -1 --format=%s");
    arrives(&project, &script, "main update\ntheirs\n");
}

#[test]
fn repository_that_the_fork_made_arrives_whole() {
    let theirs = "git init -q new; cd new; touch f; git add f; git commit -qm theirs";
    let project = diverged(":", theirs, ":");
    arrives(&project, &format!("cd new; git fsck; {SUMMARY}"), "main theirs\n");
    apply(&project, "a");
    in_fork(&project, "a", "git -C new commit -q --allow-empty -m more");
    arrives(&project, &format!("cd new; {SUMMARY}"), "main more\n");
}

#[test]
fn other_formats_of_refs_and_objects_work() {
    let project = Project::new();
    // Git has had reftables since 2.45.
    project.host(
        "rm -rf .git; git init -q --object-format=sha256 $(git init -h | grep -q ref-format && echo --ref-format=reftable)
        git add -A; git commit -qm first",
    );
    in_fork(&project, "a", &format!("{COMMIT}; git tag -m note v1; git branch new"));
    arrives(&project, SUMMARY, "main theirs\nnew theirs\nv1 note\n");
}

#[test]
fn protected_file_arrives_only_with_its_grant() {
    let project = Project::new();
    let script = "echo {} > .mcp.json; echo planted > .git/hooks/pre-push; git add -A; git commit -qm theirs; touch plain";
    let grants = ["--fork", "a", "--allow-write", ".mcp.json", "--allow-write", ".git/hooks"];
    project.run(&grants, script).ok();
    let said = apply(&project, "a");
    for path in [".mcp.json", ".git/hooks/pre-push", ".git/refs/heads/main"] {
        assert!(said.contains(&format!("left out {path}")), "{said}");
    }
    assert_eq!(project.host(SUMMARY), "main first\n?? plain\n");
    assert!(!project.has(".mcp.json") && !project.has(".git/hooks/pre-push"));
    project.cli(&["fork", "drop", "a"]).refused("never applied");
    project.cli(&["fork", "apply", "a", "--allow-write", ".mcp.json"]).ok();
    assert_eq!(project.host(&format!("{SUMMARY}; cat .mcp.json")), "main theirs\n?? plain\n{}\n");
    project.cli(&["fork", "drop", "a"]).ok();
}
