//! Finds the other names of secrets that have several. A mask covers only the one that it is on.

use std::collections::HashMap;
use std::os::unix::fs::DirEntryExt;
use std::path::{Path, PathBuf};

use stockade_fs::{Identity, Shortage};

use crate::survey::Survey;

/// Each surveyed path that is another name for one of `secrets`, with that. It lists every folder,
/// but few workspaces have such a secret.
pub(super) fn other_names<'a>(
    survey: &Survey,
    secrets: &'a [(Identity, PathBuf)],
) -> Vec<(PathBuf, &'a (Identity, PathBuf))> {
    if secrets.is_empty() {
        return Vec::new();
    }
    let by_inode = HashMap::<_, _>::from_iter(secrets.iter().map(|it| (it.0.inode, it)));
    let in_folder = |folder: &&Path| {
        let entries = std::fs::read_dir(folder).inspect_err(Shortage::note).into_iter().flatten();
        entries.flatten().filter_map(|it| by_inode.get(&it.ino()).map(|&of| (it.path(), of)))
    };
    let search = |folders: &[&Path]| Vec::from_iter(folders.iter().flat_map(in_folder));
    let mut found = stockade_fs::map_chunks(&Vec::from_iter(survey.folders()), search).concat();
    found.retain(|(path, (identity, _))| {
        secrets.iter().all(|it| it.1 != *path)
            && stockade_fs::identity(path).ok() == Some(*identity)
    });
    found
}
