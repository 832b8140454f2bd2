//! `run --events`.

use std::process::Stdio;

use serde_json::Value;

use crate::fixture::{Project, eventually};

fn events(p: &Project, flags: &[&str], script: &str) -> Vec<Value> {
    let done = p.run(&[flags, &["--events"]].concat(), script);
    done.out.lines().map(|line| serde_json::from_str(line).unwrap()).collect()
}

fn of<'a>(events: &'a [Value], kind: &str) -> Vec<&'a Value> {
    events.iter().filter(|event| event["kind"] == kind).collect()
}

#[test]
fn events_come_in_order_and_the_last_holds_the_report() {
    let p = Project::new();
    p.write(".env", "canary");
    let hog = "python3 -c 'import time; x = b\"x\" * (60 << 20); open(\"held\", \"w\"); time.sleep(600)' &";
    let script = format!(
        "printf '\\xe2\\x82'; {hog} until test -e held; do sleep 0.05; done; sleep 1.1; printf '\\xac'; cat .env"
    );
    let events = events(&p, &[], &script);
    let (first, last) = (&events[0], &events[events.len() - 1]);
    assert!(
        first["kind"] == "started"
            && last["kind"] == "finished"
            && last["report"]["id"] == first["run"]
    );
    assert_eq!(of(&events, "stdout").iter().map(|event| &event["text"]).collect::<Vec<_>>(), ["€"]);
    assert_eq!(of(&events, "denial")[0]["target"], p.fill("$WS/.env"));
    assert!(
        of(&events, "telemetry")
            .iter()
            .any(|event| event["memory_bytes"].as_u64() > Some(60 << 20)),
        "{events:?}"
    );
}

#[test]
fn output_past_the_limit_is_marked_once() {
    let events = events(&Project::new(), &["--max-output", "1000"], "seq 99999; seq 99999 >&2");
    let bytes = |kind| {
        of(&events, kind).iter().map(|event| event["text"].as_str().unwrap().len()).sum::<usize>()
    };
    assert_eq!((bytes("stdout"), bytes("stderr"), of(&events, "truncated").len()), (1000, 1000, 1));
}

#[test]
fn reader_that_is_away_does_not_hold_the_command_up() {
    let p = Project::new();
    let mut run = p
        .confined(&["--events"], "seq 3000000; touch done")
        .stdout(Stdio::piped())
        .spawn()
        .unwrap();
    eventually("the command ends", || p.has("done"));
    drop(run.stdout.take());
    assert_eq!(run.wait().unwrap().code(), Some(0));
}
