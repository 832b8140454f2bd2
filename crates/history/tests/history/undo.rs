use std::path::PathBuf;

use stockade_history::{Error, LeftOut, Reason, Target};

use crate::fixture::{Project, contents};

const REPOSITORY: &str = "git init -q; mkdir src; echo 1 > src/a; git add .; git commit -qm one";

fn left(path: &str, reason: Reason) -> LeftOut {
    LeftOut { path: path.into(), reason }
}

fn conflicts(project: &Project, id: Option<&str>) -> Vec<PathBuf> {
    let before = contents(&project.root);
    let Err(Error::Conflicts(paths)) = project.undo(id, false) else { panic!("no conflict") };
    assert_eq!(contents(&project.root), before);
    paths
}

#[test]
fn a_wrecked_repository_comes_back_and_the_undo_can_be_undone() {
    let project = &Project::new(REPOSITORY);
    let before = contents(&project.root);
    project.record("rm -rf src .git; echo junk > src");
    let after = contents(&project.root);
    assert_eq!(project.undo(None, false).unwrap(), []);
    assert_eq!(contents(&project.root), before);
    project.undo(None, false).unwrap();
    assert_eq!(contents(&project.root), after);
}

#[test]
fn an_earlier_run_is_undone_and_later_ones_stay() {
    let project = &Project::new("echo 1 > a; echo 1 > b");
    project.record("echo 2 > a");
    project.record("echo 2 > b");
    project.undo(Some("r01"), false).unwrap();
    assert_eq!(project.sh("cat a b"), "1\n2\n");
}

#[test]
fn a_later_edit_is_a_conflict_and_survives_even_a_forced_undo() {
    let project = &Project::new("echo 1 > a");
    project.record("echo 2 > a; mkdir out");
    project.sh("echo mine > a; echo mine > out/notes");
    assert_eq!(conflicts(project, None), ["a", "out/notes"].map(PathBuf::from));
    project.undo(None, true).unwrap();
    assert_eq!(project.sh("cat a; ls"), "1\na\n");
    project.undo(None, false).unwrap();
    assert_eq!(project.sh("cat a out/notes"), "mine\nmine\n");
}

#[test]
fn nothing_is_written_through_a_link() {
    let project =
        &Project::new("mkdir d ../outside; echo 1 > d/a; echo 1 > b; echo safe > ../outside/b");
    project.record("rm d/a; ln -f ../outside/b b");
    project.sh("rmdir d; ln -s ../outside d");
    assert_eq!(conflicts(project, None), [PathBuf::from("d")]);
    project.undo(None, true).unwrap();
    assert_eq!(project.sh("ls ../outside; cat ../outside/b d/a b"), "b\nsafe\n1\n1\n");
}

#[test]
fn a_symlink_swapped_in_after_the_plan_is_not_followed() {
    let project = Project::new("mkdir d ../outside; echo 1 > d/a");
    project.record("rm d/a");
    let plan = project.plan(Target::Latest, true, false).unwrap();
    project.sh("rmdir d; ln -s ../outside d");
    assert!(project.apply(Ok(plan)).is_err());
    assert_eq!(project.sh("ls ../outside"), "");
}

#[test]
fn a_plan_that_is_dropped_changes_and_keeps_nothing() {
    let project = &Project::new("");
    project.record("echo 1 > a");
    let plan = project.plan(Target::Latest, true, false).unwrap();
    assert_eq!(crate::fixture::brief(&plan.changes), "-a");
    drop(plan);
    project.sh("echo 2 >> a");
    project.record("true");
    assert_eq!(project.ids(), ["R01"]);
}

#[test]
fn a_killed_run_can_be_undone() {
    let project = &Project::new("echo 1 > a");
    let recording = project.begin();
    project.sh("rm a");
    drop(recording);
    project.undo(None, false).unwrap();
    assert_eq!(project.sh("cat a"), "1\n");
    assert!(project.history.find(Some("R01")).unwrap().interrupted);
}

#[test]
fn an_undo_that_stopped_halfway_is_finished_by_the_next() {
    let project = &mut Project::new("echo 1 > a; mkdir b; echo 1 > b/x; echo 1 > c");
    project.limits.runs = Some(1);
    let before = contents(&project.root);
    project.record("rm -r a b; echo 2 > b; echo 2 > c");
    let plan = project.plan(Target::Latest, true, false).unwrap();
    // A file that changes after the plan stops it at its last step.
    project.sh("cp -p c ../c; mv ../c c");
    assert!(project.apply(Ok(plan)).is_err());
    project.undo(None, false).unwrap();
    assert_eq!(contents(&project.root), before);
}

