//! Under basic isolation, the two processes that kill all others when the command or the host ends.
//!
//! Init is the command's parent and adopts its orphans. It stays in the host's process group, to
//! learn which signals went to that whole group, and so dies if the group is killed. The reaper is
//! its parent, in a session and under a name of its own. Whichever is left kills the rest.

use std::mem::ManuallyDrop;
use std::os::fd::{AsRawFd, RawFd};
use std::sync::atomic::{AtomicI32, Ordering::SeqCst};

use super::children::{kill_in_rounds, visit_children};
use super::message::{Channel, End, Failure, InitRequest, Notice, SharedRef, Stage};
use super::parent::{Parent, reap};
use super::{basic_command, filter};
use crate::linux::sys::{self, Errno, Stack};

pub struct Arguments {
    pub supervisor: ManuallyDrop<Channel<Notice, InitRequest>>,
    /// A pidfd.
    pub host: RawFd,
    /// Init's id, which it sets before it starts the command.
    pub init: AtomicI32,
    pub init_stack: Stack,
    pub init_filter: Vec<libc::sock_filter>,
    pub filter: Vec<libc::sock_filter>,
    pub command: basic_command::Arguments,
    pub command_stack: Stack,
}

pub extern "C" fn main(given: &Arguments) -> ! {
    if let Err(failure) = watch(given) {
        let _ = given.supervisor.send(Notice::Failed(failure), &[]);
    }
    kill_all();
    sys::exit(0)
}

fn watch(given: &Arguments) -> Result<(), Failure> {
    let (own, [a, b, c]) =
        ([given.supervisor.as_raw_fd(), given.host], given.command.descriptors());
    sys::close_all_but([own[0], own[1], a, b, c]).stage("close the host's descriptors")?;
    // If the host ignores SIGCHLD, the kernel would reap children and lose their status.
    sys::set_ignored(libc::SIGCHLD, false).stage("watch for children")?;
    sys::adopt_orphans().stage("adopt orphans")?;
    // SAFETY: the arguments outlive both processes, and all signals are still blocked.
    let spawned =
        unsafe { sys::spawn(libc::SIGCHLD | libc::CLONE_PIDFD, &given.init_stack, init, given) };
    let (_, init) = spawned.stage("start init")?;
    // From another group of the same session, init would be what keeps the host's group from being
    // orphaned, and at its exit the kernel would send SIGHUP there.
    sys::setsid().and_then(|_| sys::set_name(c"reaper")).stage("leave the host's group")?;
    sys::close_all_but([own[0], own[1], init]).stage("close the command's descriptors")?;
    filter::install(&given.filter)?;
    let mut ends = [(own[0], libc::POLLRDHUP), (own[1], libc::POLLIN), (init, libc::POLLIN)]
        .map(|(fd, events)| libc::pollfd { fd, events, revents: 0 });
    while sys::poll(&mut ends) == Err(Errno::INTR) {}
    Ok(())
}

extern "C" fn init(given: &Arguments) -> ! {
    let served = serve(given).inspect_err(|_| kill_all());
    let notice = served.map_or_else(Notice::Failed, Notice::Ended);
    let _ = given.supervisor.send(notice, &[]);
    sys::exit(0)
}

fn serve(given: &Arguments) -> Result<End, Failure> {
    let pid = sys::adopt_orphans().and_then(|_| sys::getpid()).stage("adopt orphans")?;
    given.init.store(pid as i32, SeqCst);
    // SAFETY: the arguments outlive both processes, and all signals are still blocked.
    let spawned = unsafe {
        sys::spawn(libc::SIGCHLD, &given.command_stack, basic_command::main, &given.command)
    };
    let (command, _) = spawned.stage("start the command's process")?;
    sys::close_all_but([given.supervisor.as_raw_fd(), given.host])
        .stage("close the command's descriptors")?;
    let mut parent = Parent::of(command, &given.supervisor, given.host, &given.command.shared)?;
    // SAFETY: the arguments outlive this process.
    parent.trace(unsafe { SharedRef::new(&given.command.filter[..]) });
    filter::install(&given.init_filter)?;
    while let Some(request) = parent.next_request()? {
        if let InitRequest::Forward(signal, is_for_group) = request {
            parent.forward(signal, is_for_group);
        }
    }
    kill_descendants(|| parent.is_any_left());
    Ok(parent.end())
}

fn kill_all() {
    kill_descendants(|| reap(libc::WNOHANG, |_, _| {}));
}

/// Kills this process's children until it has none. Each one's orphans become its children in turn,
/// and a child's id can't pass to another process before it is reaped here.
fn kill_descendants(is_any_left: impl FnMut() -> bool) {
    let own = sys::getpid().unwrap_or(0) as i32;
    kill_in_rounds(u32::MAX, is_any_left, |depth| {
        if let Ok(proc) = sys::open(libc::AT_FDCWD, c"/proc", libc::O_PATH, 0) {
            visit_children(proc.0, own, depth, &|pid| _ = sys::kill(pid, libc::SIGKILL));
        }
    });
}
