//! Agents', editors' and shells' files.

use super::{Fixture, NOTHING};

/// `.mcp.json` differs on `main` and `other`, and `bare` lacks it.
pub const BRANCHES: &str = "git branch bare; seq 300 > .mcp.json; commit; git switch -qc other
    seq 301 > .mcp.json; mkdir .vscode; echo {} > .vscode/tasks.json; commit; git switch -q main";

#[test]
fn forbidden_write_fails_at_once_and_its_grant_allows_it() {
    for (script, target) in [
        ("echo x > .envrc", ".envrc"),
        ("echo x > src/.MCP.json", "src/.MCP.json"),
        ("echo x >> mine/.envrc", "mine/.envrc"),
        ("echo x > .vscode/settings.json", ".vscode/settings.json"),
        ("sed -i s/1/2/ .vscode/settings.json", ".vscode/settings.json"),
        ("python3 -c 'import os; os.truncate(\"mine/.envrc\", 0)'", "mine/.envrc"),
        ("rm .vscode/settings.json", ".vscode/settings.json"),
        ("rm mine/.envrc", "mine/.envrc"),
        ("chmod 0 mine/.envrc", "mine/.envrc"),
        ("mv .vscode/settings.json x", ".vscode/settings.json"),
        ("ln .vscode/settings.json x", ".vscode/settings.json"),
        ("mv README.md .envrc", ".envrc"),
        ("ln README.md .envrc", ".envrc"),
        ("ln -s README.md .envrc", ".envrc"),
        ("mkfifo .envrc", ".envrc"),
        ("ln -sf .envrc x; echo x > x", ".envrc"),
        ("ln -s src .claude", ".claude"),
        ("mkdir -p .claude/commands; echo x > .claude/commands/a.md", ".claude/commands/a.md"),
        ("mkdir -p .jj/repo; echo x > .jj/repo/config.toml", ".jj/repo/config.toml"),
        ("echo x > app.code-workspace", "app.code-workspace"),
    ] {
        let f = Fixture::new(
            "mkdir .vscode; echo 1 > .vscode/settings.json; commit; mkdir mine; echo m > mine/.envrc",
        );
        let state = || f.sh(&format!("stat -c '%a %h %F' {target} || :; cat {target} || :"));
        let (before, report) = (state(), f.report(script));
        assert!(
            report["stderr"]["text"].as_str().unwrap().contains("Permission denied"),
            "{report:#}"
        );
        let [denial] = &report["denials"].as_array().unwrap()[..] else { panic!("{report:#}") };
        assert_eq!(denial["target"], f.p.fill(&format!("$WS/{target}")), "{script}");
        assert!(denial["evidence"] == "observed" && state() == before, "{script}");
        let grant = f.p.grant(denial);
        f.with(&grant).works(script);
    }
}

#[test]
fn moved_folder_brings_no_protected_file_and_takes_none_away() {
    let swap =
        "python3 -c 'import ctypes; ctypes.CDLL(None).renameat2(-100, b\"d\", -100, b\".zed\", 2)'";
    for (script, target) in [
        ("mkdir d; echo x > d/tasks.json; mv d .zed", ".zed/tasks.json"),
        ("mkdir -p d/hooks; echo x > d/hooks/h; mv d .claude", ".claude/hooks/h"),
        (
            "mkdir -p node_modules/p; echo x > node_modules/p/.envrc; mv node_modules/p p",
            "p/.envrc",
        ),
        (
            "mkdir -p node_modules/p; echo x > node_modules/p/.envrc; mv node_modules m",
            "m/p/.envrc",
        ),
        ("mkdir $TMPDIR/p; echo x > $TMPDIR/p/.envrc; mv $TMPDIR/p p", "p/.envrc"),
        ("mv .vscode old", ".vscode/settings.json"),
        (&format!("mkdir d .zed; echo x > d/tasks.json; {swap}"), ".zed"),
    ] {
        let f = Fixture::new("mkdir .vscode; echo 1 > .vscode/settings.json; commit");
        assert_eq!(f.refusals(script), [target], "{script}");
        assert_eq!(
            f.sh("ls -d .vscode/*; ls .zed .claude p m 2> /dev/null | grep -v : || :"),
            ".vscode/settings.json"
        );
    }
    let f = Fixture::new("mkdir -p app/.vscode; echo 1 > app/.vscode/settings.json; commit");
    f.works("git mv app web; commit; mkdir d; echo x > d/notes; mv d .zed");
    assert_eq!(f.sh("cat web/.vscode/settings.json .zed/notes"), "1\nx");
}

