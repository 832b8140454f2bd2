//! Git's index knows each file by its inode and its ctime, which no copy keeps.

use std::collections::HashMap;
use std::path::{Path, PathBuf};

use rustix::fs::Stat;

use super::Repository;
use super::store::{HashKind, Index};

/// Where among the `stat` fields the times are, the inode, and the size.
const COMPARED: [usize; 6] = [0, 1, 2, 3, 5, 9];
/// Those of them that a copy keeps.
const COPIED: [usize; 3] = [2, 3, 9];

/// The `stat` fields of an index entry, without the mode.
pub(crate) fn stat_fields(it: &Stat) -> [u32; 10] {
    let times =
        [it.st_ctime as u32, it.st_ctime_nsec as u32, it.st_mtime as u32, it.st_mtime_nsec as u32];
    let rest = [it.st_dev as u32, it.st_ino as u32, 0, it.st_uid, it.st_gid, it.st_size as u32];
    std::array::from_fn(|at| if at < times.len() { times[at] } else { rest[at - times.len()] })
}

/// The path of a work tree's index.
pub fn index_of(work_tree: &Path) -> Option<PathBuf> {
    Some(Repository::of(work_tree)?.git_folder.join("index"))
}

/// The index `file` for a copy of `work_tree`, so that git need not read each file to find it
/// unchanged. `statuses` gives the original's and the copy's for each of some sorted names.
pub fn index_for_copy(
    work_tree: &Path,
    file: Vec<u8>,
    statuses: impl Fn(&[&[u8]]) -> Vec<Option<[Stat; 2]>> + Sync,
) -> Option<Vec<u8>> {
    let (repository, length) = (Repository::of(work_tree)?, file.len());
    let hash = HashKind::used_in(&repository.common);
    let index = Index::of(file, &repository.git_folder, hash)?;
    let carry_over = |entries: &[(&[u8], [u32; 10])]| {
        let found = statuses(&Vec::from_iter(entries.iter().map(|it| it.0)));
        let unchanged = entries.iter().zip(found).filter_map(|((name, cached), found)| {
            let [original, copy] = found?.map(|it| stat_fields(&it));
            let is_same = COMPARED.iter().all(|&at| cached[at] == original[at])
                && COPIED.iter().all(|&at| cached[at] == copy[at]);
            is_same.then(|| (name.to_vec(), copy))
        });
        Vec::from_iter(unchanged)
    };
    let carried = stockade_fs::map_chunks(&Vec::from_iter(index.cached()), carry_over);
    let carried = HashMap::<_, _>::from_iter(carried.into_iter().flatten());
    index.restated(length, hash, |name, _| carried.get(name).copied())
}
