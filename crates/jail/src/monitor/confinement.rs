//! The sandbox of a command that has started.

use std::path::{Path, PathBuf};

use stockade_policy::files::Effect;
use stockade_policy::{IsolationLevel, Kind, Policy};

use crate::Error;

/// Dropping it kills everything inside.
pub trait Confinement: Send {
    /// The level that holds, and what is missing from it.
    fn isolation(&self) -> (IsolationLevel, Vec<String>);

    /// Returns when everything inside is dead.
    fn kill(&mut self);

    /// Puts a rule back in place, after the host replaced the file at its path. [`Effect::Write`]
    /// pins the path. It has nothing to do where a rule holds for its path, whichever file is there.
    fn reapply(&mut self, _path: &Path, _effect: &Effect, _kind: Kind) -> Result<(), Error> {
        Ok(())
    }

    /// Sees that the file at `path` has this mask. With `None`, takes off those that it has put on.
    /// It has nothing to do where each `open` is judged by its path.
    fn mask(&mut self, _path: &Path, _mask: Option<&crate::Mask>) -> Result<(), Error> {
        Ok(())
    }

    /// Call it once, when the command has ended.
    fn private_files(&mut self, policy: &Policy) -> PrivateFiles;
}

/// What a command left in its private files.
#[derive(Debug, Default)]
pub struct PrivateFiles {
    /// The secrets whose copies it has read.
    pub read_copies: Vec<PathBuf>,
    /// The last content of each [`Effect::PrivateCopy`], by the real file's path.
    pub copies: Vec<(PathBuf, Vec<u8>)>,
    /// What it wrote under an [`Effect::Discarded`] folder.
    pub discarded: Vec<PathBuf>,
    /// Why its writes to a cache were not kept.
    pub unkept: Option<Error>,
    /// The folder that stood for `/` in the paths of its private home, if they were not the real ones.
    pub prefix: Option<PathBuf>,
}
