//! Brings an agent's kept folder up to date with the user's login and preferences.
//!
//! Nothing goes the other way. The folder's content is the command's, so only names directly in it
//! are touched, and no symlink is followed.

use std::fs::{self, File};
use std::io::{self, Read, Write};
use std::os::unix::fs::{MetadataExt, OpenOptionsExt};
use std::path::{Path, PathBuf};

use rustix::fs::OFlags;
use serde_json::{Map, Value};
use sha1::{Digest, Sha1};
use stockade_policy::files::Effect;
use stockade_policy::{AgentPreset, AgentSettings, Host, Policy};

use crate::Error;
use crate::state::WorkspaceState;
use crate::state::id;

/// Claude Code's `.claude.json` grows with every project.
const MAX_BYTES: u64 = 64 << 20;

/// The settings that are a part of a login.
const LOGIN_KEYS: [&str; 2] = ["oauthAccount", "primaryApiKey"];

/// A file's content, and its ctime, which a command can't set ahead.
struct Version {
    changed: (i64, i64),
    content: Vec<u8>,
}

pub fn seed(agent: &AgentPreset, host: &dyn Host, policy: &Policy) -> Result<(), Error> {
    let (home, kept) =
        (&policy.places.user.home, WorkspaceState::of(&policy.places).agent(agent.name));
    let moved = host.path_variable(agent.variable);
    let folder = match moved {
        Some(path) if !agent.names_parent => path.to_owned(),
        _ => moved.unwrap_or(home).join(agent.folder),
    };
    let users = |path: PathBuf| {
        let real = host.locate(&path).real;
        read(&real).filter(|_| policy.files.effect_at(&real) != Some(&Effect::Denied))
    };
    let update = || {
        stockade_fs::state::private_folders(&kept)?;
        for name in agent.logins.iter().filter(|name| !folder.join(name).exists()) {
            WorkspaceState::all(&policy.places.state)
                .iter()
                .try_for_each(|state| forget(&state.agent(agent.name), name))?;
        }
        for name in agent.logins {
            // The agent may have refreshed its copy since.
            let users = users(folder.join(name)).filter(|it| {
                given(&kept, name) != Some(digest(&it.content)) || !kept.join(name).exists()
            });
            if let Some(Version { content, .. }) = users {
                stockade_fs::state::save(&mark(&kept, name), &digest(&content))
                    .map_err(io::Error::other)?;
                replace(&kept, name, &content)?;
            }
        }
        agent.settings.iter().try_for_each(|file| {
            let place = if file.is_at_home && moved.is_none() { home } else { &folder };
            merge_settings(file, users(place.join(file.name)), &kept)
        })
    };
    update().map_err(Error::io(&format!("prepare the folder of {} at {kept:?}", agent.name)))
}

/// Beside the agent's folder, this says that a login came from the user's, and from which.
fn mark(kept: &Path, login: &str) -> PathBuf {
    kept.with_extension("given").join(login)
}

fn given(kept: &Path, login: &str) -> Option<Vec<u8>> {
    fs::read(mark(kept, login)).ok()
}

fn digest(content: &[u8]) -> Vec<u8> {
    Sha1::digest(content).to_vec()
}

/// The user has signed out. A login that was made inside stays.
fn forget(kept: &Path, login: &str) -> io::Result<()> {
    if given(kept, login).is_none() {
        return Ok(());
    }
    let remove = |path: PathBuf| {
        fs::remove_file(&path).or_else(|error| if path.is_file() { Err(error) } else { Ok(()) })
    };
    remove(kept.join(login)).and_then(|()| remove(mark(kept, login)))
}

fn merge_settings(file: &AgentSettings, users: Option<Version>, kept: &Path) -> io::Result<()> {
    let is_toml = file.name.ends_with(".toml");
    let parse = |version: &Option<Version>| -> Map<String, Value> {
        let parsed = version.as_ref().and_then(|version| match is_toml {
            true => toml::from_slice(&version.content).ok(),
            false => serde_json::from_slice(&version.content).ok(),
        });
        parsed.unwrap_or_default()
    };
    let own = read(&kept.join(file.name));
    let changed = |version: &Option<Version>| version.as_ref().map(|version| version.changed);
    let before = parse(&own);
    let mut after = before.clone();
    let theirs = parse(&users);
    for key in LOGIN_KEYS.iter().filter(|key| file.keys.contains(key)) {
        match (theirs.contains_key(*key), given(kept, key).is_some()) {
            (true, false) => {
                stockade_fs::state::save(&mark(kept, key), &[]).map_err(io::Error::other)?
            }
            (false, true) => {
                after.remove(*key);
                drop(fs::remove_file(mark(kept, key)));
            }
            _ => {}
        }
    }
    for (key, value) in theirs {
        if file.keys.contains(&&*key)
            && (changed(&users) > changed(&own) || !after.contains_key(&key))
        {
            after.insert(key, value);
        }
    }
    merge(&mut after, serde_json::from_str(file.forced)?);
    if after == before {
        return Ok(());
    }
    let text = match is_toml {
        true => toml::to_string(&after).map_err(io::Error::other)?,
        false => serde_json::to_string_pretty(&after)?,
    };
    replace(kept, file.name, text.as_bytes())
}

fn merge(into: &mut Map<String, Value>, values: Map<String, Value>) {
    for (key, value) in values {
        match (into.get_mut(&key), value) {
            (Some(Value::Object(inner)), Value::Object(values)) => merge(inner, values),
            (_, value) => drop(into.insert(key, value)),
        }
    }
}

fn read(path: &Path) -> Option<Version> {
    let flags = (OFlags::NOFOLLOW | OFlags::NONBLOCK).bits() as i32;
    let file = File::options().read(true).custom_flags(flags).open(path).ok()?;
    let found = file.metadata().ok().filter(|found| found.is_file() && found.len() <= MAX_BYTES)?;
    let mut content = Vec::new();
    file.take(MAX_BYTES).read_to_end(&mut content).ok()?;
    Some(Version { changed: (found.ctime(), found.ctime_nsec()), content })
}

fn replace(folder: &Path, name: &str, content: &[u8]) -> io::Result<()> {
    let draft = folder.join(format!(".seed-{}", id::new()));
    let mut file = File::options().write(true).create_new(true).mode(0o600).open(&draft)?;
    let placed = file.write_all(content).and_then(|()| fs::rename(&draft, folder.join(name)));
    placed.inspect_err(|_| drop(fs::remove_file(&draft)))
}
