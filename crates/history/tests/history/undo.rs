use std::path::PathBuf;

use stockade_history::{Error, LeftOut, Reason};

use crate::fixture::{Project, both, contents, finish};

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
    both(REPOSITORY, |project| {
        let before = contents(&project.root);
        project.record("rm -rf src .git; echo junk > src");
        let after = contents(&project.root);
        assert_eq!(project.undo(None, false).unwrap(), []);
        assert_eq!(contents(&project.root), before);
        project.undo(None, false).unwrap();
        assert_eq!(contents(&project.root), after);
    });
}

#[test]
fn an_earlier_run_is_undone_and_later_ones_stay() {
    both("echo 1 > a; echo 1 > b", |project| {
        project.record("echo 2 > a");
        project.record("echo 2 > b");
        project.undo(Some("r01"), false).unwrap();
        assert_eq!(project.sh("cat a b"), "1\n2\n");
    });
}

#[test]
fn a_later_edit_is_a_conflict_and_survives_even_a_forced_undo() {
    both("echo 1 > a", |project| {
        project.record("echo 2 > a; mkdir out");
        project.sh("echo mine > a; echo mine > out/notes");
        assert_eq!(conflicts(project, None), ["a", "out/notes"].map(PathBuf::from));
        project.undo(None, true).unwrap();
        assert_eq!(project.sh("cat a; ls"), "1\na\n");
        project.undo(None, false).unwrap();
        assert_eq!(project.sh("cat a out/notes"), "mine\nmine\n");
    });
}

#[test]
fn nothing_is_written_through_a_link() {
    both("mkdir d ../outside; echo 1 > d/a; echo 1 > b; echo safe > ../outside/b", |project| {
        project.record("rm d/a; ln -f ../outside/b b");
        project.sh("rmdir d; ln -s ../outside d");
        assert_eq!(conflicts(project, None), [PathBuf::from("d")]);
        project.undo(None, true).unwrap();
        assert_eq!(project.sh("ls ../outside; cat ../outside/b d/a b"), "b\nsafe\n1\n1\n");
    });
}

#[test]
fn a_symlink_swapped_in_after_the_plan_is_not_followed() {
    let project = Project::new("mkdir d ../outside; echo 1 > d/a", false);
    project.record("rm d/a");
    let plan = project.starting(|start| project.recorder().plan_undo(None, start)).unwrap();
    project.sh("rmdir d; ln -s ../outside d");
    assert!(plan.apply(true).unwrap().finish(|_| String::new()).is_err());
    assert_eq!(project.sh("ls ../outside"), "");
}

#[test]
fn a_plan_that_is_dropped_changes_and_keeps_nothing() {
    both("", |project| {
        project.record("echo 1 > a");
        let plan = project.starting(|start| project.recorder().plan_undo(None, start)).unwrap();
        assert_eq!(crate::fixture::brief(&plan.changes), "-a");
        drop(plan);
        project.sh("echo 2 >> a");
        project.record("true");
        assert_eq!(project.ids(), ["R01"]);
    });
}

#[test]
fn a_killed_run_can_be_undone() {
    both("echo 1 > a", |project| {
        let recording = project.begin();
        project.sh("rm a");
        drop(recording);
        project.undo(None, false).unwrap();
        assert_eq!(project.sh("cat a"), "1\n");
        assert!(project.recorder().history().find(Some("R01")).unwrap().interrupted);
    });
}

#[test]
fn an_undo_that_stopped_halfway_is_finished_by_the_next() {
    both("echo 1 > a; mkdir b; echo 1 > b/x; echo 1 > c", |project| {
        project.limits.runs = 1;
        let before = contents(&project.root);
        project.record("rm -r a b; echo 2 > b; echo 2 > c");
        let plan = project.starting(|start| project.recorder().plan_undo(None, start)).unwrap();
        // A file that changes after the plan stops it at its last step.
        project.sh("cp -p c ../c; mv ../c c");
        assert!(plan.apply(false).unwrap().finish(|_| String::new()).is_err());
        project.recorder().tidy().unwrap();
        project.undo(None, false).unwrap();
        assert_eq!(contents(&project.root), before);
    });
}

#[test]
fn a_hook_that_an_overlapping_job_planted_is_not_restored() {
    both(REPOSITORY, |project| {
        let planter = project.begin();
        project.sh("mkdir -p .git/hooks; echo evil > .git/hooks/pre-commit; echo evil > .envrc");
        let other = project.begin();
        project.sh("rm .git/hooks/pre-commit .envrc src/a");
        finish(planter);
        finish(other);
        let expected = [".envrc", ".git/hooks/pre-commit"].map(|path| left(path, Reason::Obeyed));
        assert_eq!(project.undo(None, true).unwrap(), expected);
        project.sh("test -e src/a; test ! -e .envrc; test ! -e .git/hooks/pre-commit");
    });
}

#[test]
fn objects_that_a_later_commit_needs_are_left() {
    both(REPOSITORY, |project| {
        project.record("echo 2 > src/a; git add .");
        project.sh("git commit -qm two");
        assert_eq!(project.undo(None, true).unwrap(), [left(".git", Reason::InUse)]);
        assert_eq!(project.sh("git show HEAD:src/a"), "2\n");
    });
}

#[test]
fn commits_are_undone_one_after_another() {
    both(REPOSITORY, |project| {
        let before = contents(&project.root);
        project.record("echo 2 > src/a; git commit -qam two");
        project.record("echo 3 > src/a; git commit -qam three");
        project.undo(Some("R02"), false).unwrap();
        project.undo(Some("R01"), false).unwrap();
        assert_eq!(contents(&project.root), before);
    });
}

