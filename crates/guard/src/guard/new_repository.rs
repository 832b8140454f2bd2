//! A repository that a file tool puts in place whole, which is judged as one that a command moves in.

use std::io;
use std::path::Path;

use stockade_fs::{Content, Context, as_bytes};

use super::Guard;
use crate::Result;
use crate::protected::{GitPart, git_files};
use crate::state::{Fact, Provenance};

/// Whether a path from a git folder lies in another, or has a name by which git would know one.
fn could_nest_repository(rest: &Path) -> bool {
    let path = as_bytes(rest).to_ascii_lowercase();
    let is_marker = |name: &&[u8]| matches!(*name, b".git" | b"objects" | b"commondir");
    match &Vec::from_iter(path.split(|&byte| byte == b'/'))[..] {
        [b".git", ..] | [b"modules" | b"worktrees", _, ..] | [b"lfs", b"refs", ..] => true,
        [b"lfs", b"objects", inner @ ..] | [_, inner @ ..] => inner.iter().any(is_marker),
        [] => false,
    }
}

impl Guard {
    /// Whether `tree` may get a `.git`: git would run none of the files that it has as hooks.
    pub fn may_become_work_tree(&self, tree: &Path) -> bool {
        let mut hooks = self.plan.protected.relative_hooks.iter();
        hooks.all(|(only, folder)| only.is_some() || tree.join(folder).symlink_metadata().is_err())
    }

    /// Why a new git folder may not have something at `rest`, if it may not. `content` gives `None`
    /// for a folder, and is not called for the regular files that may hold anything.
    pub fn refuses_in_new_repository(
        &self,
        (git_folder, rest): (&Path, &Path),
        is_regular: bool,
        content: impl FnOnce() -> io::Result<Option<Content>>,
    ) -> Option<&'static str> {
        use GitPart::{Index, Other, Ref, SharedIndex};
        if could_nest_repository(rest) {
            return Some("a repository inside a git folder");
        }
        let Some(part) = GitPart::of(rest) else { return Some("a path that git never writes") };
        let is_harmless = |content: Content| {
            git_files::is_harmless(
                &self.plan.protected,
                git_folder,
                (&git_folder.join(rest), part),
                &content,
            )
        };
        let is_sound = is_regular && matches!(part, Index | SharedIndex | Ref | Other)
            || content().is_ok_and(|content| content.is_none_or(is_harmless));
        (!is_sound).then(|| part.rule())
    }

    /// Call it when the git folder is still empty. Neither its history nor its remotes then pass for
    /// the user's.
    pub fn note_new_repository(&self, git_folder: &Path) -> Result<()> {
        let identity = |path: &Path| stockade_fs::identity(path).doing("find", path);
        let (made, tree) =
            (identity(git_folder)?, identity(git_folder.parent().unwrap_or(git_folder))?);
        let mut provenance = Provenance::open(&self.scope.shared_state)?;
        for fact in [Fact::Project(tree), Fact::Unreviewed(made), Fact::Clone(made)] {
            provenance.add(fact).doing("note", git_folder)?;
        }
        let mut known_files = self.known_files.clone();
        known_files.made.insert(made);
        Ok(known_files.save(&self.known_files, &self.scope.state)?)
    }
}
