//! Makes git's index fit a copy's files. Until it does, `git apply --index` fails, and
//! `git diff-index` lists every file.

use std::fs::File;
use std::io::Write;
use std::path::{Path, PathBuf};

use stockade_fs::as_bytes;

use super::stack::{Shown, Stack};
use crate::paths;

/// Room for a few million entries.
const MAX_BYTES: u64 = 512 << 20;

/// Rewrites the index in `copy`, if that lies under one of `new_roots`, where no command has seen it yet.
/// After a failure it is merely stale.
pub(super) fn carry_over(workspace: &Path, [original, copy]: [&Stack; 2], new_roots: &[PathBuf]) {
    let index =
        stockade_guard::index_of(workspace).and_then(|it| copy.find(as_bytes(&it)).ok()?.path);
    let Some(index) = index.filter(|it| new_roots.iter().any(|root| it.starts_with(root))) else {
        return;
    };
    let statuses = |names: &[&[u8]]| {
        let mut last: Option<(&[u8], [Shown<'_>; 2])> = None;
        let names = Vec::from_iter(names.iter().map(|name| paths::join(as_bytes(workspace), name)));
        let found = names.iter().map(|name| {
            let folder = paths::above(name).next_back()?;
            if last.as_ref().is_none_or(|it| it.0 != folder) {
                last = Some((folder, [original.find(folder).ok()?, copy.find(folder).ok()?]));
            }
            let [original, copy] = &last.as_ref()?.1;
            Some([original.status_of(name)?, copy.status_of(name)?])
        });
        Vec::from_iter(found)
    };
    let rewrite = || {
        let modified = index.metadata().ok()?.modified().ok()?;
        let bytes = stockade_fs::read(&index, MAX_BYTES).ok()?;
        let bytes = stockade_guard::index_for_copy(workspace, bytes, statuses)?;
        let mut file = File::options().write(true).open(&index).ok()?;
        // By its time, git knows which entries may have changed in the tick that it was written in.
        file.write_all(&bytes).and_then(|()| file.set_modified(modified)).ok()
    };
    rewrite();
}
