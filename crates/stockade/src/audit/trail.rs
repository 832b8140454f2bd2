//! Adds entries to a workspace's trail.

use std::io;
use std::path::{Path, PathBuf};
use std::sync::{Arc, Mutex};

use serde_json::Value;
use stockade_fs::lock;
use stockade_policy::Host;

use super::known_secrets::KnownSecrets;
use super::{redact, segments};
use crate::config::Config;
use crate::host::RealHost;
use crate::state::WorkspaceState;
use crate::{AuditEntry, Decider, Error, HostTraffic, Sandbox};

/// Of a script or an argument list. A longer one keeps its start and its end.
const MAX_COMMAND_BYTES: usize = 16_000;
/// No script that Linux would run is longer. Of one that is, only the start is read and kept.
const MAX_READ_BYTES: usize = 128 << 10;
/// Of any other text.
const MAX_NAME_BYTES: usize = 1000;
/// The arguments that hold a command line, or other text that somebody has typed.
const TYPED: &[&str] = &["script", "command", "argv", "args", "grant", "pattern"];

/// One workspace's trail, as one session or run writes to it. It does no I/O until then.
#[derive(Clone, Debug)]
pub struct Trail {
    pub state: PathBuf,
    pub workspace: PathBuf,
    session: Option<String>,
    name: Option<String>,
    secrets: Arc<Mutex<KnownSecrets>>,
}

impl Trail {
    pub fn new(state: &Path, workspace: &Path) -> Self {
        let secrets = Arc::new(Mutex::new(KnownSecrets::of_this_process()));
        Self {
            state: state.into(),
            workspace: workspace.into(),
            session: None,
            name: None,
            secrets,
        }
    }

    /// A workspace that has been deleted still has one.
    pub fn of(sandbox: &Sandbox) -> Result<Self, Error> {
        let of_deleted = || {
            let found =
                RealHost::new().locate(&std::path::absolute(sandbox.workspace.as_ref()?).ok()?);
            let trail = Self::new(&crate::state::folder(sandbox).ok()?, &found.real);
            (found.kind.is_none() && trail.folder().exists()).then_some(trail)
        };
        match Config::locate(sandbox) {
            Ok(Config { places, .. }) => Ok(Self::new(&places.state, &places.workspace)),
            Err(error) => of_deleted().ok_or(error),
        }
    }

    pub fn of_session(self, id: &str, name: Option<&str>) -> Self {
        Self { session: Some(id.into()), name: name.map(Into::into), ..self }
    }

    /// Keeps the credentials that these settings name out of every later entry.
    pub fn hiding(self, layers: &[stockade_policy::Settings]) -> Self {
        lock(&self.secrets).add_settings(layers);
        self
    }

    /// The same, for those that a command is given.
    pub(super) fn hide_those_of(&self, sandbox: &Sandbox, policy: &stockade_policy::Policy) {
        lock(&self.secrets).add_policy(policy, sandbox.variables.as_deref().unwrap_or_default());
    }

    /// The same, for one variable.
    pub fn hide_if_credential(&self, name: &str, value: &str) {
        lock(&self.secrets).add_variable(name, value);
    }

    fn folder(&self) -> PathBuf {
        WorkspaceState::at(&self.state, &self.workspace).folder.join(segments::FOLDER)
    }

    /// What has been decided or done holds, whatever becomes of its entry.
    pub fn note(&self, entry: AuditEntry) {
        drop(self.append(entry));
    }

    /// Writes what a session's own options grant, if anything.
    pub fn note_options(&self, sandbox: &Sandbox) {
        if let Some(words) = super::options::granted_by_options(sandbox) {
            self.note(AuditEntry::of_grant(words, None, Decider::Client));
        }
    }

    pub(super) fn append(&self, mut entry: AuditEntry) -> io::Result<()> {
        (entry.session, entry.name) = (self.session.clone(), self.name.clone());
        redact_entry(&mut entry, &lock(&self.secrets));
        let (folder, line) = (self.folder(), entry.to_json() + "\n");
        match segments::append(&folder, line.as_bytes()) {
            Err(error) if error.kind() == io::ErrorKind::NotFound => {
                stockade_fs::state::private_folders(&folder)?;
                WorkspaceState::at(&self.state, &self.workspace).register(&self.workspace);
                segments::append(&folder, line.as_bytes())
            }
            appended => appended,
        }
    }
}

fn redact_entry(entry: &mut AuditEntry, secrets: &KnownSecrets) {
    for (name, value) in entry.arguments.iter_mut().flatten() {
        redact_value(value, TYPED.contains(&name.as_str()), secrets);
    }
    let grants = entry.denials.iter_mut().flat_map(|it| &mut it.grant).chain(&mut entry.grant);
    for words in grants {
        *words = redact_words(words, secrets);
    }
    let hosts = entry.hosts.iter_mut().flat_map(|HostTraffic { host, requests, .. }| {
        [host].into_iter().chain(requests.iter_mut().flat_map(|it| [&mut it.method, &mut it.path]))
    });
    let names = (entry.denials.iter_mut().flat_map(|it| [&mut it.target, &mut it.rule]))
        .chain(hosts)
        .chain(entry.changes.iter_mut().map(|it| &mut it.path))
        .chain(&mut entry.reason);
    for name in names {
        *name = shortened(redact::name(&secrets.remove(name)), MAX_NAME_BYTES);
    }
}

fn redact_value(value: &mut Value, is_typed: bool, secrets: &KnownSecrets) {
    match value {
        Value::String(text) if is_typed => {
            *text = redact_command(text, secrets);
        }
        Value::String(text) => {
            *text = shortened(redact::name(&secrets.remove(text)), MAX_NAME_BYTES);
        }
        Value::Array(words) if is_typed => {
            let words = Vec::from_iter(words.iter().flat_map(Value::as_str).map(String::from));
            *value = redact_words(&words, secrets).into();
        }
        Value::Array(items) => items.iter_mut().for_each(|it| redact_value(it, false, secrets)),
        Value::Object(map) => map.values_mut().for_each(|it| redact_value(it, false, secrets)),
        _ => {}
    }
}

/// One argument can say that the next is a password, so they are read together.
fn redact_words(words: &[String], secrets: &KnownSecrets) -> Vec<String> {
    let line = String::from_iter(words.iter().flat_map(|word| ["\0", word]));
    redact_command(&line, secrets).split('\0').skip(1).map(Into::into).collect()
}

fn redact_command(text: &str, secrets: &KnownSecrets) -> String {
    let read = start(text, MAX_READ_BYTES);
    let redacted = redact::command(&secrets.remove(read));
    match text.len() - read.len() {
        0 => shortened(redacted, MAX_COMMAND_BYTES),
        _ => format!("{}[… {} bytes in all]", start(&redacted, MAX_COMMAND_BYTES), text.len()),
    }
}

fn start(text: &str, bytes: usize) -> &str {
    (0..=bytes.min(text.len())).rev().find_map(|end| text.get(..end)).unwrap_or_default()
}

fn shortened(text: String, most: usize) -> String {
    if text.len() <= most {
        return text;
    }
    let (head, tail) = (start(&text, most / 2).len(), start(&text, text.len() - most / 2).len());
    format!("{}[… {} bytes left out …]{}", &text[..head], tail - head, &text[tail..])
}
