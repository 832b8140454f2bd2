//! A descriptor that becomes readable to cancel a command.

use std::io;
use std::os::fd::{AsFd, BorrowedFd, OwnedFd};

/// [`Monitor::next`](crate::Monitor::next) can wait on it.
#[derive(Debug)]
pub struct Cancel {
    watched: OwnedFd,
    /// `None` for an eventfd, which is both ends.
    written: Option<OwnedFd>,
}

impl Cancel {
    /// One that has not been raised.
    #[cfg(target_os = "linux")]
    pub fn new() -> io::Result<Self> {
        let watched = rustix::event::eventfd(0, rustix::event::EventfdFlags::CLOEXEC)?;
        Ok(Self { watched, written: None })
    }

    /// One that has not been raised.
    #[cfg(not(target_os = "linux"))]
    pub fn new() -> io::Result<Self> {
        let (reader, writer) = io::pipe()?;
        rustix::io::ioctl_fionbio(&writer, true)?;
        Ok(Self { watched: reader.into(), written: Some(writer.into()) })
    }

    /// Makes it readable.
    pub fn raise(&self) {
        let _ =
            rustix::io::write(self.written.as_ref().unwrap_or(&self.watched), &1u64.to_ne_bytes());
    }
}

impl AsFd for Cancel {
    fn as_fd(&self) -> BorrowedFd<'_> {
        self.watched.as_fd()
    }
}
