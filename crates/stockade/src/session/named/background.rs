//! Starts a process that listens on a socket in the state folder, and outlives its caller.

use std::ffi::OsString;
use std::fs::{self, File};
use std::io::{self, ErrorKind};
use std::os::fd::{AsFd, OwnedFd};
use std::os::unix::fs::MetadataExt;
use std::os::unix::net::{UnixListener, UnixStream};
use std::path::{Path, PathBuf};
use std::process::{Command, Stdio};

use stockade_jail::socket::address;

use crate::Error;

/// Names the socket that is such a process's stdin.
const SOCKET_VARIABLE: &str = "STOCKADE_HOLDER_SOCKET";

pub fn connect(folder: &Path, name: &str) -> io::Result<UnixStream> {
    let open = File::open(folder)?;
    UnixStream::connect(address(folder, &open, name))
}

/// If nobody listens, `start` is to spawn `program`. Also says whether it has.
pub fn connect_or_start(
    (folder, name): (&Path, &str),
    program: &[OsString],
    start: impl FnOnce(&mut Command) -> io::Result<()>,
) -> io::Result<(UnixStream, bool)> {
    stockade_fs::state::private_folders(folder)?;
    // Of two first calls, one starts the process and the other finds its socket.
    let folder_lock = File::open(folder)?;
    folder_lock.lock()?;
    let address = address(folder, &folder_lock, name);
    match UnixStream::connect(&address) {
        Err(cause) if cause.kind() == ErrorKind::NotFound => {}
        Err(cause) if cause.kind() == ErrorKind::ConnectionRefused => fs::remove_file(&address)?,
        connected => return Ok((connected?, false)),
    }
    let (listener, stream) = (UnixListener::bind(&address)?, UnixStream::connect(&address)?);
    let (program, arguments) = program.split_first().ok_or(ErrorKind::InvalidInput)?;
    let mut command = Command::new(program);
    command.args(arguments).env(SOCKET_VARIABLE, folder.join(name));
    start(command.stdin(OwnedFd::from(listener)).stdout(Stdio::null()).stderr(Stdio::null()))
        .map_err(|cause| io::Error::other(format!("{program:?} doesn't start: {cause}")))?;
    Ok((stream, true))
}

/// The socket of such a process. It is removed when this is dropped.
pub struct OwnSocket {
    pub listener: UnixListener,
    path: PathBuf,
    inode: u64,
}

impl OwnSocket {
    pub fn path() -> Result<PathBuf, Error> {
        std::env::var_os(SOCKET_VARIABLE).map(PathBuf::from).ok_or_else(|| {
            Error::invalid("this is started by `stockade run --session NAME`, not by hand")
        })
    }

    /// Also leaves the caller's terminal, folder and descriptors behind.
    pub fn take(path: PathBuf) -> io::Result<Self> {
        stockade_jail::detach()?;
        let listener = UnixListener::from(io::stdin().as_fd().try_clone_to_owned()?);
        Ok(Self { listener, inode: path.symlink_metadata()?.ino(), path })
    }

    pub fn is_replaced(&self) -> bool {
        !self.path.symlink_metadata().is_ok_and(|found| found.ino() == self.inode)
    }
}

impl Drop for OwnSocket {
    fn drop(&mut self) {
        if !self.is_replaced() {
            let _ = fs::remove_file(&self.path);
        }
    }
}