#[test]
fn objects_that_a_later_commit_needs_are_left() {
    let project = &Project::new(REPOSITORY);
    project.record("echo 2 > src/a; git add .");
    project.sh("git commit -qm two");
    assert_eq!(project.undo(None, true).unwrap(), [left(".git", Reason::InUse)]);
    assert_eq!(project.sh("git show HEAD:src/a"), "2\n");
}

#[test]
fn commits_are_undone_one_after_another() {
    let project = &Project::new(REPOSITORY);
    let before = contents(&project.root);
    project.record("echo 2 > src/a; git commit -qam two");
    project.record("echo 3 > src/a; git commit -qam three");
    project.undo(Some("R02"), false).unwrap();
    project.undo(Some("R01"), false).unwrap();
    assert_eq!(contents(&project.root), before);
}

#[test]
fn files_that_were_moved_and_not_stored_are_moved_back() {
    let project = &mut Project::new(
        "mkdir -p d/node_modules; echo s > d/.env; echo too large > d/big; : > d/node_modules/x",
    );
    project.limits.file_bytes = 4;
    let before = contents(&project.root);
    project.record("mv d e");
    assert_eq!(project.undo(None, false).unwrap(), []);
    assert_eq!(contents(&project.root), before);
}

#[test]
fn caches_made_later_are_no_conflict() {
    let project = &Project::new("");
    project.record("mkdir -p app/__pycache__; echo 1 > app/a.py; echo 1 > app/__pycache__/a");
    project.sh("echo 2 > app/__pycache__/b");
    project.undo(None, false).unwrap();
    assert_eq!(project.sh("ls"), "");
}

#[test]
fn a_file_that_took_its_folders_name_is_moved_back_into_it() {
    let project = &Project::new("mkdir data; echo A=1 > data/.env; echo kept > notes");
    let before = contents(&project.root);
    let summary = project.record("rm notes; mv data/.env t; rmdir data; mv t data");
    assert!(summary.changes.iter().all(|change| change.left_out.is_none()), "{summary:?}");
    assert_eq!(project.undo(None, false).unwrap(), []);
    assert_eq!(contents(&project.root), before);
}

#[test]
fn what_may_be_all_that_is_left_of_a_lost_file_stays() {
    for (script, named, check) in [
        ("gzip data.bin", "data.bin.gz", "gunzip data.bin.gz"),
        ("tar czf all.tgz data.bin; rm data.bin", "all.tgz", "tar xzf all.tgz"),
    ] {
        let mut project = Project::new("head -c 9000 /dev/zero > data.bin");
        project.limits.file_bytes = 1000;
        project.record(&format!("{script}; echo junk > junk"));
        let Err(Error::Incomplete(missing)) = project.undo(None, true) else { panic!("undone") };
        assert_eq!(missing, [left("data.bin", Reason::TooLarge)]);
        project.sh("test -e junk");
        assert!(project.undo_the_rest().contains(&left(named, Reason::OnlyCopy)));
        project.sh(&format!("{check}; test ! -e junk"));
    }
}

#[test]
fn with_no_broker_a_new_secret_may_be_the_users_and_stays() {
    let project = Project::new("");
    project.record("echo A=mine > .env; touch other");
    assert_eq!(project.undo(None, true).unwrap(), [left(".env", Reason::Secret)]);
    project.sh("grep mine .env; test ! -e other");
}

#[test]
fn with_no_broker_what_appears_after_a_kill_is_a_conflict() {
    let project = Project::new("");
    drop(project.begin());
    project.sh("echo mine > later");
    assert_eq!(conflicts(&project, None), [PathBuf::from("later")]);
}

#[test]
fn with_no_broker_replaced_dependencies_stop_the_undo_and_caches_do_not() {
    let project =
        Project::new("mkdir node_modules __pycache__; echo 1 | tee node_modules/a __pycache__/a");
    project.record("echo 22 > __pycache__/a; touch new");
    project.undo(None, false).unwrap();
    project.record("echo 22 > node_modules/a; touch node_modules/b");
    assert!(matches!(project.undo(None, true), Err(Error::Incomplete(_))));
    assert_eq!(project.undo_the_rest(), [left("node_modules", Reason::Rebuildable)]);
    assert_eq!(project.sh("ls __pycache__ node_modules"), "__pycache__:\n\nnode_modules:\na\nb\n");
}
