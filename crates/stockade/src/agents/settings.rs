//! Reads an agent's settings files, and merges the user's edits with the confined agent's.

use std::io;
use std::path::{Path, PathBuf};

use serde_json::{Map, Value};
use stockade_policy::{AgentSettings, Kind, Places, within};

use super::folders::{KeptFolder, Relocation};
use super::notes::Notes;
use super::sources::Sources;

pub type Table = Map<String, Value>;

/// Claude Code's `.claude.json` grows with every project.
pub const MAX_BYTES: u64 = 64 << 20;

/// These lists are one command. Any other is a set of rules or hooks.
const COMMANDS: [&str; 3] = ["args", "command", "notify"];

/// Of a folder above the project, only whether it is trusted matters.
const TRUST: [&str; 2] = ["hasTrustDialogAccepted", "trust_level"];

fn is_toml(name: &Path) -> bool {
    name.extension().is_some_and(|it| it == "toml")
}

pub fn parse(name: &Path, content: &[u8]) -> Result<Table, String> {
    let text = String::from_utf8_lossy(content);
    let text = text.trim_start_matches('\u{feff}');
    if is_toml(name) {
        return toml::from_str(text).map_err(|error| error.message().into());
    }
    let with_comments =
        || jsonc_parser::parse_to_serde_value::<Option<Table>>(text, &Default::default());
    serde_json::from_str(text)
        .or_else(|error| with_comments().map(Option::unwrap_or_default).or(Err(error.to_string())))
}

pub fn format(name: &Path, table: &Table) -> io::Result<String> {
    match is_toml(name) {
        true => toml::to_string(table).map_err(io::Error::other),
        false => Ok(serde_json::to_string_pretty(table)?),
    }
}

/// One of the user's settings files.
pub struct UsersSettings {
    pub preset: &'static AgentSettings,
    pub path: PathBuf,
    /// What it has for this project. `None` if it can't be parsed.
    pub table: Option<Table>,
}

impl UsersSettings {
    pub fn read(
        preset: &'static AgentSettings,
        folder: &KeptFolder,
        sources: &Sources<'_>,
        notes: &mut Notes,
    ) -> Self {
        let Sources { host, policy, .. } = *sources;
        let is_moved = folder.preset.variable.and_then(|name| host.path_variable(name)).is_some();
        let place =
            if preset.is_at_home && !is_moved { &policy.places.user.home } else { &folder.users };
        let path = place.join(preset.name);
        let found = host.locate(&path);
        let table = match sources.check_route(&found) {
            _ if found.kind != Some(Kind::File) => Ok(Table::new()),
            Err(refusal) => {
                refusal.note(&path, &found.real, notes);
                Ok(Table::new())
            }
            Ok(()) => stockade_fs::read(&found.real, MAX_BYTES)
                .map_err(|error| error.to_string())
                .and_then(|content| parse(&path, &content)),
        };
        let table = table.inspect_err(|why| {
            notes.left_out(&format!("your changes to {}", notes.short(&path)), why);
        });
        let mut table = table.ok().map(|table| for_project(preset, table, sources));
        for (key, why) in preset.dropped {
            if table.as_ref().is_some_and(|it| it.contains_key(*key)) && !why.is_empty() {
                notes.left_out(&format!("`{key}` in {}", notes.short(&path)), why);
            }
        }
        if let Some(table) = &mut table {
            table.retain(|key, _| !preset.dropped.iter().any(|it| it.0 == key));
        }
        Self { preset, path, table }
    }
}

fn for_project(preset: &AgentSettings, mut table: Table, sources: &Sources<'_>) -> Table {
    let workspace = sources.policy.places.origin();
    table.retain(|key, _| preset.only.is_empty() || preset.only.contains(&&**key));
    let projects = preset.projects.and_then(|pointer| match pointer.strip_prefix('/') {
        Some(key) => table.get_mut(key)?.as_object_mut(),
        None => Some(&mut table),
    });
    if let Some(projects) = projects {
        projects.retain(|folder, entry| {
            let is_inside =
                within(folder.as_ref(), workspace) || sources.main_work_tree == Path::new(folder);
            if let Some(entry) = entry.as_object_mut().filter(|_| !is_inside) {
                entry.retain(|key, _| TRUST.contains(&&**key));
            }
            is_inside || within(workspace, folder.as_ref())
        });
        add_placed_projects(projects, &sources.policy.places);
    }
    // Stockade's hook for an unconfined agent would start a sandbox in the sandbox.
    let events = table.get_mut("hooks").and_then(Value::as_object_mut).into_iter().flatten();
    for group in events.filter_map(|(_, groups)| groups.as_array_mut()).flatten() {
        if let Some(handlers) = group.get_mut("hooks").and_then(Value::as_array_mut) {
            handlers.retain(|it| !it["command"].as_str().is_some_and(is_stockades_hook));
        }
    }
    table
}

