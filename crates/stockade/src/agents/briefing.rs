//! What the model is told of its sandbox, and of each refusal.

use std::collections::HashSet;
use std::path::PathBuf;

use serde_json::{Value, json};
use stockade_policy::{Agent, Denial, Mode, Operation, Policy};

use super::notes::Notes;
use crate::printable;

/// A FIFO takes this much at once on every system.
const MAX_ANSWER: usize = 7000;
/// Errors come last in a program's output.
const MAX_OUTPUT: usize = 64 << 10;
/// A command can make up denials without end.
const MAX_TOLD: usize = 10_000;

const STARTS: [&str; 2] = ["SessionStart", "SubagentStart"];
/// The agents' names for a tool's result, and for the file that it is to work on.
const RESULTS: [&str; 3] = ["tool_response", "tool_result", "error"];
const FILES: [&str; 6] =
    ["file_path", "filePath", "notebook_path", "absolute_path", "dir_path", "path"];

const ADVICE: &str = "Do not try to get around a refusal, and do not run `stockade` yourself. If the \
    task needs what was refused, give the user the `stockade allow` line to type in another terminal. \
    It takes effect at once, with no restart, so try again when they say so.";

/// A finished tool call, as its hook tells it. All of it is the command's word.
pub struct ToolCall {
    pub script: String,
    pub cwd: Option<PathBuf>,
    pub output: String,
    /// Not every agent says.
    pub has_succeeded: bool,
}

pub struct Briefing {
    agent: Agent,
    introduction: String,
    /// For the user, once. An agent that fills the screen covers what was printed before it.
    left_out: Option<String>,
    /// The home folder as the command spells it, and as the host does.
    homes: Option<(String, String)>,
    /// What the agent itself was refused as it started, which is news only to a call that names it.
    at_start: Option<HashSet<String>>,
    told: HashSet<(Operation, String)>,
}

impl Briefing {
    pub fn new(agent: Agent, policy: &Policy, notes: &Notes) -> Self {
        let workspace = printable(&policy.places.workspace_at().to_string_lossy());
        let files = match policy.mode {
            Mode::FullAccess => {
                "You can read and write the user's files, except what their policy denies.".into()
            }
            mode => format!(
                "You can {} {workspace}. The user's other files are hidden unless granted, so one that \
                 seems missing may exist. Secret files such as .env are hidden or hold placeholders.",
                if mode == Mode::ReadOnly { "only read" } else { "read and write" }
            ),
        };
        let network =
            if policy.direct_network { "" } else { " Only granted hosts can be reached." };
        let mut introduction = format!(
            "You and your tools run in a Stockade sandbox. {files}{network} After a tool call you are \
             told what the sandbox refused. {ADVICE}"
        );
        for line in notes.lines.iter().map(|line| printable(line)) {
            if introduction.len() + line.len() < MAX_ANSWER / 2 {
                introduction += &format!("\n- {line}");
            }
        }
        let inside = policy.env.get("HOME").map(|it| it.value.to_string_lossy().into_owned());
        let home = policy.places.user.home.to_string_lossy().into_owned();
        let homes = inside.filter(|inside| inside.len() > home.len()).map(|inside| (inside, home));
        let left_out =
            Some(notes.brief().join("\n")).filter(|it| (1..MAX_ANSWER / 3).contains(&it.len()));
        Self { agent, introduction, left_out, homes, at_start: None, told: HashSet::new() }
    }

