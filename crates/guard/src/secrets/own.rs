//! The secrets that a session's own commands made, which stay usable in it.

use std::collections::BTreeMap;
use std::os::unix::fs::MetadataExt;
use std::path::{Path, PathBuf};

use stockade_fs as confined;
use stockade_fs::Identity;

use crate::state::Memory;
use crate::survey::{Marks, Survey};

/// Each such file, with its place and its ctime when the last foreground command ended.
#[derive(Clone, Debug, Default)]
pub struct OwnSecrets(BTreeMap<Identity, (PathBuf, i128)>);

fn look(path: &Path) -> Option<(Identity, i128)> {
    let (status, found) = (confined::status(path).ok()?, path.symlink_metadata().ok()?);
    Some((
        status.identity,
        i128::from(found.ctime()) * 1_000_000_000 + i128::from(found.ctime_nsec()),
    ))
}

impl OwnSecrets {
    /// Those that nothing has changed since, for [`Scope::exempt`](crate::Scope::exempt).
    pub fn unchanged(&self) -> Vec<Identity> {
        let kept = self
            .0
            .iter()
            .filter(|(identity, (path, changed))| look(path) == Some((**identity, *changed)));
        kept.map(|(identity, _)| *identity).collect()
    }

    /// Notes a file that a file tool has just written, if its name is a secret's.
    pub fn add(&mut self, path: &Path) {
        if let Some((identity, changed)) = super::name_of(path).and_then(|_| look(path)) {
            self.0.retain(|_, (known, _)| known != path);
            self.0.insert(identity, (path.into(), changed));
        }
    }

    /// What a command has left: those that were `exempt` in its run, and those that were written
    /// after `started` and had never been hidden.
    pub(crate) fn after_run(
        survey: &Survey,
        memory: &Memory,
        exempt: &[Identity],
        started: i128,
    ) -> Self {
        let own = survey.marked(Marks::SECRET).filter_map(|(path, _)| {
            let (identity, changed) = look(&path)?;
            let was_hidden =
                memory.identities.contains(&identity) || memory.hidden.contains_key(&path);
            (exempt.contains(&identity) || changed >= started && !was_hidden)
                .then_some((identity, (path, changed)))
        });
        Self(own.collect())
    }
}
