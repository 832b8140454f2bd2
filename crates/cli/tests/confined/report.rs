//! What `--json` and `doctor` print.

use serde_json::{Value, json};

use crate::fixture::{Project, is_basic, landlock_abi};

/// Whether full isolation leaves nothing open on this kernel.
fn is_complete() -> bool {
    landlock_abi() >= 2
}

#[test]
fn report_has_every_field_of_the_contract() {
    let report = Project::new().report(&[], "echo out; printf 'e\\xff' >&2; exit 3");
    for (field, value) in [
        ("status", json!("exited")),
        ("exit_code", json!(3)),
        ("stdout", json!({"text": "out\n", "bytes": 4, "truncated": false})),
        ("stderr", json!({"text": "e\u{fffd}", "bytes": 2, "truncated": false})),
        ("changes", json!([])),
        ("packages", json!([])),
        ("denials", json!([])),
        ("discarded", json!([])),
    ] {
        assert_eq!(report.get(field), Some(&value), "{field}");
    }
    let (level, missing) = (&report["isolation"]["level"], &report["isolation"]["missing"]);
    assert_eq!(level, if is_basic() { "basic" } else { "full" });
    assert_eq!(*missing == json!([]), !is_basic() && is_complete(), "{missing}");
    assert!(report["id"].is_string() && report["duration_ms"].is_u64());
}

#[test]
fn signal_is_reported_as_such() {
    let report = Project::new().report(&[], "kill -KILL $$");
    assert_eq!(
        (&report["status"], &report["signal"], &report["exit_code"]),
        (&json!("signalled"), &json!(9), &json!(137))
    );
}

#[test]
fn usage_includes_the_children() {
    let script = "python3 -c 'import time; x = b\"x\" * (80 << 20)\nwhile time.process_time() < 0.2: pass' & wait";
    let usage = &Project::new().report(&[], script)["usage"];
    assert!(
        usage["cpu_ms"].as_u64() >= Some(150)
            && usage["peak_memory_bytes"].as_u64() > Some(80 << 20),
        "{usage}"
    );
}

#[test]
fn long_output_keeps_its_head_and_tail_in_constant_memory() {
    let p = Project::new();
    let script = "ulimit -v 300000; MALLOC_ARENA_MAX=1 stockade run --json -c 'echo first; head -c 500M /dev/zero | tr \"\\0\" x; echo last'";
    let stdout = &serde_json::from_str::<Value>(&p.host(script)).unwrap()["stdout"];
    let text = stdout["text"].as_str().unwrap();
    assert!(
        text.starts_with("first\n") && text.ends_with("xlast\n") && text.len() < (1 << 20) + 100
    );
    assert_eq!((&stdout["bytes"], &stdout["truncated"]), (&json!((500 << 20) + 11), &json!(true)));
    assert_eq!(
        p.report(&["--max-output", "4"], "echo 123456")["stdout"]["text"],
        "12\n[3 bytes omitted]\n6\n"
    );
}

#[test]
fn doctor_names_the_remedy_for_what_is_missing() {
    let p = Project::new();
    let healthy: Value = serde_json::from_str(&p.cli(&["doctor", "--json"]).ok()).unwrap();
    let report = p.report(&["--isolation", "auto"], "true");
    assert_eq!(healthy["isolation"], report["isolation"]);
    let done = p.try_host(
        "unshare -r sh -c 'echo 0 > /proc/sys/user/max_user_namespaces; stockade doctor'",
    );
    assert!(done.code == 0 && done.out.contains("sysctl -w user.max_user_namespaces"), "{done:?}");
}
