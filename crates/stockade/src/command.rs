//! What to run.

use std::ffi::OsString;
use std::path::PathBuf;
use std::sync::Arc;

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
