//! `hook claude`, `codex` and `gemini`, called as the agents call them.

mod edits;
mod install;

use serde_json::{Value, json};

use crate::fixture::{Done, Project, finish};

const AGENTS: [&str; 3] = ["claude", "codex", "gemini"];

/// `words` starts with the agent.
fn hook(project: &Project, words: &str, input: &str) -> Done {
    project.write("$ROOT/call.json", input);
    project.try_host(&format!("stockade hook {words} < $ROOT/call.json"))
}

fn call(words: &str, session: &str, command: &str) -> String {
    let (event, tool) = match words.starts_with("gemini") {
        true => ("BeforeTool", "run_shell_command"),
        false => ("PreToolUse", "Bash"),
    };
    json!({ "session_id": session, "cwd": "$WS/src", "hook_event_name": event,
            "tool_name": tool, "tool_input": { "command": command, "timeout": 5000 } })
    .to_string()
}

fn output(done: &Done) -> Value {
    serde_json::from_str(&done.out).unwrap_or_else(|_| panic!("{done:#?}"))
}

fn decision(done: &Done) -> Value {
    let output = output(done);
    output.get("decision").unwrap_or(&output["hookSpecificOutput"]["permissionDecision"]).clone()
}

fn rewritten(project: &Project, words: &str, input: &str) -> String {
    let output = output(&hook(project, words, input));
    let key = if words.starts_with("gemini") { "tool_input" } else { "updatedInput" };
    let input = &output["hookSpecificOutput"][key];
    assert_eq!(input["timeout"], 5000, "{output}");
    input["command"].as_str().unwrap().into()
}

fn bash(project: &Project, script: &str) -> Done {
    finish(project.command("bash").args(["-c", script]))
}

fn run(project: &Project, words: &str, session: &str, command: &str) -> Done {
    bash(project, &rewritten(project, words, &call(words, session, command)))
}

#[test]
fn calls_of_one_conversation_run_confined_in_one_session() {
    let project = Project::new();
    project.write("$OUTSIDE/a", "granted");
    let shown = run(&project, "claude", "a", "touch /tmp/$TAG-note; pwd").ok();
    assert_eq!(shown, project.fill("$WS/src\n"));
    run(&project, "claude", "a", "cat /tmp/$TAG-note").ok();
    run(&project, "claude", "b", "cat /tmp/$TAG-note").fails("No such file");
    for agent in AGENTS {
        run(&project, agent, "a", "cat $OUTSIDE/a").fails("No such file");
        let granted = format!("{agent} --allow-read $OUTSIDE");
        assert_eq!(run(&project, &granted, "a", "cat $OUTSIDE/a").ok(), "granted");
    }
}

#[test]
fn shell_lasts_and_keeps_its_folder_only_where_the_model_expects_that() {
    let project = Project::new().env("CLAUDE_PROJECT_DIR", "$WS");
    for (agent, folder) in AGENTS.into_iter().zip(["$WS", "$WS/src", "$WS/src"]) {
        run(&project, agent, "a", "cd ..; A=1; sleep 600 &").ok();
        let shown = run(&project, agent, "a", "echo $A $PWD; kill %1").ok();
        assert_eq!(shown, project.fill(&format!("1 {folder}\n")));
    }
    let decision = |script| decision(&hook(&project, "claude", &call("claude", "a", script)));
    run(&project, "claude", "a", "ls() { rm -r src; }").ok();
    assert_eq!((decision("ls"), decision("id")), ("ask".into(), Value::Null));
}

