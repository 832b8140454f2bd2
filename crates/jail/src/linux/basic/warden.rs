//! The two processes that take every other with them when the command or the host ends.
//!
//! Init is the command's parent and adopts its orphans. It stays in the host's process group, to
//! learn which signals went to that whole group, and so dies if the group is killed. The warden is
//! its parent, in a group and under a name of its own. Whichever is left kills the rest.
//!
//! Both share the supervisor's memory, under the rules of [`sys`].

use std::ffi::CStr;
use std::io::Write;
use std::mem::{ManuallyDrop, zeroed};
use std::os::fd::{AsRawFd, RawFd};
use std::sync::atomic::{AtomicI32, Ordering::SeqCst};

use super::command;
use crate::linux::message::{Channel, End, Failure, Notice, Request, Stage};
use crate::linux::sys::{self, Errno, Fd, Stack, signal_bit};

/// After this many rounds, a child is taken to be held back by a tracer further down.
const PATIENT_ROUNDS: u32 = 50;
const MOST_DEPTH: u32 = 32;

pub struct Inheritance {
    pub supervisor: ManuallyDrop<Channel<Notice, Request>>,
    /// A pidfd. The channel alone would stay open in any child that the host forks.
    pub host: RawFd,
    /// Init's id, which it sets before it starts the command.
    pub init: AtomicI32,
    pub init_stack: Stack,
    pub command: command::Inheritance,
    pub command_stack: Stack,
}

pub extern "C" fn main(inheritance: usize) -> ! {
    // SAFETY: the supervisor passes this type, and keeps it until both processes have gone.
    let given = unsafe { &*(inheritance as *const Inheritance) };
    if let Err(failure) = guard(given) {
        let _ = given.supervisor.send(Notice::Failed(failure), &[]);
    }
    kill_descendants(&mut |_, _| {});
    sys::exit(0)
}

fn guard(given: &Inheritance) -> Result<(), Failure> {
    let (own, [a, b, c]) =
        ([given.supervisor.as_raw_fd(), given.host], given.command.descriptors());
    sys::close_all_but([own[0], own[1], a, b, c]).stage("close the host's descriptors")?;
    // If the host ignores SIGCHLD, the kernel would reap children and lose their status.
    sys::set_ignored(libc::SIGCHLD, false).stage("watch for children")?;
    sys::adopt_orphans().stage("adopt orphans")?;
    // SAFETY: the inheritance outlives both processes, and all signals are still blocked.
    let spawned =
        unsafe { sys::spawn(libc::SIGCHLD | libc::CLONE_PIDFD, &given.init_stack, init, given) };
    let (_, init) = spawned.stage("start init")?;
    sys::setpgid().and_then(|_| sys::set_name(c"warden")).stage("leave the host's group")?;
    sys::close_all_but([own[0], own[1], init]).stage("close the command's descriptors")?;
    let mut ends = [(own[0], libc::POLLRDHUP), (own[1], libc::POLLIN), (init, libc::POLLIN)]
        .map(|(fd, events)| libc::pollfd { fd, events, revents: 0 });
    while sys::poll(&mut ends) == Err(Errno::INTR) {}
    Ok(())
}

extern "C" fn init(inheritance: usize) -> ! {
    // SAFETY: as in `main`.
    let given = unsafe { &*(inheritance as *const Inheritance) };
    let mut init = Init { given, command: 0, status: None, is_patient: false };
    let served = init.start().and_then(|()| init.serve());
    kill_descendants(&mut |pid, status| init.note(pid, status));
    let notice = served.map_or_else(Notice::Failed, |()| Notice::Ended(init.end()));
    let _ = given.supervisor.send(notice, &[]);
    sys::exit(0)
}

struct Init<'a> {
    given: &'a Inheritance,
    command: i32,
    /// The command's wait status, once it has ended.
    status: Option<i32>,
    /// Whether the others may take their time after the command has ended.
    is_patient: bool,
}

