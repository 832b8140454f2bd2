//! Codex runs a hook only while its settings hold a hash of it, under a key made of its place.

use std::path::Path;

use serde_json::{Value, json};
use sha2::{Digest, Sha256};

use super::folders::Relocation;
use super::settings::{self, Table};

/// What Codex takes for a hook's timeout, in seconds, if it names none.
const TIMEOUT: u64 = 600;

/// The key of the `handler`th hook in the `group`th group of an event.
pub fn trust_key(file: &Path, event: &str, group: usize, handler: usize) -> String {
    format!("{}:{}:{group}:{handler}", file.display(), snake_case(event))
}

fn snake_case(name: &str) -> String {
    let words = name.chars().map(|c| format!("{}{c}", if c.is_uppercase() { "_" } else { "" }));
    String::from_iter(words).trim_start_matches('_').to_lowercase()
}

/// The hash of one hook of a group, taken with its defaults and with sorted keys.
pub fn fingerprint(event: &str, group: &Value, handler: usize) -> String {
    let mut hook =
        Table::from_iter([("async".into(), false.into()), ("timeout".into(), TIMEOUT.into())]);
    hook.extend(group["hooks"][handler].as_object().cloned().unwrap_or_default());
    let mut whole = group.as_object().cloned().unwrap_or_default();
    whole
        .extend([("event_name".into(), snake_case(event).into()), ("hooks".into(), json!([hook]))]);
    let mut whole = Value::from(whole);
    whole.sort_all_objects();
    format!("sha256:{:x}", Sha256::digest(whole.to_string()))
}

/// Each hook of a file: its event, its group's index, its own, and its group.
fn hooks(file: &Table) -> impl Iterator<Item = (&str, usize, usize, &Value)> {
    let events = file.get("hooks").and_then(Value::as_object).into_iter().flatten();
    events.flat_map(|(event, groups)| {
        groups.as_array().into_iter().flatten().enumerate().flat_map(move |(index, group)| {
            let count = group["hooks"].as_array().map_or(0, Vec::len);
            (0..count).map(move |handler| (event.as_str(), index, handler, group))
        })
    })
}

/// For each of the user's hooks whose paths change inside, its hash before and after.
pub fn moved_hashes(users: &Table, relocation: &Relocation) -> Vec<(String, String)> {
    let mut moved = users.clone();
    settings::relocate(&mut moved, relocation);
    let hash = |(event, _, handler, group)| fingerprint(event, group, handler);
    hooks(users).map(hash).zip(hooks(&moved).map(hash)).filter(|(old, new)| old != new).collect()
}

/// The settings that trust the hooks of `own` in `file`, and go on trusting the user's.
pub fn trust(
    config: &Table,
    (path, file): (&Path, &Table),
    own: &Table,
    moved: &[(String, String)],
) -> Table {
    let mut state = Table::new();
    let known = config.get("hooks").and_then(|it| it["state"].as_object()).into_iter().flatten();
    for (key, entry) in known {
        let new = moved.iter().find(|(old, _)| entry["trusted_hash"] == **old);
        state.extend(new.map(|(_, new)| (key.clone(), json!({ "trusted_hash": new }))));
    }
    for (event, index, handler, group) in hooks(file) {
        if hooks(own).any(|it| it.0 == event && it.3 == group) {
            let entry =
                json!({ "trusted_hash": fingerprint(event, group, handler), "enabled": true });
            state.insert(trust_key(path, event, index, handler), entry);
        }
    }
    Table::from_iter([("hooks".into(), json!({ "state": state }))])
}
