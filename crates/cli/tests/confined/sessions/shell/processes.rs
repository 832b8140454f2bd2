//! What a shell's calls leave running.

use serde_json::{Value, json};

use crate::fixture::{Done, Project, eventually, finish};
use crate::sessions::rpc_client::{RpcClient, assert_holds};

impl RpcClient {
    /// The job's report.
    #[track_caller]
    pub(super) fn finished(&mut self, job: &Value) -> Value {
        loop {
            let mut polled = self.ok("job.poll", json!({ "job": job, "wait_ms": 60_000 }));
            if polled["running"] == false {
                return polled["report"].take();
            }
        }
    }
}

/// A command whose line no other test has.
fn sleeper(project: &Project) -> String {
    project.fill("(exec -a sleeper-$TAG sleep 600)")
}

fn sleepers(project: &Project) -> usize {
    project.try_host("pgrep -f '^sleeper-$TAG'").out.lines().count()
}

#[test]
fn what_a_call_leaves_is_a_job_with_its_own_output_and_changes() {
    let project = Project::new();
    let mut rpc = RpcClient::open(&project, "allow", &[]);
    let script = "mkfifo /tmp/$TAG-go; { read line < /tmp/$TAG-go; echo $line | tee late; } & echo early | tee early; exit 3";
    let mut report = rpc.shell_report(&project.fill(script));
    assert_eq!((&report["exit_code"], &report["stdout"]["text"]), (&json!(3), &json!("early\n")));
    let paths = |report: &Value| {
        Vec::from_iter(report["changes"].as_array().unwrap().iter().map(|it| it["path"].clone()))
    };
    assert_eq!(paths(&report), ["early"]);
    assert_eq!(
        rpc.shell_report(&project.fill("echo go > /tmp/$TAG-go; wait"))["changes"],
        json!([])
    );
    let job = rpc.finished(&report["job"].take());
    assert_eq!((&job["exit_code"], &job["stdout"]["text"]), (&json!(0), &json!("go\n")));
    assert_eq!(paths(&job), ["late"]);
    project.cli(&["undo", report["id"].as_str().unwrap()]).ok();
    assert!(!project.has("early") && project.has("late"));
    project.cli(&["undo", job["id"].as_str().unwrap()]).ok();
    assert!(!project.has("late"));
}

#[test]
fn failure_of_what_was_left_is_its_jobs_and_is_told_to_the_next_call() {
    let project = Project::new();
    let mut rpc = RpcClient::open(&project, "allow", &[]);
    let script = "sh -c 'until [ -e go ]; do sleep 0.01; done; echo late; exit 7' > log &";
    let report = rpc.shell_report(script);
    let edit = rpc.shell_report("touch edited");
    project.write("go", "");
    assert_eq!(rpc.finished(&report["job"])["exit_code"], 7);
    assert_holds(&rpc.shell_report("true")["warnings"][0], "exit code 7");

    // The job began before that call.
    assert_holds(&project.cli(&["undo"]).ok().into(), edit["id"].as_str().unwrap());
    assert!(!project.has("edited") && project.read("log") == "late\n");
}

#[test]
fn later_call_ends_it_in_each_usual_way() {
    let project = Project::new();
    let mut rpc = RpcClient::open(&project, "allow", &[]);
    let ways = ["kill %1", "kill -9 $!", "kill $pid", "kill $(jobs -p)", "pkill -f sleeper-$TAG"];
    for way in ways {
        let report = rpc.shell_report(&format!("{} & pid=$!", sleeper(&project)));
        eventually("it sleeps", || sleepers(&project) == 1);
        assert_holds(&rpc.in_shell("jobs").into(), "[1]   Running");
        assert_eq!(rpc.in_shell(&project.fill(&format!("{way}; wait; jobs"))), "", "{way}");
        rpc.finished(&report["job"]);
        assert_eq!(sleepers(&project), 0);
    }
    let report = rpc.shell_report(&format!("cd src && {} | cat &", sleeper(&project)));
    eventually("it sleeps", || sleepers(&project) == 1);
    rpc.in_shell("kill %1");
    rpc.finished(&report["job"]);
}

#[test]
fn timeout_and_cancellation_end_one_calls_processes_alone() {
    let project = Project::new();
    let mut rpc = RpcClient::open(&project, "allow", &[]);
    let daemon = format!("(setsid bash -c \"trap '' TERM; {}\" &)", sleeper(&project));
    let kept = rpc.shell_report(&format!("cd src; {daemon}"));
    eventually("it sleeps", || sleepers(&project) == 1);
    let script = format!("{daemon}; while :; do :; done");
    let timed = rpc.ok("exec", json!({ "shell": "main", "script": script, "timeout_ms": 300 }));
    assert_eq!((&timed["status"], &timed["job"]), (&json!("timed_out"), &Value::Null));
    assert_eq!(sleepers(&project), 1);

    let id = rpc.send("exec", json!({ "shell": "main", "script": format!("{daemon}; sleep 600") }));
    let run = rpc
        .until(|it| it["params"]["command"].as_str().is_some_and(|it| it.ends_with("; sleep 600")));
    eventually("both sleep", || sleepers(&project) == 2);
    rpc.ok("cancel", json!({ "run": run["run"] }));
    let cancelled = rpc.response(id)["result"].take();
    assert_eq!(cancelled["status"], "cancelled");
    assert_holds(&cancelled["killed"].to_string().into(), "sleep");
    assert_eq!((sleepers(&project), rpc.in_shell("pwd")), (1, project.fill("$WS/src\n")));
    rpc.ok("job.stop", json!({ "job": kept["job"] }));
    assert_eq!(sleepers(&project), 0);
}

