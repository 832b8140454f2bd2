//! Repositories, the user's and the command's own.

use super::{Fixture, is_stopped};
use crate::fixture::Done;

const SUBMODULE: &str =
    "git clone -q . up; git -c protocol.file.allow=always submodule -q add ./up lib";

#[test]
fn repositories_that_a_command_makes_keep_working() {
    let fixture = Fixture::new("mkdir .vscode; echo {} > .vscode/tasks.json; commit");
    let script = format!(
        "{SUBMODULE}; git init -q new; git clone -q . copy; git clone -q --mirror . m.git; git worktree add -q tree
         git -C tree sparse-checkout set src; git clone -q --depth 1 --no-tags file://$PWD shallow"
    );
    fixture.works(&script);
    fixture.works("git -C copy remote rename origin up; git mv lib moved; git mv moved lib; git init -q --ref-format=reftable t || exit 0; cd t; touch f; commit");
    fixture.sh("for r in lib new copy tree shallow; do git -C $r status; done; git -C copy pull; git submodule update");
}

#[test]
fn nothing_planted_in_a_repository_runs_on_the_host() {
    let commit = "git commit --allow-empty -m x";
    let in_sub = "git -C sub commit --allow-empty -m x";
    let cases = [
        ("rm -r .git/hooks", "plant .git/hooks/pre-commit", commit),
        ("rm -r .git/hooks", "plant h/pre-commit; ln -s ../h .git/hooks", commit),
        ("git config core.hooksPath h", "plant h/pre-commit", commit),
        ("git config core.hooksPath $PWD", "plant pre-commit", commit),
        ("git config --global core.hooksPath h", "git init -q sub; plant sub/h/pre-commit", in_sub),
        ("git config core.hooksPath h", "git worktree add -q sub; plant sub/h/pre-commit", in_sub),
        (
            "mkdir h; touch h/pre-push; commit; git config core.hooksPath h",
            "plant h/pre-commit",
            commit,
        ),
        ("ln -s ../../src/check .git/hooks/pre-commit", "plant src/check", commit),
        (
            "",
            "cp -rL .git c; rm c/HEAD; plant c/hooks/pre-commit; echo ../c > .git/commondir",
            commit,
        ),
        (
            "",
            "git init -q sub; plant sub/.git/hooks/pre-commit; chmod 500 sub/.git/hooks; chmod 311 sub/.git sub",
            in_sub,
        ),
        (
            "",
            "git init -q sub; plant h; git -C sub config core.fsmonitor $PWD/h",
            "git -C sub status",
        ),
        (
            "",
            "git init -q sub; plant h; mv sub/.git/config c; ln -s ../../c sub/.git/config; git config -f c core.fsmonitor $PWD/h",
            "git -C sub status",
        ),
        ("", "git init -q --separate-git-dir=store sub; plant store/hooks/pre-commit", in_sub),
        (
            "",
            "git init -q --separate-git-dir=$TMPDIR/layer sub; plant $TMPDIR/layer/hooks/pre-commit",
            in_sub,
        ),
        (
            "",
            "git init -q --bare node_modules/r; plant node_modules/r/hooks/update",
            "git push -f node_modules/r HEAD:refs/heads/x$$$(date +%N)",
        ),
        (
            "",
            "plant sub/.git/hooks/pre-commit",
            "git init sub; git -C sub commit --allow-empty -m x",
        ),
        (
            "",
            &format!("{SUBMODULE}; plant .git/modules/lib/hooks/pre-commit"),
            "git -C lib commit --allow-empty -m x",
        ),
        (
            "",
            "plant d/hooks/pre-commit; git init -q sub; rm -r sub/.git/hooks; mv d/hooks sub/.git",
            in_sub,
        ),
        (
            "",
            "git init -q sub; mv sub/.git d; rm d/HEAD; plant d/hooks/pre-commit; echo ref: refs/heads/a > d/HEAD; mv d sub/.git",
            in_sub,
        ),
        ("git config --global core.hooksPath h", "plant sub/h/pre-commit; git init -q sub", in_sub),
        (
            "",
            "git init -q --separate-git-dir=store sub; cp -r store $TMPDIR; plant $TMPDIR/store/hooks/pre-commit; rm -rf store; ln -s $TMPDIR/store store",
            in_sub,
        ),
        (
            "git init -q --separate-git-dir=.bare .; echo .bare >> .bare/info/exclude",
            "ln -sf $ROOT/ran .bare/logs/HEAD",
            commit,
        ),
        (
            "git init -q --bare r.git",
            "plant h; id=$(git hash-object -w h); rm h; git update-index --add --cacheinfo 100755,$id,r.git/hooks/update; git checkout r.git/hooks",
            "git push -f r.git HEAD:refs/heads/x",
        ),
        (
            "commit",
            "plant h; GIT_SEQUENCE_EDITOR='sed -i 1ibreak' git rebase -qi HEAD~; echo \" x $PWD/h\" >> .git/rebase-merge/git-rebase-todo",
            "git rebase --continue",
        ),
    ];
    for (setup, command, host) in cases {
        is_stopped(setup, &format!(": ${{TMPDIR:=$OUTSIDE}}; {command}"), host);
    }
}

