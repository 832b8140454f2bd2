//! A run's record has what its own processes did, and nothing else.

use super::{STATE, answer, is_undone, paths, resume, start_paused};
use crate::fixture::{Project, eventually};

#[test]
fn the_users_edits_commits_and_secrets_during_a_run_stay() {
    let project = Project::new();
    let run = start_paused(&project, "go", "echo agent > src/a.txt; pause; touch later");
    project.host("echo mine >> README.md; echo K=mine > .env; git commit -qm mine README.md");
    resume(&project, "go", run);
    assert_eq!(paths(&answer(&project, &["show"])["changes"]), ["later", "src/a.txt"]);
    project.cli(&["undo"]).ok();
    assert_eq!(project.host("git status --short; git log -1 --format=%s"), "?? .env\nmine\n");
}

#[test]
fn what_the_user_does_after_a_kill_stays() {
    let project = Project::new();
    let script = "rm README.md; echo 2 > src/a.txt; echo agent > shared; mkdir d; pause";
    drop(start_paused(&project, "never", script));
    project.host("echo mine > later; echo mine > shared");
    eventually("the run is kept", || answer(&project, &["log"])[0]["interrupted"] == true);
    project.cli(&["undo"]).refused("\"shared\";");
    project.cli(&["undo", "--partial"]).ok();
    assert_eq!(project.host("git status --short; cat shared"), "?? later\n?? shared\nmine\n");
}

#[test]
fn two_runs_at_once_each_have_their_own_changes() {
    let project = Project::new();
    let one = start_paused(&project, "one", "touch made; pause");
    let other = start_paused(&project, "other", "rm README.md; pause");
    resume(&project, "one", one);
    let own = answer(&project, &["log"])
        .as_array()
        .unwrap()
        .iter()
        .find(|it| it["running"] == false)
        .cloned()
        .unwrap();
    assert_eq!(paths(&own["changes"]), ["made"]);
    resume(&project, "other", other);
    project.cli(&["undo"]).ok();
    assert!(project.has("made") && project.has("README.md"));
}

#[test]
fn a_file_that_both_sides_changed_is_a_conflict_whenever_they_did() {
    for script in [
        "echo agent >> src/a.txt; pause",
        "echo agent >> src/a.txt; pause; echo again >> src/a.txt",
        "exec 3>> src/a.txt; echo agent >&3; pause; echo again >&3",
        "sed -i s/one/two/ src/a.txt; pause; mv src/a.txt src/b; mv src/b src/a.txt; echo >> src/a.txt",
    ] {
        let project = Project::new();
        let run = start_paused(&project, "go", &format!("touch other; {script}"));
        project.host("echo mine >> src/a.txt");
        resume(&project, "go", run);
        project.cli(&["undo"]).refused("src/a.txt");
        project.cli(&["undo", "--partial"]).ok();
        assert!(project.read("src/a.txt").contains("mine") && !project.has("other"), "{script}");
    }
}

#[test]
fn the_diff_has_the_file_as_the_command_closed_it() {
    let project = Project::new();
    let run = start_paused(&project, "go", "echo agent > src/a.txt; mkdir d; pause");
    project.write("src/a.txt", "mine\n");
    resume(&project, "go", run);
    assert!(project.cli(&["diff"]).ok().ends_with("-one\n+agent\n"));
}

#[test]
fn an_edit_of_the_users_that_the_command_overwrote_is_kept() {
    let held = "exec 3> src/a.txt; echo 1 >&3";
    for (first, then, flags) in [
        ("echo 1 > src/a.txt", "echo 2 > src/a.txt", &[][..]),
        (held, "exec 3>&-; echo 2 > src/a.txt", &[]),
        (held, "exec 3>&-; rm src/a.txt", &[]),
        (held, "echo 2 > new; mv new src/a.txt", &[]),
        (held, "rm src/a.txt", &[]),
        // Nothing tells whose the writer that remains is.
        (held, "echo 2 > src/a.txt", &["--force"]),
    ] {
        let (project, script) = (Project::new(), format!("{first}; pause; {then}"));
        let run = start_paused(&project, "go", &script);
        project.write("src/a.txt", "mine");
        resume(&project, "go", run);
        project.cli(&["undo"]).refused("src/a.txt");
        let shown = answer(&project, &["show"]);
        let last = shown["steps"].as_array().and_then(|steps| steps.last()).expect(&script);
        project.cli(&[&["undo", last["id"].as_str().unwrap()], flags].concat()).ok();
        assert_eq!(project.read("src/a.txt"), "mine", "{script}");
    }
}

#[test]
fn a_refresh_of_gits_index_is_neither_a_change_nor_a_conflict() {
    let project = Project::new();
    project.run(&[], "echo 2 > src/a.txt; git commit -qam two").ok();
    project.host("touch -d 2001-01-01 README.md; git status");
    let report = project.report(&[], "touch -d 2002-02-02 README.md; git status");
    assert_eq!(paths(&report["changes"]), [""; 0]);
    project.cli(&["undo"]).ok();
    assert_eq!(project.host("git status --short; git log --format=%s"), "first\n");
}

