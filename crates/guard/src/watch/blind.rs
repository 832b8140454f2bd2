//! Stands in where there is no inotify. That is on macOS, whose rules hold for a path whichever file
//! has it, so nothing is masked again.

use std::path::{Path, PathBuf};
use std::sync::Arc;
use std::sync::atomic::{AtomicU64, Ordering};

/// How much a lookout had seen at some moment.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub struct Generation(u64);

/// Watches for one session.
#[derive(Debug, Default)]
pub struct Watcher(AtomicU64);

impl Watcher {
    /// No two tallies are equal.
    pub fn tally(&self) -> Generation {
        Generation(self.0.fetch_add(1, Ordering::Relaxed))
    }

    /// Would watch these paths, and everything directly in these folders.
    pub fn cover_paths<'a>(
        &self,
        _: impl Iterator<Item = &'a Path>,
        _: impl Iterator<Item = &'a Path>,
    ) {
    }

    pub(crate) fn cover_survey<'a>(
        &self,
        _: (&[PathBuf], &Path),
        _: impl Iterator<Item = &'a Path>,
    ) {
    }
}

/// There is never one.
pub(crate) enum Watch {}

impl Watch {
    pub fn new(_: &Arc<crate::Scope>, _: &Arc<crate::secrets::Arrivals>) -> std::io::Result<Self> {
        Err(std::io::ErrorKind::Unsupported.into())
    }

    pub fn has_started(&self) -> bool {
        match *self {}
    }

    pub fn replaced(
        &mut self,
        _: &[crate::masks::Mask],
        _: &mut Vec<PathBuf>,
    ) -> Option<std::collections::BTreeSet<usize>> {
        match *self {}
    }

    pub fn bell(&self) -> &Arc<std::os::fd::OwnedFd> {
        match *self {}
    }

    pub fn publish(&mut self, _: &Path) {
        match *self {}
    }

    pub fn wake_after(&self, _: Option<std::time::Duration>) -> std::io::Result<()> {
        match *self {}
    }
}

impl std::os::fd::AsFd for Watch {
    fn as_fd(&self) -> std::os::fd::BorrowedFd<'_> {
        match *self {}
    }
}
