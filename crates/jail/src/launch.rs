//! What goes into a run, and what comes out of it.

use std::ffi::OsString;
use std::os::fd::BorrowedFd;
use std::path::Path;
use std::sync::atomic::{AtomicBool, Ordering::Relaxed};
use std::time::Duration;

use stockade_policy::{Environment, Limits};

/// Scripts keep to lower numbers, and bash takes 255 for itself.
pub const EXTRA_FD: i32 = 213;

static ARE_ARGUMENTS_PUBLIC: AtomicBool = AtomicBool::new(false);

/// Declares that this process's command line holds no secret. Under full isolation, `ps` and `pkill`
/// in a session's shell then find what its earlier calls left running. They would also show that
/// line, so without this such processes can only be signalled by their ids.
pub fn make_arguments_public() {
    ARE_ARGUMENTS_PUBLIC.store(true, Relaxed);
}

#[cfg(target_os = "linux")]
pub fn are_arguments_public() -> bool {
    ARE_ARGUMENTS_PUBLIC.load(Relaxed)
}

/// One command to start.
#[derive(Debug)]
pub struct Launch<'a> {
    /// The program, looked up on the command's PATH, and its arguments.
    pub argv: &'a [OsString],
    /// Its whole environment.
    pub env: &'a Environment,
    /// Its folder.
    pub cwd: &'a Path,
    /// Its stdin, stdout and stderr.
    pub stdio: [BorrowedFd<'a>; 3],
    /// One more file, which it gets as [`EXTRA_FD`] where [`Features::has_shells`](crate::Features::has_shells).
    pub extra: Option<BorrowedFd<'a>>,
    /// Bounds on its process tree.
    pub limits: Limits,
    /// How it relates to this process.
    pub role: Role,
}

/// Whose signals and terminal a command gets.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Role {
    /// Neither.
    Background,
    /// This process stands in for the command: it passes on its signals and its terminal, and
    /// stops when the command does.
    Foreground,
    /// Its stdin is a pty, which becomes its controlling terminal.
    OwnTerminal,
}

/// Why Stockade ended a command.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Ending {
    /// Its time ran out.
    TimedOut,
    /// The caller asked.
    Cancelled,
    /// It took too much memory.
    Memory,
    /// It started too many processes.
    Processes,
    /// It used too much CPU time.
    Cpu,
    /// It took too much disk space.
    Disk,
}

/// What a process tree used.
#[derive(Clone, Copy, Debug, Default)]
pub struct Usage {
    /// User and system time.
    pub cpu: Duration,
    /// Bytes of memory.
    pub memory: u64,
}

/// How a command ended.
#[derive(Clone, Copy, Debug)]
pub struct Outcome {
    /// How its first process ended.
    pub status: std::process::ExitStatus,
    /// Set if Stockade ended it.
    pub ending: Option<Ending>,
    /// From start to end.
    pub duration: Duration,
    /// Its CPU time and peak memory.
    pub usage: Usage,
}
