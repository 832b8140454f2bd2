//! Opens the folders above the grants, and the host's temporary folders.
//!
//! The broker doesn't see a folder being read. So the command gets another, which has an empty entry
//! for each name that it may know. A path that starts there is followed from the real folder.

use std::collections::BTreeSet;
use std::ffi::OsStr;
use std::fs::DirBuilder;
use std::io;
use std::os::unix::ffi::OsStrExt;
use std::os::unix::fs::DirBuilderExt;
use std::path::{Path, PathBuf};

use rustix::fs::OFlags;
use rustix::io::{Errno, Result};
use stockade_fs::state::remove_tree;
use stockade_fs::{Folder, children, lock};
use stockade_policy::protected_paths::fits;
use stockade_policy::temporary_names::JVM_COUNTERS;
use stockade_policy::within;

use super::Basic;
use crate::linux::basic::claims::Made;
use crate::linux::basic::temporary::{Owner, split};
use crate::linux::broker::opening::opened;
use crate::linux::broker::{Answer, Caller, Identity, Object, Reach, errno};

impl Basic {
    pub(super) fn has_listing(&self, object: &Object, reach: &Reach) -> bool {
        let leads_down = || {
            self.files.leads_to_host(&object.path)
                || self.level.own.iter().any(|own| within(own, &object.path))
        };
        object.kind().is_dir()
            && (*reach == Reach::Absent && leads_down() || self.is_shared_folder(&object.path))
    }

    pub(super) fn open_listing(
        &self,
        caller: &Caller,
        folder: &Path,
        flags: OFlags,
    ) -> Result<Answer> {
        // A program that saves its current folder so as to return would end up in the listing.
        // Refused that, most use the path instead, and a JVM keeps its counters in memory.
        let current = caller.path_of(libc::AT_FDCWD)?;
        let is_jvms = folder.file_name().is_some_and(|it| fits(JVM_COUNTERS, it.as_bytes()));
        if current == folder && !flags.contains(OFlags::DIRECTORY)
            || is_jvms && self.reach(&current) == Reach::Absent
        {
            return Err(Errno::ACCESS);
        }
        let listing = self.write_listing(folder).map_err(errno)?;
        opened(self.reopen(listing, flags), flags)
    }

    /// The paths of a folder's entries that the command may know, each with where it really is.
    fn listed(&self, folder: &Path) -> BTreeSet<(PathBuf, PathBuf)> {
        let grants = self.files.grants.iter().map(|grant| &grant.path);
        let ends = grants.chain([&self.files.workspace, &self.level.tmpdir]);
        let ways = ends.filter_map(|end| end.ancestors().find(|it| it.parent() == Some(folder)));
        let mut listed = BTreeSet::from_iter(ways.map(|way| (way.to_owned(), way.to_owned())));
        let claims = &self.level.shared.claims;
        if let Some((top, rest)) = split(folder).filter(|_| self.is_shared_folder(folder)) {
            let private = claims.private_folder(top, false);
            let is_known = |path: &PathBuf| {
                Some(path) != private.as_ref()
                    && (claims.has_temporary(path) || claims.has(Made::SharedFolder, path))
            };
            let own = children(folder).into_iter().filter(is_known);
            listed.extend(own.map(|path| (path.clone(), path)));
            let kept = private.iter().flat_map(|it| children(&it.join(rest)));
            let named = kept.filter_map(|it| Some((folder.join(it.file_name()?), it)));
            listed.extend(named.filter(|(path, _)| self.owner(path) == Some(Owner::Private)));
        }
        listed
    }

    fn write_listing(&self, folder: &Path) -> io::Result<Folder> {
        let (top, _turn) = (&self.level.listings, lock(&self.level.listing));
        if !self.level.journal.has_temporary(top) {
            DirBuilder::new().mode(0o700).create(top)?;
            let made = Identity::at(top).ok_or(io::ErrorKind::NotFound)?;
            self.level.journal.claim(Made::Temporary, top, made);
        }
        let place = top.join(folder.strip_prefix("/").unwrap_or(folder));
        let listing = Folder::create(&place)?;
        let listed = self.listed(folder);
        let wanted = BTreeSet::from_iter(listed.iter().filter_map(|(path, real)| {
            Some((path.file_name()?, real.symlink_metadata().ok()?.is_dir()))
        }));
        for (name, kind) in stockade_fs::list(&place)? {
            if !wanted.contains(&(name.as_os_str(), kind == stockade_fs::FileKind::Folder)) {
                listing.remove(&name).or_else(|_| remove_tree(&place.join(name)))?;
            }
        }
        let is_new = |(name, _): &(&OsStr, bool)| listing.status(name).is_err();
        for (name, is_folder) in wanted.into_iter().filter(is_new) {
            match is_folder {
                true => drop(Folder::create(&place.join(name))?),
                false => listing.write_new(name, &[], 0o600)?,
            }
        }
        Ok(listing)
    }
}
