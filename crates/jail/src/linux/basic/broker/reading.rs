//! Opens a file for reading in few system calls, where its path has no symlink or is a grant's.
//!
//! Whatever is unusual is left to the usual way.

use std::os::unix::ffi::OsStrExt;
use std::path::{Component, Path, PathBuf};

use rustix::fs::{self, CWD, Mode, OFlags, ResolveFlags};
use rustix::io::{Errno, Result};
use stockade_policy::files::{Effect, system};
use stockade_policy::within;

use super::{Basic, BasicView};
use crate::linux::broker::opening::CHANGING;
use crate::linux::broker::{Answer, Caller, Calls, HOLD, Named, Object, View, status};

pub const CALLS: &Calls<BasicView> = &[(libc::SYS_openat, Basic::open_at)];

/// The real path for one that has no symlink.
fn normal(path: &Path) -> PathBuf {
    let mut normal = PathBuf::with_capacity(path.as_os_str().len());
    for part in path.components() {
        match part {
            Component::ParentDir => drop(normal.pop()),
            part => normal.push(part),
        }
    }
    normal
}

impl Basic {
    fn open_at(&self, caller: &Caller) -> Result<Answer> {
        let (from, path) = (caller.int(0), caller.text(1)?);
        let flags = OFlags::from_bits_retain(caller.int(2) as u32);
        let plainly = match flags.intersects(CHANGING) {
            true => self.create_plainly(caller, from, &path),
            false if path.is_empty() => None,
            false => {
                let whole = self.whole_path(caller, from, &path);
                // The folder that it starts from may have moved since its path was read.
                let is_missing = || Path::new(&path).is_absolute() || caller.lacks(from, &path);
                whole.and_then(|whole| self.read_plainly(caller, &whole, flags, is_missing))
            }
        };
        let answer = plainly.unwrap_or_else(|| {
            let named = Named::from(caller, from, path.clone())?;
            self.open(caller, named, caller.int(2), caller.args[3])
        });
        self.draft_record(caller, (path.as_ref(), flags), answer?)
    }

    /// Whether the command has the host's own file at this real path, or a private folder's.
    fn is_plain(&self, path: &Path) -> bool {
        let is_shown = || matches!(self.files.effect_at(path), Some(Effect::Read | Effect::Write));
        !system::is_virtual(path)
            && (is_shown() || self.level.own.iter().any(|own| within(path, own)))
    }

    fn read_plainly(
        &self,
        caller: &Caller,
        path: &Path,
        flags: OFlags,
        is_missing: impl Fn() -> bool,
    ) -> Option<Result<Answer>> {
        let (named, held) = (normal(path), HOLD | (flags & OFlags::NOFOLLOW));
        let is_linked = || self.files.links.keys().any(|link| within(&named, link));
        let is_plain = self.is_plain(&named);
        if !is_plain && !is_linked() || stockade_fs::aliases::covers(&named) {
            return None;
        }
        let open = |resolve| fs::openat2(CWD, path, held, Mode::empty(), resolve);
        // A folder that is moved meanwhile changes where `..` leads.
        let climbs = path.as_os_str().as_bytes().windows(2).any(|pair| pair == b"..");
        let object = match open(ResolveFlags::NO_SYMLINKS) {
            Ok(fd) if !climbs => {
                let status = status(&fd, "".as_ref()).ok()?;
                Object { fd, path: named, is_foreign: false, status }
            }
            Ok(fd) => self.hold(fd).ok()?,
            Err(Errno::NOENT) if is_plain && self.is_plainly_absent(&named) && is_missing() => {
                caller.reply(Err(Errno::NOENT));
                return Some(Ok(Answer::Taken));
            }
            // Where it ends among the plain files, it matters to nobody which links led there.
            Err(Errno::LOOP) => {
                let object = self.hold(open(ResolveFlags::NO_MAGICLINKS).ok()?).ok()?;
                let is_cached = self.files.effect_at(&object.path) == Some(&Effect::Layered);
                (is_cached || self.is_plain(&object.path)).then_some(object)?
            }
            Err(_) => return None,
        };
        Some(self.open_existing(caller, object, flags))
    }
}
