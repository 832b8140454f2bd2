//! Measures a sandbox's process tree through the host's `/proc`.

use std::collections::BTreeMap;
use std::fs;
use std::io::Read;
use std::time::Duration;

use crate::Usage;

/// Below this, what the host adds to the kernel's figure for the largest process hardly matters.
const SMALL_HOST: u64 = 16 << 20;

const MAX_COMMAND_BYTES: usize = 200;

/// The processes under init at one moment.
#[derive(Default)]
pub struct Tree(Vec<Process>);

struct Process {
    pid: u32,
    parent: u32,
    /// One that shows its memory.
    thread: u32,
    ticks: u64,
    /// Those of the children that it has reaped.
    reaped_ticks: u64,
    private_pages: u64,
    file_pages: u64,
}

/// Whether this kernel lists a process's children.
pub fn is_available() -> bool {
    fs::exists("/proc/thread-self/children").unwrap_or(false)
}

pub fn threads(pid: u32) -> impl Iterator<Item = u32> {
    let entries = fs::read_dir(format!("/proc/{pid}/task")).into_iter().flatten().flatten();
    entries.filter_map(|entry| entry.file_name().to_str()?.parse().ok())
}

pub fn children(pid: u32) -> Vec<u32> {
    let lists = threads(pid).filter_map(|thread| {
        fs::read_to_string(format!("/proc/{pid}/task/{thread}/children")).ok()
    });
    lists
        .flat_map(|list| {
            list.split_whitespace().filter_map(|pid| pid.parse().ok()).collect::<Vec<_>>()
        })
        .collect()
}

fn numbers(text: &str) -> Vec<u64> {
    text.split_whitespace().map(|field| field.parse().unwrap_or(0)).collect()
}

impl Process {
    fn read(pid: u32) -> Option<Self> {
        // The name, in parentheses, may hold any byte.
        let stat = fs::read(format!("/proc/{pid}/stat")).ok()?;
        let stat = numbers(str::from_utf8(stat.rsplit(|&byte| byte == b')').next()?).ok()?);
        // A first thread that has exited has no memory, and the others may go on.
        let with_memory = |thread: u32| {
            let statm = numbers(&fs::read_to_string(format!("/proc/{thread}/statm")).ok()?);
            Some((thread, *statm.get(1).filter(|&&pages| pages > 0)?, *statm.get(2)?))
        };
        let found = with_memory(pid).or_else(|| threads(pid).find_map(with_memory));
        let (thread, resident, file_pages) = found.unwrap_or((pid, 0, 0));
        Some(Self {
            pid,
            parent: *stat.get(1)? as u32,
            thread,
            ticks: stat.get(11..13)?.iter().sum(),
            reaped_ticks: stat.get(13..15)?.iter().sum(),
            private_pages: resident.saturating_sub(file_pages),
            file_pages,
        })
    }
}

impl Tree {
    /// Stops after `most` processes, so that a fork bomb can't outrun it.
    pub fn under(init: i32, most: u64) -> Self {
        Self::from_roots(children(init as u32), most)
    }

    pub fn from_roots(mut waiting: Vec<u32>, most: u64) -> Self {
        let mut found = Vec::new();
        while let Some(pid) = waiting.pop().filter(|_| (found.len() as u64) < most) {
            found.extend(Process::read(pid));
            waiting.extend(children(pid));
        }
        Self(found)
    }

    pub fn pids(&self) -> Vec<u32> {
        self.0.iter().map(|process| process.pid).collect()
    }

    /// Each process's own CPU time, without its children's.
    pub fn own_cpu(&self) -> impl Iterator<Item = (u32, Duration)> {
        self.0.iter().map(|process| (process.pid, duration(process.ticks)))
    }

    pub fn signal(&self, signal: i32) {
        for process in &self.0 {
            let _ = crate::linux::sys::kill(process.pid as i32, signal);
        }
    }

