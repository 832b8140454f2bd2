//! Adds the hook to an agent's settings.

pub mod codex;
pub mod json;

use std::io::ErrorKind;
use std::os::unix::fs::PermissionsExt;
use std::path::{Path, PathBuf};

use serde::Serialize;
use serde_json::{Value, json};
use stockade_fs::Content;
use stockade_policy::{AgentPreset, Host, User, shell_words};

use self::json::JsonSettings;
use super::Hook;
use super::protocol::Protocol;
use super::words::{RULES_HEADING, text};
use crate::config::Config;
use crate::host::{RealHost, read_small};
use crate::{Agent, Error, ErrorCode};

const BYTE_ORDER_MARK: &str = "\u{feff}";

/// What installing a hook would change.
#[derive(Clone, Debug, Default, Serialize)]
#[non_exhaustive]
pub struct Installation {
    /// Empty if the hook is in place.
    pub changes: Vec<SettingsChange>,
    /// What the user should know.
    pub warnings: Vec<String>,
}

/// The change of one file.
#[derive(Clone, Debug, Serialize)]
#[non_exhaustive]
pub struct SettingsChange {
    /// The file, with any symlink followed.
    pub path: PathBuf,
    /// As a unified diff.
    pub diff: String,
    #[serde(skip)]
    content: Content,
}

impl Installation {
    /// Makes the changes. Each file is replaced in one step.
    pub fn apply(&self) -> Result<(), Error> {
        self.changes.iter().try_for_each(|SettingsChange { path, content, .. }| {
            content.put(path).map_err(|cause| {
                Error::new(ErrorCode::Io, format!("cannot write {path:?}: {cause}"))
            })
        })
    }

    /// Plans to replace a file's text, which is empty if there is no file.
    fn edit(
        &mut self,
        path: &Path,
        edit: impl FnOnce(&str) -> Result<String, String>,
    ) -> Result<(), Error> {
        let failure = |cause: &dyn ToString| {
            Error::invalid(format!("cannot install in {path:?}: {}", cause.to_string()))
        };
        let path = stockade_fs::resolve(path).end;
        let stored = match read_small(&path) {
            Err(cause) if cause.kind() == ErrorKind::NotFound => Vec::new(),
            read => read.map_err(|cause| failure(&cause))?,
        };
        let stored = String::from_utf8(stored).map_err(|_| failure(&"it is not UTF-8"))?;
        let mark = if stored.starts_with(BYTE_ORDER_MARK) { BYTE_ORDER_MARK } else { "" };
        let before = &stored[mark.len()..];
        let after = edit(before).map_err(|cause| failure(&cause))?;
        if after != before {
            let name = path.to_string_lossy();
            let lines = similar::TextDiff::from_lines(before, &after);
            let diff = lines.unified_diff().context_radius(1).header(&name, &name).to_string();
            let mode = path.metadata().map_or(0o600, |found| found.permissions().mode());
            let content = Content { bytes: [mark, &after].concat().into(), mode: Some(mode) };
            self.changes.push(SettingsChange { path, diff, content });
        }
        Ok(())
    }
}

