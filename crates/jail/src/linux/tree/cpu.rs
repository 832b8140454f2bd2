//! Adds up a tree's CPU time, from one check to the next.

use std::collections::HashMap;
use std::time::Duration;

use super::meter::Tree;

/// The kernel adds a child's time to its parent's only if that waits for it. So this also keeps
/// what it has last seen of each process, which is all that is left of any other child.
#[derive(Default)]
pub struct CpuMeter {
    seen: HashMap<u32, Duration>,
    ended: Duration,
}

impl CpuMeter {
    /// `reaped` is the time of the orphans. Read it before the tree, or one could be in both.
    pub fn total(&mut self, reaped: Duration, tree: &Tree) -> Duration {
        let earlier = std::mem::replace(&mut self.seen, tree.own_cpu().collect());
        for (pid, time) in earlier.into_iter().filter(|(_, time)| !time.is_zero()) {
            // A walk can miss a process whose parent is ending.
            match self.seen.get(&pid) {
                Some(now) if *now >= time => {}
                None if std::path::Path::new(&format!("/proc/{pid}")).exists() => {
                    self.seen.insert(pid, time);
                }
                _ => self.ended += time,
            }
        }
        (reaped + tree.usage().cpu).max(self.ended + self.seen.values().sum::<Duration>())
    }
}