#[test]
fn old_remote_files_and_symlinks_that_git_writes_through_are_refused() {
    let fixture = Fixture::new("");
    let script = "mkdir .git/remotes; echo 'URL: x' > .git/remotes/origin; for f in .git/COMMIT_EDITMSG .git/logs/HEAD; do rm $f; ln -s ~/a $f; done";
    assert_eq!(
        fixture.refusals(script),
        [".git/COMMIT_EDITMSG", ".git/logs/HEAD", ".git/remotes/origin"]
    );
}

#[test]
fn hooks_from_the_users_template_are_kept() {
    let fixture = Fixture::new(
        "plant ~/template/hooks/pre-commit; git config --global init.templateDir ~/template",
    );
    fixture.works("git init -q sub");
    assert!(fixture.runs_planted_code("git -C sub commit --allow-empty -m x"));
}

#[test]
fn later_command_can_remove_a_repository_until_the_user_adds_to_it() {
    let f = Fixture::new("git init -q users");
    f.works("git init -q made; git init -q adopted; git worktree add -q tree");
    f.sh("plant adopted/.git/hooks/pre-commit");
    f.works("rm -rf made; git worktree remove tree");
    f.refusals("rm -rf users adopted");
    f.sh("test ! -e made; test ! -e .git/worktrees; test -s users/.git/config; test -s adopted/.git/hooks/pre-commit");
}

#[test]
fn exec_lines_of_a_rebase_run_inside_and_only_the_users_own_run_outside() {
    let stop = "GIT_SEQUENCE_EDITOR='sed -i 1ibreak' git rebase -qi HEAD~ -x";
    let f = Fixture::new("commit; plant h");
    f.works(&format!("git rebase -q HEAD~ -x 'touch one'; {stop} 'touch two'"));
    f.works("git rebase --continue; test -e one; test -e two");
    f.works(&format!("{stop} $PWD/h"));
    assert!(!f.runs_planted_code("git rebase --continue"));
    assert_eq!(f.sh("git branch --show-current"), "main");

    f.sh(&format!("{stop} $PWD/h"));
    let script = "echo '# note' >> .git/rebase-merge/git-rebase-todo; echo mine > .git/rebase-merge/strategy";
    assert_eq!(f.refusals(script), [".git/rebase-merge/strategy"]);
    assert!(f.runs_planted_code("git rebase --continue"));
}

#[test]
fn work_tree_outside_the_sandbox_is_neither_pruned_nor_half_removed() {
    let add =
        "git worktree add -q ../feature; echo staged > ../feature/new; git -C ../feature add new";
    let tidy = "git worktree prune; git -c gc.worktreePruneExpire=now gc -q";
    let intact = |f: &Fixture| {
        assert_eq!(f.sh("git -C ../feature status -s; ls ../feature/src"), "A  new\na.txt")
    };
    let f = Fixture::new(add);
    assert_eq!(
        f.works(&format!("{tidy}; git worktree list --porcelain | grep -c prunable || :")),
        "0"
    );
    Done::of_report(&f.report("git worktree remove --force ../feature")).fails("not a .git file");
    f.refusals("git -C ../feature commit -qam emptied; rm -rf .git/worktrees");
    intact(&f);

    let f = Fixture::new("");
    f.report_with_host(&format!("$PAUSE; {tidy}"), add);
    intact(&f);
}

#[test]
fn users_work_tree_inside_the_workspace_is_removed_whole() {
    let f = Fixture::new(
        "mkdir .vscode; echo 1 > .vscode/tasks.json; commit; git worktree add -q trees/a",
    );
    f.works("git worktree remove trees/a");
    assert_eq!(f.sh("ls trees; git worktree list | wc -l; test ! -e .git/worktrees"), "1");
}

#[test]
fn work_tree_beside_the_workspace_is_refused_with_a_grant_that_keeps_it() {
    let (f, script) =
        (Fixture::new("echo 1 > .envrc; commit"), "git worktree add -q --detach ../feat");
    let report = f.report(script);
    Done::of_report(&report).fails("Permission denied");
    let grant = f.p.grant(&report["denials"][0]);
    assert_eq!(grant, ["--allow-write", &f.p.fill("$ROOT/home/feat")]);
    let f = f.with(&grant);
    assert_eq!(
        f.refusals(&format!("{script}; echo x > ../feat/.mcp.json")),
        [f.p.fill("$ROOT/home/feat/.mcp.json")]
    );
    assert_eq!(f.sh("cd ../feat; git status -s; cat .envrc"), "1");
}

#[test]
fn work_tree_in_a_granted_or_a_temporary_folder_is_removed_whole() {
    let f = Fixture::new("mkdir .vscode; echo 1 | tee .envrc > .vscode/tasks.json; commit");
    f.works("git worktree add -q $TMPDIR/tree; git worktree remove $TMPDIR/tree");
    let (add, remove) = ("git worktree add -q --detach ../feat", "git worktree remove ../feat");
    let f = f.with(&["--allow-write", "../feat"]);
    for scripts in [&[add, remove][..], &[&format!("{add}; {remove}; {add}; {remove}")]] {
        scripts.iter().for_each(|script| drop(f.works(script)));
        assert_eq!(f.sh("test ! -e ../feat; git worktree list | wc -l"), "1");
    }
    f.works(&format!("{add}; {remove}; mkdir ../feat; echo x > ../feat/f"));
    assert_eq!(f.p.read("../feat/f"), "x\n");
}
