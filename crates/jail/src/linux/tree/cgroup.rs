//! Lets the kernel hold a command to its limits, where the user may make a cgroup.

use std::fs::{self, File};
use std::os::fd::{AsFd, BorrowedFd};
use std::path::{Path, PathBuf};
use std::sync::atomic::{AtomicU64, Ordering};
use std::time::Duration;

use stockade_policy::Limits;

use crate::{Ending, Error};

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

/// In microseconds. A command that may use half a core runs for half of each.
const CPU_PERIOD: u64 = 100_000;
/// The kernel takes no smaller share of that.
const MIN_QUOTA: u64 = 1000;

/// The cgroups of one command: one in v2, one for each controller in v1.
#[derive(Default)]
pub struct Cgroup {
    folders: Vec<(PathBuf, File)>,
    counters: Vec<(PathBuf, &'static str, Ending)>,
    /// The folder that counts CPU time, its version's index, and the limit.
    cpu_time: Option<(PathBuf, usize, Duration)>,
}

impl Cgroup {
    /// `None` where there is no limit, or no cgroup to be had and the limits hold without one.
    pub fn create(limits: &Limits) -> Result<Option<Self>, Error> {
        static COUNT: AtomicU64 = AtomicU64::new(0);
        let fraction = limits.millicores.filter(|millicores| millicores % 1000 != 0);
        if limits.memory.or(limits.processes).or(fraction).is_none() && limits.cpu_time.is_none() {
            return Ok(None);
        }
        let name =
            format!("stockade-{}-{}", std::process::id(), COUNT.fetch_add(1, Ordering::Relaxed));
        let mut cgroup = Self::default();
        let pids =
            limits.processes.map(|count| count.saturating_add(THREAD_ALLOWANCE).min(MAX_PIDS));
        for (controller, limit) in
            [(MEMORY, limits.memory.map(|bytes| bytes.max(MIN_MEMORY))), (PIDS, pids)]
        {
            limit.and_then(|limit| cgroup.add(&controller, &name, limit));
        }
        cgroup.cpu_time = limits.cpu_time.and_then(|limit| {
            // In v2, a cgroup counts CPU time whichever controllers it has.
            let joined = cgroup.join("cpuacct", &name);
            let in_v2 = |it: &&str| delegated(it).is_some_and(|(_, version)| version == 0);
            let joined =
                joined.or_else(|| cgroup.join(["cpu", "pids"].into_iter().find(in_v2)?, &name));
            joined.map(|(folder, version)| (folder, version, limit))
        });
        if fraction.is_some_and(|millicores| cgroup.cap_cpu(&name, millicores).is_none()) {
            let cause = std::io::Error::other("you can't create a cgroup with the cpu controller");
            return Err(Error::new("limit the command to a part of a core", cause)
                .remedy("give --cpus a whole number"));
        }
        Ok(Some(cgroup).filter(|cgroup| !cgroup.folders.is_empty()))
    }

    /// The command's cgroup that has this controller, and the index of that version's files.
    fn join(&mut self, controller: &str, name: &str) -> Option<(PathBuf, usize)> {
        let (parent, version) = delegated(controller)?;
        let folder = parent.join(name);
        if !self.folders.iter().any(|(made, _)| *made == folder) {
            sweep(&parent);
            fs::create_dir(&folder).ok()?;
            let entry = File::options().write(true).open(folder.join("cgroup.procs"));
            self.folders
                .push((folder.clone(), entry.inspect_err(|_| drop(fs::remove_dir(&folder))).ok()?));
        }
        Some((folder, version))
    }

    /// Both versions have that period unless they are given another.
    fn cap_cpu(&mut self, name: &str, millicores: u64) -> Option<()> {
        let (folder, version) = self.join("cpu", name)?;
        let quota = millicores.saturating_mul(CPU_PERIOD / 1000).max(MIN_QUOTA);
        fs::write(folder.join(["cpu.max", "cpu.cfs_quota_us"][version]), quota.to_string()).ok()
    }

    fn add(&mut self, controller: &Controller, name: &str, limit: u64) -> Option<()> {
        let (folder, version) = self.join(controller.name, name)?;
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

    /// It has the time of the children that nobody has waited for, too.
    pub fn is_over_cpu_time(&self) -> bool {
        let is_over = |(folder, version, limit): &(PathBuf, usize, Duration)| {
            let (file, unit) = [("cpu.stat", 1000), ("cpuacct.usage", 1)][*version];
            let text = fs::read_to_string(folder.join(file)).ok()?;
            let used: u64 = text.split_whitespace().find_map(|word| word.parse().ok())?;
            Some(Duration::from_nanos(used.saturating_mul(unit)) > *limit)
        };
        self.cpu_time.as_ref().and_then(is_over) == Some(true)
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