#[test]
fn it_ends_with_the_session_or_its_process() {
    let project = Project::new();
    for is_killed in [false, true] {
        let mut rpc = RpcClient::open(&project, "allow", &[]);
        rpc.in_shell(&format!("({} &)", sleeper(&project)));
        eventually("it sleeps", || sleepers(&project) == 1);
        match is_killed {
            true => rpc.server.signal("KILL"),
            false => drop(rpc.ok("session.close", json!({}))),
        }
        eventually("it is gone", || sleepers(&project) == 0);
    }
}

#[test]
fn call_reaches_no_other_process_than_its_sessions_and_none_of_their_files() {
    let project = Project::new();
    let _host = project.start_on_host("touch ready; exec -a sleeper-$TAG sleep 600");
    let (mut rpc, mut other) =
        (RpcClient::open(&project, "allow", &[]), RpcClient::open(&project, "allow", &[]));
    other.in_shell(&format!("{} &", sleeper(&project)));
    rpc.in_shell(&format!("{} 5>> held & pid=$!", sleeper(&project)));
    eventually("all sleep", || sleepers(&project) == 3);
    assert_eq!(rpc.in_shell(&project.fill("pgrep -cf '^sleeper-$TAG'")), "1\n");

    assert!(!rpc.in_shell("cat /proc/1/mountinfo; true").contains("/proc"));

    // One that is yet to start has the supervisor's memory, and is built once a call has ended.
    let script = "for p in /proc/[0-9]*; do [ $p = /proc/$$ ] && continue
        for file in mem environ fd/5 cwd/made root/$WS/made; do
            { : < $p/$file || echo x >> $p/$file || : <> $p/$file; } 2> /dev/null && echo $p/$file
        done; done; true";
    let script = project.fill(&script.replace(": <", "true <"));
    let job = json!({ "shell": "main", "script": format!("read; {script}"), "background": true });
    let job = rpc.ok("exec", job)["job"].take();
    rpc.in_shell("true");
    rpc.ok("fs.list", json!({ "path": "." }));
    rpc.ok("job.write", json!({ "job": job, "data": "\n" }));
    assert_eq!(rpc.finished(&job)["stdout"]["text"], "");
    assert_eq!(
        rpc.stdout("exec", json!({ "shell": "main", "script": script, "mode": "read-only" })),
        ""
    );
    assert!(project.read("held").is_empty() && !project.has("made"));

    Done::of_report(&rpc.shell_report(&project.fill("pkill -f '^sleeper-$TAG'; wait"))).ok();
    assert_eq!(sleepers(&project), 2);
}

#[test]
fn signal_to_every_process_does_not_reach_the_next_call() {
    let project = Project::new();
    let mut rpc = RpcClient::open(&project, "allow", &[]);
    // Only in a PID namespace does that stay inside if the sandbox is at fault.
    let everyone = if crate::fixture::is_basic() { "$(pgrep sleep)" } else { "-1" };
    for signal in ["TERM", "STOP", "KILL"] {
        let script = format!("read; kill -{signal} {everyone}");
        let job = rpc.ok("exec", json!({ "shell": "main", "script": script, "background": true }));
        rpc.in_shell("true");
        rpc.ok("fs.list", json!({ "path": "." }));
        rpc.ok("job.write", json!({ "job": job["job"], "data": "\n" }));
        rpc.finished(&job["job"]);
        assert_eq!(rpc.in_shell("echo fine"), "fine\n", "{signal}");
    }
}

#[test]
fn what_a_plain_command_leaves_is_killed_and_named() {
    let project = Project::new();
    let mut rpc = RpcClient::open(&project, "allow", &[]);
    let script = format!("{} & until pgrep -f '^sleeper-$TAG'; do :; done", sleeper(&project));
    let report = rpc.ok("exec", json!({ "script": project.fill(&script) }));
    assert_eq!(report["killed"], json!([project.fill("sleeper-$TAG 600")]));
    assert_eq!((sleepers(&project), &report["job"]), (0, &Value::Null));
}

#[test]
fn named_session_has_shells_too_and_their_processes_end_when_it_is_idle() {
    let project = Project::new();
    let call = |shell, script: &str| {
        project.stockade(&["run", "--session", "one", "--shell", shell, "-c", script])
    };
    let run = |shell, script: &str| finish(&mut call(shell, script));
    let start = |script: &str| project.start_command(&mut call("main", script));
    let script = format!(
        "cd src; A=1; (while echo more; do sleep 0.01; done) & {} & exit 3",
        sleeper(&project)
    );
    let done = run("main", &script);
    assert!(done.code == 3 && done.err.contains("still running"), "{done:#?}");
    eventually("it sleeps", || sleepers(&project) == 1);
    assert_eq!(run("main", "echo $A $PWD; jobs | wc -l").ok(), project.fill("1 $WS/src\n2\n"));
    assert_eq!(run("other", "echo ${A-none}").ok(), "none\n");
    project.run(&["--session", "one", "--idle", "1ms"], "true").ok();
    eventually("it is gone", || sleepers(&project) == 0);

    let trapping = start("trap 'kill $!; exit 9' TERM; sleep 100 & touch ready; wait");
    trapping.signal("TERM");
    assert_eq!(trapping.code(), Some(9));
    let killed = start(&format!("({} &); touch ready; sleep 100", sleeper(&project)));
    eventually("it sleeps", || sleepers(&project) == 1);
    killed.signal("KILL");
    eventually("it is gone", || sleepers(&project) == 0);
}
