//! `hook claude`.

use serde_json::{Value, json};

use crate::fixture::{Done, Project, finish};

fn hook(project: &Project, flags: &str, input: &str) -> Done {
    project.write("$ROOT/call.json", input);
    project.try_host(&format!("stockade hook claude {flags} < $ROOT/call.json"))
}

fn call(session: &str, command: &str) -> String {
    let input = json!({ "command": command, "timeout": 5000 });
    json!({ "session_id": session, "cwd": "$WS/src", "hook_event_name": "PreToolUse",
            "tool_name": "Bash", "tool_input": input })
    .to_string()
}

fn output(done: &Done) -> Value {
    serde_json::from_str::<Value>(&done.out).unwrap()["hookSpecificOutput"].take()
}

fn run(project: &Project, flags: &str, session: &str, command: &str) -> Done {
    let output = output(&hook(project, flags, &call(session, command)));
    assert_eq!(output["updatedInput"]["timeout"], 5000, "{output}");
    finish(
        project.command("bash").args(["-c", output["updatedInput"]["command"].as_str().unwrap()]),
    )
}

#[test]
fn calls_of_one_conversation_run_confined_in_one_session() {
    let project = Project::new();
    project.write("$OUTSIDE/a", "granted");
    assert_eq!(run(&project, "", "a", "touch /tmp/$TAG-note; pwd").ok(), project.fill("$WS/src\n"));
    run(&project, "", "a", "cat /tmp/$TAG-note").ok();
    run(&project, "", "b", "cat /tmp/$TAG-note").fails("No such file");
    run(&project, "", "a", "cat $OUTSIDE/a").fails("No such file");
    assert_eq!(
        run(&project, "--allow-read $OUTSIDE --approve", "a", "cat $OUTSIDE/a").ok(),
        "granted"
    );
}

#[test]
fn command_and_session_id_stay_text_in_the_outer_shell() {
    let project = Project::new();
    let text = "'; touch $OUTSIDE/x; ' \"$(touch $OUTSIDE/x)\" `touch $OUTSIDE/x` \\ ! é";
    let printed = run(&project, "", text, &format!("cat <<'END'\n{text}\nEND")).ok();
    assert_eq!(printed, project.fill(text) + "\n");
    assert!(!project.has("$OUTSIDE/x"));
}

#[test]
fn hook_approves_only_when_told_to_and_leaves_other_tools_alone() {
    let project = Project::new();
    let decision =
        |flags| output(&hook(&project, flags, &call("a", "ls")))["permissionDecision"].take();
    assert_eq!([decision(""), decision("--approve")], [Value::Null, json!("allow")]);
    assert_eq!(hook(&project, "", r#"{"tool_name":"Read","tool_input":{}}"#).ok(), "");
}

#[test]
fn rules_of_the_policy_judge_the_original_command() {
    let project = Project::new();
    let rule = |program, decision| {
        format!("[[rules]]\ncommand = ['{program}']\ndecision = '{decision}'\n")
    };
    project.write(
        "../.config/stockade/config.toml",
        &[rule("ls", "allow"), rule("git", "ask"), rule("rm", "deny")].concat(),
    );
    let decision =
        |command| output(&hook(&project, "", &call("a", command)))["permissionDecision"].take();
    let decisions = ["ls src", "ls; git push", "ls && rm a", "ls; make"].map(decision);
    assert_eq!(json!(decisions), json!(["allow", "ask", "deny", null]));
}

#[test]
fn any_error_denies_the_call() {
    let project = Project::new();
    let good = call("a", "ls");
    for (flags, input, why) in [
        ("", "", "not a tool call"),
        ("", "{}", "tool_name"),
        ("", r#"{"tool_name":"Bash","tool_input":{"command":5}}"#, "is not text"),
        ("", &call("a", "a\0b"), "is not text"),
        ("", &good.replace("$WS/src", "/"), "root folder"),
        ("--no-such-flag", &good, "--no-such-flag"),
        ("--config missing.toml", &good, "missing.toml"),
        ("--allow-write $ROOT/bin", &good, "could replace"),
    ] {
        let done = hook(&project, flags, input);
        assert!(done.code == 2 && done.err.contains(why), "{flags} {input}: {done:#?}");
        assert_eq!(output(&done)["permissionDecision"], "deny");
    }
}

#[test]
fn endless_call_is_denied() {
    let done = Project::new().try_host("stockade hook claude < /dev/zero");
    assert!(done.code == 2 && done.err.contains("16 MiB"), "{done:#?}");
}
