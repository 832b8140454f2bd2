//! Refuses every change to what a glob of `files.read_only` matches.

use std::io;
use std::os::unix::fs::MetadataExt;
use std::path::{Path, PathBuf};

use rustix::io::Errno;
use stockade_jail::{Change, Verdict, Write};

use super::{JudgeState, moves};
use crate::protected::{Class, Protected};

/// Whether the write needs a closer look.
pub(super) fn concerns(protected: &Protected, write: &Write<'_>) -> bool {
    !protected.read_only.is_empty()
        && match write.change {
            Change::Open(opening) if opening.is_linked => true,
            Change::Link(_) | Change::Rename(_) | Change::Exchange(_) | Change::Symlink(_) => true,
            _ => protected.read_only_rule(write.path).is_some(),
        }
}

impl JudgeState {
    /// Gives `None` if the globs have nothing against the write.
    pub(super) fn judge_read_only(&mut self, write: &Write<'_>) -> io::Result<Option<Verdict>> {
        let (protected, path) = (self.protected.clone(), write.path);
        if protected.read_only.is_empty() {
            return Ok(None);
        }
        // `mkdir -p` must hear that the folder is there.
        if matches!(write.change, Change::Folder) && path.exists() {
            return Err(Errno::EXIST.into());
        }
        self.require_writable(path)?;
        let is_free = || matches!(protected.classify(path), Class::Free | Class::Ancestor(_));
        match write.change {
            Change::Open(opening) if opening.is_linked => {
                let is_same =
                    |it: &&PathBuf| it.metadata().is_ok_and(|it| it.ino() == opening.inode);
                let mut others = protected.read_only.linked.iter().filter(is_same);
                others.try_for_each(|other| self.require_writable(other))?;
            }
            Change::Symlink(_) => self.require_no_start(path)?,
            // Until then, another thread could put a folder or a symlink in the place of the file.
            Change::Link(_) | Change::Rename(_) | Change::Exchange(_)
                if !write.is_alone && is_free() =>
            {
                return Ok(Some(Verdict::Alone));
            }
            Change::Link(source) | Change::Rename(source) => {
                self.require_movable(source.path, path)?
            }
            Change::Exchange(source) => {
                self.require_movable(source.path, path)?;
                self.require_movable(path, source.path)?;
            }
            _ => {}
        }
        Ok(None)
    }

    fn require_writable(&mut self, path: &Path) -> io::Result<()> {
        let rule = self.protected.read_only_rule(path);
        rule.map_or(Ok(()), |rule| Err(self.log.refuse_for_good(path, &rule)))
    }

    fn require_no_start(&mut self, link: &Path) -> io::Result<()> {
        let rule = self.protected.read_only.starts_below(link);
        rule.map_or(Ok(()), |rule| Err(self.log.refuse_for_good(link, &rule)))
    }

    /// Nothing that moves may match, where it is or where it would be.
    fn require_movable(&mut self, from: &Path, to: &Path) -> io::Result<()> {
        let mut check = |rest: &Path| {
            let [now, then] = [from, to].map(|top| top.iter().chain(rest).collect::<PathBuf>());
            self.require_writable(&now)?;
            self.require_writable(&then)?;
            if now.is_symlink() { self.require_no_start(&then) } else { Ok(()) }
        };
        check(Path::new(""))?;
        match from.symlink_metadata().is_ok_and(|found| found.is_dir()) {
            true => moves::walk(from, |rest, _| check(rest).map(|()| true)),
            false => Ok(()),
        }
    }
}
