//! The user's program, laid out beforehand so that starting it needs no allocation.

use std::cell::Cell;
use std::ffi::{CString, OsStr, c_char};
use std::os::unix::ffi::OsStrExt;
use std::ptr;

use super::cores::Cores;
use crate::linux::signals;
use crate::linux::sys::{self, Errno, c_string};
use crate::monitor::{JobControl, TerminalUse};
use crate::{Error, Launch};

pub struct Program {
    /// The paths to try, in order.
    candidates: Vec<CString>,
    /// Owns what `argv` and `envp` point at.
    _strings: [Vec<CString>; 2],
    /// Starts with a spare slot, for the shell that runs a script without `#!`.
    argv: Vec<Cell<*const c_char>>,
    envp: Vec<*const c_char>,
    /// The start of the line that says why it could not be run.
    error_prefix: String,
    pub cwd: CString,
    pub terminal_use: TerminalUse,
    /// Signals to ignore, beyond those that the host ignores.
    pub ignored: u64,
    /// Signals to block.
    pub blocked: u64,
    /// Which of stdin, stdout and stderr are the host's `/dev/null`, and the command's user owns it.
    pub owned_nulls: [bool; 3],
    pub(super) cores: Option<Cores>,
    /// Whether a file for [`EXTRA_FD`](crate::EXTRA_FD) follows its stdio.
    pub has_extra: bool,
    /// Whether other commands could signal its process while it waited.
    pub was_exposed: bool,
    /// One more seccomp filter.
    pub filter: Option<Vec<libc::sock_filter>>,
}

// SAFETY: the pointers lead into `_strings`, which moves with them. Only the command uses the cells.
unsafe impl Send for Program {}

impl Program {
    pub fn new(launch: &Launch<'_>, job: &JobControl) -> Result<Self, Error> {
        let name = launch.argv.first().map_or(OsStr::new(""), |name| name.as_os_str());
        let candidates = match launch.env.get("PATH") {
            Some(path) if !name.is_empty() && !name.as_bytes().contains(&b'/') => {
                std::env::split_paths(&path.value)
                    .map(|folder| c_string(folder.join(name)))
                    .collect()
            }
            _ => c_string(name).map(|name| vec![name]),
        };
        let arguments = launch.argv.iter().map(c_string).collect::<Result<Vec<_>, _>>()?;
        let variables = launch
            .env
            .iter()
            .map(|(name, variable)| c_string([name, &variable.value].join(OsStr::new("="))));
        let variables = variables.collect::<Result<Vec<_>, _>>()?;
        let pointers = |strings: &[CString]| -> Vec<_> {
            strings.iter().map(|string| string.as_ptr()).chain([ptr::null()]).collect()
        };
        let (ignored, blocked) = job.signals.as_ref().map_or((0, 0), signals::inherited);
        Ok(Self {
            candidates: candidates?,
            argv: [c"/bin/sh".as_ptr()]
                .into_iter()
                .chain(pointers(&arguments))
                .map(Cell::new)
                .collect(),
            envp: pointers(&variables),
            _strings: [arguments, variables],
            error_prefix: format!(
                "stockade: {}: ",
                name.to_string_lossy().replace(char::is_control, "?")
            ),
            cwd: c_string(launch.cwd)?,
            terminal_use: job.terminal_use,
            ignored,
            blocked,
            owned_nulls: [false; 3],
            cores: launch.limits.millicores.map(Cores::choose).transpose()?,
            has_extra: launch.extra.is_some(),
            was_exposed: false,
            filter: None,
        })
    }

    /// Searches as `execvp` does, and fails as a shell does.
    pub fn exec(&self) -> ! {
        let mut cause = Errno::NOENT;
        for path in &self.candidates {
            let mut errno = self.attempt(path, 1);
            if errno == Errno::NOEXEC {
                self.argv[1].set(path.as_ptr());
                errno = self.attempt(c"/bin/sh", 0);
            }
            match errno {
                Errno::NOENT | Errno::NOTDIR => {}
                Errno::ACCESS => cause = errno,
                _ => {
                    cause = errno;
                    break;
                }
            }
        }
        let (code, text) = match cause {
            Errno::NOENT if self.candidates.len() > 1 => (127, "command not found\n"),
            Errno::NOENT => (127, "No such file or directory\n"),
            Errno::ACCESS => (126, "Permission denied\n"),
            Errno::TOOBIG => (126, "Argument list too long\n"),
            Errno::TXTBSY => (126, "Text file busy\n"),
            _ => (126, "cannot be executed\n"),
        };
        let _ = sys::write(2, self.error_prefix.as_bytes());
        let _ = sys::write(2, text.as_bytes());
        sys::exit(code)
    }

    fn attempt(&self, path: &std::ffi::CStr, first: usize) -> Errno {
        // SAFETY: both arrays end in null, and a `Cell` is laid out as its content.
        let failed =
            unsafe { sys::execve(path, self.argv[first..].as_ptr().cast(), self.envp.as_ptr()) };
        failed.err().unwrap_or(Errno::INVAL)
    }
}
