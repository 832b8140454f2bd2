//! What basic isolation asks of the host, and what it leaves open.

use std::path::Path;
use std::{fs, io};

use crate::Error;
use crate::linux::broker::read_memory;
use crate::linux::host::METER_REMEDY;
use crate::linux::landlock;
use crate::linux::tree::meter;

/// As `isolation.missing` lists it.
pub fn missing(direct_network: bool) -> Vec<&'static str> {
    let gaps = [
        (true, "hidden file names"),
        (true, "hidden process ids"),
        (true, "private /tmp"),
        (!direct_network, "private loopback"),
        (landlock::abi() < landlock::USABLE_ABI, "landlock on the broker"),
    ];
    gaps.into_iter().filter_map(|(is_missing, name)| is_missing.then_some(name)).collect()
}

/// The checks that are quick enough for every start.
pub fn check() -> Result<(), Error> {
    let pid = std::process::id();
    let has_own_proc =
        fs::read_link("/proc/self").is_ok_and(|to| to == Path::new(&pid.to_string()));
    let yama = fs::read_to_string("/proc/sys/kernel/yama/ptrace_scope").unwrap_or_default();
    let can_read = read_memory(pid, &raw const pid as u64, &mut [0; 4]).is_ok();
    let requirements = [
        (
            landlock::abi() > 0,
            "there is no Landlock",
            "boot Linux 5.13 or later with `landlock` in its `lsm=` list",
        ),
        (has_own_proc, "/proc is not this process's", "mount /proc for this PID namespace"),
        (meter::is_available(), "processes can't be listed", METER_REMEDY),
        (
            !matches!(yama.trim(), "2" | "3"),
            "a command's calls can't be read",
            "set `kernel.yama.ptrace_scope` to 1",
        ),
        (can_read, "a command's calls can't be read", "allow `process_vm_readv` in seccomp"),
    ];
    requirements.into_iter().find(|(is_met, ..)| !is_met).map_or(Ok(()), |(_, cause, remedy)| {
        Err(Error::new("use basic isolation", io::Error::other(cause)).remedy(remedy))
    })
}

/// Also tries seccomp notification.
pub fn probe() -> Result<(), Error> {
    check()?;
    crate::linux::host::try_listening()
}