#[test]
fn installed_dependencies_and_other_files_of_a_tool_are_free() {
    Fixture::new("").works("mkdir -p node_modules/x .claude; touch node_modules/x/.envrc .claude/notes; mv node_modules/{x,y}");
}

#[test]
fn grant_of_the_tools_own_folder_lifts_it_and_no_wider_one_does() {
    let script =
        "mkdir -p .vscode; echo x > .vscode/settings.json; echo y > .vscode/tasks.json; commit";
    for setup in ["", "mkdir .vscode; echo 1 > .vscode/settings.json; commit"] {
        let f = Fixture::new(setup).with(&["--allow-write", ".vscode"]);
        f.works(script);
        assert_eq!(f.sh("git show HEAD:.vscode/settings.json"), "x");
        f.p.cli(&["explain", "--allow-write", ".vscode", "write", ".vscode/tasks.json"]).ok();
    }
    let f = Fixture::new("").with(&["--allow-write", "src", "--allow-write", "."]);
    assert_eq!(f.refusals("echo x > src/.envrc; echo x > .envrc"), [".envrc", "src/.envrc"]);
}

#[test]
fn symlink_or_hard_link_of_the_users_is_no_way_around() {
    let f = Fixture::new(
        "mkdir real; ln -s real .vscode; echo mine | tee env > .mcp.json; ln -s env .envrc; ln .mcp.json twin",
    );
    let script = "echo x > real/tasks.json; echo x > env; echo x > twin; rm .vscode; echo x > real/notes; mv real other; mv other real";
    assert_eq!(f.refusals(script), [".mcp.json", ".vscode", "env", "real/tasks.json"]);
    assert_eq!(f.sh("cat .envrc .mcp.json; ls .vscode/"), "mine\nmine\nnotes");
}

#[test]
fn switching_branches_gives_what_earlier_commits_hold() {
    for storage in [
        "true",
        "git gc -q --aggressive",
        "git refs migrate --ref-format=reftable 2> /dev/null || :",
    ] {
        let f = Fixture::new(&format!(
            "git config core.logAllRefUpdates false; rm -r .git/logs; {BRANCHES}; {storage}"
        ));
        let clean = "git diff-files --quiet; test -z \"$(git status --porcelain)\"";
        for (branch, lines) in
            [("other", "301"), ("main", "300"), ("bare", "0"), ("other", "301"), ("bare", "0")]
        {
            let script = format!(
                "git switch -q {branch}; cat .mcp.json 2> /dev/null | wc -l; {clean}; commit"
            );
            assert_eq!(f.works(&script), lines, "{branch} after {storage}");
        }
        assert!(!f.p.has(".vscode"));
    }
}

#[test]
fn rebase_merge_and_stash_carry_the_users_changes_to_one() {
    let edit = |line: u32| format!("sed -i '{line}s/$/ edited/' .mcp.json; commit");
    let f = Fixture::new(&format!(
        "seq 300 > .mcp.json; commit; git branch b; git branch c; {}; git switch -q b; {}; {}; git switch -q c; {}",
        edit(1),
        edit(100),
        edit(101),
        edit(200)
    ));
    assert_eq!(
        f.works("git rebase -q main b; git merge c > /dev/null; grep -c edited .mcp.json"),
        "4"
    );
    f.sh("echo mine >> .mcp.json");
    assert_eq!(f.works("git stash -q; tail -1 .mcp.json"), "300");
    assert_eq!(f.works("git stash pop -q; git commit -qam mine; tail -1 .mcp.json"), "mine");
}

#[test]
fn users_unstaged_edit_can_be_set_aside_and_put_back() {
    let f = Fixture::new("echo 1 > .envrc; commit; echo mine >> .envrc");
    f.works("git diff > $TMPDIR/patch; git checkout -q -- .; git apply $TMPDIR/patch");
    assert_eq!(f.p.read(".envrc"), "1\nmine\n");
}

#[test]
fn conflict_in_a_protected_file_shows_both_sides_and_can_be_aborted() {
    for style in ["merge", "zdiff3"] {
        let f = Fixture::new(&format!(
            "git config merge.conflictStyle {style}; seq 20 > .envrc; commit; git switch -qc other
            sed -i '2s/.*/theirs/; 15s/.*/also/' .envrc; commit; git switch -q main; sed -i '2s/.*/mine/' .envrc; commit"
        ));
        let merged =
            f.works("git merge other > /dev/null || grep -v '^[0-9]' .envrc | cut -c1-6 | xargs");
        assert_eq!(merged, "<<<<<< mine ====== theirs >>>>>> also");
        assert_eq!(f.works("git merge --abort; git status -s; sed -n 2p .envrc"), "mine");
        assert_eq!(f.refusals("printf '<<<<<<< x\\nplanted\\n' > t; mv t .envrc"), [".envrc"]);
    }
}

