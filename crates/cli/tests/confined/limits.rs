//! Time, memory, processes, CPU and disk, counted over the whole tree.

use serde_json::{Value, json};

use crate::fixture::Project;
use crate::sessions::rpc_client::{RpcClient, assert_holds};

#[test]
fn timeout_asks_first_and_keeps_the_output() {
    let p = Project::new();
    let script = "setsid sh -c 'trap \"sleep 0.1; echo cleaned up; exit\" TERM; echo partial; sleep 600 & wait' & wait";
    let report = p.report(&["--timeout", "2s"], script);
    assert_eq!((&report["status"], &report["exit_code"]), (&"timed_out".into(), &124.into()));
    assert_eq!(report["stdout"]["text"], "partial\ncleaned up\n");
}

#[test]
fn timeout_ends_a_command_that_resists() {
    let p = Project::new();
    for script in ["trap '' TERM; sleep 600", "kill -STOP $$", "exec yes"] {
        assert_eq!(p.report(&["--timeout", "0.3"], script)["status"], "timed_out");
    }
}

#[test]
fn memory_limit_counts_the_whole_tree() {
    // With a cgroup where the caller may make one, and with the watch alone.
    for p in [Project::new(), Project::as_caller()] {
        let hogs = |seconds| {
            format!(
                "for i in 1 2 3 4; do python3 -c 'import time; x = b\"x\" * (50 << 20); time.sleep({seconds})' & done; wait"
            )
        };
        let report = p.report(&["--memory", "120MiB"], &hogs(600));
        assert_eq!(
            (&report["status"], &report["limit"]),
            (&"limit_exceeded".into(), &"memory".into())
        );
        assert_eq!(p.report(&["--memory", "1GiB"], &hogs(0))["status"], "exited");
        let filler = "head -c 300M /dev/zero > /tmp/$TAG-f; sleep 600";
        assert_eq!(p.report(&["--memory", "64MiB"], filler)["status"], "limit_exceeded");
    }
}

#[test]
fn memory_limit_counts_a_process_whose_first_thread_has_ended() {
    let script = "python3 -c 'import ctypes, threading, time
def hog(): time.sleep(0.2); x = b\"x\" * (150 << 20); time.sleep(600)
threading.Thread(target=hog).start(); ctypes.CDLL(None).pthread_exit(0)'";
    let report = Project::new().report(&["--memory", "80MiB", "--timeout", "30"], script);
    assert_eq!(report["limit"], "memory");
}

#[test]
fn memory_limit_ignores_reserved_and_shared_pages() {
    let p = Project::new();
    let forks = "python3 -c 'import os, time; x = b\"x\" * (60 << 20); os.fork(); os.fork(); time.sleep(0.3)'";
    p.run(
        &["--memory", "150MiB", "--max-processes", "6"],
        &format!("node -e 'new WebAssembly.Memory({{initial: 1}})'; {forks}"),
    )
    .ok();
}

#[test]
fn process_limit_counts_the_whole_tree() {
    for p in [Project::new(), Project::as_caller()] {
        let report = p.report(
            &["--max-processes", "10"],
            "for i in {1..30}; do setsid -f sleep 600; done; sleep 600",
        );
        assert_eq!(
            (&report["status"], &report["limit"]),
            (&"limit_exceeded".into(), &"processes".into())
        );
        p.run(&["--max-processes", "10"], "for i in {1..30}; do sleep 0.01; done").ok();
    }
}

/// Doubles itself until there are 4,095 processes, which then stay.
const BOMB: &str =
    "f() { if [ $1 = 0 ]; then read x; else f $(($1 - 1)) <&3 & f $(($1 - 1)) <&3 & wait; fi; }
    mkfifo $TMPDIR/never; exec 3<> $TMPDIR/never; f 11";

#[test]
fn fork_bomb_ends_at_the_limit_which_a_session_has_by_default() {
    let p = Project::new();
    let done = p.cli(&["run", "--max-processes", "50", "--timeout", "50", "--", "sh", "-c", BOMB]);
    assert!(done.code == 137 && done.err.contains("--max-processes"), "{done:#?}");
    let mut rpc = RpcClient::open(&p, "allow", &[]);
    let report = rpc.ok("exec", json!({ "argv": ["sh", "-c", BOMB] }));
    assert_eq!(report["limit"], "processes", "{report}");
    assert_eq!(rpc.sh("echo alive"), "alive\n");
}

#[test]
fn sessions_tmp_cannot_be_filled_past_the_memory_limit() {
    let p = Project::new();
    let mut rpc = RpcClient::open(&p, "allow", &["--memory", "64MiB"]);
    let fill =
        |name| json!({ "script": p.fill(&format!("head -c 40M /dev/zero > /tmp/$TAG-{name}")) });
    rpc.stdout("exec", fill("first"));
    assert_holds(&rpc.ok("exec", fill("second"))["stderr"]["text"], "No space left");
    rpc.sh(&p.fill("rm /tmp/$TAG-*"));
    rpc.stdout("exec", fill("third"));
}

