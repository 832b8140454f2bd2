//! Opens a FIFO for the broker, and is killed if a signal interrupts the command's call.

use std::ffi::CString;
use std::os::fd::{AsRawFd, RawFd};

use super::message::Channel;
use crate::linux::sys;

pub struct Arguments<'a> {
    pub broker: &'a Channel<sys::Result<()>, ()>,
    pub fifo: RawFd,
    pub path: CString,
    pub flags: i32,
}

pub extern "C" fn main(Arguments { broker, fifo, path, flags }: &Arguments<'_>) -> ! {
    let opened = sys::die_with_parent()
        .and_then(|_| sys::close_all_but([broker.as_raw_fd(), *fifo]))
        .and_then(|()| sys::openat(libc::AT_FDCWD, path, *flags));
    let _ = match opened {
        Ok(fd) => broker.send(Ok(()), &[fd as RawFd]),
        Err(errno) => broker.send(Err(errno), &[]),
    };
    sys::exit(0)
}
