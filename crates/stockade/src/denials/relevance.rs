//! Tells a refusal that matters from the probing that programs do all the time.

use std::path::Path;

use stockade_policy::files::{Effect, system};
use stockade_policy::{Denial, Operation, Policy, within};

/// Ends the rule for a new name in a private folder that lacks its parent. `mkdir -p` goes on from
/// there.
pub const NO_FOLDER_NOTE: &str = "its folder is not in the sandbox";

/// Folders in which programs keep what they can do without.
const OPTIONAL_FOLDERS: &[&str] = &["/var/cache", "/var/log"];
/// Python compiles each module that it imports, wherever that lies.
const OPTIONAL_NAMES: &[&str] = &["__pycache__"];
/// `git status` refreshes the index if it can.
const OFTEN_OPTIONAL_NAMES: &[&str] = &["index.lock"];
/// Where the C library and others look for the host's services.
const PROBED_FOLDERS: &[&str] = &["/proc", "/sys", "/run", "/var", "/etc", "/dev/log"];

/// When a refusal of a file that was seen is worth telling.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Relevance {
    /// Only if the command names the path, or under `--trace`.
    Routine,
    /// Also if the command failed.
    OnFailure,
    Always,
}

pub fn of(policy: &Policy, denial: &Denial) -> Relevance {
    let path = Path::new(&denial.target);
    match denial.operation {
        Operation::Write => of_write(policy, denial, path),
        Operation::Read | Operation::Connect if path.is_absolute() => of_read(policy, path),
        _ => Relevance::Always,
    }
}

fn of_write(policy: &Policy, denial: &Denial, path: &Path) -> Relevance {
    let (files, workspace) = (&policy.files, &policy.places.workspace);
    let has_name = |names: &[&str]| path.iter().any(|name| names.iter().any(|it| name == *it));
    let name = path.file_name().unwrap_or_default().to_string_lossy();
    // pnpm tries each folder above the project, for a place to keep its store in.
    let is_probe =
        is_temporary_name(&name) && path.parent().is_some_and(|it| is_above_workspace(policy, it));
    // Git tries to remove each folder above a file that it has removed.
    let is_pinned = denial.grant.is_none() && (files.pins.contains_key(path) || path == workspace);
    let is_optional =
        has_name(OPTIONAL_NAMES) || is_under(path, OPTIONAL_FOLDERS) && !within(path, workspace);
    let is_private = files.effect_at(path) == Some(&Effect::Discarded) && !files.would_lose(path);
    if is_probe || is_pinned || is_optional || denial.rule.ends_with(NO_FOLDER_NOTE) {
        Relevance::Routine
    } else if is_private || system::is_virtual(path) || has_name(OFTEN_OPTIONAL_NAMES) {
        Relevance::OnFailure
    } else {
        Relevance::Always
    }
}

fn of_read(policy: &Policy, path: &Path) -> Relevance {
    let (homes, workspace) = (&policy.places.user.homes, &policy.places.workspace);
    // Programs look for their settings in the home folder, and in each folder above their own.
    let is_searched =
        |folder: &Path| is_above_workspace(policy, folder) || homes.iter().any(|it| it == folder);
    let is_setting = path.ancestors().any(|it| {
        it.file_name().is_some_and(|name| name.as_encoded_bytes().starts_with(b"."))
            && it.parent().is_some_and(is_searched)
    });
    let is_in_home = homes.iter().any(|home| within(path, home));
    let is_probe = is_setting || is_searched(path) || !is_in_home && is_under(path, PROBED_FOLDERS);
    if is_probe && !within(path, workspace) { Relevance::Routine } else { Relevance::OnFailure }
}

fn is_above_workspace(Policy { places, .. }: &Policy, folder: &Path) -> bool {
    [places.origin(), &places.workspace_at()].iter().any(|it| *it != folder && within(it, folder))
}

fn is_under(path: &Path, folders: &[&str]) -> bool {
    folders.iter().any(|folder| within(path, Path::new(folder)))
}

/// Whether a name looks made up for one use, as `mkstemp` makes them.
pub fn is_temporary_name(name: &str) -> bool {
    let is_random = |end: &[u8; 6]| {
        end.iter().all(u8::is_ascii_alphanumeric)
            && end[1..].iter().any(u8::is_ascii_uppercase)
            && !end.iter().all(u8::is_ascii_uppercase)
    };
    name.contains("tmp") && name.len() >= 9
        || name.starts_with("sed") && name.len() == 9
        || name.as_bytes().last_chunk().is_some_and(is_random)
            && name.len() > 6
            && name.contains(['.', '-', '_'])
}
