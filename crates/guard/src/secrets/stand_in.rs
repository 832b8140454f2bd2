//! What a fork has in place of a secret. It is hidden as the secret is, and holds none of it.

use std::io::Read;
use std::path::{Path, PathBuf};
use std::sync::Arc;

use rustix::fs::OFlags;
use stockade_fs::Identity;
use stockade_policy::files::ForkPlace;
use stockade_policy::secret_names::SecretName;

use crate::git::Tracking;
use crate::{Hidden, Kind, Protection, Scope};

const MARK: &[u8] = b"# This file stands for a secret, which Stockade keeps out of forks.\n";
/// Comes next if commands read a copy of the secret, and is followed by that.
const COPY: &[u8] = b"# Commands read it as:\n";

const MAX_BYTES: u64 = 1 << 20;

/// The content of a stand-in, for a secret that commands may read as `copy`.
pub fn stand_in(copy: Option<&[u8]>) -> Vec<u8> {
    copy.map_or(MARK.into(), |copy| [MARK, COPY, copy].concat())
}

/// Whether the file at `path` is one.
pub fn is_stand_in(path: &Path) -> bool {
    let mut start = [0; MARK.len()];
    let read =
        stockade_fs::open(path, OFlags::RDONLY).and_then(|it| (&it.0).read_exact(&mut start));
    read.is_ok() && start == MARK
}

/// What commands read in place of the stand-in at `path`, if they may read anything.
pub(crate) fn copy_in(path: &Path) -> Option<Arc<[u8]>> {
    let content = stockade_fs::read(path, MAX_BYTES).ok()?;
    Some(content.strip_prefix(MARK)?.strip_prefix(COPY)?.into())
}

/// It is hidden as its secret would be. A grant shows the real tree's secret, which stays read-only.
pub(super) fn protection(
    (scope, fork): (&Scope, &ForkPlace),
    (path, name): (PathBuf, Option<SecretName>),
    identity: Identity,
    tracking: &mut Tracking,
) -> Protection {
    let rule = name.map_or("a secret of the real tree".into(), super::rule);
    let origin = fork.to_origin(&path);
    // A command can make a stand-in anywhere, and must not choose what it stands for.
    let is_granted = scope.grants.iter().any(|it| it.path == path)
        && fork.stand_ins.iter().any(|it| *it == origin);
    if let Some(Ok(content)) = is_granted.then(|| stockade_fs::read(&origin, MAX_BYTES)) {
        return Protection::new(path, Kind::Redacted { content }, rule + ", read-only in a fork");
    }
    let why = if tracking.lists(&path) { Hidden::TrackedEdit } else { Hidden::Secret };
    let copy = copy_in(&path);
    Protection {
        copy,
        inode: Some(identity.inode),
        ..Protection::new(path, Kind::Hidden(why), rule)
    }
}
