use serde_json::{Value, json};

use super::rpc_client::RpcClient;
use crate::fixture::{Project, eventually};

/// All that a job prints from now on, and its report.
fn drain(rpc: &mut RpcClient, job: &Value) -> (String, Value) {
    let mut text = String::new();
    loop {
        let mut polled = rpc.ok("job.poll", json!({ "job": job, "wait_ms": 30_000 }));
        text += polled["stdout"].as_str().unwrap();
        if polled["running"] == false {
            return (text, polled["report"].take());
        }
    }
}

#[test]
fn writes_reach_a_job_in_the_order_sent() {
    let project = Project::new();
    let mut rpc = RpcClient::open(&project, "allow", &[]);
    let job = rpc.ok("exec", json!({ "argv": ["cat"], "background": true }))["job"].take();
    let lines: Vec<_> = (0..200).map(|number| format!("{number}\n")).collect();
    for line in &lines {
        rpc.send("job.write", json!({ "job": job, "data": line }));
    }
    rpc.ok("job.write", json!({ "job": job, "close": true }));
    assert_eq!(drain(&mut rpc, &job).0, lines.concat());
}

#[test]
fn job_that_reads_nothing_can_still_be_stopped() {
    let project = Project::new();
    let mut rpc = RpcClient::open(&project, "allow", &[]);
    let job = rpc.ok("exec", json!({ "script": "sleep 1000", "background": true }))["job"].take();
    rpc.send("job.write", json!({ "job": job, "data": "x".repeat(500_000) }));
    rpc.ok("job.stop", json!({ "job": job }));
    assert_eq!(drain(&mut rpc, &job).1["status"], "cancelled");
    rpc.ok("session.close", json!({}));
    rpc.refused("job.poll", json!({ "job": job }), "not_found");
}

#[test]
fn terminal_can_be_resized() {
    let project = Project::new();
    let mut rpc = RpcClient::open(&project, "allow", &[]);
    let start = json!({ "script": "read; stty size", "tty": true, "background": true });
    let job = rpc.ok("exec", start)["job"].take();
    rpc.ok("job.resize", json!({ "job": job, "rows": 50, "columns": 132 }));
    rpc.ok("job.write", json!({ "job": job, "data": "\n" }));
    assert!(drain(&mut rpc, &job).0.contains("50 132"));
}

#[test]
fn ctrl_c_ends_a_job_on_a_terminal_though_the_server_ignores_sigint() {
    let project = Project::new();
    let mut rpc =
        RpcClient::of(project.command("sh").args(["-c", "trap '' INT; exec stockade serve"]));
    rpc.session = rpc.ok("session.open", json!({ "approval": "allow" }))["session"].take();
    let start = json!({ "script": ": > began; exec sleep 20", "tty": true, "background": true });
    let job = rpc.ok("exec", start)["job"].take();
    eventually("the job begins", || project.has("began"));
    rpc.ok("job.write", json!({ "job": job, "data": "\u{3}" }));
    assert_eq!(drain(&mut rpc, &job).1["status"], "signalled");
}

#[test]
fn input_on_a_terminal_ends_in_the_middle_of_a_line() {
    let project = Project::new();
    let mut rpc = RpcClient::open(&project, "allow", &[]);
    let start = json!({ "script": "wc -c", "tty": true, "background": true });
    let job = rpc.ok("exec", start)["job"].take();
    rpc.ok("job.write", json!({ "job": job, "data": "abc", "close": true }));
    assert_eq!(drain(&mut rpc, &job).0, "abc3\r\n");
}

#[test]
fn run_is_cancelled_by_the_id_in_its_events_which_all_precede_its_response() {
    let project = Project::new();
    let mut rpc = RpcClient::open(&project, "allow", &[]);
    let id = rpc.send("exec", json!({ "script": "echo a; sleep 1000" }));
    let event = rpc.until(|message| message["params"]["kind"] == "stdout");
    assert_eq!(event["session"], rpc.session);
    rpc.send("cancel", json!({ "run": event["run"] }));
    assert_eq!(rpc.response(id)["result"]["status"], "cancelled");
    let events = rpc.notified("event");
    assert_eq!(
        (&events[0]["kind"], &events[events.len() - 1]["kind"]),
        (&json!("started"), &json!("finished"))
    );
}

#[test]
fn end_of_input_ends_every_command() {
    let project = Project::new();
    let mut rpc = RpcClient::open(&project, "allow", &[]);
    let id =
        rpc.send("exec", json!({ "script": "exec 3> lock; flock 3; touch ready; sleep 1000" }));
    eventually("the command has the lock", || project.has("ready"));
    drop(rpc.server.0.stdin.take());
    assert_eq!(rpc.response(id)["result"]["status"], "cancelled");
    assert_eq!(rpc.server.code(), Some(0));
    project.host("flock -n lock true");
}

#[test]
fn session_starts_no_job_beside_64_commands() {
    let project = Project::new();
    let mut rpc = RpcClient::open(&project, "allow", &[]);
    let sleeper = json!({ "argv": ["sleep", "1000"], "background": true });
    let jobs: Vec<_> = (0..64).map(|_| rpc.ok("exec", sleeper.clone())["job"].take()).collect();
    rpc.refused("exec", sleeper.clone(), "busy");
    assert_eq!(rpc.sh("echo a"), "a\n");
    rpc.ok("job.stop", json!({ "job": jobs[0] }));
    drain(&mut rpc, &jobs[0]);
    rpc.ok("exec", sleeper);
}

#[test]
fn events_of_a_job_go_on_past_the_output_limit() {
    let project = Project::new();
    let mut rpc = RpcClient::open(&project, "allow", &[]);
    let script = "head -c 1500000 /dev/zero | tr '\\0' x; echo end";
    rpc.ok("exec", json!({ "script": script, "background": true }));
    let has_finished = |message: &Value| message["params"]["kind"] == "finished";
    if !rpc.received.iter().any(has_finished) {
        rpc.until(has_finished);
    }
    let events = rpc.notified("event");
    let text: String = events.iter().filter_map(|event| event["text"].as_str()).collect();
    assert!(text == "x".repeat(1_500_000) + "end\n", "{} bytes", text.len());
    assert!(events.iter().all(|event| event["kind"] != "truncated"));
}

#[test]
fn signal_reaches_a_job_by_name_or_number_from_a_client_or_a_model() {
    let project = Project::new();
    let mut rpc = RpcClient::open(&project, "allow", &[]);
    let script = "trap 'echo >> heard' USR1 HUP; : > heard; while :; do read; done";
    let job = rpc.ok("exec", json!({ "script": script, "background": true }))["job"].take();
    eventually("the job begins", || project.has("heard"));
    for (count, signal) in [json!("USR1"), json!("sighup"), json!(1)].iter().enumerate() {
        rpc.ok("job.signal", json!({ "job": job, "signal": signal }));
        rpc.ok("job.write", json!({ "job": job, "data": "\n" }));
        eventually("the trap runs", || project.read("heard").len() == count + 1);
    }
    for signal in [json!("NONE"), json!(-9), json!(0), json!(999)] {
        let error =
            rpc.refused("job.signal", json!({ "job": job, "signal": signal }), "invalid_input");
        assert!(error["message"].to_string().contains("no signal"), "{error}");
    }
    let call = json!({ "name": "job_signal", "arguments": { "job": job, "signal": "TERM" } });
    assert_eq!(rpc.ok("tools.call", call)["is_error"], false);
    assert_eq!(drain(&mut rpc, &job).1["exit_code"], 143);
}