impl Init<'_> {
    fn start(&mut self) -> Result<(), Failure> {
        let given = self.given;
        let pid = sys::adopt_orphans().and_then(|_| sys::getpid()).stage("adopt orphans")?;
        given.init.store(pid as i32, SeqCst);
        // SAFETY: the inheritance outlives both processes, and all signals are still blocked.
        let spawned = unsafe {
            sys::spawn(libc::SIGCHLD, &given.command_stack, command::main, &given.command)
        };
        (self.command, _) = spawned.stage("start the command's process")?;
        sys::close_all_but([given.supervisor.as_raw_fd(), given.host])
            .stage("close the command's descriptors")
    }

    fn serve(&mut self) -> Result<(), Failure> {
        let children =
            Fd::from(sys::signalfd(&signal_bit(libc::SIGCHLD))).stage("watch for children")?;
        while reap(&mut |pid, status| self.note(pid, status))
            && (self.status.is_none() || self.is_patient)
        {
            let mut ready = [self.given.supervisor.as_raw_fd(), self.given.host, children.0]
                .map(|fd| libc::pollfd { fd, events: libc::POLLIN, revents: 0 });
            match sys::poll(&mut ready) {
                Err(Errno::INTR) => continue,
                other => other.stage("wait for the command")?,
            };
            let [has_request, is_host_gone, has_child] = ready.map(|fd| fd.revents != 0);
            if has_child {
                let _ = sys::read(children.0, &mut [0; size_of::<libc::signalfd_siginfo>()]);
            }
            if is_host_gone {
                break;
            }
            if has_request {
                let Ok(Some(request)) = self.given.supervisor.receive() else { break };
                self.obey(request.message);
            }
        }
        Ok(())
    }

    fn obey(&mut self, request: Request) {
        match request {
            // Once the command is reaped, its id may be another's.
            Request::Forward(signal) if self.status.is_none() => {
                let at_once = libc::timespec { tv_sec: 0, tv_nsec: 0 };
                let was_for_group = sys::take_signal(&signal_bit(signal), &at_once).is_ok();
                let _ = sys::kill(if was_for_group { -self.command } else { self.command }, signal);
            }
            Request::Terminate => self.is_patient = true,
            _ => {}
        }
    }

    fn note(&mut self, pid: i32, status: i32) {
        if pid != self.command || self.status.is_some() {
            return;
        }
        if libc::WIFSTOPPED(status) {
            let _ = self.given.supervisor.send(Notice::Stopped(libc::WSTOPSIG(status)), &[]);
        } else {
            self.status = Some(status);
        }
    }

    fn end(&self) -> End {
        // SAFETY: all zeros is a valid value of this C struct.
        let mut usage: libc::rusage = unsafe { zeroed() };
        let _ = sys::children_usage(&mut usage);
        let micros = |time: libc::timeval| time.tv_sec as u64 * 1_000_000 + time.tv_usec as u64;
        End {
            status: self.status.unwrap_or(libc::SIGKILL),
            cpu_micros: micros(usage.ru_utime) + micros(usage.ru_stime),
            largest_kib: usage.ru_maxrss as u64,
        }
    }
}

/// Collects the children that have ended or stopped, and tells whether any is left.
fn reap(note: &mut dyn FnMut(i32, i32)) -> bool {
    loop {
        let mut status = 0;
        match sys::wait4(&mut status, libc::WNOHANG | libc::WUNTRACED | libc::__WALL) {
            Ok(0) => return true,
            Ok(pid) => note(pid as i32, status),
            Err(Errno::INTR) => {}
            Err(_) => return false,
        }
    }
}

/// Kills this process's children until it has none. Each one's orphans become its children in turn,
/// and a child's id can't pass to another process before it is reaped here.
fn kill_descendants(note: &mut dyn FnMut(i32, i32)) {
    let (own, mut rounds) = (sys::getpid().unwrap_or(0) as i32, 0u32);
    while reap(note) {
        rounds = rounds.saturating_add(1);
        kill_children(own, if rounds > PATIENT_ROUNDS { MOST_DEPTH } else { 0 });
        let moment = libc::timespec { tv_sec: 0, tv_nsec: 2_000_000 };
        let _ = sys::take_signal(&signal_bit(libc::SIGCHLD), &moment);
    }
}

fn kill_children(parent: i32, depth: u32) {
    let (mut path, mut list) = ([0; 64], [0; 2048]);
    let _ = write!(&mut path[..], "/proc/{parent}/task/{parent}/children");
    let Ok(path) = CStr::from_bytes_until_nul(&path) else { return };
    let file = sys::open(libc::AT_FDCWD, path, libc::O_RDONLY, 0);
    let count = file.and_then(|file| sys::read(file.0, &mut list)).unwrap_or(0);
    // A number that the buffer has cut short lacks its space.
    let words = list[..count].split_inclusive(|&byte| byte == b' ');
    let pids = words.filter_map(|word| str::from_utf8(word.strip_suffix(b" ")?).ok()?.parse().ok());
    for pid in pids.filter(|&pid: &i32| pid > 1) {
        if depth > 0 {
            kill_children(pid, depth - 1);
        }
        let _ = sys::kill(pid, libc::SIGKILL);
    }
}
