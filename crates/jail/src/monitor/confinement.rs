//! The sandbox of a command that has started.

use std::path::{Path, PathBuf};

use stockade_policy::files::{Effect, Files};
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

    /// Goes from the first rules, which are in force, to the second. Gives the failures that only
    /// leave something ungranted. An error before [`PolicySwitch::switch`] has changed nothing.
    /// After a later one, end the command.
    fn follow(
        &mut self,
        _: (&Files, &Files),
        _: &mut dyn PolicySwitch,
    ) -> Result<Vec<Error>, Error> {
        let cause = std::io::Error::other("this sandbox is fixed when it starts");
        Err(Error::new("change a running command's files", cause))
    }

    /// Lets `work` use the command's copy of the file at `path`. It has nothing to do where the
    /// judge hears of each `open` of one.
    fn with_copy(&self, _path: &Path, _work: &mut dyn FnMut(&dyn crate::PrivateCopy)) {}

    /// Call it once, when the command has ended.
    fn private_files(&mut self, policy: &Policy) -> PrivateFiles;
}

/// The caller's part in a change of rules.
pub trait PolicySwitch {
    /// Is called while the broker's calls come to an end, for work that they have asked for.
    fn while_waiting(&mut self);

    /// Is called while none is answered. Gives the judge and the recorder from then on, if they
    /// are others.
    fn switch(&mut self) -> std::io::Result<crate::Handlers>;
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
    /// Its names in the host's temporary folders that were kept elsewhere, where only calls that
    /// open or change a file found them.
    pub private_names: Vec<PathBuf>,
}
