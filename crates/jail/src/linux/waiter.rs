//! Lets a supervisor outlive the process that its caller waits for.

use std::fs::File;
use std::io::{self, PipeReader, PipeWriter, Read, Write};
use std::os::fd::AsRawFd;
use std::os::unix::fs::MetadataExt;

use libc::{SIGHUP, SIGINT, SIGQUIT, SIGTERM, SIGUSR1, SIGUSR2};
use rustix::process::{self, Pid, Signal, WaitOptions};

use super::signals::is_ignored;
use super::sys::{self, Errno, Fd, signal_bit};

const FORWARDED: [i32; 6] = [SIGHUP, SIGINT, SIGQUIT, SIGTERM, SIGUSR1, SIGUSR2];

/// The original process. It passes signals on, and ends as this one does. If it is killed, so is this.
pub struct Waiter(PipeWriter);

impl Waiter {
    /// Returns in a copy of this process, which must have one thread.
    pub fn fork() -> io::Result<Self> {
        // A folder has two links, and one for each folder in it.
        if std::fs::metadata("/proc/self/task")?.nlink() != 3 {
            return Err(io::Error::other("this process has threads"));
        }
        let ((reader, writer), parent) = (io::pipe()?, process::getpid());
        let (forwarded, mut mask) = (FORWARDED.iter().map(|&it| signal_bit(it)).sum(), 0);
        let signals = Fd::from(sys::signalfd(&forwarded))?;
        sys::set_signal_mask(&forwarded, &mut mask)?;
        // Were it ignored here, the copy's status would be lost.
        let ignores_children = is_ignored(libc::SIGCHLD);
        sys::set_ignored(libc::SIGCHLD, false)?;
        // SAFETY: with no other thread, no lock is held in the copy.
        let child = match unsafe { libc::fork() } {
            -1 => Err(io::Error::last_os_error()),
            id => Ok(Pid::from_raw(id)),
        };
        if let Ok(Some(child)) = child {
            drop(writer);
            wait(child, reader, &signals);
        }
        sys::set_ignored(libc::SIGCHLD, ignores_children)?;
        sys::set_signal_mask(&mask, &mut 0)?;
        child?;
        process::set_parent_process_death_signal(Some(Signal::KILL))?;
        if process::getppid() != Some(parent) {
            sys::exit(1);
        }
        Ok(Self(writer))
    }

    /// Has it exit with `code`. This process then has neither the caller's streams nor its terminal.
    pub fn release(mut self, code: u8) -> io::Result<()> {
        let null = File::options().read(true).write(true).open("/dev/null")?;
        (0..3).try_for_each(|fd| sys::duplicate_to(null.as_raw_fd(), fd).map(drop))?;
        process::set_parent_process_death_signal(None)?;
        process::setsid()?;
        self.0.write_all(&[code])
    }
}

fn wait(child: Pid, mut released: PipeReader, signals: &Fd) -> ! {
    let mut ready = [released.as_raw_fd(), signals.0].map(|fd| libc::pollfd {
        fd,
        events: libc::POLLIN,
        revents: 0,
    });
    while matches!(sys::poll(&mut ready), Ok(_) | Err(Errno::INTR)) && ready[0].revents == 0 {
        let mut record = [0; size_of::<libc::signalfd_siginfo>()];
        let was_read = sys::read(signals.0, &mut record).is_ok();
        let field = |at: usize| i32::from_ne_bytes(std::array::from_fn(|byte| record[at + byte]));
        // A terminal has sent its signal to the whole group.
        if was_read && field(std::mem::offset_of!(libc::signalfd_siginfo, ssi_code)) <= 0 {
            let _ = sys::kill(child.as_raw_pid(), field(0));
        }
    }
    let mut code = [0];
    if released.read_exact(&mut code).is_ok() {
        sys::exit(code[0].into());
    }
    let status = process::waitpid(Some(child), WaitOptions::empty()).ok().flatten().map(|it| it.1);
    if let Some(signal) = status.and_then(|status| status.terminating_signal()) {
        let _ = sys::set_signal_mask(&!signal_bit(signal), &mut 0);
        let _ = sys::kill(process::getpid().as_raw_pid(), signal);
    }
    sys::exit(status.and_then(|status| status.exit_status()).unwrap_or(125))
}
