//! Claude Code's settings. Its `sandbox` is sandbox-runtime's settings with a few more keys and a
//! writable project, and some of its `permissions` are added to those.

use std::path::{Path, PathBuf};

use toml::Table;

use super::Draft;
use super::files::FileLists;
use super::path_entry::{PathEntry, PathReader};
use super::section::Section;
use crate::error::{Invalid, refuse};
use crate::host::within;
use crate::network::HostPattern;

/// Only whole settings have these.
const TOP_KEYS: &[&str] =
    &["sandbox", "permissions", "enabledPlugins", "env", "hooks", "model", "statusLine"];

/// Only Claude Code's `sandbox` has these. They say when it confines or asks, and Stockade always
/// confines.
const SANDBOX_KEYS: &[&str] =
    &["enabled", "autoAllowBashIfSandboxed", "enabledPlatforms", "failIfUnavailable"];
const WAYS_OUT: &[&str] = &["allowUnsandboxedCommands", "excludedCommands"];

/// They choose its prompts, or restrict no more than Stockade does anyway.
const IRRELEVANT_PERMISSIONS: &[&str] = &[
    "blockReadsOutsideWorkingDirectories",
    "defaultMode",
    "disableAutoMode",
    "disableBypassPermissionsMode",
];

const EDIT_TOOLS: &[&str] = &["Edit", "MultiEdit", "NotebookEdit", "Write"];

/// What Claude Code adds to its `sandbox`.
pub struct ClaudeSettings {
    permissions: Section,
    /// Where a rule's `/path` and the sandbox's relative paths start.
    pub root: PathBuf,
    /// Where the other paths of rules start.
    pub project: PathBuf,
}

impl ClaudeSettings {
    /// If `top` is Claude Code's, leaves in it the keys that sandbox-runtime has too.
    pub fn take(
        draft: &mut Draft,
        top: &mut Section,
        PathReader { host, places }: &PathReader<'_>,
        file: &Path,
    ) -> Result<Option<Self>, Invalid> {
        let folder = file.parent().unwrap_or(file);
        let has_any = |keys: &[&str]| keys.iter().any(|key| top.has(key));
        let is_bare = has_any(&["credentials", "filesystem", "network"]);
        let is_sandbox = has_any(SANDBOX_KEYS) || has_any(WAYS_OUT);
        let is_whole = has_any(TOP_KEYS) || folder.ends_with(".claude") && !is_bare && !is_sandbox;
        if is_whole && is_bare {
            refuse!("`credentials`, `filesystem` and `network` belong inside `sandbox`");
        }
        if !(is_whole || is_sandbox) {
            return Ok(None);
        }
        let permissions = top.section("permissions")?;
        if is_whole {
            draft.warnings.extend((!top.has("sandbox")).then(|| {
                "the settings have no `sandbox`, so only their `permissions` are imported".into()
            }));
            *top = top.section("sandbox")?;
        }
        if top.take::<Option<bool>>("enabled")? == Some(false) {
            draft
                .warnings
                .push(format!("{} is false, but commands are confined", top.name("enabled")));
        }
        SANDBOX_KEYS.iter().for_each(|key| _ = top.take_if_set(key));
        draft.leave_out(top, WAYS_OUT);

        let users = host.path_variable("CLAUDE_CONFIG_DIR").map(Path::to_owned);
        let users = users.unwrap_or_else(|| places.user.home.join(".claude"));
        let (root, project) = match folder.parent().filter(|_| folder.ends_with(".claude")) {
            _ if host.locate(folder).real == host.locate(&users).real => {
                (users, places.workspace.clone())
            }
            Some(project) => (project.into(), project.into()),
            None => (places.workspace.clone(), places.workspace.clone()),
        };
        Ok(Some(Self { permissions, root, project }))
    }

    /// Adds the rules that bear on commands, and names the restrictions that don't.
    pub fn import(
        mut self,
        draft: &mut Draft,
        reader: &PathReader<'_>,
        lists: &mut FileLists,
    ) -> Result<(), Invalid> {
        let mut left = Vec::new();
        for decision in ["deny", "ask", "allow"] {
            for rule in self.permissions.take::<Vec<String>>(decision)? {
                let added = self.add_rule(draft, reader, lists, decision, rule.trim());
                match added.map_err(|cause| format!("permissions.{decision} {rule:?}: {cause}")) {
                    Err(cause) if decision == "allow" => {
                        draft.warnings.push(format!("{cause}; it is left out"))
                    }
                    Err(cause) => return Err(Invalid(cause)),
                    Ok(false) if decision != "allow" => left.push(rule),
                    Ok(_) => {}
                }
            }
        }
        for folder in self.permissions.take::<Vec<String>>("additionalDirectories")? {
            lists.writes.push(reader.entry(&folder, &self.project)?);
        }
        left.extend(self.permissions.unknown(IRRELEVANT_PERMISSIONS));
        if !left.is_empty() {
            let left = left.join(", ");
            draft
                .warnings
                .push(format!("only Claude Code can enforce these, so they are left out: {left}"));
        }
        self.keep_protected(draft, reader, lists)
    }

