//! What `auto` does where full isolation can't be had.

use std::fs;

use stockade_fs::aliases;
use stockade_policy::Policy;

use crate::{Error, ErrorCode, Isolation, IsolationLevel};

/// Tries `start` once more if its failure shows that `auto` must mean another level here.
pub fn at_best_level<T>(mut start: impl FnMut() -> Result<T, Error>) -> Result<T, Error> {
    match start() {
        Err(error) if error.code == ErrorCode::CannotConfine && stockade_jail::fall_back() => {
            start()
        }
        other => other,
    }
}

/// Warns of a level that was not asked for, unless this user has had the same warning.
pub fn warn_once(Isolation { level, missing }: &Isolation, policy: &mut Policy) {
    if policy.isolation != IsolationLevel::Auto {
        return;
    }
    let missing = missing.join(", ");
    let warning = if *level == IsolationLevel::Basic && aliases::covers(policy.places.origin()) {
        format!(
            "the workspace's file system ignores case, so it gets basic isolation, which lacks: {missing}; \
             a project on one of Linux's own file systems can have the rest"
        )
    } else if stockade_jail::is_fallback(*level, policy.proc) {
        format!(
            "this host allows only basic isolation, which lacks: {missing}; `stockade doctor` says how to get the rest"
        )
    } else {
        return;
    };
    let told = policy.places.state.join("told");
    let earlier = fs::read_to_string(&told).unwrap_or_default();
    if !earlier.lines().any(|line| line == warning) {
        // If it can't be noted, it is said again.
        let _ = fs::write(told, format!("{earlier}{warning}\n"));
        policy.warnings.push(warning);
    }
}
