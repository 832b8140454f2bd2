//! What a plan says about a path that no mount covers.

use std::os::unix::ffi::OsStrExt;
use std::path::{Path, PathBuf};

use stockade_policy::{obeyed_paths, within};

use super::Plan;
use crate::sweep::repository::GUARDED;
use crate::{obeyed, secrets};

impl Plan {
    /// The rule, if one of the user's deny globs matches `path` or a folder above it. Does no I/O.
    pub fn denied_by(&self, path: &Path) -> Option<String> {
        path.ancestors()
            .take_while(|above| self.area.contains(above))
            .find_map(|above| self.deny.rule(above))
    }

    /// The rule, if what a command writes at `path` would be taken back although no mount prevents it.
    pub fn would_protect(&self, path: &Path) -> Option<String> {
        let baseline = &self.baseline;
        let covers = |protected: &Path| {
            // On macOS a new `.MCP.json` is `.mcp.json` too.
            let lower = |path: &Path| PathBuf::from(path.as_os_str().to_ascii_lowercase());
            let is_alike = || cfg!(target_os = "macos") && within(&lower(path), &lower(protected));
            (within(path, protected) || is_alike())
                && !baseline.lifted.iter().any(|it| within(it, protected) && within(path, it))
        };
        if !baseline.area.contains(path) || baseline.is_lifted(path) {
            return None;
        }
        let mut named =
            baseline.named.iter().chain(baseline.tracked.values().map(|(obeyed, _)| obeyed));
        if let Some(obeyed) = named.find(|obeyed| covers(&obeyed.path)) {
            return Some(obeyed.rule.clone());
        }
        let in_area = path.ancestors().take_while(|above| baseline.area.contains(above));
        let rule = in_area
            .filter_map(|above| Some((above, above.parent()?, above.file_name()?)))
            .find_map(|(above, folder, name)| {
                let is_git = folder.ends_with(".git") || baseline.git_folders.contains(folder);
                let of_git = GUARDED.iter().copied().filter(|_| is_git);
                let listed = obeyed_paths::starting_with(name.as_bytes())
                    .filter(|_| !secrets::is_installed(above, &baseline.area));
                let hooks = baseline.relative_hooks.iter().any(|(_, it)| {
                    it.file_name().is_some() && above.ends_with(it) && covers(above)
                });
                let found = of_git.chain(listed).find(|(name, _)| covers(&folder.join(name)));
                found.map(|(_, rule)| rule).or(hooks.then_some(obeyed::HOOKS))
            });
        rule.map(String::from)
    }
}
