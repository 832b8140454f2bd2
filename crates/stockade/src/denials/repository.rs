//! Denials for a `.git` that leads out of the grants. Git says only that there is no repository.
//!
//! Such a folder is not granted by itself: a `.git` that came in an archive could name any
//! repository of the user's.

use std::path::{Path, PathBuf};

use stockade_policy::files::Access;
use stockade_policy::{Denial, Evidence, Host, Mode, Policy, within};

use super::{Run, Success, confirm, output, words};

/// What Android's `repo` and `git-new-workdir` make symlinks in a `.git` folder.
const SHARED_PARTS: [&str; 3] = ["objects", "refs", "config"];

pub fn denials(host: &dyn Host, policy: &Policy, run: &Run<'_>, errors: &str) -> Vec<Denial> {
    let runs_git = || words(run.script).any(|word| word == "git" || word.ends_with("/git"));
    if !(errors.contains("not a git repository") || run.success == Success::No && runs_git()) {
        return Vec::new();
    }
    // Even `git status` writes, and hooks and settings stay protected under the grant.
    let access = if policy.mode == Mode::ReadOnly { Access::Read } else { Access::Write };
    let folders = output::folders(host, policy, run);
    let trees = folders.iter().filter_map(|folder| work_tree(host, policy, folder));
    let stores = trees.flat_map(|tree| stores(host, &tree));
    let denials = stores.filter_map(|store| {
        confirm(host, policy, Access::Read, &store, Evidence::Output)?;
        let (mut denial, _) = confirm(host, policy, access, &store, Evidence::Output)?;
        denial.rule += "; .git leads there, so git finds no repository";
        Some(denial)
    });
    denials.collect()
}

/// The nearest folder in the workspace that has a `.git`.
fn work_tree(host: &dyn Host, policy: &Policy, folder: &Path) -> Option<PathBuf> {
    let real = host.locate(folder).real;
    let mut inside = real.ancestors().take_while(|it| within(it, &policy.places.workspace));
    inside.find(|it| host.kind(&it.join(".git")).is_some()).map(Path::to_owned)
}

/// The git folders that hold a work tree's history.
fn stores(host: &dyn Host, tree: &Path) -> Vec<PathBuf> {
    let Some(common) = stockade_guard::common_folder_of(tree) else { return Vec::new() };
    let parts = SHARED_PARTS.map(|name| host.locate(&common.join(name)).real);
    let folders = parts.iter().filter_map(|part| part.parent()).chain([&*common]);
    let is_store = |folder: &&Path| host.locate(&folder.join("objects")).kind.is_some();
    folders.filter(is_store).map(Path::to_owned).collect()
}
