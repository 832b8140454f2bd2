//! Whether git passes over a file by the project's and the user's own rules.

use std::path::Path;

use ignore::gitignore::GitignoreBuilder;

use super::{Repository, UserGitConfig, config, work_tree_of};

pub(crate) fn is_ignored(user: &UserGitConfig, path: &Path) -> bool {
    let Some(tree) = path.parent().and_then(work_tree_of) else { return false };
    let folders = path.ancestors().skip(1).take_while(|it| it.starts_with(&tree));
    let own = Repository::of(&tree).map(|it| it.common.join("info/exclude"));
    let global = user.excludes.as_ref().map(|it| stockade_fs::resolve(&tree.join(it)).end);
    let mut files = folders
        .map(|it| (it, it.join(".gitignore")))
        .chain(own.into_iter().chain(global).map(|it| (&*tree, it)));
    let verdict = files.find_map(|(folder, file)| {
        let (bytes, mut rules) =
            (stockade_fs::read(&file, config::LIMIT).ok()?, GitignoreBuilder::new(folder));
        String::from_utf8_lossy(&bytes).lines().for_each(|line| drop(rules.add_line(None, line)));
        let rules = rules.build().ok()?;
        let found = rules.matched_path_or_any_parents(path, path.is_dir());
        (!found.is_none()).then(|| found.is_ignore())
    });
    verdict == Some(true)
}