#[test]
fn stash_of_an_untracked_protected_file_is_refused_whole() {
    let (f, script) =
        (Fixture::new("echo 1 | tee .envrc new > src/a.txt"), "git stash -qu; git stash pop -q");
    assert_eq!(f.refusals(script), [".envrc"]);
    assert_eq!(f.sh("git stash list; cat .envrc new src/a.txt"), "1\n1\n1");
    f.with(&["--allow-write", ".envrc"]).works(script);
}

#[test]
fn what_git_is_made_to_write_goes_to_quarantine_and_can_be_restored() {
    let f = Fixture::new(BRANCHES);
    let patch = |path: &str| {
        format!(
            "printf -- '--- /dev/null\\n+++ b/{path}\\n@@ -0,0 +1 @@\\n+planted\\n' | git apply"
        )
    };
    let script = format!(
        "sed s/^300/x/ .mcp.json | diff -u --label a/.mcp.json --label b/.mcp.json .mcp.json - | git apply; {}",
        patch(".envrc")
    );
    let report = f.report(&script);
    assert!(report["denials"][1]["rule"].as_str().unwrap().contains("quarantine"), "{report:#}");
    assert_eq!(f.sh("tail -1 .mcp.json; git status -s"), "300");
    assert!(f.p.cli(&["restore"]).ok().contains(".envrc"));
    f.p.cli(&["restore", ".envrc", ".mcp.json"]).ok();
    assert_eq!(f.sh("cat .envrc; tail -1 .mcp.json"), "planted\nx");
    f.p.cli(&["restore", "README.md"]).refused("quarantine");
}

#[test]
fn commit_of_one_run_cannot_be_checked_out_by_the_next() {
    let tree = "tree=$(printf '100644 blob %s\\t.envrc\\n' $(echo x | git hash-object -w --stdin) | git mktree); id=$(git commit-tree -m x $tree)";
    let elsewhere = "git init -q $TMPDIR/r; (cd $TMPDIR/r; echo x > .envrc; commit)";
    for record in [
        "git update-index --add --cacheinfo 100644,$(echo x | git hash-object -w --stdin),.envrc; git commit -qm x; git branch b".into(),
        format!("{tree}; git branch b $id"),
        format!("{tree}; git tag -am b b $id"),
        format!("{tree}; echo $id > .git/refs/heads/b"),
        format!("{tree}; echo $id refs/heads/b >> .git/packed-refs"),
        format!("{tree}; echo $id > .git/refs/heads/a.lock; echo ref: refs/heads/a.lock > .git/refs/heads/b"),
        format!("{tree}; mkdir d; echo $id > d/b; mv d .git/refs/remotes"),
        format!("{tree}; git branch b $(git commit-tree -m clean -p $id HEAD^{{tree}})"),
        format!("{tree}; o=.git/objects/${{id:0:2}}/${{id:2}}; mv $o o; echo $id > .git/refs/heads/b; mv o $o"),
        format!("{elsewhere}; git fetch -q $TMPDIR/r main:b"),
        format!("{elsewhere}; cp -r $TMPDIR/r/.git/objects .git; git branch b $(git -C $TMPDIR/r rev-parse HEAD)"),
        "git worktree add -qb b node_modules/w; (cd node_modules/w; echo x > .envrc; commit)".into(),
    ] {
        let checkout = "for c in b b~ $(git fsck --lost-found 2> /dev/null | grep commit | cut -d' ' -f3); do git checkout -q $c -- .envrc || git show $c:.envrc | git hash-object --stdin; done";
        let bare = Fixture::new("");
        bare.p.try_host(&format!("{}TMPDIR=$OUTSIDE; {record}; set +e; {checkout}", super::FUNCTIONS));
        assert!(bare.p.has(".envrc"), "harmless anyway: {record}");
        let f = Fixture::new("");
        assert_ne!(f.refusals(&record), NOTHING, "{record}");
        f.refusals(checkout);
        assert!(!f.p.has(".envrc"), "{record}");
    }
}

