//! Keeps a command on a few of the machine's cores.

use std::sync::atomic::{AtomicUsize, Ordering};

use rustix::thread::{CpuSet, sched_getaffinity};

use super::message::{Failure, Stage};
use crate::Error;
use crate::error::Doing;
use crate::linux::{seccomp, sys};

pub struct Cores {
    mask: [u64; CpuSet::MAX_CPU / 64],
    filter: Vec<libc::sock_filter>,
}

impl Cores {
    /// A part of a core is the cgroup's to cap.
    pub fn choose(millicores: u64) -> Result<Self, Error> {
        static CHOSEN: AtomicUsize = AtomicUsize::new(0);
        let own = sched_getaffinity(None).doing("count the cores")?;
        let own = Vec::from_iter((0..CpuSet::MAX_CPU).filter(|&core| own.is_set(core)));
        let count = usize::try_from(millicores.div_ceil(1000)).unwrap_or(usize::MAX);
        // Commands that run side by side should not all get the same ones.
        let count = count.min(own.len());
        let first =
            std::process::id() as usize * count + CHOSEN.fetch_add(count, Ordering::Relaxed);
        let mut mask = [0; CpuSet::MAX_CPU / 64];
        for core in (first..first + count).map(|at| own[at % own.len()]) {
            mask[core / 64] |= 1 << (core % 64);
        }
        // It seems to succeed, since programs that pin their threads stop at an error.
        let rule = seccomp::when_call(&[libc::SYS_sched_setaffinity], seccomp::errno(0));
        Ok(Self { mask, filter: seccomp::program(&[rule]) })
    }

    /// In the command's process.
    pub fn enforce(&self) -> Result<(), Failure> {
        sys::set_affinity(&self.mask)
            .and_then(|_| sys::seccomp(&self.filter, libc::SECCOMP_FILTER_FLAG_SPEC_ALLOW))
            .stage("limit the cores")
            .map(drop)
    }
}
