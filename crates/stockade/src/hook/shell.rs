//! Rewrites a shell call so that it runs confined.
//!
//! Each agent applies its own rules to the command that a hook returns. So the new command is one
//! line that runs the call in Stockade and ends the shell, and below it the original. The shell
//! never reaches that, but the agent judges it as it would with no hook.

use std::io::Write;
use std::path::PathBuf;
use std::process::{Command, Stdio};

use serde_json::Value;
use stockade_policy::files::Effect;
use stockade_policy::{Host, Mode, Policy};

use super::protocol::{self, Prompt, Protocol};
use super::words::text;
use super::{Event, Hook, WaitingCall, install, store};
use crate::config::Config;
use crate::session::approval::{Field, Need, Ruling, ToolCall, judge};
use crate::session::named::shell_state;
use crate::shell::Context;
use crate::{Agent, ApprovalPolicy, Error, ErrorCode};

/// A conversation pauses for longer than a script does.
const IDLE: &str = "1h";
const REDEFINED: &str = "an earlier command has redefined a program that it runs, or set a trap";

/// The lasting shell that a call runs in.
struct Shell {
    name: String,
    /// Where the agent takes it to be.
    cwd: PathBuf,
    /// Whether the model expects `cd` to last, as only Claude Code's main agent does.
    keeps_folder: bool,
}

impl Hook {
    pub(super) fn confine(
        &self,
        protocol: &Protocol,
        event: &Event,
    ) -> Result<Option<Value>, Error> {
        let script = match event.tool_input.get("command") {
            Some(Value::String(script)) if !script.contains('\0') => script,
            // It can watch a WebSocket instead.
            None if event.tool_name.as_deref() == Some("Monitor") => return Ok(None),
            _ => return Err(Error::invalid("the call's command is missing, or is not text")),
        };
        let config = self.config(protocol, event)?;
        let policy = config.resolve()?;
        self.require_out_of_reach(&config, &policy)?;
        let shell = self.shell(&config, event)?;
        let state = shell_state(&config, policy.mode, &self.session(event), &shell.name);
        let context = state.for_call(!shell.keeps_folder, &[], false).context(script.as_bytes());
        let prompt = self.prompt(&config, event, script, context);
        let prompt =
            prompt.inspect_err(|why| self.note_denied_command(&config, event, script, why))?;
        let mut start = protocol.start(&self.program)?;
        match (self.agent, &prompt) {
            (Agent::Gemini, _) => require_plain_exit().and_then(|()| require_whole(script))?,
            (Agent::Codex, Prompt::Needed(why)) => {
                install::codex::require_prompt_rule(self, why)?;
                start = format!("{start} {}", install::codex::PROMPT_FLAG);
            }
            _ => {}
        }
        let arguments = self.arguments(&config, event, &shell, script)?;
        let id = WaitingCall { folder: config.places.current.clone(), arguments }.store()?;
        let mut input = event.tool_input.clone();
        input.insert("command".into(), format!("{start} {id}; {}\n{script}", protocol.exit).into());
        Ok(Some(protocol::rewrite(self.agent, input, prompt)))
    }

    /// The binary runs unconfined, and the stored calls say how a command is confined.
    pub(super) fn require_out_of_reach(
        &self,
        config: &Config,
        policy: &Policy,
    ) -> Result<(), Error> {
        for path in [self.program.clone(), store::folder()?] {
            let real = config.host.locate(&path).real;
            if policy.mode != Mode::FullAccess
                && policy.files.effect_at(&real) == Some(&Effect::Write)
            {
                return Err(Error::invalid(format!(
                    "a command could replace {real:?}, on which the hook depends; \
                     keep it outside the writable folders"
                )));
            }
        }
        Ok(())
    }