impl Hook {
    /// What it takes to have the agent call this hook. Nothing is changed yet.
    pub fn installation(&self) -> Result<Installation, Error> {
        let protocol = Protocol::of(self.agent)?;
        // Options that would deny every call are refused now, if this folder can be a workspace.
        if Config::locate(&self.sandbox).is_ok() {
            let config = Config::load(&self.sandbox)?;
            self.require_out_of_reach(&config, &config.resolve()?)?;
        }
        let (mut plan, folder) = (Installation::default(), self.agents_folder()?);
        let (groups, start) = (self.groups(protocol)?, protocol.start(&self.program)?);
        match self.agent {
            Agent::Codex => codex::plan(self, &mut plan, &folder, &groups)?,
            Agent::Gemini => {
                plan.edit(&folder.join("policies/stockade.toml"), |_| Ok(gemini_rules(&start)))?;
                plan.edit(&folder.join("settings.json"), |text| {
                    let settings = JsonSettings::parse(text, self.agent)?;
                    settings.refuse("/hooksConfig/enabled", false)?;
                    settings.set_hooks(&groups).map(|_| settings.text())
                })?;
                plan.warnings.push("Gemini CLI runs no hook in a folder that you haven't told it to trust, and its commands there are not confined".into());
            }
            _ => {
                let mut has_sandbox = false;
                plan.edit(&folder.join("settings.json"), |text| {
                    let settings = JsonSettings::parse(text, self.agent)?;
                    settings.refuse("/disableAllHooks", true)?;
                    has_sandbox = settings.is("/sandbox/enabled", true);
                    settings.set_hooks(&groups)?;
                    let rules = [format!("Bash({start} *)"), format!("Bash({})", protocol.exit)];
                    settings.allow(&rules).map(|()| settings.text())
                })?;
                plan.warnings.extend(has_sandbox.then(|| "commands will fail until you set `sandbox.enabled` to false, since Stockade can't run inside that sandbox; `stockade policy import` carries its settings over".into()));
            }
        }
        Ok(plan)
    }

    fn agents_folder(&self) -> Result<PathBuf, Error> {
        let (host, preset) = (RealHost::new(), AgentPreset::of(self.agent));
        let (user, folder) = (User::find(&host).map_err(Error::invalid)?, preset.main_folder());
        let path = folder.of_user(&host, &user);
        let is_moved = folder.variable.is_some_and(|name| host.path_variable(name).is_some());
        // Codex resolves the symlinks in its variable, and only there.
        Ok(if is_moved { host.locate(&path).real } else { path })
    }

    /// Each event with its entry in the settings.
    fn groups(&self, protocol: &Protocol) -> Result<Vec<(&'static str, Value)>, Error> {
        let mut words = vec![text(&self.program)?.into(), "hook".into(), self.agent.to_string()];
        words.extend(self.approves.then(|| "--approve".into()));
        let command = shell_words(words.iter().chain(&self.flags).map(String::as_str));
        let seconds = Self::DEADLINE.as_secs() + 10;
        let timeout = if self.agent == Agent::Gemini { seconds * 1000 } else { seconds };
        let handler = json!({ "type": "command", "command": command, "timeout": timeout });
        let mut blocking = handler.clone();
        if self.agent == Agent::Gemini {
            // It has no `onFailure`, and lets a call pass if the hook fails without a word.
            blocking["command"] =
                format!("{command} || {{ echo 'the hook of Stockade failed' >&2; exit 2; }}")
                    .into();
        } else {
            // An agent from before `onFailure` stops a call only for this status.
            blocking["command"] = format!("{command} || exit 2").into();
            blocking["onFailure"] = "block".into();
        }
        let group = |tools: &[&str], handler| json!({ "matcher": format!("^({})$", tools.join("|")), "hooks": [handler] });
        let all = [protocol.shell_tools, protocol.edit_tools].concat();
        let mut groups = vec![
            (protocol.before, group(&all, &blocking)),
            (protocol.after, group(protocol.edit_tools, &handler)),
        ];
        groups
            .extend(protocol.project_events.iter().map(|it| (*it, json!({ "hooks": [handler] }))));
        Ok(groups)
    }
}

/// Gemini CLI judges the whole command by its start, and then each part. It asks about a
/// redirection or a substitution unless the rule for the whole allows that, as its own does in
/// YOLO mode.
fn gemini_rules(start: &str) -> String {
    let rules = toml::toml! {
        [[rule]]
        toolName = "run_shell_command"
        commandPrefix = [start, "exit"]
        decision = "allow"
        priority = 998

        [[rule]]
        toolName = "run_shell_command"
        commandPrefix = start
        decision = "allow"
        priority = 999
        modes = ["yolo"]
        allowRedirection = true
        allowCommandSubstitution = true
    };
    format!("{RULES_HEADING}{rules}")
}
