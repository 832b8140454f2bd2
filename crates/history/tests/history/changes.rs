use std::sync::atomic::AtomicU64;
use std::sync::atomic::Ordering::Relaxed;

use stockade_history::{Progress, Reason, Start};

use crate::fixture::{Project, both, brief, finish};

#[test]
#[cfg_attr(target_os = "macos", ignore = "its file systems take only UTF-8")]
fn every_kind_of_change_is_listed_and_nothing_else() {
    both("for f in edit gone mode same; do echo 1 > $f; done; ln -s edit link", |project| {
        let script = "echo 2 > edit; rm gone; chmod +x mode; echo 1 > same; ln -sf mode link
            mkdir -p a/empty; echo > \"$(printf 'a/\\377')\"; mkfifo pipe";
        let expected = "+a +a/empty +a/\u{fffd} ~edit -gone ~link ~mode +pipe";
        assert_eq!(brief(&project.record(script)), expected);
        assert_eq!(brief(&project.record("touch same")), "");
        assert_eq!(project.ids(), ["R01"]);
    });
}

#[test]
fn an_edit_that_keeps_size_and_mtime_is_seen() {
    both("echo 1 > a; touch -d 2020-01-01 a", |project| {
        assert_eq!(brief(&project.record("echo 2 > a; touch -d 2020-01-01 a")), "~a");
    });
}

#[test]
fn a_write_through_a_hard_link_is_seen_even_if_the_link_is_gone() {
    both("echo 1 > a; echo 1 > other; mkdir d", |project| {
        assert_eq!(brief(&project.record("ln a b; echo 2 >> b; rm b")), "~a");
        assert_eq!(brief(&project.record("ln a b; echo 3 >> b; mv b d/c; rm d/c")), "~a");
        assert_eq!(brief(&project.record("mkdir e; ln a e/b; echo 4 >> e/b; rm e/b")), "~a +e");
        assert_eq!(brief(&project.record("ln a b; echo 5 >> b; mv other b")), "~a +b -other");
        project.record("ln a c");
        assert_eq!(brief(&project.record("echo 6 >> c; rm c")), "~a -c");
    });
}

#[test]
fn a_write_through_a_mapping_is_seen() {
    both("echo 1 > a", |project| {
        let script =
            "python3 -c \"import mmap; f = open('a', 'r+b'); mmap.mmap(f.fileno(), 0)[0] = 50\"";
        assert_eq!(brief(&project.record(script)), "~a");
    });
}

#[test]
fn a_change_is_seen_after_more_events_than_the_kernel_queues() {
    both("touch a b; mkdir d; touch d/last", |project| {
        let script =
            "i=0; while [ $i -lt 9000 ]; do : >> a; : >> b; i=$((i+1)); done; echo > d/last";
        assert_eq!(brief(&project.record(script)), "~d/last");
        assert_eq!(brief(&project.record("echo 2 > d/last")), "~d/last");
    });
}

#[test]
fn locking_a_folder_hides_nothing() {
    both("mkdir -p d/e; echo 1 > d/e/a", |project| {
        assert_eq!(brief(&project.record("rm d/e/a; chmod 0 d/e d")), "~d ~d/e -d/e/a");
        project.undo(None, false).unwrap();
        assert_eq!(project.sh("cat d/e/a"), "1\n");
    });
}

#[test]
fn a_path_longer_than_the_kernel_takes_is_seen_and_undone() {
    both("", |project| {
        let script = "python3 -c \"import os\nfor _ in range(30): os.mkdir('d' * 200); os.chdir('d' * 200)\"";
        assert_eq!(project.record(script).changes.len(), 30);
        project.undo(None, false).unwrap();
        assert_eq!(project.sh("ls"), "");
    });
}

#[test]
fn git_and_dependency_folders_are_one_entry_each() {
    both("git init -q; echo > a; mkdir node_modules; echo > node_modules/old", |project| {
        let summary =
            project.record("git add a; rm node_modules/old; mkdir -p web/dist/x; : > web/dist/x/y");
        assert_eq!(brief(&summary), "~.git ~node_modules +web +web/dist");
        assert_eq!(summary.changes[1].left_out, Some(Reason::Rebuildable));
        assert_eq!(summary.changes[3].entries, Some(2));
    });
}

#[test]
fn files_that_a_person_would_open_are_artifacts() {
    let summary = Project::new("", false).record("printf abc > plot.PNG; : > main.ts");
    let facts: Vec<_> = summary.changes.iter().map(|it| (it.mime, it.bytes, it.artifact)).collect();
    assert_eq!(facts, [(Some("text/plain"), Some(0), false), (Some("image/png"), Some(3), true)]);
}

#[test]
fn only_what_changed_while_jobs_overlapped_is_marked() {
    let project = Project::new("", true);
    let long = project.begin();
    project.sh(": > alone");
    assert!(project.record(": > shared").changes[0].overlapped);
    project.sh("echo more > shared");
    let marks: Vec<_> = finish(long).changes.iter().map(|it| it.overlapped).collect();
    assert_eq!(marks, [false, true]);
    assert!(!project.record(": > later").changes[0].overlapped);
}

#[test]
fn separate_recorders_know_that_they_overlapped() {
    let project = Project::new("", false);
    let long = project.begin();
    assert!(project.record(": > shared").changes[0].overlapped);
    project.sh(": > own");
    assert!(finish(long).changes[0].overlapped);
    assert!(!project.record(": > later").changes[0].overlapped);
}

#[test]
fn the_diff_is_one_that_git_applies() {
    let project = Project::new("printf '1\\n2\\n' > a; echo x > gone; echo 1 > 'a b'", false);
    project.record("printf '1\\n3' > a; rm gone; echo new > \"$(printf 'n\\tw')\"; echo 2 > 'a b'");
    let after = crate::fixture::contents(&project.root);
    let history = project.recorder().history().clone();
    let diff = history.diff(&history.find(None).unwrap(), &project.secrets()).unwrap();
    std::fs::write(project.root.join("../patch"), diff).unwrap();
    project.undo(None, false).unwrap();
    project.sh("git apply ../patch");
    assert_eq!(crate::fixture::contents(&project.root), after);
}

#[test]
fn the_first_snapshot_tells_its_progress() {
    let (project, bytes) = (Project::new("echo 1 > a; echo 22 > b", false), AtomicU64::new(0));
    let tell = |progress: Progress| _ = bytes.fetch_max(progress.bytes, Relaxed);
    let begin = |start: &Start<'_>| {
        project.recorder().begin(&Start { progress: Some(&tell), ..start.clone() })
    };
    project.starting(begin).unwrap();
    assert_eq!(bytes.into_inner(), 5);
}

#[test]
fn a_job_does_not_take_on_what_was_recorded_meanwhile() {
    both("echo 1 > a; echo 1 > b", |project| {
        let job = project.begin();
        project.sh("echo job > b");
        project.record("echo 2 > a; echo 2 > b; mkdir d; : > d/new");
        project.record("echo 3 > a");
        assert_eq!(brief(&finish(job)), "~b");
        project.undo(None, false).unwrap();
        assert_eq!(project.sh("cat a b d/new"), "3\n1\n");
    });
}

#[test]
fn a_job_does_not_take_on_the_runs_that_it_outlives() {
    let mut project = Project::new("echo 0 > edited", true);
    project.limits.runs = 2;
    let job = project.begin();
    for round in 1..6 {
        project.record(&format!("echo {round} > edited; touch {round}"));
    }
    project.sh("touch own");
    assert_eq!(brief(&finish(job)), "+own");
}
