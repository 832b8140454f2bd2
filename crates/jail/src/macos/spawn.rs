//! Starts a command under its profile, and holds it until the caller is ready to watch it.

use std::ffi::{OsStr, OsString};
use std::io::{self, BufRead, BufReader, Read, Write};
use std::os::fd::{AsRawFd, OwnedFd};
use std::os::unix::net::UnixStream;
use std::os::unix::process::CommandExt;
use std::process::{Child, Command, Stdio};

use rustix::process::Pid;
use stockade_policy::{Environment, Limits};

use super::darwin::{self, Descriptors};
use super::signals;
use super::tree::Marks;
use crate::error::Doing;
use crate::monitor::TerminalUse;
use crate::monitor::signals::{FROM_TERMINAL, Signals, set_mask};
use crate::{EXTRA_FD, Error, Launch, Role};

pub const REMEDY: &str = "sandboxes can't nest: start Stockade outside any other";

/// Runs inside the sandbox, with a socket as its stderr. It says that it is there, waits for leave
/// to go on, takes its real stderr and its withheld variables, and becomes the program.
const PRELUDE: &str = concat!(
    r#"printf '\0' >&2; read -r -u 2 || exit 125; eval "exec 2>&$1 $1>&-"; shift; "#,
    r#"while [ "$1" != -- ]; do export -- "$1"; shift; done; shift; exec -- "$@""#
);

/// Runs outside it, and kills the command if the caller dies. Nothing is ever written to its stdin.
const WATCHDOG: &str = r#"read -r; kill -KILL -- "-$1" "$1""#;

/// The starts of names. The first two would control the loader and the allocator of `sandbox-exec`,
/// which is not yet confined. Bash would drop the rest.
const WITHHELD: &[&str] = &["DYLD_", "Malloc", "PS1", "PS2", "PS4", "OLDPWD"];

/// With `-p`, bash heeds no variable that names a script or a function.
const BASH: [&str; 4] = ["/bin/bash", "--norc", "-p", "-c"];

/// A process that is killed, and reaped, when this is dropped.
pub struct Owned(pub(super) Option<Child>);

impl Drop for Owned {
    fn drop(&mut self) {
        if let Some(child) = &mut self.0 {
            let _ = (child.kill(), child.wait());
        }
    }
}

/// A confined process that has run nothing of the command's yet.
pub struct Suspended {
    pub pid: Pid,
    child: Owned,
    channel: UnixStream,
}

impl Suspended {
    pub fn new(
        profile: &str,
        marks: &Marks,
        launch: &Launch<'_>,
        terminal_use: TerminalUse,
        caught: Option<&Signals>,
    ) -> Result<Self, Error> {
        const START: &str = "start the command";
        let (channel, far) = UnixStream::pair().doing(START)?;
        let [stdin, stdout, stderr] = launch.stdio.map(|fd| fd.try_clone_to_owned().doing(START));
        let stderr = stderr?;
        let mut command = darwin::confiner(profile, marks);
        command.args(BASH).args([PRELUDE, "stockade", &stderr.as_raw_fd().to_string()]).env_clear();
        for (name, variable) in launch.env.iter() {
            match is_withheld(name) {
                true => command.arg([name, &variable.value].join(OsStr::new("="))),
                false => command.env(name, &variable.value),
            };
        }
        command.arg("--").args(launch.argv).current_dir(launch.cwd);
        command.stdin(stdin?).stdout(stdout?).stderr(OwnedFd::from(far));
        let extra = launch.extra.map(|fd| fd.try_clone_to_owned().doing(START)).transpose()?;
        let child = spawn(command, terminal_use, (Some(stderr), extra), caught).doing(START)?;
        let suspended = Self { pid: Pid::from_child(&child), child: Owned(Some(child)), channel };

        let mut said = Vec::new();
        BufReader::new((&suspended.channel).take(4096)).read_until(0, &mut said).doing(START)?;
        if said.last() != Some(&0) {
            let said = String::from_utf8_lossy(&said);
            let why = said.lines().next().unwrap_or("it was killed");
            let error = Error::new("apply the Seatbelt profile", io::Error::other(why));
            return Err(if why.contains("sandbox_apply") { error.remedy(REMEDY) } else { error });
        }
        Ok(suspended)
    }

