//! The protected paths that may exist.

use crate::area::is_installed;
use crate::git::{Repository, common_of};
use crate::protected::{Protected, ProtectedPath};
use crate::survey::{Flags, Repositories, Survey};

/// Every protected path that the survey's names and the relative hooks folders suggest.
pub(super) fn candidates(
    survey: &Survey,
    found: &Repositories,
    protected: &Protected,
) -> Vec<ProtectedPath> {
    let mut all = Vec::new();
    for path in survey.flagged(Flags::PROTECTED) {
        if let Some((owner, name)) = path.parent().zip(path.file_name())
            && protected.area.contains(&path)
            && !is_installed(&path, &protected.area)
        {
            all.extend(ProtectedPath::listed(owner, name));
        }
    }
    if protected.relative_hooks.is_empty() {
        return all;
    }
    // Git runs hooks from the work tree's root, or from the git folder when it receives a push.
    let trees =
        found.work_trees.iter().filter_map(|tree| Some((tree, Repository::of(tree)?.common)));
    for (start, common) in
        trees.chain(found.git_folders.iter().map(|folder| (folder, common_of(folder))))
    {
        for (only, relative) in &protected.relative_hooks {
            if only.as_ref().is_none_or(|only| *only == common) {
                all.extend(ProtectedPath::hooks(start.join(relative), start));
            }
        }
    }
    all
}