/// An agent knows a project by its path, so what holds for the workspace must hold where it sees that.
fn add_placed_projects(projects: &mut Table, places: &Places) {
    let shown = places.workspace_at();
    if shown == places.origin() {
        return;
    }
    let mut entries = Vec::from_iter(projects.clone());
    // The nearest folder decides, and so comes last.
    entries.sort_by_key(|(folder, _)| folder.len());
    for (folder, entry) in entries {
        let inside = Path::new(&folder).strip_prefix(places.origin());
        let placed = PathBuf::from_iter(shown.iter().chain(inside.into_iter().flatten()));
        projects.insert(placed.to_string_lossy().into(), entry);
    }
}

fn is_stockades_hook(command: &str) -> bool {
    command
        .split_once(" hook ")
        .is_some_and(|(program, _)| program.trim_end_matches(['"', '\'']).ends_with("stockade"))
}

/// Points each path at the agent's folder. In a rule, a leading slash would mean something else.
pub fn relocate(table: &mut Table, relocation: &Relocation) {
    fn visit(value: &mut Value, relocation: &Relocation) {
        match value {
            Value::String(text) => *text = relocation.apply(text),
            Value::Array(items) => items.iter_mut().for_each(|item| visit(item, relocation)),
            Value::Object(table) => relocate(table, relocation),
            _ => {}
        }
    }
    for (key, mut value) in std::mem::take(table) {
        if key != "permissions" {
            visit(&mut value, relocation);
        }
        table.insert(relocation.apply(&key), value);
    }
}

/// Sets these values, and adds to lists what they lack.
pub fn add(into: &mut Table, values: Table) {
    for (key, value) in values {
        match (into.get_mut(&key), value) {
            (Some(Value::Object(inner)), Value::Object(values)) => add(inner, values),
            (Some(Value::Array(list)), Value::Array(mut items)) => {
                items.retain(|item| !list.contains(item));
                list.append(&mut items);
            }
            (_, value) => drop(into.insert(key, value)),
        }
    }
}

/// A three-way merge. `given` is what the user had last time, and their change wins a conflict.
/// What the agent removed comes back.
fn merge(given: &Table, users: &Table, agents: &Table, login_keys: &[&str]) -> Table {
    let mut merged = Table::new();
    for key in users.keys().chain(agents.keys().filter(|key| !users.contains_key(*key))) {
        let (was, now, own) = (given.get(key), users.get(key), agents.get(key));
        let is_whole = login_keys.contains(&&**key) || COMMANDS.contains(&&**key);
        let value = match (now, own) {
            _ if own.is_none() || own == was => now.cloned(),
            (None, _) if was.is_none() => own.cloned(),
            (Some(Value::Object(_)) | None, Some(Value::Object(own))) if !is_whole => {
                let [was, now] =
                    [was, now].map(|it| it.and_then(Value::as_object).cloned().unwrap_or_default());
                Some(merge(&was, &now, own, &[]).into())
            }
            (Some(Value::Array(_)) | None, Some(Value::Array(own))) if !is_whole => {
                let [was, mut now] =
                    [was, now].map(|it| it.and_then(Value::as_array).cloned().unwrap_or_default());
                let added =
                    Vec::from_iter(own.iter().filter(|it| !was.contains(it) && !now.contains(it)));
                now.extend(added.into_iter().cloned());
                Some(now.into())
            }
            _ => if now == was { own } else { now }.cloned(),
        };
        merged.extend(value.map(|value| (key.clone(), value)));
    }
    merged
}

/// The confined agent's own version. One that it has damaged counts as empty.
pub fn kept(folder: &KeptFolder, name: &str) -> Table {
    let content = stockade_fs::read(&folder.kept.join(name), MAX_BYTES);
    content.ok().and_then(|it| parse(name.as_ref(), &it).ok()).unwrap_or_default()
}

pub fn save(folder: &KeptFolder, name: &str, table: &Table) -> io::Result<()> {
    folder.write(name, format(name.as_ref(), table)?.as_bytes())
}

/// Brings the agent's file up to date with `users`, or else with what the user had last time.
pub fn update(
    folder: &KeptFolder,
    preset: &AgentSettings,
    users: Option<Table>,
    forced: &Table,
) -> io::Result<()> {
    let (record, own) =
        (folder.given(&format!("settings/{}", preset.name)), kept(folder, preset.name));
    let given = std::fs::read(&record).ok().and_then(|it| serde_json::from_slice(&it).ok());
    // A folder from before these records has a mark for each login that came from the user.
    let given: Table = given.unwrap_or_else(|| {
        let is_marked = |key: &str| preset.login_keys.contains(&key) && folder.given(key).exists();
        own.clone().into_iter().filter(|(key, _)| is_marked(key)).collect()
    });
    let mut users = users.unwrap_or_else(|| given.clone());
    add(&mut users, forced.clone());
    let mut merged = merge(&given, &users, &own, preset.login_keys);
    add(&mut merged, forced.clone());
    // The order of OpenCode's rules matters, and equality ignores it.
    let differs = |a: &Table, b: &Table| serde_json::to_vec(a).ok() != serde_json::to_vec(b).ok();
    if differs(&merged, &own) {
        save(folder, preset.name, &merged)?;
    }
    if differs(&users, &given) || !users.is_empty() && !record.exists() {
        stockade_fs::state::save(&record, &serde_json::to_vec(&users)?)
            .map_err(io::Error::other)?;
    }
    Ok(())
}
