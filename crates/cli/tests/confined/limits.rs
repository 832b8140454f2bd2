//! Time, memory and processes, counted over the whole tree.

use crate::fixture::Project;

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
