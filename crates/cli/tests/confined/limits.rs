//! Time, memory and processes, counted over the whole tree.

use serde_json::json;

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
