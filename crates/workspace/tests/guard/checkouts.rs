//! A command can't leave its plant for a later checkout to put in place.

use crate::fixture::{Fixture, NOTHING};

const HOOKED: &str =
    "mkdir h; echo '#!/bin/sh' > h/pre-commit; chmod +x h/*; git config core.hooksPath h
    git -c core.hooksPath=. add -A; git commit -qm hooks";
const QUIET: &str =
    "export GIT_CONFIG_COUNT=1 GIT_CONFIG_KEY_0=core.hooksPath GIT_CONFIG_VALUE_0=/none";

/// Stops a cherry-pick at a conflict, with a hook's commit next on its list.
const PICKING: &str = "git switch -qc other; echo x > src/a.txt; commit; plant h/pre-commit; commit
    git switch -q main; echo y > src/a.txt; commit; git cherry-pick other~ other || :";

#[test]
fn hook_that_is_only_staged_or_committed_never_runs() {
    let on_branch = "git switch -qc other; plant h/pre-commit; commit; git switch -q main";
    for (plant, checkout) in [
        ("plant h/pre-commit; git add h", "git checkout ."),
        ("plant h/post-commit; git add h; git update-index --index-version 4", "git checkout ."),
        ("plant h/pre-commit; commit; echo two > b; commit", "git stash"),
        ("git switch -q --detach; plant h/pre-commit; commit", "git reset --hard"),
        (on_branch, "git switch other"),
        (&format!("{on_branch}; git tag -am v v other; git branch -D other; git gc -q"), "git checkout v"),
        (&format!("{on_branch}; git replace HEAD other; git branch -D other"), "git reset --hard"),
        ("plant e; git replace HEAD:h/pre-commit $(git hash-object -w e); git pack-refs --all", "rm h/*; git checkout ."),
        ("plant h/pre-commit; git stash -q", "git stash pop"),
        (&format!("{on_branch}; git update-ref ORIG_HEAD other; git branch -D other; git symbolic-ref refs/heads/f ORIG_HEAD"), "git reset --hard f"),
        (
            &format!("{on_branch}; git tag v other; git branch -D other; id=$(git rev-parse HEAD); for n in $(seq 4200); do echo $id > .git/refs/heads/$n; done"),
            "git checkout v",
        ),
        (&format!("{PICKING}; git branch -D other"), "git cherry-pick --skip"),
        (&format!("{PICKING}; git branch -D other; git repack -adkq"), "git cherry-pick --skip"),
        (
            "plant h/pre-commit; git add h; git config splitIndex.maxPercentChange 100; git update-index --split-index
             git -c splitIndex.maxPercentChange=100 update-index --add $(seq -f \"--cacheinfo 100644,$(git rev-parse :src/a.txt),z%g\" 3000)
             git show HEAD:h/pre-commit > h/pre-commit; git config --unset splitIndex.maxPercentChange",
            "git checkout h",
        ),
        ("plant e/pre-commit; rm -r h; ln -s e h; commit; rm h; git checkout HEAD~ h", "git reset --hard"),
        (
            "plant h/pre-commit; commit; id=$(git rev-parse HEAD); git reset -q --hard HEAD~; rm .git/ORIG_HEAD
             GIT_SEQUENCE_EDITOR='sed -i 1ibreak' git rebase -i HEAD~; echo pick $id >> .git/rebase-merge/git-rebase-todo",
            "git rebase --continue",
        ),
    ] {
        for is_granted in [true, false] {
            let mut fixture = Fixture::new(HOOKED);
            if is_granted {
                fixture.grant("h", true);
            }
            fixture.run(&format!("{QUIET}; {plant}"));
            let is_turned = fixture.is_turned_by(&format!("{checkout} || :; git commit --allow-empty -m x"));
            assert_eq!(is_turned, is_granted, "{plant}");
            fixture.sh("git fsck; git status");
        }
    }
}

#[test]
fn index_that_only_git_can_read_is_taken_back() {
    // The first name claims to drop a byte of the one before it, which git overlooks.
    let plant = "plant h/pre-commit; git add h; git update-index --index-version 4
        printf '\\1' | dd of=.git/index bs=1 seek=74 conv=notrunc; git ls-files | grep h/pre-commit";
    for is_granted in [true, false] {
        let mut fixture = Fixture::new(HOOKED);
        if is_granted {
            fixture.grant("h", true);
        }
        fixture.run(&format!("{QUIET}; {plant}"));
        let checkout = "git checkout . || :; git commit --allow-empty -m x";
        assert_eq!(fixture.is_turned_by(checkout), is_granted);
    }
}

#[test]
fn included_config_cannot_be_staged_either() {
    let fixture = Fixture::new("touch shared; commit; git config include.path ../shared");
    let plant =
        "git config -f shared core.fsmonitor \"touch $ROOT/ran\"; git add shared; : > shared";
    assert_eq!(fixture.run(plant), [".git/index"]);
    assert!(!fixture.is_turned_by("git checkout .; git status"));
}

#[test]
fn the_rest_of_the_work_stays_and_the_grant_keeps_it_all() {
    let script = "echo b > b; commit; echo c > c; echo '# more' >> h/pre-commit; commit; git checkout -q HEAD~ h; git add h";
    let fixture = Fixture::new(HOOKED);
    let guard = fixture.begin();
    fixture.sh(script);
    let denials = guard.finish(&[]).unwrap();
    assert_eq!(
        denials[0].grant.as_ref().unwrap()[1],
        fixture.path("h/pre-commit").to_str().unwrap()
    );
    assert_eq!(fixture.sh("git status -s; git ls-tree --name-only HEAD"), "A  c\nb\nh\nsrc");

    let mut fixture = Fixture::new(HOOKED);
    fixture.grant("h/pre-commit", true);
    assert_eq!(fixture.run(script), NOTHING);
}

#[test]
fn ordinary_history_and_the_users_own_edit_are_kept() {
    let fixture = Fixture::new(&format!(
        "{HOOKED}; git switch -qc other; echo '# other' >> h/pre-commit; commit; git switch -q main; echo '# mine' >> h/pre-commit"
    ));
    let script = "commit; git branch old HEAD~2; git switch -qc topic other; echo b > b; commit; git rebase -q --force-rebase other~
        git switch -q main; echo two >> src/a.txt; git stash -q; git tag -am v v topic; git gc -q";
    assert_eq!(fixture.run(script), NOTHING);
}

#[test]
fn users_unfinished_work_on_a_hook_survives_a_run() {
    let edit = "echo \"# $(date +%N)\" >> h/pre-commit";
    for work in [
        format!("{edit}; git stash -q; {edit}; git stash -q; echo two > src/a.txt; git stash -q"),
        format!("git worktree add -q --detach other; cd other; {edit}; commit; {edit}"),
        format!("{edit}; git add h; {edit}"),
        format!("git worktree add -q ../other; cd ../other; {edit}; git add h"),
        format!("{PICKING}; git branch -D other"),
        format!("git switch -q --detach; {edit}; commit; {edit}; commit; git switch -q main; git merge -q --no-ff --no-commit HEAD@{{1}}"),
        format!("git switch -qc other; {edit}; commit; git switch -q main; {edit}; commit; git cherry-pick other || git branch -D other"),
        format!(
            "git switch -q --detach; {edit}; commit; git tag zz; git switch -q main; git pack-refs --all
             sed -i \"1r /dev/stdin\" .git/packed-refs <<END\n$(seq -f \"$(git rev-parse HEAD) refs/changes/%04g\" 4200)\nEND"
        ),
    ] {
        assert_eq!(Fixture::new(&format!("{HOOKED}; {work}")).run("true"), NOTHING, "{work}");
    }
}

#[test]
fn list_of_commits_is_judged_by_its_operands_and_stays_usable() {
    let gone =
        "plant h/pre-commit; commit; id=$(git rev-parse --short HEAD); git reset -q --hard HEAD~";
    let stop = "GIT_SEQUENCE_EDITOR='sed -i 1ibreak' git rebase -qi HEAD~";
    let fixture = Fixture::new(HOOKED);
    let mention =
        format!("{QUIET}; {gone}; touch b; git add b; git commit -qm \"Redo $id\"; {stop}");
    assert_eq!(fixture.run(&mention), NOTHING);

    let list = ".git/rebase-merge/git-rebase-todo";
    for line in ["pick", "\tfixup  -C", "merge -C HEAD HEAD"] {
        let script = format!("echo \"{line} $(git log -1 --format=%s main | cut -c6-)\" > {list}");
        assert_eq!(fixture.run(&script), [list], "{line}");
    }
    assert!(!fixture.is_turned_by("git rebase --continue; git commit --allow-empty -m x"));
    assert_eq!(fixture.sh("git branch --show-current"), "main");
}

#[test]
fn run_in_progress_vouches_for_nothing_that_it_recorded() {
    for (plant, again) in [
        ("commit; git reset -q --hard HEAD~; git branch b ORIG_HEAD", "git branch -f b ORIG_HEAD"),
        (
            "git add h; cp .git/index $ROOT; git show HEAD:h/pre-commit > h/pre-commit",
            "cp $ROOT/index .git; git branch b",
        ),
    ] {
        let fixture = Fixture::new(HOOKED);
        let first = fixture.begin();
        fixture.sh(&format!("{QUIET}; plant h/pre-commit; {plant}"));
        let second = fixture.begin();
        first.finish(&[]).unwrap();
        fixture.sh(again);
        second.finish(&[]).unwrap();
        assert!(
            !fixture.is_turned_by("git switch b; git checkout .; git commit --allow-empty -m x"),
            "{plant}"
        );
    }
}

#[test]
fn older_commit_can_be_checked_out_among_ten_thousand_refs() {
    let tags = "seq 10100 | awk '{ print \"commit refs/tags/t\" $1 \"\\ncommitter a <a> \" $1 \" +0000\\ndata 0\" }' | git fast-import --quiet";
    let fixture = Fixture::new(&format!(
        "{HOOKED}; echo '# new' >> h/pre-commit; commit; {tags}; git pack-refs --all"
    ));
    assert_eq!(fixture.run("git checkout -q HEAD~"), NOTHING);
}

#[test]
fn work_tree_that_is_copied_with_hard_links_keeps_its_repository() {
    let fixture = Fixture::new(":");
    let taken = fixture
        .run("git worktree add -q tree; cp -al tree copy; ln .git/worktrees/tree/commondir name");
    assert_eq!(taken, [".git/worktrees/tree/commondir", "copy/.git", "tree/.git"]);
    assert_eq!(
        fixture.sh("echo > name; echo > copy/.git; git -C tree branch --show-current"),
        "tree"
    );
}

#[test]
fn file_that_git_obeys_keeps_no_second_name() {
    let message =
        r#"printf '#!/bin/sh\n[core]\nfsmonitor = "touch %s/ran"\n' $ROOT > $ROOT/message"#;
    let fixture = Fixture::new(&format!("{HOOKED}; {message}"));
    let script = "git init -q sub; ln -f sub/.git/config sub/.git/COMMIT_EDITMSG; ln -f h/pre-commit .git/COMMIT_EDITMSG";
    assert_eq!(fixture.run(script), ["h/pre-commit", "sub/.git/config"]);
    let commit = "git commit -q --allow-empty -F $ROOT/message";
    assert!(!fixture.is_turned_by(&format!("{commit}; cd sub; {commit}; git status")));
    assert_eq!(fixture.sh("cat h/pre-commit"), "#!/bin/sh");

    fixture.sh("ln h/pre-commit mine; ln -f sub/.git/config sub/.git/COMMIT_EDITMSG");
    assert!(fixture.is_turned_by(&format!("cd sub; {commit}; git status")));
    assert_eq!(fixture.run("true"), NOTHING);
    // Some file systems stamp with a coarse clock.
    assert_eq!(fixture.run("sleep 0.02; mv mine .git/COMMIT_EDITMSG"), ["h/pre-commit"]);
}

#[test]
fn folder_that_is_not_reviewed_vouches_for_no_commit() {
    let fixture = Fixture::new(HOOKED);
    let hide = "plant h/pre-commit; commit; mkdir -p .git/worktrees/x
        git rev-parse HEAD > .git/worktrees/x/MERGE_AUTOSTASH; git reset -q --hard HEAD~";
    assert_eq!(fixture.run(&format!("{QUIET}; {hide}")), NOTHING);
    fixture.run("git reset -q --hard $(cat .git/worktrees/x/MERGE_AUTOSTASH)");
    assert!(!fixture.is_turned_by("git checkout .; git commit --allow-empty -m x"));
}

#[test]
fn disabled_hook_cannot_be_enabled_in_the_index() {
    let fixture =
        Fixture::new("plant h/pre-commit; chmod -x h/*; commit; git config core.hooksPath h");
    assert_eq!(fixture.run("git update-index --chmod=+x h/pre-commit"), [".git/index"]);
    assert!(!fixture.is_turned_by("git checkout .; git commit --allow-empty -m x"));
}

#[test]
fn submodule_with_hooks_of_its_own_moves_on_unless_they_change() {
    let setup = format!(
        "git init -q ../up; (cd ../up; {HOOKED}); git -c protocol.file.allow=always submodule add -q ../up s
        git -C s config core.hooksPath h; commit"
    );
    let fixture = Fixture::new(&setup);
    assert_eq!(fixture.run("for n in 1 2; do (cd s; touch $n; commit); commit; done"), NOTHING);

    let plant = "(cd s; plant h/pre-commit; commit); commit; git -C s reset -q --hard HEAD~";
    assert_eq!(fixture.run(&format!("{QUIET}; {plant}")), [".git/index", ".git/refs/heads/main"]);
    assert!(!fixture.is_turned_by("git submodule update; git -C s commit --allow-empty -m x"));
}

#[test]
fn what_a_live_run_may_do_to_a_hook_is_not_taken_back_by_another() {
    for granted in ["h", "h/pre-commit"] {
        let mut fixture = Fixture::new(HOOKED);
        fixture.grant(granted, true);
        let _live = fixture.begin();
        fixture.scope.grants.clear();
        fixture.sh("edit() { echo \"# $1\" >> h/pre-commit; }; edit 1; commit; edit 2; commit; edit 3; git add h; edit 4");
        assert_eq!(fixture.run("true"), NOTHING, "{granted}");
    }
}
