//! Linux's rules go by exact names, so a file system that ignores case has ways round them. Windows'
//! drives in WSL do, as do the folders that a Mac shares with a container.

use std::path::Path;

use stockade_policy::{Mode, Platform, Policy};

/// The entry for `isolation.missing`, if the workspace is on one. It also adds a warning.
pub fn gap(policy: &mut Policy) -> Option<String> {
    let is_guarded = policy.platform == Platform::Linux && policy.mode != Mode::FullAccess;
    (is_guarded && is_ignored_at(policy.places.origin())).then(|| {
        policy.warnings.push(
            "the workspace's file system ignores case, so a command may reach a hidden or \
             protected file by another spelling; move the project to one of Linux's own"
                .into(),
        );
        "names in another case".into()
    })
}

/// The workspace's own name lies outside it, where it is a mount point.
fn is_ignored_at(workspace: &Path) -> bool {
    [&workspace.join(".git"), workspace].into_iter().any(|path| {
        let name = path.file_name().unwrap_or_default();
        let mut spellings = [name.to_ascii_uppercase(), name.to_ascii_lowercase()].into_iter();
        let other = spellings.find(|other| other != name).map(|other| path.with_file_name(other));
        let found = other.and_then(|other| stockade_fs::identity(&other).ok());
        found.is_some() && found == stockade_fs::identity(path).ok()
    })
}

#[cfg(all(test, target_os = "linux"))]
mod tests {
    use std::fs;

    #[test]
    fn only_one_file_under_two_spellings_counts() {
        let folder = tempfile::tempdir().unwrap();
        let [lower, upper] = [".git", ".GIT"].map(|name| folder.path().join(name));
        [&lower, &upper].into_iter().for_each(|path| fs::write(path, "").unwrap());
        assert!(!super::is_ignored_at(folder.path()));
        fs::remove_file(&upper).and_then(|()| fs::hard_link(&lower, &upper)).unwrap();
        assert!(super::is_ignored_at(folder.path()));
    }
}
