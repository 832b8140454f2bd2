//! Copies the user's login to a confined agent, until they sign out.

use std::fs;
use std::io;

use sha1::{Digest, Sha1};

use super::folders::KeptFolder;
use super::notes::Notes;
use super::settings::{MAX_BYTES, Table};
use super::sources::Sources;
use crate::state::WorkspaceState;

/// Claude Code keeps these in the same file as its own login.
const OTHERS_LOGINS: [&str; 2] = ["mcpOAuth", "pluginSecrets"];

pub fn update(folder: &KeptFolder, sources: &Sources<'_>, notes: &mut Notes) -> io::Result<()> {
    for name in folder.preset.logins {
        let found = sources.host.locate(&folder.users.join(name));
        if found.kind.is_none() {
            forget_everywhere(folder, name, sources)?;
        }
        let content = stockade_fs::read(&found.real, MAX_BYTES);
        let Some(mut content) = content.ok().filter(|_| sources.check_route(&found).is_ok()) else {
            continue;
        };
        let (digest, mark) = (Sha1::digest(&content).to_vec(), folder.given(name));
        let mut table: Table = serde_json::from_slice(&content).unwrap_or_default();
        let has = |key: &&str| {
            table.get(*key).and_then(|it| it.as_object()).is_some_and(|it| !it.is_empty())
        };
        if OTHERS_LOGINS.iter().any(has) {
            table.retain(|key, _| !OTHERS_LOGINS.contains(&&**key));
            content = serde_json::to_vec(&table)?;
            notes.left_out("the logins of your MCP servers and plugins", "sign in to them inside");
        }
        // The agent may have refreshed its copy since.
        if fs::read(&mark).ok().as_ref() != Some(&digest) || !folder.kept.join(name).exists() {
            stockade_fs::state::save(&mark, &digest).map_err(io::Error::other)?;
            folder.write(name, &content)?;
        }
    }
    Ok(())
}

/// The user has signed out. A login that was made inside stays.
fn forget_everywhere(folder: &KeptFolder, login: &str, sources: &Sources<'_>) -> io::Result<()> {
    let name = folder.kept.file_name().unwrap_or_default().to_string_lossy();
    for state in WorkspaceState::all(&sources.policy.places.state) {
        let other = KeptFolder { kept: state.agent(&name), users: folder.users.clone(), ..*folder };
        if other.given(login).exists() {
            for path in [other.kept.join(login), other.given(login)] {
                fs::remove_file(&path)
                    .or_else(|error| if path.is_file() { Err(error) } else { Ok(()) })?;
            }
        }
    }
    Ok(())
}
