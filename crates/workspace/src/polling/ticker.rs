//! A descriptor that becomes readable at a steady pace.

use std::io::{self, ErrorKind, Read, Write};
use std::os::fd::{AsFd, BorrowedFd};
use std::os::unix::net::UnixStream;
use std::time::Duration;

/// Its thread ends when it is dropped.
pub struct Ticker(UnixStream);

impl Ticker {
    /// It is readable at once, and then after each `pause`.
    pub fn new(pause: Duration) -> io::Result<Self> {
        let (near, mut far) = UnixStream::pair()?;
        near.set_nonblocking(true)?;
        far.set_read_timeout(Some(pause))?;
        let goes_on = |error: io::Error| {
            matches!(error.kind(), ErrorKind::WouldBlock | ErrorKind::Interrupted)
        };
        let tick =
            move || while far.write_all(&[0]).is_ok() && far.read(&mut [0]).is_err_and(goes_on) {};
        std::thread::Builder::new().name("stockade-ticker".into()).spawn(tick)?;
        Ok(Self(near))
    }

    pub fn clear(&mut self) {
        while matches!(self.0.read(&mut [0; 64]), Ok(1..)) {}
    }
}

impl AsFd for Ticker {
    fn as_fd(&self) -> BorrowedFd<'_> {
        self.0.as_fd()
    }
}
