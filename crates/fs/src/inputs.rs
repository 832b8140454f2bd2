//! Tells which paths a piece of work has looked at, so that its result can be kept while others change.

use std::cell::RefCell;
use std::path::{Path, PathBuf};

thread_local! {
    static CURRENT: RefCell<Option<Inputs>> = const { RefCell::new(None) };
}

/// The paths that were read, examined or followed, and the folders that were listed.
#[derive(Debug, Default)]
pub struct Inputs {
    paths: Vec<PathBuf>,
    listed: Vec<PathBuf>,
}

impl Inputs {
    /// Those of `work`, as far as it uses this crate on this thread.
    pub fn of<T>(work: impl FnOnce() -> T) -> (T, Self) {
        CURRENT.set(Some(Self::default()));
        (work(), CURRENT.take().unwrap_or_default())
    }

    /// Whether the work has looked at `path`, or at what would be below it.
    pub fn has(&self, path: &Path) -> bool {
        let bytes = crate::as_bytes(path);
        let is_at_or_below = |input: &PathBuf| {
            matches!(crate::as_bytes(input).strip_prefix(bytes), Some([] | [b'/', ..]))
        };
        self.paths.iter().any(is_at_or_below)
            || self.listed.iter().any(|folder| path.parent() == Some(folder))
    }

    pub(crate) fn note(path: &Path) {
        Self::add(|inputs| inputs.paths.push(path.components().collect()));
    }

    pub(crate) fn note_listing(folder: &Path) {
        Self::add(|inputs| inputs.listed.push(folder.into()));
    }

    fn add(change: impl FnOnce(&mut Self)) {
        // A destructor may use a file while its thread ends.
        let _ = CURRENT.try_with(|current| current.borrow_mut().as_mut().map(change));
    }
}