#[track_caller]
fn assert_exceeds(report: &Value, limit: &str) {
    assert_eq!(
        (&report["status"], &report["limit"]),
        (&json!("limit_exceeded"), &json!(limit)),
        "{report:#}"
    );
}

#[test]
fn cpu_time_counts_children_that_have_ended_and_not_time_spent_waiting() {
    let flags = ["--cpu-time", "200ms", "--timeout", "60"];
    let unreaped = "python3 -c 'import os, signal, time
signal.signal(signal.SIGCHLD, signal.SIG_IGN)
while os.fork(): time.sleep(0.1)
while time.process_time() < 0.08: pass'";
    // With a cgroup where the caller may make one, and with the watch alone.
    for p in [Project::new(), Project::as_caller()] {
        for script in ["while :; do /bin/true; done", "while :; do (/bin/true &); done", unreaped] {
            assert_exceeds(&p.report(&flags, script), "cpu");
        }
    }
    Project::new().run(&flags, "sleep 0.3").ok();
}

#[test]
fn command_stays_on_its_cores() {
    let p = Project::new();
    assert_eq!(p.run(&["--cpus", "1"], "nproc; taskset -c 0-1023 nproc").ok(), "1\n1\n");
    assert_eq!(p.run(&["--cpus", "4096"], "nproc").ok(), p.host("nproc"));
    p.run(&["--cpus", "0"], "true").refused("above zero");
    // A part of a core is enforced, or else refused.
    for p in [p, Project::as_caller()] {
        let done = p.run(&["--cpus", "0.5"], "cat /proc/self/cgroup");
        match done.code {
            0 => assert!(done.out.contains("/stockade-"), "{done:#?}"),
            _ => done.refused("whole number"),
        }
    }
}

#[test]
fn disk_limit_counts_every_way_to_take_space() {
    let p = Project::new();
    let flags = ["--disk", "1MiB", "--timeout", "60", "--allow-write", "$OUTSIDE"];
    let slowly = "while :; do head -c 300K /dev/zero; sleep 0.01; done";
    for script in [
        &format!("{slowly} > big"),
        "head -c 2M /dev/zero > $OUTSIDE/big",
        "for at in /tmp/$TAG-a $TMPDIR/a ~/.a; do head -c 400K /dev/zero > $at; done",
        "mkdir many; cd many; for ((i = 0; ; i++)); do : > $i; done",
        "fallocate -l 600K one; fallocate -l 1G two",
        &format!("exec 3> gone; chmod 0 gone; rm gone; {slowly} >&3"),
        "for i in 1 2 3; do head -c 400K /dev/zero > held; exec {fd}< held; rm held; done; sleep 600",
    ] {
        assert_exceeds(&p.report(&flags, script), "disk");
    }
    assert_eq!(p.host("stat -c %s one two"), "614400\n0\n");
    let everything = ["--disk", "1MiB", "--mode", "full-access", "--no-record"];
    let done = p.run(&everything, "head -c 2M /dev/zero > ~/big");
    assert!(done.code == 137 && done.err.contains("--disk"), "{done:#?}");
}

#[test]
fn disk_limit_leaves_out_what_was_there_and_what_is_deleted_again() {
    let p = Project::new();
    p.host("head -c 3M /dev/urandom | tee emptied > deleted");
    let script = "rm deleted; : > emptied; truncate -s 1G sparse
        for i in {1..20}; do
            head -c 300K /dev/zero | tee a > b; mv a b; mkdir c; touch c/{1..9}; rm -r b c
        done
        python3 -c 'import os, tempfile
for i in range(200): tempfile.TemporaryFile(dir=\".\").write(bytes(400000)); os.mkdir(\"d\"); os.rmdir(\"d\")'
        head -c 400K /dev/zero > a; sleep 1.2; rm a; head -c 700K /dev/zero > a";
    p.run(&["--disk", "1MiB"], script).ok();
}

#[test]
fn copies_for_undo_count_against_a_sessions_disk_limit_and_undo_still_works() {
    let p = Project::new();
    let before = p.host("for i in {1..9}; do head -c 400K /dev/urandom > f$i; done; cksum f*");
    let policy = json!({ "limits": { "disk": "1MiB", "cpu_time": 60, "cpus": 1 } });
    let mut rpc = RpcClient::with(&p, json!({ "approval": "allow", "policy": policy }), &[]);
    let script = "for name in f*; do echo >> $name; done";
    assert_exceeds(&rpc.ok("exec", json!({ "script": script })), "disk");
    rpc.ok("undo", json!({}));
    assert_eq!(rpc.sh("cksum f*"), before);
    let in_home = json!({ "shell": "main", "script": "head -c 2M /dev/zero > ~/.lasting" });
    assert_exceeds(&rpc.ok("exec", in_home), "disk");
}
