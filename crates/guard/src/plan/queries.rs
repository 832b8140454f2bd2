//! What a plan says about a path that no mount covers.

use std::path::Path;

use super::ProtectionPlan;
use crate::protected::{Class, GitPart, MARKER_NAMES, POINTER};

impl ProtectionPlan {
    /// The rule, if one of the user's deny globs matches `path` or a folder above it. Does no I/O.
    pub fn denied_by(&self, path: &Path) -> Option<String> {
        path.ancestors()
            .take_while(|above| self.area.contains(above))
            .find_map(|above| self.deny.rule(above))
    }

    /// The rule, if a glob of `files.read_only` keeps `path` from being written.
    pub fn read_only_by(&self, path: &Path) -> Option<String> {
        self.protected.read_only_rule(path)
    }

    /// The rule, if the broker would refuse a command's own content at `path`.
    pub fn would_protect(&self, path: &Path) -> Option<String> {
        use GitPart::{CommonFolder, Config, Hook, RemoteFile};
        match self.protected.classify(path) {
            Class::File(item) => Some(item.rule),
            Class::Git(_, Config) if self.copies.contains_key(path) => None,
            Class::Git(_, part @ (Config | Hook | CommonFolder | RemoteFile)) => {
                Some(part.rule().into())
            }
            Class::DotGit if !path.is_dir() => Some(POINTER.into()),
            _ => None,
        }
    }

    /// Whether `path` is neither protected, nor on the way to what is, nor a part of a git folder.
    pub fn is_unrelated(&self, path: &Path) -> bool {
        self.protected.classify(path) == Class::Free
    }

    /// Whether only the broker could tell if some content at `path` is harmless: it is one of git's
    /// own files, or it or a folder above it would help to make a git folder.
    pub fn needs_broker(&self, path: &Path) -> bool {
        let adopts = |new: &Path| {
            let Some((folder, name)) = new.parent().zip(new.file_name()) else { return false };
            MARKER_NAMES.iter().any(|marker| name.eq_ignore_ascii_case(marker))
                && self.protected.would_adopt(folder, name)
        };
        let mut missing = path.ancestors().take_while(|it| it.symlink_metadata().is_err());
        let class = self.protected.classify(path);
        matches!(class, Class::Git(_, part) if part != GitPart::Other)
            || self.protected.area.contains(path)
                && missing.any(|new| adopts(new) || self.protected.classify(new) == Class::DotGit)
    }
}
