//! Turns the settings of Claude Code, or of Anthropic's sandbox-runtime, into a policy file.
//!
//! A permission that has no equivalent is left out, with a warning. A restriction that has none is an
//! error, and so is an unknown key, which might be one.

mod claude;
mod files;
mod network;
mod path_entry;
mod section;

use std::path::Path;

use toml::Table;

use self::claude::ClaudeSettings;
use self::files::FileLists;
use self::path_entry::{PathEntry, PathReader};
use self::section::Section;
use crate::error::{Invalid, refuse};
use crate::files::glob_for;
use crate::files::places::Places;
use crate::host::Host;

/// They name sandbox-runtime's own tools, or shape its messages.
const IRRELEVANT: &[&str] = &[
    "allowPty",
    "bwrapPath",
    "ignoreViolations",
    "javaAgentJarPath",
    "mandatoryDenySearchDepth",
    "ripgrep",
    "seccomp",
    "socatPath",
    "windows",
];

const UNSUPPORTED_PERMISSIONS: &[&str] = &[
    "allowAppleEvents",
    "allowNestedUserNamespaces",
    "enableWeakerNestedSandbox",
    "enableWeakerNetworkIsolation",
    "git",
];

/// The policy as it grows.
#[derive(Default)]
struct Draft {
    policy: Table,
    warnings: Vec<String>,
    /// How a path or a glob in the workspace begins.
    workspace: [String; 2],
}

impl Draft {
    fn table(&mut self, name: &str) -> Option<&mut Table> {
        self.policy.entry(name).or_insert(Table::new().into()).as_table_mut()
    }

    /// Adds to the list at `table.key`.
    fn add(&mut self, table: &str, key: &str, value: impl Into<toml::Value>) {
        if let Some(table) = self.table(table) {
            add_once(table, key, value.into());
        }
    }

    /// One in the workspace is written twice: it must hold wherever the policy is saved, and also
    /// in another work tree or clone that has the policy at its root.
    fn add_restriction(&mut self, key: &str, entry: &PathEntry) {
        for spelling in entry.spellings() {
            let inside = self.workspace.iter().find_map(|start| spelling.strip_prefix(start));
            let relative = inside.map(|rest| format!("./{rest}"));
            for text in [spelling].into_iter().chain(relative) {
                self.add("files", key, text);
            }
        }
    }

    fn add_rule(&mut self, rule: Table) {
        add_once(&mut self.policy, "rules", rule.into());
    }

    fn leave_out(&mut self, section: &mut Section, keys: &[&str]) {
        for key in keys {
            if section.take_if_set(key) {
                self.warnings.push(format!("{} has no equal, and is left out", section.name(key)));
            }
        }
    }

    /// `default: "allow"` opens what no list names.
    fn keep_closed(&mut self, section: &mut Section) -> Result<(), Invalid> {
        let name = section.name("default");
        match section.take::<Option<String>>("default")?.as_deref() {
            None | Some("deny") => {}
            Some("allow") => {
                self.warnings.push(format!("{name} is left out: only what is listed is allowed"))
            }
            Some(other) => refuse!("{name} is {other:?}, not \"allow\" or \"deny\""),
        }
        Ok(())
    }
}

fn add_once(table: &mut Table, key: &str, value: toml::Value) {
    let list = table.entry(key).or_insert(toml::Value::Array(Vec::new())).as_array_mut();
    if let Some(list) = list.filter(|list| !list.contains(&value)) {
        list.push(value);
    }
}

/// The text of a policy file, and warnings of where it allows less than `content` does.
pub fn import_settings(
    host: &dyn Host,
    places: &Places,
    (file, content): (&Path, &[u8]),
) -> Result<(String, Vec<String>), Invalid> {
    let starts = [places.workspace.to_string_lossy().into(), glob_for(&places.workspace)];
    let mut draft = Draft { workspace: starts.map(|it: String| it + "/"), ..Draft::default() };
    let mut top = Section::parse(content)?;
    let reader = PathReader { host, places };
    let claude = ClaudeSettings::take(&mut draft, &mut top, &reader, file)?;
    let starts = claude.as_ref().map(|it| (&*it.root, &*it.project));
    let starts = starts.unwrap_or((&places.current, &places.current));
    let (mut credentials, filesystem) = (top.section("credentials")?, top.section("filesystem")?);
    let hidden = credentials.sections("files")?;
    let mut lists = FileLists::take(&mut draft, &reader, starts, filesystem, hidden)?;
    if let Some(claude) = claude {
        claude.import(&mut draft, &reader, &mut lists)?;
    }
    lists.import(&mut draft, &places.workspace)?;
    network::import(&mut draft, top.section("network")?, credentials)?;
    draft.keep_closed(&mut top)?;
    draft.leave_out(&mut top, UNSUPPORTED_PERMISSIONS);
    top.finish(IRRELEVANT)?;
    Ok((draft.policy.to_string(), draft.warnings))
}
