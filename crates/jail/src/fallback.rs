//! What `auto` does on a host that forbids full isolation.

use stockade_policy::{IsolationLevel, ProcView};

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
