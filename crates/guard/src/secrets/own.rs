//! The secrets that a session's own commands made, which stay usable in it.

use std::collections::BTreeMap;
use std::os::unix::fs::MetadataExt;
use std::path::{Path, PathBuf};

use stockade_fs as confined;
use stockade_fs::Identity;

use crate::state::Memory;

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
}

/// Tells which secrets a command that has ended leaves to its session.
#[derive(Debug)]
pub struct Adoption {
    pub(crate) memory: Memory,
    pub(crate) exempt: Vec<Identity>,
    /// No file that it wrote has an earlier ctime.
    pub(crate) started: i128,
    /// With no broker, every file with a secret's name.
    pub(crate) surveyed: Vec<PathBuf>,
}

impl Adoption {
    /// Those that were exempt in its run, and those that it has `written` and were never hidden.
    pub fn update(self, own: &mut OwnSecrets, written: impl Iterator<Item = PathBuf>) {
        let earlier = std::mem::take(&mut own.0).into_values().map(|(path, _)| path);
        let written = written.filter(|path| super::name_of(path).is_some());
        own.0.extend(earlier.chain(written).chain(self.surveyed).filter_map(|path| {
            let (identity, changed) = look(&path)?;
            let was_hidden = self.memory.identities.contains(&identity)
                || self.memory.hidden.contains_key(&path);
            (self.exempt.contains(&identity) || changed >= self.started && !was_hidden)
                .then_some((identity, (path, changed)))
        }));
    }
}
