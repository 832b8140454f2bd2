//! Under basic isolation, the process that confines itself and becomes the user's program.

use std::convert::Infallible;
use std::mem::ManuallyDrop;
use std::os::fd::{AsRawFd, RawFd};
use std::sync::Arc;
use std::sync::atomic::Ordering::SeqCst;

use super::command::{attach, become_program, listen, reset_signal_handlers};
use super::message::{Channel, Failure, Notice, Stage, Start};
use super::tracer;
use crate::linux::sys;

/// What the command's process starts with. It has no capabilities, and `no_new_privs`.
pub struct Arguments {
    pub supervisor: ManuallyDrop<Channel<Notice, Start>>,
    /// The outer ruleset, unless it is in force already.
    pub outer: Option<RawFd>,
    pub inner: RawFd,
    pub filter: Vec<libc::sock_filter>,
    pub descriptor_limit: Option<[u64; 2]>,
    pub shared: Arc<tracer::InitState>,
}

impl Arguments {
    pub fn descriptors(&self) -> [RawFd; 3] {
        [self.supervisor.as_raw_fd(), self.outer.unwrap_or(self.inner), self.inner]
    }
}

pub extern "C" fn main(given: &Arguments) -> ! {
    let Err(failure) = run(given);
    let _ = given.supervisor.send(Notice::Failed(failure), &[]);
    sys::exit(125)
}

fn run(given: &Arguments) -> Result<Infallible, Failure> {
    sys::close_all_but(given.descriptors()).stage("close init's descriptors")?;
    reset_signal_handlers();
    let Ok(Some(start)) = given.supervisor.receive() else { sys::exit(125) };
    let program = start.message.get();
    let extra = attach(program, start.fds())?;
    sys::chdir(&program.cwd).stage("enter the command's folder")?;
    for ruleset in given.outer.into_iter().chain([given.inner]) {
        sys::landlock_restrict(ruleset).stage("enforce Landlock")?;
    }
    let listener = listen(&given.filter).stage("install the seccomp filter")?;
    given.supervisor.send(Notice::Done, &[listener.0]).stage("answer the supervisor")?;
    if let Some(limit) = &given.descriptor_limit {
        sys::limit_descriptors(limit).stage("restore the limit on descriptors")?;
    }
    // What it starts is traced only if it is itself.
    while !given.shared.has_tried.load(SeqCst) {
        let _ = sys::sleep(&libc::timespec { tv_sec: 0, tv_nsec: 10_000 });
    }
    become_program(program, extra)
}
