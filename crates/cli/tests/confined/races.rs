//! One command keeps swapping folders and symlinks, while Stockade works for another.

use crate::fixture::{Background, Project, repeats};

/// Exchanges each pair of names, for ever, in a sandbox of its own.
fn swapping(p: &Project, pairs: &str) -> Background {
    let program = format!(
        "import ctypes, itertools, random, time
swap = ctypes.CDLL(None).renameat2
open('ready', 'w')
for one, other in itertools.cycle([{pairs}]):
    swap(-100, one.encode(), -100, other.encode(), 2)
    time.sleep(random.choice([0, 0, 0.001, 0.004, 0.03]))"
    );
    p.start_command(&mut p.stockade(&["run", "--", "python3", "-c", &program]))
}

fn rounds() -> usize {
    repeats("STOCKADE_TEST_RACES", 15)
}

#[test]
fn survey_never_loses_a_secret_whose_folder_is_moving() {
    let p = Project::new();
    p.host("mkdir -p a/in b/in c/in z/in; echo CANARY > a/in/.env; echo decoy > b/in/.env; touch c/in/plain");
    let swapper = swapping(&p, "('a/in', 'b/in'), ('b/in', 'z/in'), ('z/in', 'c/in'), ('c', 'a')");
    let read = "for i in 1 2 3 4 5; do cat */in/.env || :; done; echo ran";
    // Few starts meet a move between their survey and their mounts.
    for _ in 0..8 * rounds() {
        let done = p.run(&[], read);
        assert!(done.out == "ran\n" || done.code == 125, "{done:#?}");
    }
    drop(swapper);
    assert_eq!(p.run(&[], read).out, "ran\n");
    assert!(p.host(read).contains("CANARY"));
}

#[test]
fn config_merge_never_writes_through_a_swapped_folder() {
    let p = Project::new();
    p.host("git clone -q . $OUTSIDE/other; ln -s $OUTSIDE/other link; ln -s $OUTSIDE/other/.git inner; mkdir lib");
    let before = p.read("$OUTSIDE/other/.git/config");
    // Begun before the repository exists, it has no pin on it. The repository arrives in one
    // rename, since the host's git would follow the swaps.
    let swapper = swapping(&p, "('lib/sub', 'link'), ('lib/sub/.git', 'inner')");
    p.host("git init -q $OUTSIDE/new; mv -T $OUTSIDE/new lib/sub");
    for round in 0..rounds() {
        p.run(
            &[],
            &format!("for d in . lib/sub link; do git -C $d config user.name n{round} || :; done"),
        );
    }
    drop(swapper);
    assert_eq!(p.read("$OUTSIDE/other/.git/config"), before);
    p.run(&[], "git config user.name last").ok();
    assert_eq!(p.host("git config user.name"), "last\n");
}

#[test]
fn recording_and_undo_never_follow_a_swapped_folder() {
    let p = Project::new();
    p.host("mkdir d; for i in {1..20}; do echo $i > d/$i; echo CANARY > $OUTSIDE/$i; done; ln -s $OUTSIDE link");
    let outside = || p.host("cd $OUTSIDE; ls -i; cat *");
    let (before, swapper) = (outside(), swapping(&p, "('d', 'link')"));
    for round in 0..rounds() {
        p.run(
            &["--record"],
            &format!("for d in d link; do rm -f $d/1?; echo {round} > $d/new || :; done"),
        );
        assert!(!p.cli(&["diff"]).out.contains("CANARY"));
        p.cli(&["undo", "--force"]);
    }
    drop(swapper);
    assert_eq!(outside(), before);
    p.host("! grep -r CANARY . ~/.local/state");
    p.run(&["--record"], "rm README.md").ok();
    p.cli(&["undo"]).ok();
    assert!(p.has("README.md"));
}