    /// The command lines of the topmost programs, the oldest first. A subshell that only waits for
    /// its children has the line of `shell`, and is passed over.
    pub fn top_commands(&self, shell: &str) -> Vec<String> {
        let line = |process: &Process| {
            let mut bytes =
                fs::read(format!("/proc/{}/cmdline", process.thread)).unwrap_or_default();
            bytes.truncate(MAX_COMMAND_BYTES);
            String::from_utf8_lossy(&bytes).replace('\0', " ").trim_end().to_owned()
        };
        let lines = BTreeMap::from_iter(self.0.iter().map(|it| (it.pid, (it.parent, line(it)))));
        let is_subshell = |line: &str| !line.is_empty() && shell.starts_with(line);
        let is_top = |(pid, (parent, line)): &(&u32, &(u32, String))| {
            let is_waiting = is_subshell(line) && self.0.iter().any(|it| it.parent == **pid);
            !is_waiting && lines.get(parent).is_none_or(|(_, above)| is_subshell(above))
        };
        let tops = lines.iter().filter(is_top).map(|(_, (_, line))| line);
        tops.filter(|line| !line.is_empty()).cloned().collect()
    }

    pub fn count(&self) -> u64 {
        self.0.len() as u64
    }

    /// Mapped files are mostly the same libraries, so only the largest share of them counts.
    pub fn usage(&self) -> Usage {
        let files = self.0.iter().map(|process| process.file_pages).max().unwrap_or(0);
        let pages = files + self.0.iter().map(|process| process.private_pages).sum::<u64>();
        let ticks: u64 = self.0.iter().map(|process| process.ticks + process.reaped_ticks).sum();
        Usage { cpu: duration(ticks), memory: pages * rustix::param::page_size() as u64 }
    }

    /// Whether the tree and its private files hold more than `limit` bytes. Pages that forked
    /// processes share count once, which is slow to find out, so the plain sum is tried first.
    pub fn holds_more_than(&self, limit: u64, in_files: u64) -> bool {
        let page = rustix::param::page_size() as u64;
        let resident = |process: &Process| (process.private_pages + process.file_pages) * page;
        if self.0.iter().map(resident).sum::<u64>() + in_files <= limit {
            return false;
        }
        let (mut private, mut shared) = (0, 0);
        for process in &self.0 {
            let rollup = fs::read_to_string(format!("/proc/{}/smaps_rollup", process.thread))
                .unwrap_or_default();
            private += field(&rollup, "Pss_Anon:").unwrap_or(process.private_pages * page);
            shared += field(&rollup, "Pss_Shmem:").unwrap_or(0);
        }
        private + shared.max(in_files) > limit
    }
}

/// The CPU time of the orphans that init has reaped.
pub fn reaped_cpu(init: i32) -> Duration {
    duration(Process::read(init as u32).map_or(0, |init| init.reaped_ticks))
}

fn duration(ticks: u64) -> Duration {
    Duration::from_millis(ticks * 1000 / rustix::param::clock_ticks_per_second())
}

/// A `Name: 12 kB` line, in bytes.
fn field(text: &str, name: &str) -> Option<u64> {
    let line = text.lines().find_map(|line| line.strip_prefix(name))?;
    Some(line.split_whitespace().next()?.parse::<u64>().ok()? * 1024)
}

/// The host's peak memory, if that is large enough to spoil the kernel's figure for the command's:
/// a process carries the peak of the memory that it had before it exec'd.
pub fn large_host() -> Option<u64> {
    let mut status = String::with_capacity(4096);
    let read = fs::File::open("/proc/self/status")
        .and_then(|it| it.take(4096).read_to_string(&mut status));
    Some(read.ok().and(field(&status, "VmHWM:")).unwrap_or(u64::MAX)).filter(|it| *it > SMALL_HOST)
}

/// The kernel's peak for the largest process, unless it may be that of the `large_host`.
pub fn own_peak(largest: u64, large_host: Option<u64>) -> Option<u64> {
    let is_own = |host: u64| largest <= SMALL_HOST || largest > host.saturating_add(SMALL_HOST);
    large_host.is_none_or(is_own).then_some(largest)
}
