//! Judges writes to the files of a git folder that make git run something, or look elsewhere.

use std::io;
use std::path::Path;
use std::sync::Arc;

use stockade_fs::{Content, Route, as_path, resolve};
use stockade_policy::within;

use super::{JudgeState, host_paths, refused};
use crate::git::config::{Config, merge};
use crate::git::{common_of, sequencer};
use crate::protected::git_files::{is_harmless, is_lfs_hook};
use crate::protected::{After, Class, GitPart};
use crate::state::{Fact, Provenance};

/// Notes the URLs that a command adds to a repository, so that none of them is ever trusted.
pub(super) fn note_urls(
    git_folder: &Path,
    before: &Config,
    after: &Config,
    provenance: &mut Provenance,
) -> io::Result<()> {
    let identity = stockade_fs::identity(&common_of(git_folder))?;
    let mut added = after.remotes().filter(|(_, url)| before.remotes().all(|(_, it)| it != *url));
    added.try_for_each(|(_, url)| provenance.add(Fact::Url(identity, url)))
}

/// The path in a `.git` file or symlink.
fn pointer_text(content: &Content) -> Option<&[u8]> {
    match content.is_symlink() {
        true => Some(&content.bytes),
        false => {
            content.bytes.strip_prefix(b"gitdir: ").map(|it| it.strip_suffix(b"\n").unwrap_or(it))
        }
    }
}

/// Its end is in the fork, if the `workspace` is one.
fn route_from(workspace: &Path, pointer: &Path, text: &[u8]) -> Route {
    stockade_fs::resolve_from(workspace, pointer.with_file_name("").join(as_path(text)))
}

impl JudgeState {
    /// What to put at a path in a git folder, or at a `.git`. `None` if it is as it should be.
    pub(super) fn admit_part(
        &mut self,
        path: &Path,
        class: &Class,
        content: Content,
        present: Option<&Content>,
    ) -> io::Result<Option<Content>> {
        let Class::Git(folder, part) = class else {
            let is_own = path.parent() == Some(&self.protected.work_tree)
                && present.is_some_and(|it| !it.bytes.is_empty());
            if is_own || !self.admit_pointer(path, &content, After::default()) {
                return Err(self.refuse(path, class));
            }
            // Git writes a submodule's again, as a relative path.
            let end = |it: &Content| {
                pointer_text(it).map(|text| route_from(&self.protected.work_tree, path, text).end)
            };
            if present.is_some_and(|it| !it.bytes.is_empty() && end(it) != end(&content)) {
                let tree = stockade_fs::status(path.parent().unwrap_or(path))?;
                self.log.provenance.add(Fact::Project(tree.identity))?;
            }
            return Ok(Some(content));
        };
        let earlier = present.map_or(&[][..], |it| &it.bytes);
        let admitted = match part {
            // LFS upgrades its own hooks, and leaves any other alone.
            GitPart::Hook if present.is_some_and(|it| !is_lfs_hook(&self.protected, path, it)) => {
                None
            }
            GitPart::Hook if !self.protected.is_commands(folder) => {
                is_lfs_hook(&self.protected, path, &content).then_some(content)
            }
            GitPart::Config if !content.is_symlink() => {
                return self.admit_config(path, folder, content, earlier);
            }
            GitPart::Index if !content.is_symlink() => {
                return self.admit_index(path, folder, content).map(Some);
            }
            GitPart::SharedIndex | GitPart::Ref | GitPart::Instructions
                if !content.is_symlink() =>
            {
                let bytes = match part {
                    GitPart::Instructions => sequencer::sanitized(path, &content.bytes, earlier),
                    _ => Some(content.bytes),
                };
                let bytes = bytes.ok_or_else(|| self.refuse(path, class))?;
                self.admit_records(path, (folder, *part), &bytes, earlier)?;
                Some(Content { bytes, mode: content.mode })
            }
            _ if host_paths::is_path_list(&self.protected, path, class) => {
                Some(content).filter(|it| !it.is_symlink())
            }
            GitPart::Lock | GitPart::Other => None,
            _ => is_harmless(&self.protected, folder, (path, *part), &content).then_some(content),
        };
        admitted.map(Some).ok_or_else(|| self.refuse(path, class))
    }

    fn admit_config(
        &mut self,
        path: &Path,
        folder: &Path,
        content: Content,
        earlier: &[u8],
    ) -> io::Result<Option<Content>> {
        let (protected, common) = (self.protected.clone(), common_of(folder));
        let is_commands = protected.is_commands(&common);
        let dropped = Config::parse(earlier.into()).zip(Config::parse(content.bytes.clone()));
        // Replacing it would take away the mount that hides the user's credentials.
        let dropped = dropped.filter(|(before, _)| is_commands || !before.has_credentials());
        let dropped = dropped.and_then(|(before, after)| {
            // A work tree's own settings override the repository's.
            let trusted = Config::read(&common.join("config")).unwrap_or_default();
            let judge = protected.judge(folder, (!is_commands).then_some(&trusted), &after);
            let merged = merge(&before, &after, &before, |key, value| match value {
                Some(value) => judge.may_set(key, value),
                None => is_commands || judge.may_remove(key),
            })?;
            Some((merged.dropped, before, after))
        });
        let Some((dropped, before, after)) = dropped else {
            return Err(self.refuse(path, &Class::Git(folder.into(), GitPart::Config)));
        };
        for key in &dropped {
            self.log.refuse_setting(key.to_string(), "not a safe git setting", path);
        }
        if !dropped.is_empty() {
            return Err(refused());
        }
        if !(is_commands && self.is_clone(&common)) {
            note_urls(folder, &before, &after, &mut self.log.provenance)?;
        }
        Ok(Some(content))
    }

    /// A `.git` file or symlink must lead nowhere, or straight to a folder whose files are judged.
    pub(super) fn admit_pointer(
        &mut self,
        path: &Path,
        content: &Content,
        after: After<'_>,
    ) -> bool {
        let Some(text) = pointer_text(content) else {
            return !content.bytes.starts_with(b"gitdir:");
        };
        let route = route_from(&self.protected.work_tree, path, text);
        let protected = &self.protected;
        let is_sound = route.links.is_empty()
            && !text.iter().any(u8::is_ascii_control)
            && route.turns.iter().all(|turn| within(path, turn))
            && !resolve(&after.now(&route.end)).end.is_file()
            && resolve(&after.now(&route.end)).links.is_empty()
            && (protected.area.contains(&route.end) || protected.git_folders.contains(&route.end));
        if is_sound {
            let protected = Arc::make_mut(&mut self.protected);
            protected.pointers.insert(path.into());
            protected.routes.insert(route.end);
        }
        is_sound
    }
}
