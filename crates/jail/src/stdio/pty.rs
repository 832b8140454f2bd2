//! A pseudo-terminal for one command.

use std::fs::File;
use std::io;
use std::os::fd::{AsFd, OwnedFd};
use std::path::PathBuf;

use rustix::fs::{Mode, OFlags};
use rustix::pty;
use rustix::termios::{self, Winsize};

/// Both sides of it.
pub struct Pty {
    /// The supervisor's side, which doesn't block.
    pub master: File,
    /// The command's side. macOS can't size a pty until it is open.
    pub slave: OwnedFd,
    /// The path of the command's side.
    pub device: PathBuf,
}

impl Pty {
    /// One with so many rows and columns.
    pub fn open((rows, columns): (u16, u16)) -> io::Result<Self> {
        let flags = OFlags::RDWR | OFlags::NOCTTY | OFlags::CLOEXEC;
        let master = rustix::fs::open("/dev/ptmx", flags, Mode::empty())?;
        pty::grantpt(&master).and_then(|()| pty::unlockpt(&master))?;
        let device: PathBuf =
            pty::ptsname(&master, Vec::new())?.to_string_lossy().into_owned().into();
        #[cfg(target_os = "linux")]
        let slave =
            pty::ioctl_tiocgptpeer(&master, pty::OpenptFlags::from_bits_retain(flags.bits()))?;
        #[cfg(not(target_os = "linux"))]
        let slave = rustix::fs::open(&device, flags, Mode::empty())?;
        resize(&master, rows, columns)?;
        Ok(Self { master: super::non_blocking(master)?, slave, device })
    }

    /// What must stay open until the last output has been read. macOS drops what is unread when the
    /// command's side is closed for the last time.
    pub fn into_output_guard(self) -> Option<OwnedFd> {
        cfg!(target_os = "macos").then_some(self.slave)
    }
}

/// Changes the size of a terminal.
pub fn resize(terminal: impl AsFd, rows: u16, columns: u16) -> io::Result<()> {
    let size = Winsize { ws_row: rows, ws_col: columns, ws_xpixel: 0, ws_ypixel: 0 };
    Ok(termios::tcsetwinsize(terminal, size)?)
}
