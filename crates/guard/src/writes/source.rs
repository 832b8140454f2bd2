//! Reads the file that a call is linking or moving.

use std::fs::File;
use std::io::{self, Read};
use std::os::fd::AsRawFd;

use rustix::fs::{FileType, Timespec};
use stockade_fs::Content;
use stockade_jail::Source;

use super::refused;

/// Its content, read with the command's rights, and its mtime.
pub(super) fn read_source(source: &Source<'_>, limit: u64) -> io::Result<(Content, Timespec)> {
    let found = rustix::fs::fstat(source.file)?;
    let modified = Timespec { tv_sec: found.st_mtime as _, tv_nsec: found.st_mtime_nsec as _ };
    let content = match FileType::from_raw_mode(found.st_mode) {
        FileType::Symlink => {
            let text = rustix::fs::readlinkat(source.file, "", Vec::new())?;
            Content { bytes: text.into_bytes(), mode: None }
        }
        FileType::RegularFile => {
            let file = File::open(format!("/proc/self/fd/{}", source.file.as_raw_fd()))?;
            let mut bytes = Vec::with_capacity((found.st_size as u64).min(limit) as usize + 1);
            file.take(limit).read_to_end(&mut bytes)?;
            Content { bytes, mode: Some(found.st_mode as u32 & 0o777) }
        }
        _ => return Err(refused()),
    };
    Ok((content, modified))
}
