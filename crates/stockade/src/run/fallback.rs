//! What `auto` does on a host that forbids full isolation.

use std::fs;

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
    if policy.isolation != IsolationLevel::Auto || !stockade_jail::is_fallback(*level, policy.proc)
    {
        return;
    }
    let warning = format!(
        "this host allows only basic isolation, which lacks: {}; `stockade doctor` says how to get the rest",
        missing.join(", ")
    );
    let told = policy.places.state.join("told");
    let earlier = fs::read_to_string(&told).unwrap_or_default();
    if !earlier.lines().any(|line| line == warning) {
        // If it can't be noted, it is said again.
        let _ = fs::write(told, format!("{earlier}{warning}\n"));
        policy.warnings.push(warning);
    }
}