    /// Applies the policy's `[[rules]]`.
    fn prompt(
        &self,
        config: &Config,
        event: &Event,
        script: &str,
        context: Context,
    ) -> Result<Prompt, Error> {
        let rules: Vec<_> = config.layers.iter().flat_map(|layer| layer.rules.clone()).collect();
        let is_disguised = event.permission_mode.as_deref() != Some("bypassPermissions")
            && (context.has_traps || context.commands.iter().any(|it| is_known(config, it)));
        let mut fields = vec![("script", Field::Script(script.as_bytes()))];
        fields.extend(Field::of_shell(context));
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
            Ruling::Ask(why) => Ok(Prompt::Needed(why)),
            Ruling::Run if self.approves || is_allowed() => Ok(Prompt::Needless),
            Ruling::Run if is_disguised => Ok(Prompt::Needed(REDEFINED.into())),
            Ruling::Run => Ok(Prompt::AgentDecides),
        }
    }

    fn shell(&self, Config { host, places, .. }: &Config, event: &Event) -> Result<Shell, Error> {
        // Gemini CLI's calls may name another folder.
        let inner = event.tool_input.get("dir_path").and_then(Value::as_str).unwrap_or_default();
        let cwd = event.cwd.as_ref().map(|cwd| cwd.join(inner));
        let cwd = places.cwd(host, cwd.as_deref()).map_err(Error::invalid)?;
        let keeps_folder = self.agent == Agent::Claude && event.agent_id.is_none();
        let name = match &event.agent_id {
            // Claude Code may move to another work tree, and its shell must follow.
            None if keeps_folder => text(&cwd)?.into(),
            id => id.clone().unwrap_or("main".into()),
        };
        Ok(Shell { name, cwd, keeps_folder })
    }

    fn arguments(
        &self,
        config: &Config,
        event: &Event,
        shell: &Shell,
        script: &str,
    ) -> Result<Vec<String>, Error> {
        // On a terminal of the agent's, the model could accept the offer.
        let mut words = Vec::from(["run", "--no-offer", "--session"].map(String::from));
        words.extend([self.session(event), "--idle".into(), IDLE.into()]);
        words.extend(self.flags.iter().cloned());
        words.push(format!("--shell={}", shell.name));
        let flag = if shell.keeps_folder { "--start-in" } else { "--cwd" };
        words.extend([flag, text(&shell.cwd)?].map(String::from));
        words.extend(["-w", text(&config.places.workspace)?, "-c", script].map(String::from));
        Ok(words)
    }
}

/// Whether one of the agent's own rules could name it. Those judge the words alone.
fn is_known(Config { host, .. }: &Config, command: &str) -> bool {
    let path = std::env::var_os("PATH").unwrap_or_default();
    command == "cd"
        || std::env::split_paths(&path).any(|it| host.locate(&it.join(command)).kind.is_some())
}

fn no_bash(cause: std::io::Error) -> Error {
    Error::new(ErrorCode::Io, format!("cannot run bash: {cause}"))
}

/// Gemini CLI's bash reads no start-up file, but its environment can redefine a name.
fn require_plain_exit() -> Result<(), Error> {
    let kind = Command::new("bash").args(["-c", "type -t exit"]).output().map_err(no_bash)?;
    match kind.stdout == b"builtin\n" {
        true => Ok(()),
        false => {
            Err(Error::invalid("the environment redefines bash's `exit`, or $BASH_ENV prints"))
        }
    }
}

/// Gemini CLI puts the command between parentheses, and its shell goes on after them. A stray `)`
/// in the original would put the rest out there. Only bash itself can rule that out.
fn require_whole(script: &str) -> Result<(), Error> {
    if !script.contains(')') {
        return Ok(());
    }
    let parse = || {
        let mut bash = Command::new("bash");
        bash.args(["-n"]).env_clear().envs(std::env::var_os("PATH").map(|path| ("PATH", path)));
        let mut bash = bash.stdin(Stdio::piped()).stderr(Stdio::piped()).spawn()?;
        // It stops reading at the first error.
        drop(bash.stdin.take().map(|mut input| writeln!(input, "{script}")));
        bash.wait_with_output()
    };
    let parsed = parse().map_err(no_bash)?;
    let complaint = String::from_utf8_lossy(&parsed.stderr);
    match parsed.status.success() && complaint.is_empty() {
        true => Ok(()),
        false => Err(Error::invalid(format!("the command is not whole: {}", complaint.trim()))),
    }
}
