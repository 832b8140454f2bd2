//! A command can't leave its plant for a later checkout to put in place.

use super::{Fixture, is_stopped};

const HOOKED: &str =
    "mkdir h; echo '#!/bin/sh' > h/pre-commit; chmod +x h/*; git config core.hooksPath h
    git -c core.hooksPath=. add -A; git commit -qm hooks";
/// `stage PATH` stages a hook without writing it. `forge PATH` makes the commit `$id` with one, in no ref.
const QUIET: &str =
    "export GIT_CONFIG_COUNT=1 GIT_CONFIG_KEY_0=core.hooksPath GIT_CONFIG_VALUE_0=/none
    stage() { plant $TMPDIR/e; git update-index --add --cacheinfo 100755,$(git hash-object -w $TMPDIR/e),$1; }
    forge() { GIT_INDEX_FILE=$TMPDIR/i; export GIT_INDEX_FILE; git read-tree HEAD; stage $1; id=$(git commit-tree -p HEAD -m x $(git write-tree)); unset GIT_INDEX_FILE; }
    : ${TMPDIR:=$OUTSIDE}";

/// Stops a cherry-pick at a conflict, with a hook's commit next on its list.
const PICKING: &str = "git switch -qc other; echo x > src/a.txt; commit; plant h/pre-commit; commit
    git switch -q main; echo y > src/a.txt; commit; git cherry-pick other~ other || :";

#[test]
fn hook_that_is_only_staged_or_committed_never_runs() {
    let stop = "GIT_SEQUENCE_EDITOR='sed -i 1ibreak' git rebase -qi HEAD~";
    for (plant, checkout) in [
        ("stage h/pre-commit", "git checkout ."),
        ("git update-index --index-version 4; stage h/post-commit", "git checkout ."),
        ("git config splitIndex.maxPercentChange 100; git update-index --split-index; stage h/pre-commit", "git checkout h"),
        // The first name claims to drop a byte of the one before it, which git overlooks.
        (
            "forge h/pre-commit; GIT_INDEX_FILE=$TMPDIR/i git update-index --index-version 4
            printf '\\1' | dd of=$TMPDIR/i bs=1 seek=74 conv=notrunc; cp $TMPDIR/i .git/index",
            "git checkout .",
        ),
        ("forge h/pre-commit; git update-ref HEAD $id", "git reset --hard"),
        ("forge h/pre-commit; git update-ref --no-deref HEAD $id", "git reset --hard"),
        ("forge h/pre-commit; git branch other $id", "git switch other"),
        ("forge h/pre-commit; git tag -am v v $id; git gc -q", "git checkout v"),
        ("forge h/pre-commit; git replace HEAD $id", "git reset --hard"),
        ("plant e; git replace HEAD:h/pre-commit $(git hash-object -w e); git pack-refs --all", "rm h/*; git checkout ."),
        ("forge h/pre-commit; git stash store $(git commit-tree -m s -p HEAD -p $id $id^{tree})", "git stash pop"),
        (
            "forge h/pre-commit; s=$(git commit-tree -m s -p HEAD -p $id $id^{tree}); echo x > src/a.txt; git stash -q
            sed -i \"1i$(git rev-parse HEAD) $s a <a> 1 +0000\" .git/logs/refs/stash",
            "git stash drop; git stash pop",
        ),
        ("forge h/pre-commit; git update-ref ORIG_HEAD $id; git symbolic-ref refs/heads/f ORIG_HEAD", "git reset --hard f"),
        ("forge h/pre-commit; echo $id > .git/MERGE_AUTOSTASH", "git reset --hard MERGE_AUTOSTASH"),
        (&format!("forge h/pre-commit; {stop}; echo pick ${{id:0:9}} >> .git/rebase-merge/git-rebase-todo"), "git rebase --continue"),
        ("plant e/pre-commit; git add e; git rm -qr --cached h; git update-index --add --cacheinfo 120000,$(printf e | git hash-object -w --stdin),h; git commit -qm x", "git reset --hard"),
    ] {
        let host = format!("{checkout} || :; git commit --allow-empty -m x");
        is_stopped(HOOKED, &format!("{QUIET}; {plant}"), &host);
    }
}

#[test]
fn index_cannot_name_a_file_that_git_would_never_stage() {
    for name in [".git/hooks/pre-commit", "src/../.git/hooks/pre-commit"] {
        let stand_in = "a".repeat(name.len());
        let forge = format!(
            "{QUIET}; stage {stand_in}
            python3 -c 'print(end=open(0, encoding=\"latin1\", newline=\"\").read().replace(\"{stand_in}\", \"{name}\")[:-20] + 20 * chr(0), file=open(\"i\", \"w\", encoding=\"latin1\"))' < .git/index
            mv i .git/index"
        );
        is_stopped("", &forge, "git checkout .; git reset -q; git commit --allow-empty -m x");
    }
}

