//! Tells a refusal that matters from the probing that programs do all the time.

use std::path::Path;

use stockade_policy::files::system;
use stockade_policy::{Denial, Operation, Policy, within};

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
    let is_under = |folders: &[&str]| folders.iter().any(|it| within(path, Path::new(it)));
    let has_name = |names: &[&str]| path.iter().any(|name| names.iter().any(|it| name == *it));
    let workspace = &policy.places.workspace;
    let is_outside = path.is_absolute() && !within(path, workspace);
    match denial.operation {
        Operation::Write
            if is_outside && is_under(OPTIONAL_FOLDERS) || has_name(OPTIONAL_NAMES) =>
        {
            Relevance::Routine
        }
        Operation::Write if system::is_virtual(path) || has_name(OFTEN_OPTIONAL_NAMES) => {
            Relevance::OnFailure
        }
        Operation::Read | Operation::Connect if path.is_absolute() => {
            // Programs look for their settings in the home folder, and in each folder above their own.
            let homes = &policy.places.user.homes;
            let is_searched =
                |folder: &Path| within(workspace, folder) || homes.iter().any(|it| it == folder);
            let is_setting = path.ancestors().any(|it| {
                it.file_name().is_some_and(|name| name.as_encoded_bytes().starts_with(b"."))
                    && it.parent().is_some_and(is_searched)
            });
            let is_in_home = homes.iter().any(|home| within(path, home));
            let is_probe =
                is_setting || is_searched(path) || !is_in_home && is_under(PROBED_FOLDERS);
            if is_outside && is_probe { Relevance::Routine } else { Relevance::OnFailure }
        }
        _ => Relevance::Always,
    }
}
