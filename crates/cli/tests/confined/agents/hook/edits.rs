//! An agent's own edits, as steps of the history.

use serde_json::{Value, json};

use super::{decision, hook, run};
use crate::fixture::{Done, Project};

/// One call of an edit tool.
struct Edit<'a> {
    project: &'a Project,
    agent: &'a str,
    tool: &'a str,
    input: Value,
}

impl<'a> Edit<'a> {
    fn of(project: &'a Project, agent: &'a str, tool: &'a str, path: &str) -> Self {
        let key = if tool == "NotebookEdit" { "notebook_path" } else { "file_path" };
        Self { project, agent, tool, input: json!({ key: path }) }
    }

    fn patch(project: &'a Project, body: &str) -> Self {
        let input = json!({ "command": format!("*** Begin Patch\n{body}\n*** End Patch\n") });
        Self { project, agent: "codex", tool: "apply_patch", input }
    }

    fn send(&self, events: [&str; 2], response: Value) -> Done {
        let is_gemini = self.agent == "gemini";
        let call = json!({ "session_id": "a", "cwd": "$WS", "tool_name": self.tool,
            "hook_event_name": events[usize::from(is_gemini)], "tool_input": self.input,
            "tool_use_id": (!is_gemini).then_some("1"), "tool_response": response });
        hook(self.project, self.agent, &call.to_string())
    }

    fn begin(&self) -> Done {
        self.send(["PreToolUse", "BeforeTool"], Value::Null)
    }

    /// `script` stands for the agent.
    fn make(&self, script: &str, response: Value) {
        assert_eq!(self.begin().ok(), "");
        self.project.host(script);
        assert_eq!(self.send(["PostToolUse", "AfterTool"], response).ok(), "");
    }
}

fn log(project: &Project) -> Vec<Value> {
    let runs: Vec<Value> = serde_json::from_str(&project.host("stockade log --json")).unwrap();
    runs.iter().rev().map(|run| run["command"].clone()).collect()
}

#[test]
fn edits_and_commands_are_listed_shown_and_undone_in_order() {
    let project = Project::new();
    project.host("echo one > a; chmod 751 a; echo gone > b; stockade checkpoint start");
    Edit::of(&project, "claude", "Edit", "$WS/a")
        .make("echo two > a", json!({ "originalFile": "one\n" }));
    assert!(project.host("stockade diff").contains("-one\n+two\n"));
    run(&project, "claude", "a", "echo three > ../a").ok();
    Edit::of(&project, "gemini", "write_file", "new/er/c")
        .make("mkdir -p new/er; echo c > new/er/c", json!({}));
    Edit::of(&project, "claude", "NotebookEdit", "$WS/n")
        .make("echo n > n", json!({ "error": "" }));
    let patch = "*** Update File: a\n*** Move to: d\n@@\n-three\n+four\n*** Delete File: b";
    Edit::patch(&project, patch).make("rm a b; echo four > d", json!("Success"));
    let steps = [
        "Edit a",
        "echo three > ../a",
        "write_file new/er/c",
        "NotebookEdit n",
        "apply_patch a d b",
    ];
    assert_eq!(log(&project), steps);
    assert_eq!(project.host("stockade undo >&2; cat a b"), "three\ngone\n");
    assert_eq!(project.host("stockade undo --to start >&2; cat a; stat -c %a a"), "one\n751\n");
    assert!(!project.has("new") && !project.has("n") && !project.has("d"));
}

#[test]
fn edit_that_was_refused_or_failed_leaves_no_step() {
    let project = Project::new();
    Edit::of(&project, "claude", "Write", "$WS/README.md").begin().ok();
    project.host("echo mine > README.md");
    let failed = json!({ "error": { "message": "no match" } });
    Edit::of(&project, "gemini", "replace", "README.md").make("echo again > README.md", failed);
    Edit::of(&project, "claude", "Write", "$WS/README.md").make("true", json!({}));
    assert!(log(&project).is_empty());
}

#[test]
fn users_change_while_the_prompt_is_open_survives_undo() {
    let project = Project::new();
    project.host("echo one | tee a > b");
    let stated = json!({ "originalFile": "one\nmine\n" });
    Edit::of(&project, "claude", "Edit", "$WS/a").make("printf 'two\nmine\n' > a", stated);
    assert_eq!(project.host("stockade undo >&2; cat a"), "one\nmine\n");
    Edit::patch(&project, "*** Update File: b\n@@\n-one\n+two")
        .make("printf 'two\nmine\n' > b", json!(""));
    assert_ne!(project.cli(&["undo"]).code, 0);
    assert_eq!(project.read("b"), "two\nmine\n");
    Edit::patch(&project, "*** Update File: b\n@@\n-two\n+six")
        .make("printf 'six\nmine\n' > b", json!(""));
    assert_eq!(project.host("stockade undo >&2; cat b"), "two\nmine\n");
}

#[test]
fn secret_is_never_stored() {
    let project = Project::new();
    project.host("echo TOKEN=$TAG-old > .env; echo $TAG-plain > plain");
    let stated = json!({ "originalFile": "TOKEN=$TAG-stated\n" });
    Edit::of(&project, "gemini", "replace", ".env").make("echo TOKEN=$TAG-new > .env", stated);
    Edit::of(&project, "claude", "Write", "$WS/a.key").make("echo $TAG-key > a.key", json!({}));
    Edit::of(&project, "claude", "Write", "$WS/plain").make("echo > plain", json!({}));
    let stored = project.host("grep -rahoE -e '$TAG-(old|new|stated|key|plain)' ~/.local/state");
    assert_eq!(stored, project.fill("$TAG-plain\n"));
    assert_eq!(log(&project).len(), 3);
}

#[test]
fn codex_patches_only_what_a_command_could_write() {
    let project = Project::new();
    project.host("ln -s $OUTSIDE out");
    let add = |path| Edit::patch(&project, &format!("*** Add File: {path}\n+x")).begin();
    for path in
        ["$OUTSIDE/a", "out/a", "../.bashrc", ".git/hooks/pre-commit", ".git/config", "/tmp/$TAG"]
    {
        let done = add(path);
        assert!(decision(&done) == "deny" && done.err.contains("cannot write"), "{done:#?}");
    }
    assert!(add("$OUTSIDE/a").err.contains("stockade allow write"));
    project.host("stockade allow write $OUTSIDE");
    add("$OUTSIDE/a").ok();
}
