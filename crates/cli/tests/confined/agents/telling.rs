//! A wrapped agent's hooks tell the model of its sandbox, and of each refusal.

use crate::fixture::Project;

/// Runs each argument as Claude Code runs a shell call, and prints a line of what its hooks add.
const AGENT: &str = r#"
import json, os, subprocess, sys
hooks = json.load(open(os.environ["CLAUDE_CONFIG_DIR"] + "/settings.json"))["hooks"]
def tell(event, **fields):
    call = json.dumps({"hook_event_name": event, "cwd": os.getcwd(), **fields}).encode()
    said = subprocess.check_output(hooks[event][0]["hooks"][0]["command"], shell=True, input=call)
    print(json.dumps(json.loads(said)["hookSpecificOutput"]["additionalContext"]) if said else "")
# As the agent looks for updates.
os.system("curl -s https://updates.test")
tell("SessionStart")
for command in sys.argv[1:]:
    done = subprocess.run(command, shell=True, capture_output=True, text=True)
    tell("PostToolUseFailure", tool_input={"command": command}, error=done.stderr)
tell("PostToolUseFailure", tool_input={"file_path": os.path.expanduser("~/read.txt")}, error="Missing.")
"#;

#[test]
fn model_is_told_of_each_refusal_once_with_the_line_that_allows_it() {
    let project = Project::new();
    project.host("echo private | tee $OUTSIDE/notes.txt ~/read.txt");
    let (read, write) = ("cat ~/documents/notes.txt", "echo > .mcp.json");
    let calls = ["curl https://api.test", read, write, read, "cat ~/absent.txt"];
    let run = [&["run", "--agent", "claude", "--", "python3", "-c", AGENT], &calls[..]].concat();
    let told = project.cli(&run).ok();
    let told = Vec::from_iter(told.lines());
    assert!(
        told[0].contains("Stockade sandbox") && told[0].contains("stockade allow"),
        "{told:#?}"
    );
    for (index, advice) in [
        (1, "host api.test"),
        (2, "read $OUTSIDE"),
        (3, "write $WS/.mcp.json"),
        (6, "read $ROOT/home/read.txt"),
    ] {
        let advice = project.fill(&format!("stockade allow {advice}"));
        assert!(told[index].contains(&advice), "{advice}: {told:#?}");
        assert_eq!(told[index].matches("\\n- ").count(), 1, "{told:#?}");
    }
    assert_eq!(told[4..6], ["", ""]);
}

#[test]
fn hook_that_misbehaves_reads_no_file_and_stalls_nothing() {
    let project = Project::new();
    project.write("$OUTSIDE/file", r#"{"hook_event_name":"SessionStart"}"#);
    let script = r#"cd $STOCKADE_HOOKS; ln -s $OUTSIDE/file 1.in; mkfifo 1.out 2.in; ln -s $OUTSIDE/file 2.out
        exec 3<>1.out; printf 'junk\n../x\n2\n1\n' > requests; head -1 <&3
        echo 'not JSON' | sh ./notify; echo '{"hook_event_name":"SessionStart"}' | sh $STOCKADE_HOOKS/notify"#;
    let told = project.run(&["--agent", "claude", "--timeout", "30s"], script).ok();
    assert!(told.starts_with("\n{") && told.lines().count() == 2, "{told}");
    assert_eq!(project.read("$OUTSIDE/file"), r#"{"hook_event_name":"SessionStart"}"#);
    project.host("rmdir ~/.local/state/stockade/workspaces/*/agents/hooks");
}
