//! Which paths `--workspace-at` may name.

use std::path::{Component, Path, PathBuf};

use super::places::Places;
use super::{Builder, Effect, Files, GIT_FOLDER, Placement, Rule, system};
use crate::decision::Source;
use crate::error::{Invalid, refuse};
use crate::host::{Kind, within};
use crate::settings::Mode;

const MAX_NAME_BYTES: usize = 255;
/// It leaves room for the workspace's own paths in the kernel's 4,096 bytes.
const MAX_PATH_BYTES: usize = 1024;

impl Places {
    /// Has commands see the workspace at `typed`. In a named session that `is_per_command`.
    pub fn place_workspace(&mut self, typed: &Path, is_per_command: bool) -> Result<(), Invalid> {
        let path = PathBuf::from_iter(self.user.expand(typed, Path::new("")).components());
        if path == self.workspace {
            return Ok(());
        }
        if let Some(why) = self.unsuitable_placement(&path) {
            refuse!("--workspace-at {typed:?}: {why}");
        }
        self.placement = Placement::new(self.workspace.clone(), path, is_per_command);
        Ok(())
    }

    fn unsuitable_placement(&self, path: &Path) -> Option<String> {
        let holds = |folder: &Path| within(folder, path);
        let is_systems = |folder: &&str| within(path, Path::new(folder));
        let bytes = path.as_os_str().as_encoded_bytes();
        let why = if !path.is_absolute() {
            "give an absolute path, such as /workspace"
        } else if path.components().any(|part| part == Component::ParentDir) {
            "give a path without `..`"
        } else if bytes.contains(&0) || bytes.contains(&b'\n') {
            "give a path without a NUL or a line break"
        } else if bytes.len() > MAX_PATH_BYTES || path.iter().any(|it| it.len() > MAX_NAME_BYTES) {
            "the path is too long"
        } else if path.parent().is_none() {
            "it is the root folder"
        } else if system::TEMPORARY.iter().any(|folder| holds(Path::new(folder))) {
            "it would cover a temporary folder"
        } else if system::is_reserved(path) || system::FOLDERS.iter().any(is_systems) {
            "it is a system folder, or lies in one"
        } else if within(path, Path::new("/dev")) {
            "it lies in /dev"
        } else if self.user.homes.iter().any(|home| holds(home)) || holds(&self.user.home) {
            "it would cover your home folder"
        } else if holds(&self.workspace) || within(path, &self.workspace) {
            return Some(format!("it overlaps the workspace's own path {:?}", self.workspace));
        } else if holds(&self.state) || within(path, &self.state) {
            return Some(format!("it overlaps the state folder {:?}", self.state));
        } else {
            return None;
        };
        Some(why.into())
    }
}

impl Builder<'_> {
    /// Call it once the other rules are there.
    pub(super) fn placement(&mut self, mode: Mode) -> Result<(), Invalid> {
        let Some(path) = self.places.placement.path() else { return Ok(()) };
        self.split_root(path);
        let files = &mut self.files;
        files.placement = self.places.placement.clone();
        files.check_placement()?;
        if let Some(link) = files.links.keys().find(|link| *link != path && within(path, link)) {
            refuse!("--workspace-at {path:?}: it leads through the symlink {link:?}");
        }
        match path.parent().and_then(|folder| files.rule_for(folder)) {
            // Nothing is ever created on the host to mount over.
            Some((_, rule)) if mode == Mode::FullAccess && rule.effect == Effect::Write => {
                let found = self.host.locate(path);
                if found.kind != Some(Kind::Folder) || found.real != path {
                    refuse!(
                        "--workspace-at {path:?}: full-access shows the host's folders above it, \
                         so create that folder on the host first, or use one such as /workspace"
                    );
                }
            }
            Some((at, rule))
                if !matches!(rule.effect, Effect::Temporary | Effect::Discarded)
                    || Some(at) == files.kept_cache_folder() =>
            {
                refuse!("--workspace-at {path:?}: it lies in {at:?} ({})", rule.reason)
            }
            // Moved, the workspace would be at a path where none of its rules apply.
            Some((at, _)) if files.placement.is_per_command() => refuse!(
                "--workspace-at {path:?}: the session's other commands could move it in {at:?}; \
                 use a path such as /workspace"
            ),
            _ => {}
        }
        if let Some(folder) = self.places.workspace.parent().filter(|it| files.shows_host(it)) {
            let names = self.host.entries(folder).into_iter().flatten();
            files.siblings = names.map(|(name, _)| folder.join(name)).collect();
        }
        files.remove_under(path);
        files.links.insert(path.into(), files.workspace.clone());
        Ok(())
    }

    /// Turns a rule for the host's root folder into one for each name in it, if the workspace
    /// needs a name of its own there.
    fn split_root(&mut self, shown: &Path) {
        let (root, top) = (Path::new("/"), PathBuf::from_iter(shown.iter().take(2)));
        if !self.files.shows_host(root) || top != shown && self.host.kind(&top).is_some() {
            return;
        }
        let Some(names) = self.host.entries(root) else { return };
        let Some(rule) = self.files.rules.remove(root.as_os_str()) else { return };
        for (name, kind) in names {
            let path = root.join(name);
            match kind {
                _ if path == top || system::is_virtual(&path) => {}
                _ if self.files.rule_for(&path).is_some() => {}
                Kind::Link => {
                    self.files.links.extend(self.host.link_target(&path).map(|to| (path, to)))
                }
                Kind::Folder | Kind::File => {
                    self.files.insert(&path, Rule { kind: Some(kind), ..rule.clone() })
                }
                Kind::Socket | Kind::Device => {}
            }
        }
    }
}

impl Files {
    /// Refuses a placement of the workspace that covers something which a command needs.
    pub fn check_placement(&self) -> Result<(), Invalid> {
        let Some(path) = self.placement.path() else { return Ok(()) };
        let needed = self.rules().filter(|(_, rule)| {
            rule.reason == GIT_FOLDER
                || rule.source == Source::BuiltIn
                    && matches!(rule.effect, Effect::Temporary | Effect::Discarded)
        });
        let granted = self.grants.iter().map(|grant| (&*grant.path, &grant.rule));
        match granted.chain(needed).find(|(at, _)| within(at, path)) {
            Some((at, rule)) => {
                refuse!("--workspace-at {path:?}: it would cover {at:?} ({})", rule.reason)
            }
            None => Ok(()),
        }
    }
}
