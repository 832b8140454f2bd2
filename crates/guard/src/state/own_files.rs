//! The list of the files that commands made, and that stay usable in every run.

use std::collections::BTreeSet;
use std::path::Path;

use stockade_fs::Identity;

use super::{format, hidden_index};
use crate::Scope;
use crate::own_secrets::OwnChecksums;

const VERSION: u64 = 1;
const NAME: &str = "own";

/// Beyond this many, the oldest are forgotten.
const CAPACITY: usize = 10_000;

/// Those that are usable in every run, each with every content that it was given. If the list is
/// damaged, they are hidden.
pub(crate) fn load(state: &Path) -> BTreeSet<(Identity, u64)> {
    let bytes = std::fs::read(state.join(NAME)).ok();
    bytes.and_then(|bytes| format::decode(VERSION, &bytes).ok()).unwrap_or_default()
}

/// Makes the files of a run that could know no secret usable in every later one, unless their paths
/// were hidden before `started`.
pub(crate) fn keep<'a>(
    scope: &Scope,
    started: u64,
    files: impl Iterator<Item = (&'a Path, Identity, u64)>,
) -> stockade_fs::Result<()> {
    let files = files.filter(|(path, ..)| !hidden_index::was_hidden_before(scope, path, started));
    let files = OwnChecksums::from_iter(files.map(|(_, identity, sum)| (identity, sum)));
    if files.is_empty() {
        return Ok(());
    }
    let _lock = super::lock_lists(&scope.state)?;
    let mut all = Vec::from_iter(load(&scope.state).into_iter().chain(files));
    all.sort_by_key(|(identity, _)| identity.born);
    let newest = BTreeSet::from_iter(all.split_off(all.len().saturating_sub(CAPACITY)));
    stockade_fs::state::save(&scope.state.join(NAME), &format::encode(VERSION, &newest))
}
