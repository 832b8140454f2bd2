use std::sync::atomic::AtomicU64;
use std::sync::atomic::Ordering::Relaxed;

use stockade_history::{Progress, Reason, Watching};

use crate::fixture::{Project, brief, finish};

#[test]
#[cfg_attr(target_os = "macos", ignore = "its file systems take only UTF-8")]
fn every_kind_of_change_is_listed_and_nothing_else() {
    let project =
        &Project::new("for f in edit gone mode same; do echo 1 > $f; done; ln -s edit link");
    let script = "echo 2 > edit; rm gone; chmod +x mode; echo 1 > same; ln -sf mode link
            mkdir -p a/empty; echo > \"$(printf 'a/\\377')\"; mkfifo pipe";
    let expected = "+a +a/empty +a/\u{fffd} ~edit -gone ~link ~mode +pipe";
    assert_eq!(brief(&project.record(script)), expected);
    assert_eq!(brief(&project.record("touch same")), "");
    assert_eq!(project.ids(), ["R01"]);
}

#[test]
fn an_edit_that_keeps_size_and_mtime_is_seen() {
    let project = &Project::new("echo 1 > a; touch -d 2020-01-01 a");
    assert_eq!(brief(&project.record("echo 2 > a; touch -d 2020-01-01 a")), "~a");
}

#[test]
fn a_write_through_a_hard_link_is_seen_even_if_the_link_is_gone() {
    let project = &Project::new("echo 1 > a; echo 1 > other; mkdir d");
    assert_eq!(brief(&project.record("ln a b; echo 2 >> b; rm b")), "~a");
    assert_eq!(brief(&project.record("ln a b; echo 3 >> b; mv b d/c; rm d/c")), "~a");
    assert_eq!(brief(&project.record("mkdir e; ln a e/b; echo 4 >> e/b; rm e/b")), "~a +e");
    assert_eq!(brief(&project.record("ln a b; echo 5 >> b; mv other b")), "~a +b -other");
    project.record("ln a c");
    assert_eq!(brief(&project.record("echo 6 >> c; rm c")), "~a -c");
}

#[test]
fn a_write_through_a_mapping_is_seen() {
    let project = &Project::new("echo 1 > a");
    let script =
        "python3 -c \"import mmap; f = open('a', 'r+b'); mmap.mmap(f.fileno(), 0)[0] = 50\"";
    assert_eq!(brief(&project.record(script)), "~a");
}

#[test]
fn locking_a_folder_hides_nothing() {
    let project = &Project::new("mkdir -p d/e; echo 1 > d/e/a");
    assert_eq!(brief(&project.record("rm d/e/a; chmod 0 d/e d")), "~d ~d/e -d/e/a");
    project.undo(None, false).unwrap();
    assert_eq!(project.sh("cat d/e/a"), "1\n");
}

#[test]
fn a_path_longer_than_the_kernel_takes_is_seen_and_undone() {
    let project = &Project::new("");
    let script =
        "python3 -c \"import os\nfor _ in range(30): os.mkdir('d' * 200); os.chdir('d' * 200)\"";
    assert_eq!(project.record(script).changes.len(), 30);
    project.undo(None, false).unwrap();
    assert_eq!(project.sh("ls"), "");
}

#[test]
fn git_and_dependency_folders_are_one_entry_each() {
    let project =
        &Project::new("git init -q; echo > a; mkdir node_modules; echo > node_modules/old");
    let summary =
        project.record("git add a; rm node_modules/old; mkdir -p web/dist/x; : > web/dist/x/y");
    assert_eq!(brief(&summary), "~.git ~node_modules +web +web/dist");
    assert_eq!(summary.changes[1].left_out, Some(Reason::Rebuildable));
    assert_eq!(summary.changes[3].entries, Some(2));
}

#[test]
fn files_that_a_person_would_open_are_artifacts() {
    let summary = Project::new("").record("printf abc > plot.PNG; : > main.ts");
    let facts: Vec<_> = summary.changes.iter().map(|it| (it.mime, it.bytes, it.artifact)).collect();
    assert_eq!(facts, [(Some("text/plain"), Some(0), false), (Some("image/png"), Some(3), true)]);
}

#[test]
fn separate_recorders_know_that_they_overlapped() {
    let project = Project::new("");
    let long = project.begin();
    assert!(project.record(": > shared").changes[0].overlapped);
    project.sh(": > own");
    assert!(finish(long).changes[0].overlapped);
    assert!(!project.record(": > later").changes[0].overlapped);
}

#[test]
fn the_first_snapshot_tells_its_progress() {
    let (project, bytes) = (Project::new("echo 1 > a; echo 22 > b"), AtomicU64::new(0));
    let tell = |progress: Progress| _ = bytes.fetch_max(progress.bytes, Relaxed);
    project.begin_with(Watching::Scan(&tell));
    assert_eq!(bytes.into_inner(), 5);
}

#[test]
fn a_job_does_not_take_on_what_was_recorded_meanwhile() {
    let project = &Project::new("echo 1 > a; echo 1 > b");
    let job = project.begin();
    project.sh("echo job > b");
    project.record("echo 2 > a; echo 2 > b; mkdir d; : > d/new");
    project.record("echo 3 > a");
    assert_eq!(brief(&finish(job)), "~b");
    project.undo(None, false).unwrap();
    assert_eq!(project.sh("cat a b d/new"), "3\n1\n");
}
