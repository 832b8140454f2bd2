//! The limits that the monitor holds a process tree to.

use stockade_policy::Limits;

/// Several times what a build on a large machine has at once.
const PROCESSES: u64 = 2048;

/// The most processes and bytes: the user's limits, else a session's own, else any number.
pub fn of(limits: &Limits) -> (u64, u64) {
    let or_default = |limit: Option<u64>, default: fn() -> u64| {
        limit.or_else(|| limits.has_defaults.then(default)).unwrap_or(u64::MAX)
    };
    (or_default(limits.processes, || PROCESSES), or_default(limits.memory, most_memory))
}

/// Three quarters of the machine's.
fn most_memory() -> u64 {
    // SAFETY: it takes no pointer.
    let pages = unsafe { libc::sysconf(libc::_SC_PHYS_PAGES) };
    u64::try_from(pages).map_or(u64::MAX, |pages| pages / 4 * 3 * rustix::param::page_size() as u64)
}
