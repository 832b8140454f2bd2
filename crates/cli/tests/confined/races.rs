//! Folders and symlinks change places while Stockade works for a command.

use crate::fixture::{Background, Project, repeats};

/// Pauses that put many swaps between any two of Stockade's system calls, and then let it finish.
const BURSTS: &str = "[0] * 300 + [0.03]";

/// Exchanges each pair of names, for ever, in a sandbox of its own. After each exchange it waits
/// for a time picked from `pauses`, a Python list of seconds.
fn swapping(p: &Project, pairs: &str, pauses: &str) -> Background {
    let program = format!(
        "import ctypes, itertools, random, time
swap, pauses = ctypes.CDLL(None).renameat2, {pauses}
open('ready', 'w')
for one, other in itertools.cycle([{pairs}]):
    swap(-100, one.encode(), -100, other.encode(), 2)
    time.sleep(random.choice(pauses))"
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
    let pairs = "('a/in', 'b/in'), ('b/in', 'z/in'), ('z/in', 'c/in'), ('c', 'a')";
    let swapper = swapping(&p, pairs, "[0, 0, 0.001, 0.004, 0.03]");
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
    p.host("git clone -q . $OUTSIDE/other");
    let before = p.read("$OUTSIDE/other/.git/config");
    // The merge waits 200 ms for a lock that is left behind, which gives a swap the time to come.
    let configure = |name: &str| {
        format!("git -C {name} config user.name new; touch {name}/.git/config.lock ready")
    };
    for round in 0..rounds() / 3 {
        let (name, pause_ms) = (format!("sub{round}"), round * 37 % 200);
        p.host(&format!("git init -q {name}"));
        let run = p.start(&[], &configure(&name));
        // Every command has a pin on the repository, so only the host can move it.
        p.host(&format!("sleep 0.{pause_ms:03}; mv {name} $OUTSIDE; ln -s $OUTSIDE/other {name}"));
        run.code();
        assert_eq!(p.read("$OUTSIDE/other/.git/config"), before);
    }
    p.run(&[], &configure(".")).ok();
    assert_eq!(p.host("git config --local user.name"), "new\n");
}

#[test]
fn unsafe_setting_reaches_no_repository_whose_folder_is_swapped() {
    let p = Project::new();
    p.host("git clone -q . $OUTSIDE/other; ln -s $OUTSIDE/other link");
    p.host("cd $OUTSIDE/other; git config core.pager less; cp /bin/true .git/hooks/pre-commit");
    let outside = || p.host("cd $OUTSIDE/other/.git; cat config; ls hooks");
    // Begun before the repository exists, it has no pin on it. The repository arrives in one
    // rename, since the host's git would follow the swaps.
    let (before, swapper) = (outside(), swapping(&p, "('sub', 'link')", BURSTS));
    p.host("git init -q $OUTSIDE/new; mv -T $OUTSIDE/new sub");
    for round in 0..rounds() {
        p.run(
            &[],
            &format!("for d in sub link; do git -C $d config core.pager p{round} || :; done"),
        );
    }
    drop(swapper);
    assert_eq!(outside(), before);
    p.run(&[], "true").ok();
    p.host("! grep pager $(find . -path '*/.git/config')");
}

#[test]
fn recording_and_undo_never_follow_a_swapped_folder() {
    let p = Project::new();
    p.host("mkdir -p {d,$OUTSIDE}/{1..20}; ln -s $OUTSIDE link");
    p.host("for i in {1..20}; do echo $i > d/$i/file; echo CANARY > $OUTSIDE/$i/file; done");
    let outside = || p.host("cd $OUTSIDE; ls -Ri; cat */*");
    let (before, swapper) = (outside(), swapping(&p, "('d', 'link')", BURSTS));
    for round in 0..rounds() {
        p.run(
            &["--record"],
            &format!("for d in d link; do rm -f $d/1?/file; echo {round} > $d/new || :; done"),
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