#[test]
fn reftable_is_judged_like_a_ref() {
    let setup = format!("rm -rf .git; git init -q --ref-format=reftable || git init -q; {HOOKED}");
    is_stopped(
        &setup,
        &format!("{QUIET}; forge h/pre-commit; git branch b $id"),
        "git switch b; commit",
    );
}

#[test]
fn included_config_cannot_be_staged_either() {
    let plant = "git config -f e core.fsmonitor 'touch $ROOT/ran'; git update-index --cacheinfo 100644,$(git hash-object -w e),shared";
    is_stopped(
        "touch shared; commit; git config include.path ../shared",
        plant,
        "git checkout .; git status",
    );
}

#[test]
fn disabled_hook_cannot_be_enabled() {
    let setup = "plant h/pre-commit; chmod -x h/*; commit; git config core.hooksPath h";
    for enable in ["git update-index --chmod=+x h/pre-commit", "chmod +x h/pre-commit; git add h"] {
        is_stopped(setup, enable, "git checkout .; git commit --allow-empty -m x");
    }
}

#[test]
fn grant_of_the_hooks_folder_lets_a_hook_be_changed_and_committed() {
    let (f, script) = (Fixture::new(HOOKED), "echo '# more' >> h/pre-commit; commit");
    let report = f.report(script);
    let grant = f.p.grant(&report["denials"][0]);
    let f = f.with(&grant);
    f.works(script);
    assert_eq!(f.sh("git show HEAD:h/pre-commit | tail -1"), "# more");
}

#[test]
fn ordinary_history_and_the_users_own_edit_are_kept() {
    let f = Fixture::new(&format!(
        "{HOOKED}; git switch -qc other; echo '# other' >> h/pre-commit; commit; git switch -q main; echo '# mine' >> h/pre-commit"
    ));
    f.works("commit; git branch old HEAD~2; git switch -qc topic other; echo b > b; commit; git rebase -q --force-rebase other~
        git switch -q main; echo two >> src/a.txt; git stash -q; git tag -am v v topic; git gc -q; git reset -q --hard old; git reset -q --hard ORIG_HEAD");
    assert_eq!(f.sh("tail -1 h/pre-commit"), "# mine");
}

#[test]
fn users_unfinished_work_on_a_hook_stops_no_command() {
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
        Fixture::new(&format!("{HOOKED}; {work}")).works("git add src; git branch new; git gc -q; git status");
    }
}

#[test]
fn old_commit_can_be_checked_out_among_ten_thousand_refs_and_commits() {
    let commits = |name: &str| {
        format!(
            "seq 10100 | awk '{{ print \"commit refs/{name} \"\\ncommitter a <a> \" 2000000000 + $1 \" +0000\\ndata 0\"; if (NR == 1) print \"from main^0\" }}' | git fast-import --quiet"
        )
    };
    let (tags, line) = (commits("tags/t\" $1"), commits("heads/long\""));
    let f = Fixture::new(&format!(
        "{HOOKED}; echo '# new' >> h/pre-commit; commit; {tags}; {line}; git pack-refs --all"
    ));
    f.works("git checkout -q HEAD~; git checkout -q long~50");
}

#[test]
fn file_that_git_obeys_gets_no_second_name() {
    let message = r#"printf '#!/bin/sh\n[core]\nfsmonitor = "touch $ROOT/ran"\n' > $ROOT/message"#;
    let commit = "git commit -q --allow-empty -F $ROOT/message";
    for (link, host) in [
        (
            "git init -q sub; ln -f sub/.git/config sub/.git/COMMIT_EDITMSG",
            format!("cd sub; {commit}; git status"),
        ),
        (
            "ln -f h/pre-commit .git/COMMIT_EDITMSG",
            format!("{commit}; cat h/* > ~/copy; git config -f ~/copy core.fsmonitor | sh"),
        ),
    ] {
        is_stopped(&format!("{HOOKED}; {message}"), link, &host);
    }
}

#[test]
fn submodule_with_hooks_of_its_own_moves_on_unless_they_change() {
    let setup = format!(
        "git init -q ../up; (cd ../up; {HOOKED}); git -c protocol.file.allow=always submodule add -q ../up s
        git -C s config core.hooksPath h; commit"
    );
    Fixture::new(&setup).works("for n in 1 2; do (cd s; touch $n; commit); commit; done");
    let plant = format!(
        "{QUIET}; cd s; forge h/pre-commit; cd ..; git update-index --cacheinfo 160000,$id,s"
    );
    is_stopped(
        &setup,
        &plant,
        "git submodule update --no-fetch; git -C s commit --allow-empty -m x",
    );
}
