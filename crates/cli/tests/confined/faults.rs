//! Kills, and a host that runs short of something.

use std::process::Stdio;
use std::time::Instant;

use serde_json::Value;

use crate::fixture::{Background, Done, Project, eventually, repeats};

const FILES: &str =
    "mkdir -p data/deep; for i in {1..30}; do echo $i > data/$i; echo $i > data/deep/$i; done";
const STATE: &str = "find . -path ./.git -prune -o -type f -print | sort | xargs cksum; find . -type d -not -path './.git/*' | sort";
const DESTRUCTIVE_EDITS: &str =
    "touch $TMPDIR/t ~/.cache/c; rm -r data/deep; echo x >> data/1; mkdir new; touch new/{1..9}";

fn project() -> Project {
    let p = Project::new().env("TMPDIR", "$ROOT/tmp");
    p.host(&format!("mkdir ~/.cache $TMPDIR; echo KEY=canary > .env; {FILES}"));
    p
}

/// The command ran, or Stockade said why not.
#[track_caller]
fn ran_or_refused(done: &Done) -> bool {
    assert!(!done.err.contains("panicked") && done.code >= 0, "{done:#?}");
    assert!(done.code != 125 || done.err.contains("stockade: "), "{done:#?}");
    done.code == 0
}

/// Runs a script as root of namespaces of the test's own.
fn with_own_mounts(p: &Project, script: &str) -> Done {
    p.write("$ROOT/script", script);
    p.try_host("unshare -Urm bash -e $ROOT/script")
}

#[test]
fn kill_at_any_moment_loses_nothing_and_leaves_nothing() {
    let p = project();
    let (before, root) = (p.host(STATE), p.root.to_str().unwrap());
    let latest = || {
        let log: Value = serde_json::from_str(&p.cli(&["log", "--json"]).ok()).unwrap();
        log[0]["id"].as_str().map(String::from)
    };
    let started = Instant::now();
    p.run(&["--record"], DESTRUCTIVE_EDITS).ok();
    let whole = started.elapsed();
    p.cli(&["undo"]).ok();
    for round in 0..repeats("STOCKADE_TEST_KILLS", 18) {
        // The golden ratio spreads the moments evenly, however many there are.
        let moment = whole.mul_f64((round as f64 * 0.618_034).fract());
        let kill = |mut command: std::process::Command| {
            let child =
                Background(command.stdout(Stdio::null()).stderr(Stdio::null()).spawn().unwrap());
            std::thread::sleep(moment);
            drop(child);
            let strays = format!(
                "grep -lsa 'HOME={root}/hom[e]' /proc/[0-9]*/environ | grep -v /$$/ | xargs -r ls 2>&-"
            );
            let mut search = p.command("bash");
            search.env_clear().args(["-c", &strays]);
            eventually("its processes are gone", || search.output().unwrap().stdout.is_empty());
        };
        let earlier = latest();
        match round % 3 {
            0 => {
                kill(p.confined(&[], "setsid -f sleep 600; touch $TMPDIR/t ~/.cache/c; git status"))
            }
            1 => kill(p.confined(&["--record"], DESTRUCTIVE_EDITS)),
            _ => drop(p.run(&["--record"], DESTRUCTIVE_EDITS).ok()),
        }
        if let Some(id) = latest().filter(|id| Some(id) != earlier.as_ref()) {
            if round % 3 == 2 {
                kill(p.stockade(&["undo", &id]));
            }
            if p.host(STATE) != before {
                p.cli(&["undo", &id]).ok();
            }
        }
        p.run(&[], "grep -q stand-in .env").ok();
        assert_eq!(p.host(STATE), before, "round {round}, after {moment:?}");
        assert_eq!(p.host("ls -A $TMPDIR; grep -F $ROOT /proc/self/mountinfo || :"), "");
    }
    p.host("git fsck");
}