#[test]
fn a_commit_on_top_of_the_commands_keeps_the_repository_whole() {
    for (flag, log) in [("--partial", "mine\nagent\nfirst\n"), ("--force", "first\n")] {
        let project = Project::new();
        project.run(&[], "echo 2 > src/a.txt; git commit -qam agent").ok();
        project.host("echo 3 > README.md; git commit -qam mine; git branch other");
        project.cli(&["undo"]).refused(".git");
        project.cli(&["undo", flag]).ok();
        assert_eq!(project.host("git fsck --no-dangling; git log --format=%s"), log);
        assert_eq!(project.host("cat src/a.txt; git show other:src/a.txt"), "one\n2\n");
    }
}

#[test]
fn a_deleted_file_that_somebody_still_writes_comes_back_as_it_was() {
    let project = Project::new();
    project.host("head -c 2M /dev/zero > log");
    project.host("exec 3>> log; stockade run -- rm log 3>&-; echo more >&3");
    project.cli(&["undo"]).ok();
    assert_eq!(project.host("wc -c < log"), "2097152\n");
}

#[test]
fn a_deleted_file_cannot_be_changed_in_the_store_through_a_descriptor() {
    let project = Project::new();
    project.host("head -c 2M /dev/zero > big; cp big copy");
    let script =
        "exec 3< big; rm big; echo x 1<> /proc/self/fd/3 || ln -L /proc/self/fd/3 again || :";
    let done =
        project.run(&[], &format!("{script}; exec 4<> new; rm new; echo x > /proc/self/fd/4"));
    assert!(done.code == 0 && done.err.matches("No such file").count() == 2, "{done:#?}");
    project.cli(&["undo"]).ok();
    project.host("cmp big copy; test ! -e again");
}

#[test]
fn a_new_branch_that_the_user_has_checked_out_or_packed_is_not_half_undone() {
    for (use_of_it, refusal) in [
        ("git symbolic-ref HEAD refs/heads/new", "refs/heads/new"),
        ("git worktree add -q $OUTSIDE/tree new", "refs/heads/new"),
        ("git pack-refs --all", "has packed a ref"),
    ] {
        let project = Project::new();
        project.run(&[], "git branch new; touch made").ok();
        project.host(use_of_it);
        project.cli(&["undo"]).refused(refusal);
        project.cli(&["undo", "--partial"]);
        assert!(!project.has("made"));
        project.host("git fsck; git rev-parse --verify new; git reflog exists refs/heads/new");
    }
}

#[test]
fn a_folder_of_refs_that_both_sides_have_filled_stays() {
    let project = Project::new();
    project.run(&[], "git branch fix/agent").ok();
    project.host("git branch fix/mine");
    project.cli(&["undo"]).ok();
    assert_eq!(project.host("git branch --list 'fix/*'"), "  fix/mine\n");
}

#[test]
fn a_database_is_never_put_back_under_another_log_or_a_connection() {
    let project = Project::new();
    project.write(
        "$OUTSIDE/sql",
        "import os, sqlite3, sys
db = sqlite3.connect('app.db', isolation_level=None)
print(*[db.execute(line).fetchall() for line in sys.argv[2:]][-1])
exec(sys.argv[1])",
    );
    project
        .host("cp $OUTSIDE/sql sql; python3 sql '' 'pragma journal_mode=wal' 'create table t(a)'");
    project.run(&[], "python3 sql '' 'insert into t values (1)'").ok();
    let open = "python3 sql 'os.system(\"stockade undo --force 2>&1\")' 'select * from t'";
    assert!(project.host(open).contains("has this database open"));
    project.host("python3 sql 'os._exit(0)' 'insert into t values (2)'");
    project.cli(&["undo"]).refused("app.db-wal");
    project.cli(&["undo", "--partial"]).ok();
    project.cli(&["undo", "--force"]).ok();
    assert_eq!(project.host("python3 sql '' 'select count(*) from t'"), "(0,)\n");
    project.cli(&["undo"]).ok();
    assert_eq!(project.host("python3 sql '' 'select count(*) from t'"), "(2,)\n");
}

#[test]
fn a_file_that_the_user_has_open_for_writing_is_a_conflict() {
    let project = Project::new();
    project.run(&[], "echo agent > log").ok();
    project.try_host("exec 3>> log; stockade undo").refused("\"log\"");
    project.cli(&["undo"]).ok();
}

#[test]
fn file_that_the_run_wrote_and_then_touched_is_still_its_own() {
    let project = Project::new();
    let touch = "sleep 0.05; python3 -c 'import os; os.utime(\"big\")'";
    is_undone(&project, &[], &format!("head -c 9000000 /dev/zero > big; {touch}"), STATE);

    let script = format!("head -c 9000000 /dev/zero > big; sleep 0.2; pause; {touch}");
    let run = start_paused(&project, "go", &script);
    project.host("printf mine | dd of=big conv=notrunc status=none");
    resume(&project, "go", run);
    project.cli(&["undo"]).refused("changed by somebody else too: \"big\"");
}

#[test]
fn object_whose_time_git_has_renewed_is_no_conflict() {
    let project = Project::new();
    let state =
        "git rev-parse HEAD; git status --short; git fsck 2>&1; find .git/objects -type f | sort";
    for script in ["git commit -qm m README.md", "git stash -q; sleep 0.05; git stash pop -q"] {
        is_undone(&project, &[], &format!("echo more >> README.md; {script}"), state);
    }

    project.run(&[], "echo new | git hash-object -w --stdin").ok();
    project.host("sleep 0.05; echo new | git hash-object -w --stdin");
    project.cli(&["undo"]).ok();
}
