//! Which of a command's private files are worth telling the user about.

use std::path::Path;

use stockade_policy::files::{DISPOSABLE_PATHS, Effect, Files};
use stockade_policy::within;

/// The folders whose content is thrown away, and listed.
pub fn homes(files: &Files) -> impl Iterator<Item = &Path> {
    let homes = files.rules().filter(|(_, rule)| rule.effect == Effect::Discarded);
    homes.map(|(path, _)| path).filter(|home| files.lasting_folder(home).is_none())
}

/// Whether to list this name in a temporary folder of the command's own. Only in a session would
/// anybody look for it later.
#[cfg(target_os = "linux")]
pub fn is_missed(files: &Files, path: &Path) -> bool {
    files.lasting.is_some() && !is_ignored(files, path)
}

/// A folder that has a rule of its own is listed, kept or left out by that rule.
pub fn is_ignored(files: &Files, path: &Path) -> bool {
    let own_rule = files.rule_for(path).filter(|(at, _)| *at == path).map(|(_, rule)| &rule.effect);
    matches!(
        own_rule,
        Some(Effect::Discarded | Effect::Temporary | Effect::Layered | Effect::Kept(_))
    ) || files
        .missing_grants
        .iter()
        .any(|(grant, existing)| within(grant, path) && !within(existing, path))
        || DISPOSABLE_PATHS.iter().any(|scrap| path.ends_with(scrap))
}
