//! The process that confines itself and becomes the user's program.

use std::convert::Infallible;
use std::mem::ManuallyDrop;
use std::os::fd::{AsRawFd, RawFd};

use crate::linux::command::{reset_signal_handlers, take_seat};
use crate::linux::message::{Channel, Failure, Notice, Stage, Start};
use crate::linux::sys::{self, Errno, Fd, signal_bit};

/// What the command's process starts with. It has no capabilities, and `no_new_privs`.
pub struct Inheritance {
    pub supervisor: ManuallyDrop<Channel<Notice, Start>>,
    /// The outer ruleset, unless it is in force already.
    pub outer: Option<RawFd>,
    pub inner: RawFd,
    pub filter: Vec<libc::sock_filter>,
    pub descriptor_limit: Option<[u64; 2]>,
}

impl Inheritance {
    pub fn descriptors(&self) -> [RawFd; 3] {
        [self.supervisor.as_raw_fd(), self.outer.unwrap_or(self.inner), self.inner]
    }
}

pub extern "C" fn main(inheritance: usize) -> ! {
    // SAFETY: init passes this type, which the supervisor keeps until init has gone.
    let given = unsafe { &*(inheritance as *const Inheritance) };
    let Err(failure) = run(given);
    let _ = given.supervisor.send(Notice::Failed(failure), &[]);
    sys::exit(125)
}

fn run(given: &Inheritance) -> Result<Infallible, Failure> {
    sys::close_all_but(given.descriptors()).stage("close init's descriptors")?;
    reset_signal_handlers();
    let Ok(Some(start)) = given.supervisor.receive() else { sys::exit(125) };
    let program = start.message.get();
    // Descriptors 0 to 2 were free, so the kernel has put the first three there.
    let [0, 1, 2, cgroups @ ..] = start.fds() else {
        return Err(Failure::Stage("receive stdin, stdout and stderr", Errno::BADF));
    };
    for fd in 0..3 {
        sys::keep_on_exec(fd).stage("receive stdin, stdout and stderr")?;
    }
    for &cgroup in cgroups {
        sys::write(cgroup, b"0").stage("join the cgroup")?;
    }
    take_seat(program).stage("join the terminal")?;
    sys::chdir(&program.cwd).stage("enter the command's folder")?;
    for ruleset in given.outer.into_iter().chain([given.inner]) {
        sys::landlock_restrict(ruleset).stage("enforce Landlock")?;
    }
    let flags = libc::SECCOMP_FILTER_FLAG_NEW_LISTENER | libc::SECCOMP_FILTER_FLAG_SPEC_ALLOW;
    // From Linux 5.19 a signal need not interrupt a call that the broker is making.
    let calm = sys::seccomp(&given.filter, flags | libc::SECCOMP_FILTER_FLAG_WAIT_KILLABLE_RECV);
    let listener = Fd::from(calm.or_else(|_| sys::seccomp(&given.filter, flags)))
        .stage("install the seccomp filter")?;
    given.supervisor.send(Notice::Done, &[listener.0]).stage("answer the supervisor")?;
    if let Some(limit) = &given.descriptor_limit {
        sys::limit_descriptors(limit).stage("restore the limit on descriptors")?;
    }
    for signal in (1..=64).filter(|&signal| program.ignored & signal_bit(signal) != 0) {
        let _ = sys::set_ignored(signal, true);
    }
    let _ = sys::set_signal_mask(&program.blocked, &mut 0);
    program.exec()
}
