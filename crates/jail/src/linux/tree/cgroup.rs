//! Lets the kernel hold a command to its limits, where the user may make a cgroup.

use std::fs::{self, File};
use std::os::fd::{AsFd, BorrowedFd};
use std::path::{Path, PathBuf};
use std::sync::atomic::{AtomicU64, Ordering};

use stockade_policy::Limits;

use crate::Ending;

/// The command shares the host's memory until it execs, and an OOM kill takes all who share. This
/// much is never reached before then; the supervisor's watch enforces anything lower.
const MIN_MEMORY: u64 = 16 << 20;

/// The kernel counts threads as processes. The limit is on processes, so the watch enforces it, and
/// the kernel only stops a fork bomb from running away between two looks.
const THREAD_ALLOWANCE: u64 = 2048;
const MAX_PIDS: u64 = 1 << 22;

/// One controller's files, in cgroup v2 and v1.
struct Controller {
    name: &'static str,
    limit: [&'static str; 2],
    /// A file, and the counter in it that shows the limit was hit.
    events: [(&'static str, &'static str); 2],
    ending: Ending,
}

const MEMORY: Controller = Controller {
    name: "memory",
    limit: ["memory.max", "memory.limit_in_bytes"],
    events: [("memory.events", "oom_kill "), ("memory.oom_control", "oom_kill ")],
    ending: Ending::Memory,
};

const PIDS: Controller = Controller {
    name: "pids",
    limit: ["pids.max"; 2],
    events: [("pids.events", "max "); 2],
    ending: Ending::Processes,
};

/// The cgroups of one command: one in v2, one for each controller in v1.
pub struct Cgroup {
    folders: Vec<(PathBuf, File)>,
    counters: Vec<(PathBuf, &'static str, Ending)>,
}

impl Cgroup {
    /// `None` where there is no limit, or no cgroup to be had.
    pub fn create(limits: &Limits) -> Option<Self> {
        static COUNT: AtomicU64 = AtomicU64::new(0);
        limits.memory.or(limits.processes)?;
        let name =
            format!("stockade-{}-{}", std::process::id(), COUNT.fetch_add(1, Ordering::Relaxed));
        let mut cgroup = Self { folders: Vec::new(), counters: Vec::new() };
        let pids =
            limits.processes.map(|count| count.saturating_add(THREAD_ALLOWANCE).min(MAX_PIDS));
        for (controller, limit) in
            [(MEMORY, limits.memory.map(|bytes| bytes.max(MIN_MEMORY))), (PIDS, pids)]
        {
            limit.and_then(|limit| cgroup.add(&controller, &name, limit));
        }
        Some(cgroup).filter(|cgroup| !cgroup.folders.is_empty())
    }

    fn add(&mut self, controller: &Controller, name: &str, limit: u64) -> Option<()> {
        let (parent, version) = delegated(controller.name)?;
        let folder = parent.join(name);
        if !self.folders.iter().any(|(made, _)| *made == folder) {
            sweep(&parent);
            fs::create_dir(&folder).ok()?;
            let entry = File::options().write(true).open(folder.join("cgroup.procs"));
            self.folders
                .push((folder.clone(), entry.inspect_err(|_| drop(fs::remove_dir(&folder))).ok()?));
        }
        fs::write(folder.join(controller.limit[version]), limit.to_string()).ok()?;
        if controller.ending == Ending::Memory {
            // Swap would let it go on past the limit. Without swap accounting these are absent.
            let _ = fs::write(folder.join("memory.swap.max"), "0");
            let _ = fs::write(folder.join("memory.memsw.limit_in_bytes"), limit.to_string());
        }
        let (file, counter) = controller.events[version];
        self.counters.push((folder.join(file), counter, controller.ending));
        Some(())
    }

    /// The files that a process joins by.
    pub fn entries(&self) -> impl Iterator<Item = BorrowedFd<'_>> {
        self.folders.iter().map(|(_, entry)| entry.as_fd())
    }

    /// The limit that the kernel has enforced, if any.
    pub fn exceeded(&self) -> Option<Ending> {
        self.counters.iter().find_map(|(file, counter, ending)| {
            let text = fs::read_to_string(file).ok()?;
            (text.lines().find_map(|line| line.strip_prefix(counter))? != "0").then_some(*ending)
        })
    }
}

impl Drop for Cgroup {
    fn drop(&mut self) {
        for (folder, _) in &self.folders {
            let _ = fs::remove_dir(folder);
        }
    }
}

/// Where this user can make a cgroup with `controller`, and the index of that version's files.
pub fn delegated(controller: &str) -> Option<(PathBuf, usize)> {
    let membership = fs::read_to_string("/proc/self/cgroup").ok()?;
    let is_writable = |path: &Path| rustix::fs::access(path, rustix::fs::Access::WRITE_OK).is_ok();
    membership.lines().find_map(|line| {
        let (controllers, path) = line.split_once(':')?.1.split_once(":/")?;
        let own = Path::new("/sys/fs/cgroup").join(controllers).join(path);
        if controllers.split(',').any(|name| name == controller) {
            return is_writable(&own).then_some((own, 1));
        }
        // A v2 cgroup with processes can't pass controllers down, so the new one is a sibling.
        let passes_it = |folder: &&Path| {
            let passed =
                fs::read_to_string(folder.join("cgroup.subtree_control")).unwrap_or_default();
            passed.split_whitespace().any(|name| name == controller)
                && is_writable(&folder.join("cgroup.procs"))
        };
        let found = own.ancestors().take(2).find(passes_it).filter(|_| controllers.is_empty())?;
        // A sibling would leave behind the limits of the caller's own cgroup.
        let is_limited = |name: &str| {
            fs::read_to_string(own.join(name)).is_ok_and(|text| !text.starts_with("max"))
        };
        (found == own || !["memory.max", "cpu.max"].into_iter().any(is_limited))
            .then(|| (found.to_owned(), 0))
    })
}

/// Removes the cgroups of supervisors that were killed. The kernel refuses for one still in use.
fn sweep(parent: &Path) {
    for entry in fs::read_dir(parent).into_iter().flatten().flatten() {
        let name = entry.file_name();
        let owner = name.to_str().and_then(|name| name.strip_prefix("stockade-")?.split_once('-'));
        if owner.is_some_and(|(pid, _)| !Path::new("/proc").join(pid).exists()) {
            let _ = fs::remove_dir(entry.path());
        }
    }
}