    /// The hook's output for its `input`, which is empty if there is nothing new to tell.
    pub fn answer(
        &mut self,
        input: &[u8],
        denials: impl FnOnce(&ToolCall) -> Vec<Denial>,
    ) -> String {
        let input: Value = serde_json::from_slice(input).unwrap_or_default();
        let event =
            input["hook_event_name"].as_str().filter(|it| it.len() < 40).unwrap_or("PostToolUse");
        let call = self.call(&input);
        let mut denials = denials(&call);
        let text = if STARTS.contains(&event) {
            self.at_start.get_or_insert_with(|| denials.into_iter().map(|it| it.target).collect());
            self.introduction.clone()
        } else {
            denials.retain(|denial| {
                let name = denial.target.rsplit_once(':').map_or(&*denial.target, |it| it.0);
                !self.at_start.as_ref().is_some_and(|early| early.contains(&denial.target))
                    || [&call.script, &call.output].iter().any(|text| text.contains(name))
            });
            self.refusals(denials)
        };
        let mut output = match self.agent {
            _ if text.is_empty() => return text,
            Agent::Copilot => json!({ "additionalContext": text }),
            _ => {
                json!({ "hookSpecificOutput": { "hookEventName": event, "additionalContext": text } })
            }
        };
        if let Some(left_out) = self.left_out.take_if(|_| event == STARTS[0]) {
            output["systemMessage"] = left_out.into();
        }
        output.to_string()
    }

    fn call(&self, input: &Value) -> ToolCall {
        let on_host = |text: &str| match &self.homes {
            Some((inside, home)) => text.replace(inside, home),
            None => text.into(),
        };
        let (arguments, mut output) = (&input["tool_input"], String::new());
        let script = ["command", "cmd"].iter().find_map(|key| arguments[key].as_str());
        let error = [&input["error"], &input["tool_response"]["error"]]
            .into_iter()
            .find(|it| !it.is_null());
        let file = FILES.iter().find_map(|key| arguments[key].as_str());
        // What a tool has read from a file says nothing of this call.
        if file.is_none() || error.is_some() {
            RESULTS.iter().for_each(|key| collect_text(&input[key], &mut output));
        }
        // A file tool's error need not name the file.
        if let Some(file) = error.and(file) {
            output += &format!("{file}: No such file or directory\n");
        }
        let start =
            (output.len().saturating_sub(MAX_OUTPUT)..).find(|at| output.is_char_boundary(*at));
        ToolCall {
            script: on_host(script.unwrap_or_default()),
            cwd: input["cwd"]
                .as_str()
                .map(on_host)
                .map(PathBuf::from)
                .filter(|it| it.is_absolute()),
            output: on_host(&output[start.unwrap_or(0)..]),
            has_succeeded: self.agent == Agent::Claude && error.is_none(),
        }
    }

    /// What doesn't fit is told after the next call, if it is still known then.
    fn refusals(&mut self, denials: Vec<Denial>) -> String {
        let (mut lines, mut size) = (String::new(), ADVICE.len() + 300);
        for denial in denials {
            let remedy = match (denial.allow_line(), &denial.grant) {
                (Some(line), _) if denial.may_be_offered() => {
                    format!("The user can allow it with: {line}")
                }
                (Some(line), _) => {
                    format!("It is kept from you on purpose; only if the user insists: {line}")
                }
                (None, Some(flags)) => {
                    format!("Only a restart can allow it, with: {}", flags.join(" "))
                }
                (None, None) => "No grant allows it.".into(),
            };
            let said = denial.to_string();
            let what = said.rsplit_once("); ").map_or(&*said, |it| it.0);
            let line = format!("- {}\n", printable(&format!("{what}). {remedy}")));
            let escaped = Value::from(&*line).to_string().len();
            let has_room = size + escaped <= MAX_ANSWER && self.told.len() < MAX_TOLD;
            if has_room && self.told.insert((denial.operation, denial.target)) {
                (lines, size) = (lines + &line, size + escaped);
            }
        }
        match lines.is_empty() {
            true => lines,
            false => format!(
                "The Stockade sandbox refused this, during or before that tool call:\n{lines}{ADVICE}"
            ),
        }
    }
}

fn collect_text(value: &Value, into: &mut String) {
    match value {
        Value::String(text) => into.extend([text, "\n"]),
        Value::Array(items) => items.iter().for_each(|item| collect_text(item, into)),
        Value::Object(fields) => fields.values().for_each(|field| collect_text(field, into)),
        _ => {}
    }
}
