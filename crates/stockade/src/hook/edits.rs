//! Records the files that an agent changes itself, from the hooks before and after its call.

use std::path::{Path, PathBuf};

use serde_json::Value;
use stockade_history::{Account, Originals};
use stockade_policy::Host;
use stockade_policy::files::Access;

use super::patch::{self, FilePatch};
use super::protocol::Protocol;
use super::{Event, Hook, store};
use crate::config::{Config, survey};
use crate::history::{self, Recording};
use crate::state::id;
use crate::{Agent, Error, ErrorCode, inspect};

/// Where Claude Code and Gemini CLI say what a file held when they changed it.
const STATED_ORIGINALS: [&str; 3] =
    ["/originalFile", "/original_file", "/returnDisplay/originalContent"];

/// The files that one call names.
struct EditCall<'a> {
    config: Config,
    /// By their real paths, each with its part of a patch.
    files: Vec<(PathBuf, Option<FilePatch<'a>>)>,
    /// The same before and after the call.
    key: String,
}

impl Hook {
    fn edit_call<'a>(&self, protocol: &Protocol, event: &'a Event) -> Result<EditCall<'a>, Error> {
        let config = self.config(protocol, event)?;
        let field = |name: &&str| event.tool_input.get(*name).and_then(Value::as_str);
        let from = event.cwd.as_ref().unwrap_or(&config.places.current);
        let real = |path: &str| {
            let path = match self.agent {
                Agent::Claude => config.places.user.expand(path.as_ref(), from),
                _ => from.join(path),
            };
            config.host.locate(&path).real
        };
        let files = match (self.agent, ["file_path", "notebook_path"].iter().find_map(field)) {
            (Agent::Codex, _) => {
                let patches = patch::parse(field(&"command").unwrap_or_default());
                Vec::from_iter(patches.into_iter().map(|it| (real(it.path), Some(it))))
            }
            (_, path) => Vec::from_iter(path.map(|path| (real(path), None))),
        };
        if files.is_empty() {
            return Err(Error::invalid("the call names no file"));
        }
        let call = event.tool_use_id.clone().unwrap_or_else(|| format!("{:?}", files[0].0));
        Ok(EditCall { config, files, key: format!("{} {call}", self.session(event)) })
    }

    /// Sets the files aside. That is no step yet, since the call may be refused or fail.
    pub(super) fn before_edit(&self, protocol: &Protocol, event: &Event) -> Result<(), Error> {
        let EditCall { config, files, key } = self.edit_call(protocol, event)?;
        let mut policy = config.resolve()?;
        let found = survey::guard(&config, &mut policy, &id::new(), Default::default())?;
        let guard = found.as_ref().map(|(_, guard)| guard);
        // Codex leaves it to its sandbox to bound a patch, and Stockade has taken the place of that.
        for (path, _) in files.iter().filter(|_| self.agent == Agent::Codex) {
            let plan = guard.map(|guard| guard.plan());
            let decision = inspect::decide_file(&config.host, &policy, plan, Access::Write, path);
            let is_hosts = policy.files.shows_host(path);
            let why = match decision.allow_line() {
                _ if decision.allowed && !is_hosts => "only commands can use that folder".into(),
                _ if decision.allowed && plan.is_some_and(|it| it.needs_broker(path)) => {
                    "git would act on it".into()
                }
                _ if decision.allowed => continue,
                Some(line) => format!("{}; the user can allow it with `{line}`", decision.rule),
                None => decision.rule,
            };
            self.note_denied_edit(&config, event, path, &why);
            return Err(Error::new(ErrorCode::Denied, format!("cannot write {path:?}: {why}")));
        }
        let paths = Vec::from_iter(files.iter().map(|(path, _)| path.as_path()));
        store::save_originals(&key, &history::originals((&policy, guard), &paths)?.encode())
    }

    pub(super) fn after_edit(&self, protocol: &Protocol, event: &Event) -> Result<(), Error> {
        let EditCall { config, files, key } = self.edit_call(protocol, event)?;
        let stored = store::originals(&key, event.tool_use_id.is_some())?;
        // Gemini CLI and `NotebookEdit` get here after a failure too.
        if event.tool_response.get("error").is_some_and(|it| !it.is_null() && it != "") {
            return Ok(());
        }
        let Some(originals) = stored.as_deref().and_then(Originals::decode) else {
            return Err(Error::invalid("the hook was not called before the edit"));
        };
        let (id, mut policy) = (id::new(), config.resolve()?);
        let found = survey::guard(&config, &mut policy, &id, Default::default())?;
        let guard = found.as_ref().map(|(_, guard)| guard);
        let shown = |path: &Path| {
            path.strip_prefix(&config.places.workspace).unwrap_or(path).display().to_string()
        };
        let mut words = Vec::from_iter(event.tool_name.clone());
        words.extend(files.iter().map(|(path, _)| shown(path)));
        let stated =
            STATED_ORIGINALS.iter().find_map(|at| event.tool_response.pointer(at)?.as_str());
        // The user may have changed the file while the agent's prompt was open.
        let account = |path: &Path, before: &[u8], after: &[u8]| {
            let patches = files.iter().filter(|it| it.0 == path).filter_map(|it| it.1.as_ref());
            let patches = Vec::from_iter(patches);
            match stated {
                Some(stated) => account_of(stated, before),
                None if patches.is_empty() || patch::explains(&patches, before, after) => {
                    Account::Whole
                }
                None => Account::Mixed,
            }
        };
        let command = words.join(" ");
        let recording =
            Recording::begin((&policy, guard), (&id, &command), history::ChangeSource::Direct)?;
        recording.add_since(originals, account)?;
        self.note_edit(&config, event, (&id, &words[1..]), &recording.finish());
        Ok(())
    }
}

/// An agent states the original as its model reads it, with plain line ends and no byte-order mark.
fn account_of(stated: &str, before: &[u8]) -> Account {
    let plain = |text: &str| text.trim_start_matches('\u{feff}').replace("\r\n", "\n");
    match str::from_utf8(before) {
        Ok(before) if plain(before) == plain(stated) => Account::Whole,
        // That may be cut short.
        Ok(before) if plain(before) == before && !before.starts_with(stated) => {
            Account::StartedFrom(stated.into())
        }
        Err(_) if plain(&String::from_utf8_lossy(before)) == plain(stated) => Account::Whole,
        _ => Account::Mixed,
    }
}
