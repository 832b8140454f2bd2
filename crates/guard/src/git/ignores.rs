//! Git's ignore files: the project's and the user's, and the one that Stockade adds.

use std::collections::BTreeSet;
use std::ffi::OsStr;
use std::path::Path;

use ignore::gitignore::GitignoreBuilder;
use stockade_fs::as_bytes;

use super::{Repository, UserGitConfig, config, work_tree_of};

/// Whether git passes over a file by the project's and the user's own rules.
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

/// An ignore file that keeps `git add -A` away from hidden files, which it could not read.
/// `inherited` is the ignore file that this one stands in for. `hidden` is relative to work trees.
/// In a subfolder, a name such as `.env` is ignored at any depth, so that the folder can be moved,
/// unless one of the `usable` files has it too.
pub(crate) fn excludes<'a>(
    mut inherited: Vec<u8>,
    hidden: impl Iterator<Item = &'a Path>,
    usable: &BTreeSet<&OsStr>,
) -> Vec<u8> {
    inherited.push(b'\n');
    for path in hidden {
        let name = path.file_name().filter(|name| {
            *name != path && name.as_encoded_bytes().starts_with(b".") && !usable.contains(name)
        });
        inherited.extend(if name.is_some() { &b"**/"[..] } else { b"/" });
        let path = name.map_or(path, Path::new);
        for &byte in as_bytes(path) {
            match byte {
                // A pattern can't hold a line end.
                b'\n' | b'\r' => inherited.push(b'?'),
                b'\\' | b'*' | b'?' | b'[' | b' ' => inherited.extend([b'\\', byte]),
                _ => inherited.push(byte),
            }
        }
        inherited.push(b'\n');
    }
    inherited
}
