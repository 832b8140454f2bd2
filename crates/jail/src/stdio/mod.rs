//! The descriptors that become a command's stdin, stdout and stderr.

mod output_tap;
mod pty;

use std::fs::File;
use std::io::{self, IsTerminal, Read, Seek};
use std::os::fd::{BorrowedFd, OwnedFd};
use std::path::PathBuf;

use rustix::fs::{FileType, OFlags};
use rustix::io::Errno;
use rustix::stdio::{stderr, stdin, stdout};

pub use self::output_tap::{OutputSink, OutputTap, is_beyond_tap, is_same_file};
pub use self::pty::{Pty, resize};
use crate::Error;
use crate::error::Doing;

/// Of a file given as stdin.
const MAX_COPY_BYTES: u64 = 64 << 20;

/// Paths opened through a folder's descriptor would be looked up among the host's files, past every
/// mask.
pub(crate) fn refuse_folders(stdio: [BorrowedFd<'_>; 3]) -> Result<(), Error> {
    for fd in stdio {
        let kind = FileType::from_raw_mode(rustix::fs::fstat(fd).doing("pass on stdio")?.st_mode);
        if kind.is_dir() {
            return Err(Error::new("use a folder as stdin, stdout or stderr", Errno::ISDIR));
        }
    }
    Ok(())
}

/// The same descriptor, whose reads and writes no longer wait.
pub fn non_blocking(fd: impl Into<OwnedFd>) -> io::Result<File> {
    let file = File::from(fd.into());
    rustix::fs::fcntl_setfl(&file, OFlags::NONBLOCK)?;
    Ok(file)
}

/// A file with no name that holds what `content` gives, to be read from its start.
pub fn anonymous_file(mut content: impl Read) -> io::Result<File> {
    #[cfg(target_os = "linux")]
    let mut file = File::from(rustix::fs::memfd_create("stdin", rustix::fs::MemfdFlags::CLOEXEC)?);
    #[cfg(not(target_os = "linux"))]
    let mut file = tempfile::tempfile()?;
    io::copy(&mut content, &mut file)?;
    file.rewind().map(|()| file)
}

/// The regular file that this process's stdin is, where `/dev/stdin` would open it again by name.
pub fn stdin_path() -> Option<PathBuf> {
    let found = rustix::fs::fstat(stdin()).ok()?;
    let is_file = FileType::from_raw_mode(found.st_mode).is_file();
    is_file.then(|| std::fs::read_link("/proc/self/fd/0").ok()).flatten()
}

/// Leaves the caller's offset as it was, for another attempt at the run or a loop around it.
pub fn copy_of_stdin() -> io::Result<File> {
    let mut own = File::from(stdin().try_clone_to_owned()?);
    if own.metadata()?.len() > MAX_COPY_BYTES {
        return Err(io::Error::other("stdin is a protected file of over 64 MiB; use a pipe"));
    }
    let offset = own.stream_position()?;
    let copy = anonymous_file((&own).take(MAX_COPY_BYTES));
    own.seek(io::SeekFrom::Start(offset)).and(copy)
}

/// The device of the terminal that this process's stdio is on.
pub fn terminal_device() -> Option<PathBuf> {
    let terminal = [stdin(), stdout(), stderr()].into_iter().find(IsTerminal::is_terminal)?;
    let name = rustix::termios::ttyname(terminal, Vec::new()).ok()?;
    name.into_string().ok().map(PathBuf::from)
}
