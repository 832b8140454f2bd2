//! Lets an idle process hold a cache layer only until another wants it.
//!
//! Each such process has a FIFO beside the layers open for reading. Whoever wants a layer writes a
//! byte there, which nobody takes out, and waits until the FIFO has no reader.

use std::ffi::CString;
use std::fs::{File, TryLockError};
use std::io;
use std::os::fd::{AsFd, BorrowedFd, OwnedFd};
use std::path::{Path, PathBuf};
use std::sync::atomic::{AtomicUsize, Ordering::SeqCst};

use rustix::event::{PollFd, PollFlags, Timespec, poll};
use rustix::fs::{Mode, OFlags};
use rustix::io::{Errno, ioctl_fionread, retry_on_intr};

/// A process that takes longer has been stopped, and keeps its layer.
const GIVES_WAY_WITHIN: Timespec = Timespec { tv_sec: 2, tv_nsec: 0 };

/// How many this process has. It can't wait for itself.
static LEASES: AtomicUsize = AtomicUsize::new(0);

/// Is readable once this process must drop its idle sandboxes, and then this.
pub struct LayerLease(OwnedFd);

fn fifo(layers: &Path) -> PathBuf {
    layers.with_extension("leases")
}

fn open_fifo(layers: &Path, access: OFlags) -> rustix::io::Result<OwnedFd> {
    rustix::fs::open(fifo(layers), access | OFlags::NONBLOCK | OFlags::CLOEXEC, Mode::empty())
}

impl LayerLease {
    /// Call it before a layer in `layers` is taken, or before its command's end is made known.
    pub fn open(layers: &Path) -> io::Result<Self> {
        // As a writer too, it isn't woken when the last other one goes.
        let opened = match open_fifo(layers, OFlags::RDWR) {
            Err(Errno::NOENT) => {
                let path = CString::new(stockade_fs::as_bytes(&fifo(layers)))?;
                // SAFETY: the path ends in a null. A failure shows when it is opened.
                unsafe { libc::mkfifo(path.as_ptr(), 0o600) };
                open_fifo(layers, OFlags::RDWR)
            }
            opened => opened,
        };
        Ok(opened.map(Self).inspect(|_| _ = LEASES.fetch_add(1, SeqCst))?)
    }

    /// Whether another process is waiting.
    pub fn is_reclaimed(&self) -> bool {
        ioctl_fionread(&self.0) != Ok(0)
    }
}

impl AsFd for LayerLease {
    fn as_fd(&self) -> BorrowedFd<'_> {
        self.0.as_fd()
    }
}

impl Drop for LayerLease {
    fn drop(&mut self) {
        LEASES.fetch_sub(1, SeqCst);
    }
}

/// Has idle processes give up their layers. They take none again while the result lives.
pub fn reclaim(layers: &Path) -> Option<OwnedFd> {
    let fifo = (LEASES.load(SeqCst) == 0).then(|| open_fifo(layers, OFlags::WRONLY).ok())??;
    crate::without_sigpipe(|| Ok(rustix::io::write(&fifo, b"\n")?)).ok()?;
    let hang_up = || poll(&mut [PollFd::new(&fifo, PollFlags::empty())], Some(&GIVES_WAY_WITHIN));
    retry_on_intr(hang_up).ok().map(|_| fifo)
}

/// The number of the first layer that nobody has, or `limit` if that is lower.
pub fn first_free_layer(layers: &Path, limit: u32) -> u32 {
    let is_locked = |number: &u32| {
        let lock = File::open(layers.join(number.to_string()).join("lock"));
        lock.is_ok_and(|lock| matches!(lock.try_lock(), Err(TryLockError::WouldBlock)))
    };
    (0..limit).take_while(is_locked).count() as u32
}