#[test]
fn files_that_were_moved_and_not_stored_are_moved_back() {
    both(
        "mkdir -p d/node_modules; echo s > d/.env; echo too large > d/big; : > d/node_modules/x",
        |project| {
            project.limits.file_bytes = 4;
            let before = contents(&project.root);
            project.record("mv d e");
            assert_eq!(project.undo(None, false).unwrap(), []);
            assert_eq!(contents(&project.root), before);
        },
    );
}

#[test]
fn the_only_copy_of_a_large_file_is_not_removed() {
    both("echo too large > big", |project| {
        project.limits.file_bytes = 4;
        assert_eq!(
            project.record("cp big copy; rm big").changes[0].left_out,
            Some(Reason::TooLarge)
        );
        let expected = [left("big", Reason::TooLarge), left("copy", Reason::OnlyCopy)];
        assert_eq!(project.undo(None, true).unwrap(), expected);
        assert_eq!(project.sh("cat copy"), "too large\n");
    });
}

#[test]
fn caches_made_later_are_no_conflict() {
    both("", |project| {
        project.record("mkdir -p app/__pycache__; echo 1 > app/a.py; echo 1 > app/__pycache__/a");
        project.sh("echo 2 > app/__pycache__/b");
        project.undo(None, false).unwrap();
        assert_eq!(project.sh("ls"), "");
    });
}

#[test]
fn a_file_added_later_to_a_dependency_folder_stays() {
    both("", |project| {
        project.record("mkdir venv; touch venv/pyvenv.cfg");
        project.sh("echo mine > venv/app.py");
        assert_eq!(project.undo(None, false).unwrap(), [left("venv", Reason::OnlyCopy)]);
        assert_eq!(project.sh("ls venv; cat venv/app.py"), "app.py\nmine\n");
    });
}

#[test]
fn what_may_be_all_that_is_left_of_a_large_file_stays() {
    for (script, named, check) in [
        ("mv ../video .", "video", "test -s video"),
        (
            "mkdir .venv; mv data.bin .venv; echo x >> .venv/data.bin",
            ".venv",
            "test -s .venv/data.bin",
        ),
        ("gzip data.bin", "data.bin.gz", "gunzip data.bin.gz"),
        ("tar czf all.tgz data.bin; rm data.bin", "all.tgz", "tar xzf all.tgz"),
    ] {
        both("head -c 9000 /dev/zero | tee data.bin > ../video", |project| {
            project.limits.file_bytes = 1000;
            project.record(&format!("{script}; echo junk > junk"));
            assert!(project.undo(None, false).unwrap().contains(&left(named, Reason::OnlyCopy)));
            project.sh(&format!("{check}; test ! -e junk"));
        });
    }
}

#[test]
fn a_large_file_in_place_of_a_stored_one_goes_only_by_force() {
    both("echo 1 > a; echo too large > ../video", |project| {
        project.limits.file_bytes = 4;
        project.record("mv ../video a");
        assert_eq!(conflicts(project, None), [PathBuf::from("a")]);
        project.undo(None, true).unwrap();
        assert_eq!(project.sh("cat a"), "1\n");
    });
}

#[test]
fn a_folder_that_is_hidden_because_the_run_locked_it_is_restored() {
    both("mkdir src; echo 1 > src/a", |project| {
        let before = contents(&project.root);
        project.record("echo broken > src/a; : > src/new; chmod 644 src");
        project.hidden.push("src".into());
        assert_eq!(project.undo(None, false).unwrap(), []);
        assert_eq!(contents(&project.root), before);
        project.hidden.clear();
        project.undo(None, false).unwrap();
        assert_eq!(project.sh("chmod 755 src; cat src/a"), "broken\n");
    });
}

#[test]
fn a_secret_that_the_run_made_is_removed_unless_it_changed_since() {
    both("echo A=1 > .env.example", |project| {
        project.record("cp .env.example .env; cp .env.example b.env");
        project.sh("echo B=mine >> b.env");
        project.hidden.extend([".env", "b.env"].map(Into::into));
        assert_eq!(project.undo(None, true).unwrap(), [left("b.env", Reason::Hidden)]);
        project.sh("test ! -e .env; grep mine b.env");
    });
}

#[test]
fn a_secret_that_the_user_may_have_saved_meanwhile_stays() {
    let project = Project::new(":", true);
    project.record("echo A=mine > .env; sleep 5.1");
    assert_eq!(project.undo(None, true).unwrap(), [left(".env", Reason::Secret)]);

    let job = project.begin();
    project.record("touch a");
    project.sh("echo B=mine > b.env");
    project.record("touch b");
    finish(job);
    assert_eq!(project.undo(None, true).unwrap(), [left("b.env", Reason::Secret)]);
    project.sh("grep mine .env; grep mine b.env");
}

#[test]
fn a_dependency_that_was_moved_and_replaced_stays() {
    both("mkdir -p p/node_modules; echo patched > p/node_modules/a", |project| {
        project.record("mv p old; mkdir -p p/node_modules; echo fresh > p/node_modules/a");
        let left_out = project.undo(None, false).unwrap();
        assert!(left_out.contains(&left("old/node_modules", Reason::OnlyCopy)), "{left_out:?}");
        project.sh("grep patched old/node_modules/a");
    });
}

#[test]
fn a_file_that_took_its_folders_name_is_moved_back_into_it() {
    both("mkdir data; echo A=1 > data/.env; echo kept > notes", |project| {
        let before = contents(&project.root);
        let summary = project.record("rm notes; mv data/.env t; rmdir data; mv t data");
        assert!(summary.changes.iter().all(|change| change.left_out.is_none()), "{summary:?}");
        assert_eq!(project.undo(None, false).unwrap(), []);
        assert_eq!(contents(&project.root), before);
    });
}