    /// Tells whether the rule has an equal.
    fn add_rule(
        &self,
        draft: &mut Draft,
        reader: &PathReader<'_>,
        lists: &mut FileLists,
        decision: &str,
        rule: &str,
    ) -> Result<bool, Invalid> {
        let Some((tool, content)) = rule.strip_suffix(')').and_then(|it| it.split_once('(')) else {
            return Ok(false);
        };
        match (decision, tool, content.strip_prefix("domain:")) {
            // An exception to the denies before it.
            (_, _, _) if content.starts_with('!') => return Ok(false),
            ("deny", "Read", _) => lists.denied.push(self.rule_path(reader, content, true)?),
            ("deny", _, _) if EDIT_TOOLS.contains(&tool) => {
                lists.read_only.push(self.rule_path(reader, content, true)?)
            }
            ("allow", "Edit", _) => lists.writes.push(self.rule_path(reader, content, false)?),
            ("allow", "Read", _) if content.starts_with('~') || content.starts_with("//") => {
                refuse!("it doesn't apply to commands, for which there is files.read")
            }
            ("allow" | "deny", "WebFetch", Some(domain)) => {
                let key = if decision == "allow" { "hosts" } else { "deny" };
                let pattern =
                    domain.parse::<HostPattern>().map_err(|it| Invalid(it.to_string()))?;
                draft.add("network", key, pattern.to_string());
            }
            ("deny" | "ask", "Bash", _) => return Ok(add_command(draft, decision, content)),
            _ => return Ok(false),
        }
        Ok(true)
    }

    /// As in `.gitignore`, but `//` starts at the root folder and `/` at the settings' project.
    fn rule_path(
        &self,
        reader: &PathReader<'_>,
        pattern: &str,
        is_deny: bool,
    ) -> Result<PathEntry, Invalid> {
        let name = pattern.strip_suffix("/**").unwrap_or(pattern).trim_end_matches('/');
        let is_name = !name.contains('/') && !["", ".", "..", "~", "**"].contains(&name);
        match pattern.strip_prefix('/') {
            Some(rest) if rest.starts_with('/') => reader.entry(rest, &self.project),
            Some(rest) => reader.entry(&format!("./{rest}"), &self.root),
            None if is_deny && is_name => reader.entry(&format!("**/{name}"), &self.project),
            None => reader.entry(pattern, &self.project),
        }
    }

    /// Nothing lifts Claude Code's protection of its own files, while a grant of them would here.
    fn keep_protected(
        &self,
        draft: &mut Draft,
        reader: &PathReader<'_>,
        lists: &mut FileLists,
    ) -> Result<(), Invalid> {
        let (workspace, home) = (&reader.places.workspace, &reader.places.user.home);
        lists.writes.retain(|write| !within(&write.real, workspace));
        let own = [".claude", ".claude.json"].map(|name| reader.host.locate(&home.join(name)).real);
        let is_own = |write: &mut PathEntry| own.iter().any(|own| within(&write.real, own));
        for write in lists.writes.extract_if(.., is_own) {
            draft.warnings.push(format!(
                "{:?} is not made writable, since Claude Code acts on it",
                write.text
            ));
        }
        lists.writes.push(reader.entry(".", workspace)?);
        Ok(())
    }
}

/// Only a rule for a command's first words has an equal. One for a whole command becomes that too.
fn add_command(draft: &mut Draft, decision: &str, pattern: &str) -> bool {
    let start = pattern.strip_suffix(":*").or(pattern.strip_suffix(" *")).unwrap_or(pattern);
    let is_plain = |c: char| c.is_ascii_alphanumeric() || " -_./:@+".contains(c);
    let words = Vec::from_iter(start.split_whitespace());
    let has_equal = start.chars().all(is_plain) && !words.is_empty();
    if has_equal {
        let mut rule = Table::new();
        rule.extend([("command".into(), words.into()), ("decision".into(), decision.into())]);
        draft.add_rule(rule);
    }
    has_equal
}