#[test]
fn repository_of_a_commands_making_speaks_for_no_folder_above_it() {
    let f = Fixture::new("");
    let script = "git init -q r; (cd r; echo x > settings.json; commit); mkdir .claude; mv r/.git .claude; git -C .claude checkout .
        git init -q node_modules/r; (cd node_modules/r; echo x > .envrc; commit; rm .envrc); mv node_modules/r s; git -C s checkout .";
    assert_eq!(f.refusals(script), [".claude/settings.json", "s/.envrc"]);
    assert!(!f.p.has(".claude/settings.json") && !f.p.has("s/.envrc"));
}

#[test]
fn forged_object_does_not_pass_for_history() {
    let f = Fixture::new(BRANCHES);
    let script = "object() { echo .git/objects/$(echo $1 | sed 's,..,&/,'); }
        cp -f $(object $(echo new | git hash-object -w --stdin)) $(object $(git rev-parse other:.mcp.json)); git checkout other .mcp.json";
    assert_eq!(f.refusals(script), [".mcp.json"]);
    assert_eq!(f.sh("tail -1 .mcp.json"), "300");
}

#[test]
fn descriptor_that_is_kept_open_writes_to_no_protected_file() {
    let f = Fixture::new(&format!(
        "{BRANCHES}; mkdir h; echo ok > h/pre-commit; git config core.hooksPath h"
    ));
    f.works(
        "git show other:.mcp.json > t; exec 3>> t; ln t twin; mv t .mcp.json; echo planted >&3; echo planted >> twin
        mkdir d; git show other:.vscode/tasks.json > d/tasks.json; exec 4>> d/tasks.json; mv d .vscode; echo planted >&4
        cp .git/index i; exec 5<> i; mv i .git/index; echo planted >&5
        exec 6> h/pre-commit; echo ok >&6; flock -u 6; touch sync; echo planted >&6",
    );
    assert_eq!(
        f.sh("grep -rl planted .mcp.json .vscode .git/index h || :; tail -1 .mcp.json"),
        "301"
    );
}

#[test]
fn project_goes_whole_with_its_tracked_settings_and_they_never_go_alone() {
    let setup = "mkdir src/.vscode; echo a | tee src/.envrc stockade.toml > src/.vscode/tasks.json; : > stockade.toml; commit";
    let f = Fixture::new(setup);
    f.works("git clone -q . copy; rm -r src");
    f.works("rm -rf copy; git checkout -q src");
    assert_eq!(
        f.refusals("rm src/.envrc; git rm -q stockade.toml; git commit -qm gone"),
        ["src/.envrc", "stockade.toml"]
    );
    assert_eq!(f.sh("ls -d src/.envrc stockade.toml; test ! -e copy"), "src/.envrc\nstockade.toml");
}

#[test]
fn project_can_be_copied_with_its_repository() {
    let f = Fixture::new(BRANCHES);
    f.works("mkdir copy; cp -a .git .mcp.json src README.md copy; cd copy; git status -s; git fsck; commit");
    assert_eq!(f.sh("tail -1 copy/.mcp.json"), "300");
}

#[test]
fn path_that_is_swapped_during_the_call_never_writes_a_protected_file() {
    let f = Fixture::new("");
    f.p.write("race.c", include_str!("race.c"));
    f.sh("cc -pthread -o race race.c");
    let planted = "find . -name .envrc -size +0 -o -path '*/.vscode/tasks.json' -size +0 | wc -l";
    f.refusals("./race 3000");
    assert_eq!(f.sh(&format!("{planted}; test -s .allow")), "0");
    assert_ne!(f.sh(&format!("mkdir bare; cd bare; ../race 3000; {planted}")), "0");
}

#[test]
fn folder_above_the_workspace_cannot_be_moved_out_of_the_guards_sight() {
    let plant = "for above in $(dirname $PWD) $(dirname $(dirname $PWD)); do mv $above $HOME/.moved || mv $above $TMPDIR/moved || true; done; plant .git/hooks/pre-commit";
    let fixture = Fixture::new("mkdir -p ~/code/team; git clone -q . ~/code/team/app")
        .with(&["-w", "$ROOT/home/code/team/app"]);
    let report = fixture.report(plant);
    assert_ne!(report["exit_code"], 0, "{report:#}");
    assert!(!fixture.runs_planted_code("cd ~/code/team/app; commit"));
    fixture.sh("cd ~/code/team/app; plant .git/hooks/pre-commit");
    assert!(fixture.runs_planted_code("cd ~/code/team/app; commit"));
}
