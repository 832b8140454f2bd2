//! Follows each mount through a run. The kernel drops one when the host replaces its file.

use std::io;
use std::path::Path;

use stockade_fs::{Context, Identity, identity};

use crate::survey::Survey;
use crate::{Protection, Result};

/// What the running sandbox needs.
#[derive(Clone, Copy, Debug)]
pub enum Mounting<'a> {
    /// This protection again.
    Again(&'a Protection),
    /// This mask at this path, or none.
    Mask(&'a Path, Option<&'a stockade_jail::Mask>),
}

pub type Reapply<'a> = dyn FnMut(Mounting<'_>) -> io::Result<()> + 'a;

#[derive(Debug)]
pub(crate) struct Mount {
    pub protection: Protection,
    /// Of the file that the mount was last put on.
    identity: Option<Identity>,
    /// Of its folder.
    parent: Option<Identity>,
}

/// The identity of the folder that holds `path`.
pub(crate) fn parent_identity(path: &Path) -> Option<Identity> {
    identity(path.parent()?).ok()
}

impl Mount {
    pub fn new(protection: &Protection) -> Self {
        let path = &protection.path;
        let parent = protection.is_hidden().then(|| parent_identity(path)).flatten();
        Self { protection: protection.clone(), identity: identity(path).ok(), parent }
    }

    /// The file that it hides, if it does.
    pub fn hidden(&self) -> Option<Identity> {
        self.parent.and(self.identity)
    }

    /// Whether it hides a file whose folder is no longer where it was.
    fn has_moved(&self) -> bool {
        self.parent.is_some() && parent_identity(&self.protection.path) != self.parent
    }

    /// Mounts it again if another file has its name, or with `is_lost` in any case. Gives that file
    /// if it is a secret.
    pub fn keep(&mut self, is_lost: bool, reapply: &mut Reapply<'_>) -> Result<Option<Identity>> {
        let path = &self.protection.path;
        let now = identity(path).ok();
        if std::mem::replace(&mut self.identity, now) == now && !is_lost || now.is_none() {
            return Ok(None);
        }
        match reapply(Mounting::Again(&self.protection)) {
            Err(error) if stockade_fs::is_absent(&error) => {}
            applied => applied.doing("protect again", path)?,
        }
        Ok(now.filter(|_| self.protection.is_secret()))
    }
}

/// Finds the hidden files whose folders have moved. Their mounts went along.
pub(crate) fn follow_moved<'a>(mounts: impl Iterator<Item = &'a mut Mount>, survey: &mut Survey) {
    let mut moved = mounts.filter(|mount| mount.has_moved()).peekable();
    if moved.peek().is_none() {
        return;
    }
    survey.refresh();
    let folders = survey.flagged_folders().map(|(folder, _)| (identity(folder).ok(), folder));
    let folders = std::collections::HashMap::<_, _>::from_iter(folders);
    for mount in moved {
        if let Some((folder, name)) =
            folders.get(&mount.parent).zip(mount.protection.path.file_name())
        {
            mount.protection.path = folder.join(name);
        }
    }
}
