//! Notices when this process has run out of descriptors or memory.
//!
//! Most readers take a file that can't be opened for absent or harmless, which is right if it is
//! missing or forbidden. So whoever acts on what they found checks here first.

use std::io;
use std::path::Path;
use std::sync::atomic::Ordering::SeqCst;
use std::sync::atomic::{AtomicI32, AtomicU64};

use rustix::io::Errno;

use crate::{Context, Result};

static COUNT: AtomicU64 = AtomicU64::new(0);
static LATEST: AtomicI32 = AtomicI32::new(0);

/// A moment from which to tell whether any file has been passed over for that reason.
#[derive(Clone, Copy, Debug)]
pub struct Shortage(u64);

impl Shortage {
    /// From now on.
    pub fn watch() -> Self {
        Self(COUNT.load(SeqCst))
    }

    /// Looks at an error that is about to be ignored.
    pub fn note(error: &io::Error) {
        if let Some(errno @ (Errno::MFILE | Errno::NFILE | Errno::NOMEM)) =
            Errno::from_io_error(error)
        {
            LATEST.store(errno.raw_os_error(), SeqCst);
            COUNT.fetch_add(1, SeqCst);
        }
    }

    /// Fails if what was found in `folder` may be incomplete.
    pub fn check(self, folder: &Path) -> Result<()> {
        if COUNT.load(SeqCst) == self.0 {
            return Ok(());
        }
        Err(io::Error::from_raw_os_error(LATEST.load(SeqCst))).doing("check", folder)
    }
}
