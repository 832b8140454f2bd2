//! Tells a signal that was sent to this process's whole group from one for it alone.
//!
//! A supervisor learns that from init. A process that has handed its command to another has no init
//! in its group, and keeps this child there instead.

use std::io::{self, Read, Write};
use std::os::fd::AsRawFd;
use std::os::unix::net::UnixStream;

use super::signals::with_all_blocked;
use super::sys::{self, signal_bit};

/// A child that blocks every signal. It ends when this is dropped, or this process dies.
pub struct GroupWitness {
    pid: i32,
    channel: UnixStream,
}

impl GroupWitness {
    /// It knows only of the signals that are sent from now on.
    pub fn start() -> io::Result<Self> {
        let (channel, far) = UnixStream::pair()?;
        // SAFETY: the child makes only system calls, and never returns.
        match with_all_blocked(|_| unsafe {
            Some(libc::fork()).filter(|&it| it != 0).unwrap_or_else(|| answer(&far))
        }) {
            -1 => Err(io::Error::last_os_error()),
            pid => Ok(Self { pid, channel }),
        }
    }

    /// Whether it has had this signal too, since it was last asked.
    pub fn has_had(&self, signal: i32) -> bool {
        let mut byte = [signal as u8];
        let asked = crate::socket::send_bytes(&self.channel, &byte);
        asked.and_then(|()| (&self.channel).read_exact(&mut byte)).is_ok() && byte == [1]
    }
}

fn answer(mut channel: &UnixStream) -> ! {
    let (mut signal, at_once) = ([0], libc::timespec { tv_sec: 0, tv_nsec: 0 });
    let mut is_open = sys::close_all_but([channel.as_raw_fd()]).is_ok();
    while is_open && channel.read_exact(&mut signal).is_ok() {
        let was_pending = sys::take_signal(&signal_bit(signal[0].into()), &at_once).is_ok();
        is_open = channel.write_all(&[was_pending.into()]).is_ok();
    }
    sys::exit(0)
}

impl Drop for GroupWitness {
    fn drop(&mut self) {
        // It exits by itself, since a host that ignores SIGCHLD may have freed its id.
        let _ = self.channel.shutdown(std::net::Shutdown::Both);
        sys::reap(self.pid);
    }
}
