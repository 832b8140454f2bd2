//! The folders that tools fill, whose changes are summed up.

use std::fs::File;
use std::os::unix::fs::FileExt;
use std::path::Path;

use stockade_fs::as_path;

use crate::paths::{self, above, last};

/// What a folder that a tool fills is for.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub(crate) enum Role {
    /// People may put their own files there too.
    Output,
    /// A package manager can install it again.
    Dependencies,
    /// A tool adds to it unasked, and checks for itself what is stale.
    Cache,
}

/// With a marker, a folder has that use only if the marker is in it, and is output otherwise.
const FOLDERS: &[(&str, Role, Option<&str>)] = &[
    (".git", Role::Output, None),
    (".gradle", Role::Output, None),
    ("Pods", Role::Output, None),
    ("_build", Role::Output, None),
    ("build", Role::Output, None),
    ("dist", Role::Output, None),
    ("vendor", Role::Output, None),
    (".nox", Role::Dependencies, None),
    (".pnpm-store", Role::Dependencies, None),
    (".tox", Role::Dependencies, None),
    (".venv", Role::Dependencies, None),
    ("__pypackages__", Role::Dependencies, None),
    ("bower_components", Role::Dependencies, None),
    ("node_modules", Role::Dependencies, None),
    ("site-packages", Role::Dependencies, None),
    ("venv", Role::Dependencies, Some("pyvenv.cfg")),
    (".mypy_cache", Role::Cache, None),
    (".next", Role::Cache, None),
    (".nuxt", Role::Cache, None),
    (".parcel-cache", Role::Cache, None),
    (".pytest_cache", Role::Cache, None),
    (".ruff_cache", Role::Cache, None),
    (".svelte-kit", Role::Cache, None),
    (".turbo", Role::Cache, None),
    ("__pycache__", Role::Cache, None),
    ("target", Role::Cache, Some("CACHEDIR.TAG")),
];

/// Bundlers keep their caches among the dependencies.
const CACHES_IN_DEPENDENCIES: [&[u8]; 2] = [b".cache", b".vite"];

/// What compilers write beside their sources.
const OBJECTS: [&str; 8] = ["a", "class", "d", "lo", "o", "obj", "pyc", "so"];

fn known(folder: &[u8]) -> Option<&'static (&'static str, Role, Option<&'static str>)> {
    let name = last(folder);
    FOLDERS.iter().find(|(known, ..)| known.as_bytes() == name)
}

fn holders(path: &[u8], is_folder: bool) -> impl Iterator<Item = &[u8]> {
    above(path).chain(is_folder.then_some(path))
}

/// The use of the folders that `path` is in, or is. `holds` says whether a path is there.
pub(crate) fn role_of(
    path: &[u8],
    is_folder: bool,
    mut holds: impl FnMut(&[u8]) -> bool,
) -> Option<Role> {
    holders(path, is_folder).fold(None, |outer, folder| {
        let own = match known(folder) {
            // A branch can have any name.
            _ if outer.is_some() && git_folder_of(folder).is_some() => None,
            Some((_, _, Some(marker))) if !holds(&paths::join(folder, marker.as_bytes())) => {
                Some(Role::Output)
            }
            Some((_, own, _)) => Some(*own),
            None => (outer == Some(Role::Dependencies)
                && CACHES_IN_DEPENDENCIES.contains(&last(folder)))
            .then_some(Role::Cache),
        };
        outer.max(own)
    })
}

/// The same, by what is on disk now.
pub(crate) fn present_role(workspace: &Path, path: &[u8], is_folder: bool) -> Option<Role> {
    role_of(path, is_folder, |marker| paths::absolute(workspace, marker).exists())
}

/// The outermost summed-up folder that `path` is, or is in.
pub(crate) fn summed_under(path: &[u8], is_folder: bool) -> Option<&[u8]> {
    let git = git_folder_of(path);
    holders(path, is_folder).find(|&folder| known(folder).is_some() || Some(folder) == git)
}

/// The outermost git folder that `path` is in. Outside the workspace it may be a bare one.
pub(crate) fn git_folder_of(path: &[u8]) -> Option<&[u8]> {
    above(path).find(|folder| match last(folder) {
        name if name.eq_ignore_ascii_case(b".git") => true,
        name => paths::is_outside(path) && (name.ends_with(b".git") || name == b".bare"),
    })
}

pub(crate) fn is_git_index(path: &[u8]) -> bool {
    last(path) == b"index" && git_folder_of(path).is_some()
}

/// The folder that has the `objects` which `path` is in. It may be a git folder under any name.
pub(crate) fn object_store_of(path: &[u8]) -> Option<&[u8]> {
    let objects = above(path).find(|folder| last(folder) == b"objects")?;
    Some(above(objects).next_back().unwrap_or(b"."))
}

/// Whether it is a loose object or a part of a pack, which are named after their content.
pub(crate) fn is_git_object(path: &[u8]) -> bool {
    let name = last(path).strip_prefix(b"pack-").unwrap_or(last(path));
    object_store_of(path).is_some()
        && name.iter().take_while(|it| it.is_ascii_hexdigit()).count() >= 38
}

/// Whether a compiler wrote it, wherever it lies.
pub(crate) fn is_compiled(path: &[u8]) -> bool {
    as_path(path).extension().is_some_and(|it| OBJECTS.iter().any(|known| it == *known))
}

/// Whether a compiler or another tool wrote it, and it is no build's source.
pub(crate) fn is_built(path: &[u8]) -> bool {
    let has_sources = |folder: &[u8]| matches!(last(folder), b"vendor" | b"Pods");
    is_compiled(path)
        || git_folder_of(path).is_none()
            && above(path).any(|folder| known(folder).is_some() && !has_sources(folder))
}

/// Whether a linker wrote it.
pub(crate) fn is_program(file: &File) -> bool {
    let mut start = [0; 4];
    file.read_exact_at(&mut start, 0).is_ok() && start == *b"\x7fELF"
}
