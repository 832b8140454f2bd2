//! What to run.

use std::ffi::OsString;
use std::path::PathBuf;
use std::sync::Arc;
use std::time::Duration;

use crate::Mode;
#[cfg(unix)]
use crate::shell::{ShellState, syntax::quoted};

#[derive(Clone, Debug)]
pub(crate) enum Program {
    Argv(Vec<OsString>),
    Script(OsString),
}

#[derive(Clone, Debug)]
pub(crate) enum Input {
    Empty,
    Bytes(Arc<[u8]>),
    Inherited,
    /// A pipe that a job is written to through.
    Open,
}

/// A program or a script, with its folder, variables and streams.
///
/// Unless told otherwise, its stdin is empty and its output is captured in the report.
#[derive(Clone, Debug)]
#[must_use]
pub struct Command {
    pub(crate) program: Program,
    pub(crate) cwd: Option<PathBuf>,
    pub(crate) env: Vec<(OsString, OsString)>,
    pub(crate) stdin: Input,
    pub(crate) captures: bool,
    pub(crate) foreground: bool,
    pub(crate) removed: Vec<OsString>,
    pub(crate) mode: Option<Mode>,
    /// Whether nothing that a session has put in its home folder may bear on what it runs.
    pub(crate) has_new_home: bool,
    pub(crate) tty: Option<(u16, u16)>,
    pub(crate) timeout: Option<Duration>,
    pub(crate) interleaves: bool,
    pub(crate) shell: Option<String>,
    /// Stands for `cwd` until its shell moves.
    pub(crate) start: Option<PathBuf>,
    /// What it takes over from that shell, as of its approval.
    #[cfg(unix)]
    pub(crate) shell_state: Option<Arc<ShellState>>,
}

impl Command {
    /// A program, looked up on the sandbox's PATH, and its arguments. They arrive byte for byte.
    pub fn new(argv: impl IntoIterator<Item = impl Into<OsString>>) -> Self {
        Self::of(Program::Argv(argv.into_iter().map(Into::into).collect()))
    }

    /// A script for bash, or for `/bin/sh` where there is no bash.
    pub fn shell(script: impl Into<OsString>) -> Self {
        Self::of(Program::Script(script.into()))
    }

    fn of(program: Program) -> Self {
        Self {
            program,
            cwd: None,
            env: Vec::new(),
            stdin: Input::Empty,
            captures: true,
            foreground: false,
            removed: Vec::new(),
            mode: None,
            has_new_home: false,
            tty: None,
            timeout: None,
            interleaves: false,
            shell: None,
            start: None,
            #[cfg(unix)]
            shell_state: None,
        }
    }

    /// The script, or the arguments joined by spaces.
    pub(crate) fn text(&self) -> String {
        match &self.program {
            Program::Argv(argv) => argv.join(" ".as_ref()).to_string_lossy().into(),
            Program::Script(script) => script.to_string_lossy().into(),
        }
    }

    /// The folder to start in, inside the workspace. The default is the current folder if that is
    /// inside, else the workspace; a relative path starts from there.
    pub fn cwd(self, folder: impl Into<PathBuf>) -> Self {
        Self { cwd: Some(folder.into()), ..self }
    }

    /// Sets a variable for this command alone.
    pub fn env(mut self, name: impl Into<OsString>, value: impl Into<OsString>) -> Self {
        self.env.push((name.into(), value.into()));
        self
    }

    /// Takes away a variable that the command would otherwise get.
    pub fn without_env(mut self, name: impl Into<OsString>) -> Self {
        self.removed.push(name.into());
        self
    }

    /// A timeout in place of the sandbox's.
    pub fn timeout(self, timeout: Duration) -> Self {
        Self { timeout: Some(timeout), ..self }
    }

    /// A mode in place of the sandbox's. In a session, a wider one always needs approval.
    pub fn mode(self, mode: Mode) -> Self {
        Self { mode: Some(mode), ..self }
    }

    /// Runs it on a pseudo-terminal of this size, whose output is captured as stdout. Only a session
    /// can type into it.
    pub fn tty(self, rows: u16, columns: u16) -> Self {
        Self { tty: Some((rows, columns)), ..self }
    }

    /// Runs it in the session's shell of this name, which keeps its folder, variables, functions
    /// and background processes from call to call. [`cwd`](Self::cwd) and [`env`](Self::env) still
    /// hold for this command alone.
    pub fn in_shell(self, name: impl Into<String>) -> Self {
        Self { shell: Some(name.into()), ..self }
    }

    /// The folder that its shell is in until that moves. Only a named session takes it.
    #[doc(hidden)]
    pub fn start_in(self, folder: PathBuf) -> Self {
        Self { start: Some(folder), ..self }
    }

    /// Captures stderr as part of stdout, in the order in which both were written.
    pub fn interleave(self) -> Self {
        Self { interleaves: true, ..self }
    }

    /// Gives these bytes as stdin.
    pub fn stdin(self, bytes: impl Into<Vec<u8>>) -> Self {
        Self { stdin: Input::Bytes(bytes.into().into()), ..self }
    }

    /// Gives this process's own stdin.
    pub fn inherit_stdin(self) -> Self {
        Self { stdin: Input::Inherited, ..self }
    }

    /// Gives this process's own stdout and stderr, instead of capturing them.
    pub fn inherit_output(self) -> Self {
        Self { captures: false, ..self }
    }

    /// Makes this process stand in for the command, as `stockade run` does: while it runs, signals
    /// such as SIGINT and SIGTERM go to the command instead, and it may use the terminal, job
    /// control included. One command at a time can be in the foreground.
    pub fn foreground(self) -> Self {
        Self { foreground: true, ..self }
    }
}

#[cfg(unix)]
impl Command {
    /// What it takes over from its shell, which has this state.
    pub(crate) fn takes_from(&self, state: &ShellState, is_wider: bool) -> Arc<ShellState> {
        let own = self.env.iter().map(|(name, _)| name).chain(&self.removed);
        let own = Vec::from_iter(own.map(OsString::as_os_str));
        Arc::new(state.for_call(self.cwd.is_some(), &own, is_wider))
    }

    /// The script, or one that runs the arguments.
    pub(crate) fn as_script(&self) -> Vec<u8> {
        match &self.program {
            Program::Script(script) => script.as_encoded_bytes().into(),
            Program::Argv(argv) => {
                Vec::from_iter(argv.iter().map(|word| quoted(word.as_encoded_bytes()))).join(&b' ')
            }
        }
    }
}
