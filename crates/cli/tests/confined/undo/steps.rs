//! A long run is kept in steps, which can be used while it goes on.

use super::{STATE, answer, paths, resume, start_paused};
use crate::fixture::{Project, eventually};

#[test]
fn a_pause_ends_a_step_and_the_whole_run_is_still_one() {
    let project = Project::new();
    let before = project.host(STATE);
    let second = "until test -e $OUTSIDE/second; do sleep 0.01; done";
    let script = format!(
        "exec 3>> log; echo 1 >&3; touch a; echo paused; {second}; echo 2 >&3; touch b; pause > /dev/null; echo 3 >&3"
    );
    let run = start_paused(&project, "go", &script);
    let has = |path: &str| {
        let log = answer(&project, &["log"]);
        log[0]["running"] == true && paths(&log[0]["changes"]).contains(&path)
    };
    eventually("the first step is kept", || has("a"));
    project.write("$OUTSIDE/second", "");
    eventually("the second is", || has("b"));
    assert!(project.cli(&["diff"]).ok().ends_with(" 1\n+2\n"));
    project.cli(&["undo"]).ok();
    assert!(project.has("a") && !project.has("b") && project.read("log") == "1\n");
    resume(&project, "go", run);
    assert_eq!(project.read("log"), "1\n3\n");
    let whole = answer(&project, &["log"])[0].take();
    assert!(whole["steps"].as_array().unwrap().len() >= 3 && whole["exit_code"] == 0, "{whole}");
    project.cli(&["undo", "--force"]).ok();
    assert_eq!(project.host(STATE), before);
}

#[test]
fn a_checkpoint_ends_the_step_of_a_run_that_goes_on() {
    let project = Project::new();
    let run = start_paused(&project, "go", "touch a; pause; touch b");
    project.cli(&["checkpoint", "between"]).ok();
    resume(&project, "go", run);
    project.cli(&["undo", "--to", "between"]).ok();
    assert!(project.has("a") && !project.has("b"));
}

#[test]
fn an_agents_hooks_make_each_tool_call_a_step() {
    let project = Project::new();
    // It runs the hooks in its `--settings`, as Claude Code does.
    project.write(
        "$ROOT/home/.local/bin/claude",
        r#"#!/usr/bin/python3
import json, subprocess, sys
hooks = json.loads(sys.argv[2])["hooks"]
for command in ["touch a", "true", "touch b; rm a"]:
    call = json.dumps({"tool_name": "Bash", "tool_input": {"command": command}}).encode()
    before, after = (hooks[event][0]["hooks"][0]["command"] for event in ["PreToolUse", "PostToolUse"])
    for script in [before, command, after]:
        subprocess.run(script, shell=True, input=call, check=True)
"#,
    );
    project.host("chmod +x ~/.local/bin/claude; stockade run --agent claude -- claude");
    let steps = answer(&project, &["show"])["steps"].take();
    let calls =
        Vec::from_iter(steps.as_array().unwrap().iter().map(|it| it["call"].as_str().unwrap()));
    assert_eq!(calls, ["Bash: touch a", "Bash: touch b; rm a"]);
    project.cli(&["undo", steps[1]["id"].as_str().unwrap()]).ok();
    assert!(project.has("a") && !project.has("b"));
    assert_eq!(project.host("stockade run --no-record --agent claude -- claude 2>&1"), "");
}
