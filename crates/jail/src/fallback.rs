//! What `auto` does where full isolation can't be had.

use std::path::Path;

use stockade_policy::{IsolationLevel, ProcView};

use crate::Error;
use crate::native::{best_level, learn_limits};

/// Call it when a sandbox could not be set up. True if `auto` now stands for another level, so that
/// another attempt may work.
pub fn fall_back() -> bool {
    let levels = || [ProcView::Private, ProcView::Empty].map(best_level);
    let before = levels();
    learn_limits();
    levels() != before
}

/// Whether `auto` stands for this level because the host forbids a better one.
pub fn is_fallback(level: IsolationLevel, proc: ProcView) -> bool {
    cfg!(target_os = "linux") && level == IsolationLevel::Basic && best_level(proc) == level
}

/// A mount covers one name, and the file system may lead another past it.
pub fn no_mounts_over_aliases(path: &Path) -> Error {
    let cause =
        format!("the file system of {path:?} ignores case, and a mount hides only one spelling");
    Error::new("use full isolation", std::io::Error::other(cause))
        .remedy("pass `--isolation basic`, or move its folder to one of Linux's own file systems")
}