    /// Starts what kills the command's group if this process dies.
    pub fn watchdog(&self) -> Result<Owned, Error> {
        let mut command = Command::new(BASH[0]);
        command.args(&BASH[1..]).args([
            WATCHDOG,
            "stockade",
            &self.pid.as_raw_nonzero().to_string(),
        ]);
        command
            .env_clear()
            .current_dir("/")
            .stdin(Stdio::piped())
            .stdout(Stdio::null())
            .stderr(Stdio::null());
        let child = spawn(command, TerminalUse::Detached, (None, None), None)
            .doing("start the watchdog")?;
        Ok(Owned(Some(child)))
    }

    /// Lets it run. From then on the caller must reap it.
    pub fn release(mut self) {
        // If it has been killed meanwhile, its status says so.
        let _ = self.channel.write_all(b"\n");
        self.child.0 = None;
    }
}

fn is_withheld(name: &OsStr) -> bool {
    WITHHELD.iter().any(|start| name.as_encoded_bytes().starts_with(start.as_bytes()))
}

/// The child inherits its stdio, `kept` and `extra`, and no descriptor that the host left open. Where its
/// signals are `caught`, it gets them as this process had them.
fn spawn(
    mut command: Command,
    terminal_use: TerminalUse,
    (kept, extra): (Option<OwnedFd>, Option<OwnedFd>),
    caught: Option<&Signals>,
) -> io::Result<Child> {
    let ignored = caught.map(|caught| Vec::from_iter(caught.ignored()));
    let mut descriptors = Descriptors::new();
    let settle = move || {
        match terminal_use {
            TerminalUse::Shared => {}
            TerminalUse::Foreground => rustix::process::setpgid(None, None)?,
            TerminalUse::Detached | TerminalUse::Leader => drop(rustix::process::setsid()?),
        }
        if terminal_use == TerminalUse::Leader {
            rustix::process::ioctl_tiocsctty(rustix::stdio::stdin())?;
            FROM_TERMINAL.into_iter().for_each(|it| signals::set_ignored(it, false));
        }
        match &ignored {
            Some(ignored) => ignored.iter().copied().for_each(|it| signals::set_ignored(it, true)),
            None => _ = set_mask(|_| {}),
        }
        descriptors.each(|fd| {
            let is_kept = kept.as_ref().is_some_and(|kept| kept.as_raw_fd() == fd);
            let wanted = if is_kept { 0 } else { libc::FD_CLOEXEC };
            // SAFETY: they take no pointer. macOS guards some descriptors against a needless change.
            unsafe {
                if libc::fcntl(fd, libc::F_GETFD) & libc::FD_CLOEXEC != wanted {
                    libc::fcntl(fd, libc::F_SETFD, wanted);
                }
            }
        })?;
        // SAFETY: they take no pointer. The second is for a file that had that number already.
        let pass_on = |extra: &OwnedFd| unsafe {
            libc::dup2(extra.as_raw_fd(), EXTRA_FD) >= 0
                && libc::fcntl(EXTRA_FD, libc::F_SETFD, 0) == 0
        };
        if extra.iter().all(pass_on) { Ok(()) } else { Err(io::Error::last_os_error()) }
    };
    // SAFETY: it only makes system calls, and neither allocates nor locks.
    unsafe { command.pre_exec(settle) }.spawn()
}

/// Confines a process, and lets it run nothing.
pub fn trial() -> Result<(), Error> {
    let null = std::fs::File::open("/dev/null").doing("open /dev/null")?;
    let launch = Launch {
        argv: &[OsString::new()],
        env: &Environment::default(),
        cwd: "/".as_ref(),
        stdio: [std::os::fd::AsFd::as_fd(&null); 3],
        extra: None,
        limits: Limits::default(),
        role: Role::Background,
    };
    Suspended::new(
        "(version 1)(allow default)(deny network*)",
        &Marks::new("trial"),
        &launch,
        TerminalUse::Detached,
        None,
    )
    .map(drop)
}