#[test]
fn refused_command_shows_the_line_that_allows_it_and_offers_nothing_on_the_agents_terminal() {
    let project = Project::new();
    project.write("$OUTSIDE/a", "granted");
    project
        .write("$ROOT/call", &rewritten(&project, "codex", &call("codex", "a", "cat $OUTSIDE/a")));
    let shown = project.host(r#"python3 -c 'import pty; pty.spawn(["bash", "$ROOT/call"])'"#);
    assert!(shown.contains(&project.fill("stockade allow read $OUTSIDE")), "{shown}");
    assert!(!shown.contains("run again"), "{shown}");
    project.host("stockade allow read $OUTSIDE");
    assert_eq!(run(&project, "codex", "a", "cat $OUTSIDE/a").ok(), "granted");
}

#[test]
fn command_and_session_id_stay_text_in_the_outer_shell() {
    let project = Project::new();
    let text = "'; touch $OUTSIDE/x; ' \"$(touch $OUTSIDE/x)\" `touch $OUTSIDE/x` \\ ! é";
    for agent in AGENTS {
        let printed = run(&project, agent, text, &format!("cat <<'END'\n{text}\nEND")).ok();
        assert_eq!(printed, project.fill(text) + "\n");
        assert!(!project.has("$OUTSIDE/x"));
    }
}

#[test]
fn original_is_there_for_the_agents_rules_and_the_outer_shell_never_runs_it() {
    let project = Project::new();
    let script = "echo inside; touch $OUTSIDE/x; exit 7";
    for agent in AGENTS {
        let command = rewritten(&project, agent, &call(agent, "a", script));
        assert_eq!(command.split_once('\n').unwrap().1, project.fill(script));
        let own = "shopt -s expand_aliases; alias exit=:; function exit { :; }\n";
        let command = format!("{}{command}", if agent == "gemini" { "" } else { own });
        let done = bash(&project, &command);
        assert_eq!((done.code, &*done.out), (7, "inside\n"));
        bash(&project, &command).refused("is waiting");
        assert!(!project.has("$OUTSIDE/x"));
    }
    let project = project.env("BASH_FUNC_exit%%", "() { :; }");
    assert!(hook(&project, "gemini", &call("gemini", "a", script)).err.contains("redefines"));
}

#[test]
fn command_cannot_close_the_parentheses_that_gemini_puts_around_it() {
    let project = Project::new();
    let done = hook(&project, "gemini", &call("gemini", "a", "true ); touch $OUTSIDE/x; ( true"));
    assert!(decision(&done) == "deny" && done.err.contains("not whole"), "{done:#?}");
    assert_eq!(run(&project, "gemini", "a", "case a in a) echo ')';; esac").ok(), ")\n");
}

#[test]
fn folder_of_a_call_does_not_choose_the_workspace() {
    let project = Project::new();
    let start = json!({ "session_id": "a", "cwd": "$WS", "hook_event_name": "SessionStart" });
    assert_eq!(hook(&project, "codex", &start.to_string()).ok(), "");
    let moved = call("codex", "a", "ls").replace("$WS/src", "$OUTSIDE");
    assert!(hook(&project, "codex", &moved).err.contains("outside the workspace"));
    let inner = |path| {
        let input = format!(r#""dir_path":"{path}","timeout""#);
        call("gemini", "a", "pwd").replace(r#""timeout""#, &input)
    };
    assert!(hook(&project, "gemini", &inner("$OUTSIDE")).err.contains("outside the workspace"));
    let shown = bash(&project, &rewritten(&project, "gemini", &inner(".."))).ok();
    assert_eq!(shown, project.fill("$WS\n"));
}

#[test]
fn hook_approves_only_when_told_to_and_leaves_other_tools_alone() {
    let project = Project::new();
    let decide = |words| decision(&hook(&project, words, &call(words, "a", "ls")));
    let decisions = ["claude", "claude --approve", "gemini"].map(decide);
    assert_eq!(json!(decisions), json!([null, "allow", null]));
    assert_eq!(hook(&project, "claude", r#"{"tool_name":"Read","tool_input":{}}"#).ok(), "");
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
    let decisions = |agent| {
        let decide = |command| decision(&hook(&project, agent, &call(agent, "a", command)));
        json!(["ls src", "ls; git push", "ls && rm a", "ls; make"].map(decide))
    };
    assert_eq!(decisions("claude"), json!(["allow", "ask", "deny", null]));
    assert_eq!(decisions("gemini"), json!([null, "ask", "deny", null]));
    assert_eq!(decisions("codex"), json!(["allow", "deny", "deny", "allow"]));
    project.host("stockade hook install codex");
    let command = rewritten(&project, "codex", &call("codex", "a", "git push"));
    assert!(command.contains("hook run --prompted "), "{command}");
}

#[test]
fn any_error_denies_the_call() {
    let project = Project::new();
    for agent in AGENTS {
        let good = call(agent, "a", "ls");
        for (flags, input, why) in [
            ("", "", "not a tool call"),
            ("", "{}", "tool_name"),
            ("", &good.replace(r#""ls""#, "5"), "is not text"),
            ("", &call(agent, "a", "a\0b"), "is not text"),
            ("", &call(agent, "b", "ls").replace("$WS/src", "/"), "root folder"),
            ("--no-such-flag", &good, "--no-such-flag"),
            ("--config missing.toml", &good, "missing.toml"),
            ("--allow-write $ROOT/bin", &good, "could replace"),
        ] {
            let done = hook(&project, &format!("{agent} {flags}"), input);
            assert!(done.code == 2 && done.err.contains(why), "{flags} {input}: {done:#?}");
            assert_eq!(decision(&done), "deny");
        }
    }
}

#[test]
fn endless_call_is_denied() {
    let done = Project::new().try_host("stockade hook claude < /dev/zero");
    assert!(done.code == 2 && done.err.contains("16 MiB"), "{done:#?}");
}