#[test]
fn full_disk_loses_nothing() {
    let p = project();
    let before = p.host(STATE);
    // Each round leaves one more block, so the disk fills at each step in turn.
    let script = format!(
        "mkdir ~/small; mount -t tmpfs -o size=2m none ~/small; export STOCKADE_STATE_DIR=~/small/state
         for free in 0 1 2 3 5 8 60 62 63 64 65 66 67 68 69 70 72 76 200; do
             rm -rf ~/small/*; head -c $(((512 - free) * 4096)) /dev/zero > ~/small/filler
             stockade run --record -c '{DESTRUCTIVE_EDITS}' && echo ran || echo refused
             rm ~/small/filler; test -d data/deep && ! test -e new || stockade undo > /dev/null
         done"
    );
    let done = with_own_mounts(&p, &script);
    assert!(done.code == 0 && !done.err.contains("panicked"), "{done:#?}");
    assert!(done.out.starts_with("refused") && done.out.ends_with("ran\n"), "{done:#?}");
    assert_eq!(p.host(STATE), before);
}

#[test]
fn read_only_state_folder_refuses_what_could_not_be_judged() {
    let p = project();
    p.run(&["--record"], "rm data/1").ok();
    let script = |command: &str| format!("mount -r --bind ~/.local ~/.local; stockade {command}");
    for command in ["run -- touch made", "run --record -- touch made", "undo"] {
        with_own_mounts(&p, &script(command)).refused("Read-only");
    }
    assert!(!p.has("made"));
    let done = with_own_mounts(&p, &script("run --mode read-only -- cat data/2"));
    assert_eq!(done.ok(), "2\n");
    p.cli(&["undo"]).ok();
    assert!(p.has("data/1"));
}

#[test]
fn too_few_descriptors_never_weaken_a_run() {
    let p = project();
    let before = p.host(STATE);
    let script = "cat .env; echo {} > .mcp.json; rm data/1; sleep 0.05";
    let mut outcomes = Vec::new();
    for most in (4..30).chain([64]) {
        let done =
            p.try_host(&format!("ulimit -n {most}; exec stockade run --record -c '{script}'"));
        assert!(!done.out.contains("canary"), "{most}: {done:#?}");
        outcomes.push(ran_or_refused(&done));
        p.run(&[], "true").ok();
        if !p.has("data/1") {
            p.cli(&["undo"]).ok();
        }
        assert_eq!(p.host(STATE), before, "{most}: {done:#?}");
    }
    assert!(!outcomes[0] && outcomes[outcomes.len() - 1]);
}

#[test]
fn one_failed_open_never_weakens_a_run() {
    let p = project();
    p.host("git config --global core.hooksPath hooks; mkdir hooks; rm -r data/deep data/[2-9]*");
    let before = p.host(STATE);
    let script = "cat .env; echo {} > .mcp.json; touch hooks/pre-commit; rm data/1";
    // Fails the supervisor's nth `openat2`, as when another thread has taken the last descriptor.
    let traced = |fault: &str| {
        let strace = format!("strace -o $ROOT/trace -e trace=openat2 {fault}");
        p.try_host(&format!("{strace} stockade run --record -c '{script}'"))
    };
    traced("").ok();
    let trace = p.read("$ROOT/trace");
    let count = trace.lines().count();
    // Most opens are repeated, so a sample may miss the few on which a protection rests.
    let vital = ["/.gitconfig\"", "/project/.\""]
        .map(|name| 1 + trace.lines().position(|line| line.contains(name)).unwrap());
    let sample = (1..count).step_by(count.div_ceil(repeats("STOCKADE_TEST_FAULTS", 16)));
    p.cli(&["undo"]).ok();
    let mut refusals = 0;
    for nth in vital.into_iter().chain(sample) {
        let done = traced(&format!("-e inject=openat2:error=EMFILE:when={nth}"));
        assert!(!done.out.contains("canary") && !p.has("hooks/pre-commit"), "{nth}: {done:#?}");
        refusals += usize::from(!ran_or_refused(&done));
        p.run(&[], "true").ok();
        if !p.has("data/1") {
            p.cli(&["undo"]).ok();
        }
        assert_eq!(p.host(STATE), before, "{nth}: {done:#?}");
    }
    assert!(refusals > 0);
}

#[test]
fn plants_are_refused_with_no_inotify_left() {
    for limit in ["watches", "instances"] {
        let p = project();
        let script = format!(
            "echo 0 > /proc/sys/user/max_inotify_{limit}
             stockade run --record --timeout 60 -c 'echo {{}} > .mcp.json; while test -e .mcp.json; do sleep 0.02; done; rm data/1'
             stockade undo"
        );
        with_own_mounts(&p, &script).ok();
        assert!(p.has("data/1") && !p.has(".mcp.json"));
    }
}

#[test]
fn workspace_removed_during_a_run_stays_removed() {
    for flags in [&[][..], &["--record"]] {
        let p = project();
        let flags = [flags, &["--json", "--allow-read", "$OUTSIDE"]].concat();
        let mut command =
            p.confined(&flags, "touch ready; until test -e $0/go; do sleep 0.01; done");
        let mut run = p.start_command(command.arg(&p.outside).stdout(Stdio::piped()));
        p.host("cd ..; mv project gone; rm -rf gone; touch $OUTSIDE/go");
        let report: Value = serde_json::from_reader(run.0.stdout.take().unwrap()).unwrap();
        assert_eq!(report["exit_code"], 0, "{report}");
        assert!(!p.ws.exists());
        std::fs::create_dir(&p.ws).unwrap();
        std::os::unix::fs::chown(
            &p.ws,
            Some(std::os::unix::fs::MetadataExt::uid(&p.home.metadata().unwrap())),
            None,
        )
        .unwrap();
        p.run(&["--record"], "touch again").ok();
    }
}

#[test]
fn endless_output_ends_at_the_timeout_and_is_counted() {
    let report =
        Project::new().report(&["--timeout", "0.5", "--max-output", "4KiB"], "yes & yes >&2");
    assert_eq!(report["status"], "timed_out");
    for stream in [&report["stdout"], &report["stderr"]] {
        assert!(stream["text"].as_str().unwrap().len() < 5000, "{stream}");
    }
}
