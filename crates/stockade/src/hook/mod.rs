//! Answers a coding agent's hooks: confines its shell calls, and records its own file edits.

mod audit;
mod edits;
#[cfg(any(test, fuzzing))]
pub mod fuzz;
mod install;
mod patch;
mod protocol;
mod shell;
mod store;
mod words;

use std::path::{Path, PathBuf};

use serde::Deserialize;
use serde_json::{Map, Value, json};
use stockade_policy::files::system;

pub use self::install::{Installation, SettingsChange};
use self::protocol::Protocol;
pub use self::store::WaitingCall;
use crate::config::Config;
use crate::{Agent, Error, Sandbox};

/// How to answer an agent's hook.
#[derive(Clone, Debug)]
pub struct Hook {
    /// Whose it is.
    pub agent: Agent,
    /// The options that commands will get. They are checked on every call.
    pub sandbox: Sandbox,
    /// The `stockade` binary.
    pub program: PathBuf,
    /// The same options, as flags of `stockade run`.
    pub flags: Vec<String>,
    /// Whether a command that no rule names needs no prompt. Only Claude Code can be told so.
    pub approves: bool,
}

#[derive(Deserialize)]
struct Event {
    hook_event_name: Option<String>,
    session_id: Option<String>,
    /// Set for one of Claude Code's subagents.
    agent_id: Option<String>,
    permission_mode: Option<String>,
    cwd: Option<PathBuf>,
    tool_name: Option<String>,
    tool_use_id: Option<String>,
    #[serde(default)]
    tool_input: Map<String, Value>,
    #[serde(default)]
    tool_response: Value,
}

impl Hook {
    /// An agent waits ten seconds longer than this for an answer.
    pub const DEADLINE: std::time::Duration = std::time::Duration::from_secs(50);

    /// The hook's output for its `input`, or `None` for a call that it leaves alone. On an error
    /// the call must be denied.
    pub fn answer(&self, input: &[u8]) -> Result<Option<Value>, Error> {
        let protocol = Protocol::of(self.agent)?;
        let event: Event = serde_json::from_slice(input)
            .map_err(|cause| Error::invalid(format!("the input is not a tool call: {cause}")))?;
        // Only a sandbox has that folder: the agent is confined whole, and sandboxes don't nest.
        if Path::new(system::GENERATED).is_dir() {
            return Ok(None);
        }
        // These come too late or too early to deny anything.
        let warning = |done: Result<(), Error>, what| {
            let message = |error: Error| format!("stockade: {what}: {}", error.message);
            Ok(done.err().map(|error| json!({ "systemMessage": message(error) })))
        };
        let name = event.hook_event_name.as_deref().unwrap_or(protocol.before);
        if protocol.project_events.contains(&name) {
            let noted = store::note_project(&self.session(&event), event.cwd.as_deref());
            return warning(noted, "cannot note the project");
        }
        if name != protocol.before && name != protocol.after {
            let message = format!("this is a hook for {}, not for {name:?}", protocol.before);
            return Err(Error::invalid(message));
        }
        let Some(tool) = event.tool_name.as_deref() else {
            return Err(Error::invalid("the input is not a tool call: it has no `tool_name`"));
        };
        let is_edit = protocol.edit_tools.contains(&tool);
        match name == protocol.before {
            true if protocol.shell_tools.contains(&tool) => self.confine(protocol, &event),
            true if is_edit => self.before_edit(protocol, &event).map(|()| None),
            false if is_edit => warning(self.after_edit(protocol, &event), "this can't be undone"),
            _ => Ok(None),
        }
    }

    /// The denial of a call, for a hook that has failed.
    pub fn denial(agent: Agent, error: &Error) -> Value {
        protocol::denial(agent, &error.message)
    }

    /// The name of the conversation's named session.
    fn session(&self, event: &Event) -> String {
        format!("{}-{}", self.agent, event.session_id.as_deref().unwrap_or("code"))
    }

    /// The settings in the folder where the agent was started. The model chooses where a call runs,
    /// and must not choose the workspace with that.
    fn config(&self, protocol: &Protocol, event: &Event) -> Result<Config, Error> {
        if self.sandbox.fork.is_some() {
            return Err(Error::invalid(
                "a hook can't use a fork, since the agent's own edits would go to the real tree; \
                 wrap the agent with `stockade run --fork NAME --agent`",
            ));
        }
        let project = match protocol.project_variable {
            Some(name) => std::env::var_os(name).filter(|it| !it.is_empty()).map(PathBuf::from),
            None => store::project(&self.session(event), event.cwd.as_deref())?,
        };
        Config::load_from(&self.sandbox, project.or_else(|| event.cwd.clone()))
    }
}
