//! A command's processes. Any of them can leave its group, but none can leave its sandbox.

use std::ffi::CString;
use std::time::{Duration, Instant};

use rustix::process::{Pid, Signal, kill_process};

use super::darwin;
use crate::Usage;

/// A process that is stuck in the kernel must not hold the caller for ever.
const PATIENCE: Duration = Duration::from_secs(5);

/// The two service names that tell one command's profile from every other.
#[derive(Clone)]
pub struct Marks(pub [CString; 2]);

impl Marks {
    pub fn new(run: &str) -> Self {
        let name = |end| format!("stockade.{}.{run}.{end}", std::process::id());
        Self(["inside", "outside"].map(|end| CString::new(name(end)).unwrap_or_default()))
    }

    pub fn names(&self) -> [&str; 2] {
        self.0.each_ref().map(|name| name.to_str().unwrap_or_default())
    }

    pub fn members(&self) -> Vec<Pid> {
        darwin::processes().into_iter().filter(|&pid| darwin::is_marked(pid, self)).collect()
    }

    /// Says whether there was anyone to signal.
    pub fn signal(&self, signal: Signal) -> bool {
        // Each is signalled as soon as it is recognised, before its number could pass to another.
        let members = darwin::processes().into_iter().filter(|&pid| darwin::is_marked(pid, self));
        members.filter(|&pid| kill_process(pid, signal).is_ok()).count() > 0
    }

    /// Returns when nobody is left, or with `false` if that takes too long.
    pub fn kill_all(&self) -> bool {
        let start = Instant::now();
        // One that forks and exits between the listing and its turn leaves a child for the next.
        while self.signal(Signal::KILL) || self.signal(Signal::KILL) {
            if start.elapsed() > PATIENCE {
                return false;
            }
            std::thread::sleep(Duration::from_millis(1));
        }
        true
    }
}

pub fn usage(members: &[Pid]) -> Usage {
    members.iter().map(|&pid| darwin::usage(pid)).fold(Usage::default(), |all, one| Usage {
        cpu: all.cpu + one.cpu,
        memory: all.memory + one.memory,
    })
}
