//! A started command's tree, which is reached through init and measured through `/proc`.

pub mod cgroup;
mod cpu;
pub mod meter;

use std::io;
use std::os::fd::{AsFd, BorrowedFd};
use std::os::unix::process::ExitStatusExt;
use std::process::ExitStatus;
use std::time::{Duration, Instant};

use stockade_policy::Limits;

use self::cgroup::Cgroup;
use self::meter::Tree;
use super::child::message::{Channel, End, InitRequest, Notice};
use super::failure::described;
use crate::error::Doing;
use crate::monitor::{JobControl, Monitor, ProcessTree, StatusChange, TerminalUse, limits};
use crate::{Confinement, Ending, Error, Usage};

/// Between two checks of the tree, when it has a limit. Without one, the pause grows to the second.
const CHECK_EVERY: (Duration, Duration) = (Duration::from_millis(10), Duration::from_millis(250));

/// So many processes are looked at to name what a command has left.
const MAX_LISTED: u64 = 256;

/// The supervisor's handle on a sandbox whose command has started.
pub trait InitHandle: Confinement {
    /// The process that all the others descend from.
    fn init(&self) -> i32;

    /// At most so many of the command's processes.
    fn tree(&self, most: u64) -> Tree;

    fn channel(&self) -> &Channel<InitRequest, Notice>;

    /// If init is gone, the next read of its channel says so.
    fn request(&self, request: InitRequest);

    /// The notices that were read while waiting for something else.
    fn unread(&mut self) -> Option<&mut Vec<Notice>> {
        None
    }

    fn is_over_disk_limit(&self) -> bool;

    /// The memory that the private files take.
    fn bytes_in_files(&self) -> u64 {
        0
    }
}

struct Descendants<J> {
    /// Dropped first, which empties the cgroup.
    jail: J,
    cgroup: Option<Cgroup>,
    peak_memory: u64,
    large_host: Option<u64>,
    /// Whether the first process has been reported, so that the last one's status counts.
    is_detached: bool,
    cpu: cpu::CpuMeter,
}

pub fn monitor(
    jail: impl InitHandle + 'static,
    limits: Limits,
    cgroup: Option<Cgroup>,
    job: JobControl,
) -> Monitor {
    let large_host = meter::large_host();
    let first_check = if large_host.is_some() { Duration::ZERO } else { CHECK_EVERY.0 };
    let tree = Descendants {
        jail,
        cgroup,
        peak_memory: 0,
        large_host,
        is_detached: false,
        cpu: Default::default(),
    };
    Monitor::begin(tree, limits, first_check, job)
}

impl<J: InitHandle> Descendants<J> {
    fn usage_at(&self, end: End) -> Usage {
        let memory = self
            .peak_memory
            .max(meter::own_peak(end.largest_kib * 1024, self.large_host).unwrap_or(0));
        Usage { cpu: Duration::from_micros(end.cpu_micros), memory }
    }

    fn ended(&self, end: End) -> StatusChange {
        let passed = self.cgroup.as_ref().and_then(Cgroup::exceeded);
        let passed = passed.or_else(|| self.jail.is_over_disk_limit().then_some(Ending::Disk));
        let status = if self.is_detached { end.last_status } else { end.status };
        StatusChange::Ended(ExitStatus::from_raw(status), self.usage_at(end), passed)
    }
}

impl<J: InitHandle> ProcessTree for Descendants<J> {
    fn confinement(&mut self) -> &mut dyn Confinement {
        &mut self.jail
    }

    fn usage(&mut self) -> Usage {
        let mut usage = self.jail.tree(u64::MAX).usage();
        usage.cpu += meter::reaped_cpu(self.jail.init());
        self.peak_memory = self.peak_memory.max(usage.memory);
        usage
    }

    fn status_fd(&self) -> BorrowedFd<'_> {
        self.jail.channel().as_fd()
    }

    fn has_unread(&mut self) -> bool {
        self.jail.unread().is_some_and(|unread| !unread.is_empty())
    }

    fn read_status(&mut self) -> Result<StatusChange, Error> {
        const HEAR: &str = "hear from the sandbox";
        let notice = match self.jail.unread().and_then(Vec::pop) {
            Some(notice) => Some(notice),
            None => self.jail.channel().receive().doing(HEAR)?.map(|received| received.message),
        };
        match notice {
            Some(Notice::Ended(end)) => Ok(self.ended(end)),
            Some(Notice::Exited(end)) => {
                Ok(StatusChange::Exited(ExitStatus::from_raw(end.status), self.usage_at(end)))
            }
            Some(Notice::Stopped(signal)) => Ok(StatusChange::Stopped(signal)),
            Some(Notice::Failed(failure)) => Err(described(failure)),
            Some(Notice::Done) => Err(Error::new(HEAR, io::ErrorKind::InvalidData)),
            // Something outside has killed init, and the kernel everything else.
            None => {
                self.jail.kill();
                Ok(self.ended(End {
                    status: libc::SIGKILL,
                    last_status: libc::SIGKILL,
                    ..End::default()
                }))
            }
        }
    }

    fn check_limits(&mut self, limits: &Limits, age: Duration) -> (Option<Ending>, Duration) {
        let (started, (most, memory)) = (Instant::now(), limits::of(limits));
        let reaped = limits.cpu_time.map(|_| meter::reaped_cpu(self.jail.init()));
        let tree = self.jail.tree(most.saturating_add(1));
        self.peak_memory = self.peak_memory.max(tree.usage().memory);
        let passed = if tree.count() > most {
            Some(Ending::Processes)
        } else if tree.holds_more_than(memory, self.jail.bytes_in_files()) {
            Some(Ending::Memory)
        } else if reaped.map(|reaped| self.cpu.total(reaped, &tree)) > limits.cpu_time
            || self.cgroup.as_ref().is_some_and(Cgroup::is_over_cpu_time)
        {
            Some(Ending::Cpu)
        } else if self.jail.is_over_disk_limit() {
            Some(Ending::Disk)
        } else {
            self.cgroup.as_ref().and_then(Cgroup::exceeded)
        };
        // Looking takes a bounded share of one core, however large the tree.
        let relaxed = age.clamp(CHECK_EVERY.0, CHECK_EVERY.1);
        let (pause, share) = match limits.are_measured() {
            true => (CHECK_EVERY.0, 10),
            false if limits.has_defaults => (relaxed, 40),
            false => (relaxed, 200),
        };
        (passed, pause.max((started.elapsed() * share).min(pause * 10)))
    }

    fn forward(&self, signal: i32, _: TerminalUse) {
        self.jail.request(InitRequest::Forward(signal, false));
    }

    fn forward_to_group(&self, signal: i32) {
        self.jail.request(InitRequest::Forward(signal, true));
    }

    fn signal_all(&self, signal: i32) {
        self.jail.request(InitRequest::Broadcast(signal));
    }

    fn leftovers(&self, shell: &str) -> Vec<String> {
        self.jail.tree(MAX_LISTED).top_commands(shell)
    }

    fn kill_all(&self) {
        self.jail.request(InitRequest::Kill);
    }

    fn detach(&mut self) {
        self.is_detached = true;
        self.jail.request(InitRequest::Detach);
    }
}
