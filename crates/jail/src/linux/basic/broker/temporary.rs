//! Makes names among the host's temporary files, and leads to the ones that are kept privately.

use std::os::fd::OwnedFd;
use std::os::unix::ffi::OsStrExt;
use std::path::{Component, Path, PathBuf};

use rustix::fs::{self, AtFlags, Mode};
use rustix::io::{Errno, Result};
use stockade_fs::{Folder, lock};
use stockade_policy::files::Effect;
use stockade_policy::within;

use super::{Basic, BasicView};
use crate::linux::basic::claims::{Made, PRIVATE_PREFIX};
use crate::linux::basic::home::is_shared;
use crate::linux::basic::temporary::{Owner, split};
use crate::linux::broker::{Answer, Caller, Calls, Entry, Identity, errno, kind, status};

pub const CALLS: &Calls<BasicView> = &[(libc::SYS_execve, Basic::check_program)];

impl Basic {
    /// `None` unless `path` is among the host's temporary files, with no rule of its own.
    pub(super) fn owner<'p>(&self, path: &'p Path) -> Option<Owner<'p>> {
        let (top, rest) = split(path)?;
        let (at, rule) = self.files.rule_for(path)?;
        let leads_to_rule = |name: PathBuf| {
            self.files.has_rules_under(&name)
                || self.files.links.keys().any(|link| within(link, &name))
                || self.level.own.iter().any(|own| within(own, &name))
        };
        if rule.effect != Effect::Temporary || !is_shared(at) {
            return None;
        }
        match rest.iter().next() {
            Some(name) if leads_to_rule(top.join(name)) => None,
            _ => self.level.shared.claims.owner(path),
        }
    }

    /// Whether names are claimed in this folder.
    pub(super) fn is_shared_folder(&self, path: &Path) -> bool {
        self.owner(path) == Some(Owner::Shared)
    }

    pub(super) fn is_top_temporary(&self, entry: &Entry) -> bool {
        entry.path.parent().is_some_and(|folder| self.is_shared_folder(folder))
    }

    fn kept_privately(&self, path: &Path) -> Option<PathBuf> {
        let claims = &self.level.shared.claims;
        (self.owner(path) == Some(Owner::Private)).then(|| claims.private_path(path))?
    }

    /// The folder that this one stands for, if it is the top of the listings or of private names.
    fn stands_for(&self, folder: &Path) -> Option<&'static Path> {
        folder.file_name()?.as_bytes().starts_with(PRIVATE_PREFIX.as_bytes()).then_some(())?;
        if folder == self.level.listings {
            return Some(Path::new("/"));
        }
        let (top, _) = split(folder)?;
        (self.level.shared.claims.private_folder(top, false)? == folder).then_some(top)
    }

    /// The path to follow in place of one that meets a private name or a listing.
    pub(super) fn private_way(&self, path: &Path) -> Option<PathBuf> {
        split(path)?;
        let (mut named, mut is_apart) = (PathBuf::new(), false);
        for part in path.components() {
            if part == Component::ParentDir {
                is_apart |= self.owner(&named) == Some(Owner::Private);
                named.pop();
                continue;
            }
            named.push(part);
            if let Some(folder) = self.stands_for(&named) {
                (named, is_apart) = (folder.into(), true);
            }
        }
        let mut way = self.kept_privately(&named).or(is_apart.then_some(named))?;
        if [&b"/"[..], b"/."].iter().any(|end| path.as_os_str().as_bytes().ends_with(end)) {
            way.push("");
        }
        Some(way)
    }

    /// The folder that holds a private name of a shared folder. It is made if need be.
    pub(super) fn private_holder(&self, path: &Path) -> Result<Option<OwnedFd>> {
        // In its place, the command could put a folder whose symlinks would be followed here.
        if self.stands_for(path).is_some() {
            return Err(Errno::BUSY);
        }
        let Some((private, (top, _))) = self.kept_privately(path).zip(split(path)) else {
            return Ok(None);
        };
        let claims = &self.level.shared.claims;
        let (folder, identity) = claims.make_private_folder(top).map_err(errno)?;
        if claims.is_creator && !self.level.journal.has_temporary(&folder) {
            self.level.journal.claim(Made::Temporary, &folder, identity);
        }
        let holder = Folder::create(private.parent().unwrap_or(&folder)).map_err(errno)?;
        if path.parent() == Some(top) {
            lock(&self.level.private_names).insert(path.into());
        }
        Ok(Some(holder.into()))
    }

    /// The names that the command has used and that are kept privately.
    pub fn private_names(&self) -> Vec<PathBuf> {
        let exists = |path: &&PathBuf| {
            self.kept_privately(path).is_some_and(|it| it.symlink_metadata().is_ok())
        };
        lock(&self.level.private_names).iter().filter(exists).cloned().collect()
    }

    /// The kernel would run the host's file where the command means its own. This stops the
    /// mistake, but not a second thread that rewrites the path.
    fn check_program(&self, caller: &Caller) -> Result<Answer> {
        let named = caller.text(0).map(|path| self.whole_path(caller, libc::AT_FDCWD, &path));
        let Ok(Some(path)) = named else { return Ok(Answer::GoOn) };
        match self.private_way(&path) {
            // The kernel finds the same file.
            Some(way) if Identity::at(&way).is_some_and(|it| Identity::at(&path) == Some(it)) => {
                Ok(Answer::GoOn)
            }
            Some(way) if way.exists() => Err(Errno::ACCESS),
            Some(_) => Err(Errno::NOENT),
            None => Ok(Answer::GoOn),
        }
    }

    /// It is removed at the end only if it is empty, since the host may have come to use it.
    pub(super) fn make_shared_folder(&self, entry: &Entry, mode: Mode) -> Result<()> {
        fs::mkdirat(&entry.folder, &entry.name, mode)?;
        self.claim(Made::SharedFolder, entry)
    }

    /// .NET makes a folder under another name first. What it holds would belong to nobody.
    pub(super) fn move_to_shared_folder(&self, from: &Entry, to: &Entry) -> Result<()> {
        let mode = from.status.ok_or(Errno::NOENT)?.stx_mode;
        if to.status.is_some() {
            return Err(Errno::EXIST);
        }
        if self.owner(&from.path) != Some(Owner::Commands) {
            return Err(Errno::XDEV);
        }
        self.unlink(from, AtFlags::REMOVEDIR).or(Err(Errno::XDEV))?;
        self.release(from);
        self.make_shared_folder(to, Mode::RWXU)?;
        let made = Folder::open(&to.path).map_err(errno)?;
        fs::chmodat(made, ".", Mode::from_raw_mode(mode.into()), AtFlags::empty())
    }

    pub(super) fn claim(&self, made: Made, entry: &Entry) -> Result<()> {
        let identity = Identity::of(&status(&entry.folder, &entry.name)?);
        self.level.shared.claims.claim(made, &entry.path, identity);
        // A named session outlives a client that is killed.
        if self.level.shared.claims.is_creator {
            self.level.journal.claim(made, &entry.path, identity);
        }
        Ok(())
    }

    /// Says whether it was a socket of the command's own.
    pub(super) fn release(&self, entry: &Entry) -> bool {
        let claims = &self.level.shared.claims;
        if self.is_top_temporary(entry) {
            claims.release(Made::Temporary, &entry.path);
            self.level.journal.release(Made::Temporary, &entry.path);
        }
        let socket = entry.status.filter(|status| kind(status).is_socket());
        socket.is_some_and(|status| claims.has_socket(Identity::of(&status)))
            && claims.release(Made::Socket, &entry.path)
    }
}
