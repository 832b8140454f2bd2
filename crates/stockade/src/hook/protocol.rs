//! How the agents' hooks differ.

use std::path::Path;

use serde_json::{Map, Value, json};
use stockade_policy::shell_words;

use super::words::text;
use crate::{Agent, Error};

pub struct Protocol {
    /// The events before a tool call, and after one that was carried out.
    pub before: &'static str,
    pub after: &'static str,
    /// The tools whose `command` goes to a shell.
    pub shell_tools: &'static [&'static str],
    /// The tools by which the agent changes files itself.
    pub edit_tools: &'static [&'static str],
    /// Names the folder where the agent was started.
    pub project_variable: Option<&'static str>,
    /// With no such variable, the events whose `cwd` is that folder.
    pub project_events: &'static [&'static str],
    /// What goes before Stockade's path and after the call's id, so that the shell ends there
    /// even if the user has an alias or a function called `exit`.
    pub launcher: &'static str,
    pub exit: &'static str,
}

#[rustfmt::skip]
const CLAUDE: Protocol = Protocol {
    before: "PreToolUse", after: "PostToolUse",
    shell_tools: &["Bash", "Monitor"], edit_tools: &["Edit", "Write", "MultiEdit", "NotebookEdit"],
    project_variable: Some("CLAUDE_PROJECT_DIR"), project_events: &[],
    // No rule can allow `exec`. Its shell is bash or zsh.
    launcher: "", exit: r"\builtin exit",
};

#[rustfmt::skip]
const CODEX: Protocol = Protocol {
    before: "PreToolUse", after: "PostToolUse",
    shell_tools: &["Bash"], edit_tools: &["apply_patch"],
    project_variable: None, project_events: &["SessionStart", "UserPromptSubmit"],
    // The model may choose a shell that has no `builtin`.
    launcher: "exec ", exit: "exit",
};

#[rustfmt::skip]
const GEMINI: Protocol = Protocol {
    before: "BeforeTool", after: "AfterTool",
    shell_tools: &["run_shell_command"], edit_tools: &["write_file", "replace"],
    project_variable: Some("GEMINI_PROJECT_DIR"), project_events: &[],
    // An answer of "always" allows the first word of each part, and that must not be `exec`.
    launcher: "", exit: "exit",
};

impl Protocol {
    pub fn of(agent: Agent) -> Result<&'static Self, Error> {
        match agent {
            Agent::Claude => Ok(&CLAUDE),
            Agent::Codex => Ok(&CODEX),
            Agent::Gemini => Ok(&GEMINI),
            _ => Err(Error::invalid(format!(
                "there is no hook for {agent}; confine it whole with `stockade run --agent {agent}`"
            ))),
        }
    }

    /// How a rewritten command starts. A rule may allow that, since it runs only stored calls.
    pub fn start(&self, program: &Path) -> Result<String, Error> {
        Ok(format!("{}{} hook run", self.launcher, shell_words([text(program)?].into_iter())))
    }
}

/// What Stockade's own options and rules say about a prompt.
pub enum Prompt {
    AgentDecides,
    Needless,
    Needed(String),
}

/// The answer that gives a shell call another `input`.
pub fn rewrite(agent: Agent, input: Map<String, Value>, prompt: Prompt) -> Value {
    if agent == Agent::Gemini {
        let output = json!({ "hookEventName": GEMINI.before, "tool_input": input });
        return match prompt {
            Prompt::Needed(why) => {
                json!({ "hookSpecificOutput": output, "decision": "ask", "systemMessage": why })
            }
            _ => json!({ "hookSpecificOutput": output }),
        };
    }
    let mut output = json!({ "hookEventName": CLAUDE.before, "updatedInput": input });
    match prompt {
        // Codex takes a new input only with `allow`, and still applies its rules and prompts.
        _ if agent == Agent::Codex => output["permissionDecision"] = "allow".into(),
        Prompt::AgentDecides => {}
        Prompt::Needless => output["permissionDecision"] = "allow".into(),
        Prompt::Needed(why) => {
            output["permissionDecision"] = "ask".into();
            output["permissionDecisionReason"] = why.into();
        }
    }
    json!({ "hookSpecificOutput": output })
}

pub fn denial(agent: Agent, why: &str) -> Value {
    match agent {
        Agent::Gemini => json!({ "decision": "deny", "reason": why }),
        _ => json!({ "hookSpecificOutput": {
            "hookEventName": CLAUDE.before,
            "permissionDecision": "deny",
            "permissionDecisionReason": why,
        }}),
    }
}
