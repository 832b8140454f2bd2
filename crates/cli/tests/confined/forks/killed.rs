//! Stockade is killed while it applies, makes or drops a fork.

use std::process::Stdio;
use std::time::{Duration, Instant};

use super::{FILES, answer, apply, diverged, in_fork};
use crate::fixture::{Background, Project, repeats};

/// Runs `stockade fork` once to see how long it takes, and then kills it at points spread over that
/// time. `check` follows each round, and is given its number. No result depends on the timing.
fn kill_throughout(project: &Project, arguments: &[&str], mut check: impl FnMut(usize)) {
    let mut command = project.stockade(&[&["fork"], arguments].concat());
    let start = Instant::now();
    assert!(command.stdout(Stdio::null()).status().unwrap().success());
    let (whole, rounds): (Duration, _) = (start.elapsed(), repeats("STOCKADE_TEST_KILLS", 4));
    check(0);
    for round in 1..=rounds {
        let run = Background(command.spawn().unwrap());
        std::thread::sleep(whole.mul_f64(round as f64 / (rounds + 1) as f64));
        drop(run);
        check(round);
    }
}

#[test]
fn killed_apply_is_finished_by_the_next_or_undone() {
    let set_up =
        "seq 9 > n; mkdir old locked; for i in {1..30}; do echo $i | tee file$i > old/$i; done
        chmod 555 locked; git add -A; git commit -qm many";
    let theirs = "sed -i s/1/a/ n; mv old new; for f in file*; do rm $f; mkdir $f; echo $f > $f/x; done
        chmod 755 locked; touch locked/x; chmod 555 locked; git add -A; git commit -qm theirs; git tag v1";
    let project = diverged(set_up, theirs, "sed -i s/9/b/ n");
    let state = format!(
        "{FILES}; git fsck --no-dangling; git for-each-ref; git ls-files --stage
        find .git -name '*.lock' -o -name '.stockade-*'"
    );
    project.cli(&["checkpoint", "start"]).ok();
    let (before, mut after) = (project.host(&state), None);
    kill_throughout(&project, &["apply", "a"], |round| {
        if round % 2 == 0 {
            apply(&project, "a");
            let now = project.host(&state);
            assert_eq!(&now, after.get_or_insert_with(|| now.clone()), "round {round}");
        }
        project.cli(&["undo", "--to", "start"]).ok();
        assert_eq!(project.host(&state), before, "round {round}");
        project.cli(&["checkpoint", "start"]).ok();
    });
}

#[test]
fn killed_creation_or_drop_leaves_a_whole_fork_or_none() {
    let project = Project::new();
    project.host("for i in {1..40}; do mkdir d$i; touch d$i/{1..5}; done");
    let files = project.host(FILES);
    let is_there = || answer(&project, &["list"]) != serde_json::json!([]);
    let finish = || {
        assert_eq!(in_fork(&project, "a", FILES), files);
        project.cli(&["fork", "drop", "a"]).ok();
        assert_eq!(project.host("find ~/.local/state -path '*/forks/*' -type f"), "");
    };
    kill_throughout(&project, &["create", "a"], |_| finish());
    project.cli(&["fork", "create", "a"]).ok();
    kill_throughout(&project, &["drop", "a"], |_| {
        if !is_there() {
            project.cli(&["fork", "drop", "a"]).refused("has no fork");
            assert_eq!(project.host("find ~/.local/state -path '*/forks/*' -type f"), "");
        }
        assert_eq!(in_fork(&project, "a", FILES), files);
    });
}
