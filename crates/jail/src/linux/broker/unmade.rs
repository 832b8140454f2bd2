//! Makes a path that was granted before it existed. The command's call says what it is to be.

use std::path::Path;

use rustix::fs::{self, CWD, Mode, ResolveFlags};
use rustix::io::{Errno, Result};
use stockade_policy::within;

use super::walk::HOLD;
use super::{Broker, Caller, Entry, View, status};

impl<L> Broker<L>
where
    Self: View,
{
    /// The host's own name for `path`, if that is such a grant or a missing folder above one. The
    /// folders above it are made.
    pub(super) fn unmade(&self, caller: &Caller, path: &Path) -> Result<Option<Entry>> {
        if self.files.unmade.is_empty() {
            return Ok(None);
        }
        let path = self.as_ruled(path);
        let is_on_the_way = |&(grant, existing): &(&std::path::PathBuf, &std::path::PathBuf)| {
            within(grant, &path) && !within(existing, &path)
        };
        let Some((_, existing)) = self.files.unmade.iter().find(is_on_the_way) else {
            return Ok(None);
        };
        let open = |from, name: &Path| {
            fs::openat2(from, name, HOLD, Mode::empty(), ResolveFlags::NO_SYMLINKS)
        };
        let mut folder = open(CWD, existing)?;
        let mut names = path.strip_prefix(existing).or(Err(Errno::INVAL))?.iter();
        let name = names.next_back().ok_or(Errno::INVAL)?.to_owned();
        for above in names {
            match fs::mkdirat(&folder, above, self.creation_mode(caller, 0o777)?.given) {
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
}
