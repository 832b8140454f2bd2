//! The folders that a command can reach, and those among them that package managers fill.

use std::path::{Path, PathBuf};

use stockade_policy::secret_names::{DEPENDENCY_FOLDERS, TOOL_FOLDERS, VENDOR_MARKERS};
use stockade_policy::within;

/// Some folders, less the skipped paths inside them.
#[derive(Clone, Debug, Default)]
pub(crate) struct Area {
    pub roots: Vec<PathBuf>,
    pub skip: Vec<PathBuf>,
}

impl Area {
    pub fn contains(&self, path: &Path) -> bool {
        self.roots.iter().any(|root| self.reaches(root, path))
    }

    fn innermost_root(&self, path: &Path) -> Option<&PathBuf> {
        let above = self.roots.iter().filter(|root| within(path, root));
        above.max_by_key(|root| root.as_os_str().len())
    }

    /// A skipped folder above the root doesn't count: a workspace may lie in `/usr/src`.
    pub fn reaches(&self, root: &Path, path: &Path) -> bool {
        within(path, root)
            && !self.skip.iter().any(|skip| within(path, skip) && !within(root, skip))
    }
}

/// Whether a folder at `path` is, or could be made, a part of installed dependencies by its name.
pub(crate) fn may_hold_installed(path: &Path, area: &Area) -> bool {
    let names = path.ancestors().take_while(|it| it.parent().is_some_and(|it| area.contains(it)));
    let is_first = |name| DEPENDENCY_FOLDERS.iter().any(|run| run[0] == name);
    is_installed(&path.join("file"), area)
        || path.file_name().is_some_and(is_first)
        || names.filter_map(Path::file_name).any(|name| name == "vendor")
}

/// Whether `path` lies in installed dependencies. Names above the innermost root don't count, so a
/// workspace inside `node_modules` is a workspace like any other.
pub(crate) fn is_installed(path: &Path, area: &Area) -> bool {
    let Some(root) = area.innermost_root(path) else { return false };
    let Some(Ok(below)) = path.parent().map(|it| it.strip_prefix(root)) else { return false };
    let names: Vec<_> = below.iter().collect();
    let is_vendored = |at: usize| {
        let marked = |end| {
            let folder = root.join(names[..end].iter().collect::<PathBuf>());
            VENDOR_MARKERS.iter().any(|marker| stockade_fs::status(&folder.join(marker)).is_ok())
        };
        names[at] == "vendor" && at + 1 < names.len() && (marked(at + 1) || marked(at + 2))
    };
    DEPENDENCY_FOLDERS.iter().any(|run| names.windows(run.len()).any(|window| window == *run))
        || (0..names.len()).any(is_vendored)
}

/// Whether `folder` is, or lies in, one below `root` that a tool fills, going by names alone.
pub(crate) fn is_tools_folder(folder: &Path, root: &Path) -> bool {
    let (folder, root) = (stockade_fs::as_bytes(folder), stockade_fs::as_bytes(root));
    let mut before = &b""[..];
    folder.get(root.len()..).unwrap_or_default().split(|&byte| byte == b'/').any(|name| {
        let above = std::mem::replace(&mut before, name);
        TOOL_FOLDERS.iter().any(|it| it.as_bytes() == name)
            || DEPENDENCY_FOLDERS.iter().any(|run| match run {
                [only] => only.as_bytes() == name,
                [first, second] => (first.as_bytes(), second.as_bytes()) == (above, name),
                _ => false,
            })
    })
}

pub(crate) fn is_searched_for_keys(path: &Path, area: &Area) -> bool {
    let root = area.innermost_root(path);
    root.zip(path.parent()).is_some_and(|(root, folder)| !is_tools_folder(folder, root))
}
