//! Makes and removes a granted path itself, though the folder above it is out of the command's reach.

use std::os::fd::OwnedFd;
use std::path::Path;

use rustix::fs::{self, AtFlags, Mode, ResolveFlags};
use rustix::io::{Errno, Result};
use stockade_fs::{Folder, lock};
use stockade_policy::files::{Effect, Grant};
use stockade_policy::within;

use super::walk::HOLD;
use super::{Broker, Caller, Entry, Target, View, status};
use crate::{Change, Operation};

impl<L> Broker<L>
where
    Self: View,
{
    /// The host's own name for `path`, if that is such a grant or a missing folder above one. The
    /// folders above it are made.
    pub(super) fn missing_grants(&self, caller: &Caller, path: &Path) -> Result<Option<Entry>> {
        if self.files.missing_grants.is_empty() {
            return Ok(None);
        }
        // A path that climbs out of a workspace which is shown elsewhere may mean a grant beside it.
        let ends = self.files.placement.path().zip(path.parent());
        let neighbour = ends
            .filter(|(shown, folder)| within(shown, folder))
            .and_then(|_| self.files.neighbours().find(|(link, _)| link == path));
        let path = neighbour.map_or_else(|| self.as_ruled(path), |(_, on_host)| on_host);
        let is_on_the_way = |&(grant, existing): &(&std::path::PathBuf, &std::path::PathBuf)| {
            within(grant, &path) && !within(existing, &path)
        };
        let Some((_, existing)) = self.files.missing_grants.iter().find(is_on_the_way) else {
            return Ok(None);
        };
        let mut folder = OwnedFd::from(Folder::open(existing).map_err(super::errno)?);
        let mut names = path.strip_prefix(existing).or(Err(Errno::INVAL))?.iter();
        let name = names.next_back().ok_or(Errno::INVAL)?.to_owned();
        let (mut made, mode) = (existing.clone(), self.creation_mode(caller, 0o777)?.given);
        for above in names {
            made.push(above);
            let make = || fs::mkdirat(&folder, above, mode);
            match self.recorded(Target::Path(&made), Operation::Create, make) {
                Ok(()) | Err(Errno::EXIST) => {
                    folder = fs::openat2(
                        &folder,
                        above,
                        HOLD,
                        Mode::empty(),
                        ResolveFlags::NO_SYMLINKS,
                    )?;
                }
                Err(errno) => return Err(errno),
            }
        }
        let status = status(&folder, &name).ok();
        Ok(Some(Entry { folder, name, path, status, is_claim: false }))
    }

    /// Lets git remove a granted work tree that it has emptied. That is a mount point, and may be
    /// made again, so it goes only when the run has ended. Tells whether `path` is one. A script
    /// would be misled by a folder that is still there, and gets the error.
    pub(super) fn remove_granted(&self, caller: &Caller, path: &Path) -> Result<bool> {
        let path = self.as_ruled(path);
        let is_it = |grant: &Grant| grant.path == path && grant.rule.effect == Effect::Write;
        if !self.files.grants.iter().any(is_it)
            || within(&self.files.workspace, &path)
            || !caller.is_git()
        {
            return Ok(false);
        }
        self.permit(caller, &path, Change::Remove { is_folder: true })?;
        if std::fs::read_dir(&path).map_err(super::errno)?.next().is_some() {
            return Err(Errno::NOTEMPTY);
        }
        lock(&self.removed_grants).insert(path);
        Ok(true)
    }

    /// Tells whether the command had removed the granted folder that it is now making.
    pub(super) fn restore_granted(&self, path: &Path) -> bool {
        lock(&self.removed_grants).remove(&self.as_ruled(path))
    }

    /// Call it from outside the broker's threads, when the command has ended.
    pub fn finish_removals(&self) {
        for path in std::mem::take(&mut *lock(&self.removed_grants)) {
            let Ok((above, name)) = Folder::parent_of(&path) else { continue };
            // It stays if anything has been put in it since.
            let remove = || fs::unlinkat(above, name, AtFlags::REMOVEDIR);
            let _ = self.recorded(Target::Path(&path), Operation::Replace, remove);
        }
    }
}
