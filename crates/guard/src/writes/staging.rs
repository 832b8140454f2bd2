//! Holds what a command writes to a protected file until it has closed it, and can be judged.

use std::collections::{BTreeSet, HashMap};
use std::fs::File;
use std::io::{self, Write};
use std::os::fd::{AsRawFd, OwnedFd};
use std::os::unix::fs::{FileExt, MetadataExt};
use std::path::{Path, PathBuf};

use rustix::io::Errno;
use stockade_fs::{Content, Stamp, memory_file};
use stockade_jail::Opening;

use super::{JudgeState, index_and_refs};
use crate::protected::Class;

/// Each holds a descriptor of the host's.
const MAX_OPEN: usize = 128;

#[derive(Default)]
pub(super) struct Staging {
    open: Vec<Staged>,
    /// The empty files that stand in until the command's bytes come.
    pub placeholders: BTreeSet<PathBuf>,
    /// By path, the inode that the command saw. Git puts that in its index.
    pub inodes: HashMap<PathBuf, u64>,
}

struct Staged {
    path: PathBuf,
    file: File,
    /// Of what was at the path.
    present: Option<Stamp>,
}

impl JudgeState {
    /// The file for the command. It holds a lock, which goes with its last descriptor.
    pub(super) fn stage(&mut self, path: &Path, opening: Opening) -> io::Result<OwnedFd> {
        if self.staging.open.len() >= MAX_OPEN {
            return Err(Errno::MFILE.into());
        }
        let (mut file, present) = (memory_file("staged")?, self.read(path).ok());
        let is_kept = !opening.truncates && !self.removals.has(path);
        file.write_all(present.as_ref().filter(|_| is_kept).map_or(&[], |it| &it.bytes))?;
        let mut options = File::options();
        let options = options.read(true).write(true).append(opening.appends);
        let given = options.open(format!("/proc/self/fd/{}", file.as_raw_fd()))?;
        given.lock()?;
        let mode = opening.new_mode.or(present.and_then(|it| it.mode)).unwrap_or(0o644);
        rustix::fs::fchmod(&file, rustix::fs::Mode::from_raw_mode(mode as _))?;
        self.staging.placeholders.remove(path);
        self.staging.open.push(Staged { path: path.into(), file, present: Stamp::at(path) });
        Ok(given.into())
    }

    /// Judges those that have been closed, or with `is_over` all. Tells whether any is left.
    pub(super) fn publish_closed(&mut self, is_over: bool) -> bool {
        let is_closed = |staged: &mut Staged| is_over || staged.file.try_lock().is_ok();
        for staged in Vec::from_iter(self.staging.open.extract_if(.., is_closed)) {
            self.begin_judgement(true);
            // The command has been told that it wrote, so only a denial can tell of a failure.
            if let Err(error) = self.publish(&staged) {
                let rule = format!("it could not be put in place: {error}");
                self.log.refuse(&staged.path, &rule, &staged.path);
            }
        }
        !self.staging.open.is_empty()
    }

    fn publish(&mut self, Staged { path, file, present }: &Staged) -> io::Result<()> {
        let found = file.metadata()?;
        let size = Some(found.len())
            .filter(|&size| size <= index_and_refs::MAX_BYTES)
            .ok_or(Errno::FBIG)?;
        let mut bytes = vec![0; size as usize];
        file.read_exact_at(&mut bytes, 0)?;
        let content = Content { bytes, mode: Some(found.mode() & 0o777) };
        let class = self.protected.classify(path);
        let is_unchanged = || self.read(path).is_ok_and(|now| now.bytes == content.bytes);
        let installed = match &class {
            _ if Stamp::at(path) != *present && !is_unchanged() => {
                Err(self.log.refuse(path, "it was changed from outside meanwhile", path))
            }
            // Its repository has gone.
            Class::Free => self.log.put(&content, path),
            class => self.install(path, class, content.clone(), None),
        };
        match installed {
            Ok(()) => drop(self.staging.inodes.insert(path.clone(), found.ino())),
            Err(_) => {
                self.removals.cancel(path);
                self.log.quarantine(path, content);
            }
        }
        installed.or_else(|error| match error.kind() {
            io::ErrorKind::PermissionDenied => Ok(()),
            _ => Err(error),
        })
    }
}
