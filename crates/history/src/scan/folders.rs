//! The folders whose changes are summed up, and those whose content is not kept.

use crate::tree;

/// Only tools fill these. They are summed up, and not kept.
const REBUILDABLE: &[&str] = &[
    ".mypy_cache",
    ".next",
    ".nox",
    ".nuxt",
    ".parcel-cache",
    ".pnpm-store",
    ".pytest_cache",
    ".ruff_cache",
    ".svelte-kit",
    ".tox",
    ".turbo",
    ".venv",
    "__pycache__",
    "__pypackages__",
    "bower_components",
    "node_modules",
    "site-packages",
];

/// Tools add to these unasked, whenever code runs.
const CACHES: &[&str] = &[".mypy_cache", ".pytest_cache", ".ruff_cache", "__pycache__"];

/// People use these names too. They are summed up, and kept unless the tool's marker is in them.
const SUMMED: &[(&str, Option<&str>)] = &[
    (".git", None),
    (".gradle", None),
    ("Pods", None),
    ("_build", None),
    ("build", None),
    ("dist", None),
    ("target", Some("CACHEDIR.TAG")),
    ("vendor", None),
    ("venv", Some("pyvenv.cfg")),
];

fn is_named_rebuildable(name: &[u8]) -> bool {
    REBUILDABLE.iter().any(|known| known.as_bytes() == name)
}

/// Whether the folder `name` is rebuildable. `holds` says whether a name is in it.
pub(super) fn is_rebuildable(name: &[u8], holds: impl Fn(&str) -> bool) -> bool {
    is_named_rebuildable(name)
        || SUMMED
            .iter()
            .any(|(known, marker)| known.as_bytes() == name && marker.is_some_and(&holds))
}

/// Whether the folder at `path`, or one above it, is rebuildable.
pub(crate) fn is_in_rebuildable(snapshot: &tree::Tree, path: &[u8]) -> bool {
    tree::above(path).chain([path]).any(|folder| {
        let holds =
            |name: &str| snapshot.get(folder).and_then(|it| it.get(name.as_bytes())).is_some();
        is_rebuildable(tree::split(folder).1, holds)
    })
}

/// Whether the folder at `path`, or one above it, is a cache.
pub(crate) fn is_in_cache(path: &[u8]) -> bool {
    let is_cache = |folder| CACHES.iter().any(|known| known.as_bytes() == tree::split(folder).1);
    tree::above(path).chain([path]).any(is_cache)
}

/// The outermost summed-up folder that `path` is, or is in.
pub(crate) fn summed_under(path: &[u8], is_folder: bool) -> Option<&[u8]> {
    tree::above(path).chain(is_folder.then_some(path)).find(|folder| {
        let name = tree::split(folder).1;
        is_named_rebuildable(name) || SUMMED.iter().any(|(known, _)| known.as_bytes() == name)
    })
}

/// The outermost `.git` that `path` is in.
pub(crate) fn git_folder_of(path: &[u8]) -> Option<&[u8]> {
    tree::above(path).find(|folder| tree::split(folder).1.eq_ignore_ascii_case(b".git"))
}
