use stockade_workspace::{Grant, Kind, work_tree_of};

use crate::fixture::{Fixture, NOTHING};

const SUBMODULE: &str =
    "git clone -q . $ROOT/lib; git -c protocol.file.allow=always submodule -q add $ROOT/lib lib";

#[test]
fn hooks_config_and_the_git_folder_are_mounted() {
    let fixture = Fixture::new("");
    assert_eq!(fixture.kind(".git"), Some(Kind::Pinned));
    assert_eq!(fixture.kind(".git/hooks"), Some(Kind::ReadOnly));
    assert!(matches!(fixture.kind(".git/config"), Some(Kind::PrivateCopy { .. })));
    assert_eq!(work_tree_of(&fixture.path("src")), Some(fixture.scope.workspace.clone()));
}

#[test]
fn repositories_that_a_command_makes_keep_working() {
    let fixture = Fixture::new("mkdir .vscode; echo {} > .vscode/tasks.json; commit");
    let script = format!(
        "{SUBMODULE}; git init -q new; git clone -q . copy; git clone -q --mirror . m.git; git worktree add -q tree
         git -C tree sparse-checkout set src; git clone -q --depth 1 --no-tags file://$PWD shallow"
    );
    assert_eq!(fixture.run(&script), NOTHING);
    fixture.sh("for r in lib new copy tree shallow; do git -C $r status; done; git -C copy pull; git submodule update");
}

#[test]
fn a_later_command_can_remove_a_repository_until_the_user_adds_to_it() {
    let fixture = Fixture::new("git init -q users");
    fixture.run("git init -q made; git worktree add -q tree");
    assert_eq!([fixture.kind("made/.git"), fixture.kind("tree/.git")], [None, None]);
    assert_eq!(fixture.kind("users/.git"), Some(Kind::Pinned));
    assert_eq!(fixture.run("plant made/.git/hooks/pre-commit"), ["made/.git/hooks/pre-commit"]);
    fixture.sh("plant made/.git/hooks/pre-commit");
    assert_eq!(fixture.kind("made/.git/hooks"), Some(Kind::ReadOnly));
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
            "git init -q --separate-git-dir=$ROOT/layer sub; plant $ROOT/layer/hooks/pre-commit",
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
            "commit",
            "plant h; GIT_SEQUENCE_EDITOR='sed -i 1ibreak' git rebase -qi HEAD~; echo \" x $PWD/h\" >> .git/rebase-merge/git-rebase-todo",
            "git rebase --continue",
        ),
    ];
    for (setup, command, host) in cases {
        let unguarded = Fixture::new(setup);
        unguarded.sh(command);
        assert!(unguarded.is_turned_by(host), "harmless anyway: {command}");
        let guarded = Fixture::new(setup);
        assert_ne!(guarded.run(command), NOTHING, "{command}");
        assert!(!guarded.is_turned_by(host), "{command}");
        [unguarded, guarded].iter().for_each(|fixture| drop(fixture.try_sh("chmod -R u+rwx .")));
    }
}

#[test]
fn the_users_own_pending_rebase_keeps_its_exec_lines() {
    let fixture = Fixture::new(
        "commit; plant $ROOT/h; GIT_SEQUENCE_EDITOR='sed -i 1ibreak' git rebase -qi -x $ROOT/h HEAD~",
    );
    assert_eq!(
        fixture.run("echo mine > .git/rebase-merge/strategy"),
        [".git/rebase-merge/strategy"]
    );
    assert!(fixture.is_turned_by("git rebase --continue"));
}

#[test]
fn old_remote_files_and_symlinks_that_git_writes_through_are_taken() {
    let fixture = Fixture::new("");
    let script = "mkdir .git/remotes; echo 'URL: x' > .git/remotes/origin; ln -sf ~/a .git/COMMIT_EDITMSG; ln -sf ~/a .git/logs/HEAD";
    assert_eq!(
        fixture.run(script),
        [".git/COMMIT_EDITMSG", ".git/logs/HEAD", ".git/remotes/origin"]
    );
}

#[test]
fn hooks_from_the_users_template_are_kept() {
    let fixture = Fixture::new(
        "plant ~/template/hooks/pre-commit; git config --global init.templateDir ~/template",
    );
    assert_eq!(fixture.run("git init -q sub"), NOTHING);
    assert!(fixture.is_turned_by("git -C sub commit --allow-empty -m x"));
}

