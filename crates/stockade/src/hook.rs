//! Claude Code's `PreToolUse` hook: rewrites a shell command so that it runs confined.

use std::ffi::OsString;
use std::path::{Path, PathBuf};

use serde::Deserialize;
use serde_json::{Map, Value, json};
use stockade_policy::files::{Effect, system};
use stockade_policy::{Host, Mode};

use crate::config::Config;
use crate::session::approval::{Field, Need, Ruling, ToolCall, judge};
use crate::{ApprovalPolicy, Error, ErrorCode, Sandbox};

const EVENT: &str = "PreToolUse";
/// The tools whose `command` goes to a shell.
const SHELL_TOOLS: [&str; 2] = ["Bash", "Monitor"];
/// A conversation pauses for longer than a script does.
const IDLE: &str = "1h";
/// The model has been told otherwise, and would go on in the wrong folder.
const CD_NOTE: &str =
    "Each command runs in a sandbox of its own, so `cd` does not carry over to the next one.";

/// How to answer Claude Code's hook.
#[derive(Clone, Debug)]
pub struct ClaudeHook {
    /// The options that commands will get. They are checked on every call.
    pub sandbox: Sandbox,
    /// The `stockade` binary.
    pub program: PathBuf,
    /// The same options, as flags of `stockade run`.
    pub flags: Vec<OsString>,
    /// Whether a confined command needs no prompt. Otherwise Claude Code decides.
    pub approves: bool,
}

#[derive(Deserialize)]
struct HookInput {
    hook_event_name: Option<String>,
    session_id: Option<String>,
    cwd: Option<PathBuf>,
    tool_name: String,
    tool_input: Map<String, Value>,
}

impl ClaudeHook {
    /// The hook's output for its `input`, or `None` for a call that it leaves alone. On an error
    /// the call must be denied.
    pub fn answer(&self, input: &[u8]) -> Result<Option<Value>, Error> {
        let mut call: HookInput = serde_json::from_slice(input)
            .map_err(|cause| Error::invalid(format!("the input is not a tool call: {cause}")))?;
        if let Some(event) = call.hook_event_name.as_ref().filter(|event| *event != EVENT) {
            return Err(Error::invalid(format!("this is a hook for {EVENT}, not for {event:?}")));
        }
        // Only a sandbox has that folder: Claude Code is confined whole, and sandboxes don't nest.
        if !SHELL_TOOLS.contains(&&*call.tool_name) || Path::new(system::GENERATED).is_dir() {
            return Ok(None);
        }
        let script = match call.tool_input.get("command") {
            Some(Value::String(script)) if !script.contains('\0') => script,
            // It can watch a WebSocket instead.
            None if call.tool_name == "Monitor" => return Ok(None),
            _ => return Err(Error::invalid("the call's command is missing, or is not text")),
        };
        // The folder that Claude Code was started in stays the same for the whole conversation.
        let project = std::env::var_os("CLAUDE_PROJECT_DIR").filter(|folder| !folder.is_empty());
        let config =
            Config::load_from(&self.sandbox, project.map(PathBuf::from).or(call.cwd.clone()))?;
        let command = self.confined(&config, &call, script)?;
        let mut output = json!({ "hookEventName": EVENT });
        if let Some((decision, reason)) = self.decision(&config, script)? {
            output["permissionDecision"] = decision.into();
            output["permissionDecisionReason"] = reason.into();
        }
        if script.split(|c: char| !c.is_alphanumeric()).any(|word| word == "cd") {
            output["additionalContext"] = CD_NOTE.into();
        }
        call.tool_input.insert("command".into(), command.into());
        output["updatedInput"] = call.tool_input.into();
        Ok(Some(json!({ "hookSpecificOutput": output })))
    }

    /// The denial of a call, for a hook that has failed.
    pub fn denial(error: &Error) -> Value {
        json!({ "hookSpecificOutput": {
            "hookEventName": EVENT,
            "permissionDecision": "deny",
            "permissionDecisionReason": error.message,
        }})
    }

    /// Claude Code's own rules see only the rewritten command, so the policy's take their place.
    fn decision(&self, config: &Config, script: &str) -> Result<Option<(&str, String)>, Error> {
        let rules: Vec<_> = config.layers.iter().flat_map(|layer| layer.rules.clone()).collect();
        let fields = vec![("script", Field::Script(script.as_bytes()))];
        let call = ToolCall {
            name: "exec",
            fields,
            need: Need::Acts,
            mode: None,
            purpose: "run a command",
        };
        let is_allowed = || judge(&call, ApprovalPolicy::On, &rules) == Ruling::Run;
        match judge(&call, ApprovalPolicy::Allow, &rules) {
            Ruling::Refuse(why) => Err(Error::new(ErrorCode::Denied, why)),
            Ruling::Ask(why) => Ok(Some(("ask", why))),
            Ruling::Run => {
                Ok((self.approves || is_allowed())
                    .then(|| ("allow", "confined by Stockade".into())))
            }
        }
    }

    fn confined(&self, config: &Config, call: &HookInput, script: &str) -> Result<String, Error> {
        let policy = config.resolve()?;
        let program = config.host.locate(&self.program).real;
        if policy.mode != Mode::FullAccess
            && policy.files.effect_at(&program) == Some(&Effect::Write)
        {
            return Err(Error::invalid(format!(
                "a command could replace {program:?}, which runs unconfined; \
                 install Stockade outside the writable folders"
            )));
        }
        let session = format!("claude-{}", call.session_id.as_deref().unwrap_or("code"));
        let mut words: Vec<OsString> = vec![program.into(), "run".into()];
        words.extend(["--session", &session, "--idle", IDLE].map(Into::into));
        words.extend(self.flags.iter().cloned());
        words.extend(["-w".into(), policy.places.workspace.clone().into()]);
        if let Some(cwd) = &call.cwd {
            let cwd = policy.places.cwd(&config.host, Some(cwd)).map_err(Error::invalid)?;
            words.extend(["--cwd".into(), cwd.into()]);
        }
        words.extend(["-c", script].map(Into::into));
        let words = words.iter().map(|word| {
            word.to_str()
                .map(quoted)
                .ok_or_else(|| Error::invalid(format!("{word:?} is not UTF-8")))
        });
        Ok(words.collect::<Result<Vec<_>, _>>()?.join(" "))
    }
}

/// One word for bash or zsh.
fn quoted(word: &str) -> String {
    let is_plain = |c: char| c.is_ascii_alphanumeric() || "-_./:@".contains(c);
    match !word.is_empty() && word.chars().all(is_plain) {
        true => word.into(),
        false => format!("'{}'", word.replace('\'', r"'\''")),
    }
}