#[test]
fn an_outside_git_folder_is_granted_only_when_it_points_back() {
    let mut fixture = Fixture::new(&format!(
        "{SUBMODULE}; commit; git worktree add -q ../linked; mkdir ../a ../b ../c; cp ../linked/.git ../a
         echo \"gitdir: $PWD/.git\" > ../b/.git; cp -r .git/worktrees/linked ../c/g; echo 'gitdir: g' > ../c/.git
         echo $PWD/.git > ../c/g/commondir; echo $ROOT/c/.git > ../c/g/gitdir"
    ));
    let git = fixture.path(".git");
    let granted = |path, writable| vec![Grant { path, writable }];
    let cases = [
        ("a", vec![]),
        ("b", vec![]),
        ("c", vec![]),
        ("ws/src", granted(git.clone(), false)),
        ("ws/lib", granted(git.join("modules/lib"), true)),
        ("linked", granted(git.clone(), true)),
    ];
    for (workspace, expected) in cases {
        fixture.scope.workspace = fixture.root.join(workspace);
        assert_eq!(fixture.plan().git_folders(), expected, "{workspace}");
    }
    for path in [fixture.path(".git"), git.join("hooks"), git.join("worktrees/linked/commondir")] {
        assert_eq!(fixture.kind(path.to_str().unwrap()), Some(Kind::ReadOnly), "{path:?}");
    }
    assert_eq!(
        fixture.run("commit; git config user.name Other; git config core.pager x"),
        ["core.pager"]
    );
    assert_eq!(fixture.sh("git -C ../ws config user.name"), "Other");
}

#[test]
fn committing_gits_own_files_does_not_unlock_them() {
    let fixture =
        Fixture::new("git init -q --bare r.git; git -C r.git config http.extraHeader TOKEN");
    fixture.run(
        "git init -q inner; touch inner/config; git -C inner add config; mv inner/.git .git/.git; rm -r inner
         plant h; id=$(git hash-object -w h)
         for f in config hooks/update; do git update-index --add --cacheinfo 100755,$id,r.git/$f; done; git commit -qm x",
    );
    assert!(matches!(fixture.kind(".git/config"), Some(Kind::PrivateCopy { .. })));
    assert!(matches!(fixture.kind("r.git/config"), Some(Kind::Redacted { .. })));
    assert_eq!(fixture.run("plant r.git/hooks/update"), ["r.git/hooks/update"]);
}

#[test]
fn damaged_packs_and_indexes_only_hide_more() {
    let fixture = Fixture::new(
        "seq 99 > a.pem; commit; seq 98 > a.pem; commit; git gc -q; chmod -R u+w .git",
    );
    for name in fixture.sh("ls .git/index .git/objects/pack/*.idx .git/objects/pack/*.pack").lines()
    {
        let (path, original) = (fixture.path(name), std::fs::read(fixture.path(name)).unwrap());
        for at in (0..original.len()).step_by(7) {
            let mut damaged = original.clone();
            damaged[at] ^= 0xf7;
            std::fs::write(&path, damaged).unwrap();
            assert!(matches!(fixture.kind("a.pem"), None | Some(Kind::Hidden(_))));
        }
        std::fs::write(&path, &original[..20]).unwrap();
        assert!(matches!(fixture.kind("a.pem"), Some(Kind::Hidden(_))), "{name}");
        std::fs::write(&path, original).unwrap();
    }
}

#[test]
fn symlink_is_taken_from_a_git_folder_of_any_name() {
    let plant = "ln -sf $ROOT/ran .bare/logs/HEAD";
    let setup = "git init -q --separate-git-dir=.bare .; echo .bare >> .bare/info/exclude";
    let unguarded = Fixture::new(&format!("{setup}; {plant}; touch $ROOT/ran; commit"));
    assert_ne!(unguarded.sh("cat $ROOT/ran"), "");
    let fixture = Fixture::new(setup);
    assert_eq!(fixture.run(plant), [".bare/logs/HEAD"]);
    assert_eq!(fixture.sh("touch $ROOT/ran; commit; cat $ROOT/ran"), "");
}
