//! Commands as calls.

use std::os::unix::ffi::OsStrExt;
use std::sync::Arc;

use serde_json::json;

use super::{Reviewable, Tool};
use crate::command::{Input, Program};
use crate::session::approval::Permit;
use crate::session::approval::{Field, Need, ToolCall};
use crate::session::shells::ShellStates;
use crate::shell::ShellState;
use crate::{Background, Command, Error, Job, Mode, Report, Session, printable};

impl Command {
    pub(crate) fn is_wider_than(&self, session: &Session) -> bool {
        self.mode.is_some_and(|mode| mode > session.mode())
    }

    fn taken_from(&self, session: &Session, shells: &ShellStates) -> Option<Arc<ShellState>> {
        let state = shells.get(self.shell.as_ref()?);
        Some(self.takes_from(&state, self.is_wider_than(session)))
    }
}

impl Reviewable for Command {
    fn describe(&self, session: &Session) -> Result<ToolCall<'_>, Error> {
        // No `..`: whatever is added to a command must be reviewed too.
        let Self {
            program,
            cwd,
            env,
            stdin,
            captures: _,
            foreground: _,
            has_new_home: _,
            timeout,
            mode,
            tty,
            removed,
            interleaves: _,
            shell,
            // A session gives every command a `cwd`.
            start: _,
            shell_state,
        } = self;
        let mut fields = vec![match program {
            Program::Script(script) => ("script", Field::Script(script.as_bytes())),
            Program::Argv(argv) if argv.is_empty() => {
                return Err(Error::invalid("there is no program to run"));
            }
            Program::Argv(argv) => {
                ("argv", Field::Argv(None, argv.iter().map(|it| it.as_bytes()).collect()))
            }
        }];
        fields.extend(cwd.as_ref().map(|cwd| ("cwd", Field::Text(cwd.as_os_str().as_bytes()))));
        if let Some(name) = shell {
            if name.is_empty() {
                return Err(Error::invalid("`shell` needs a name, and was given an empty one"));
            }
            fields.push(("shell", Field::Text(name.as_bytes())));
            let now = || self.taken_from(session, &session.inner.state.shells.now());
            let state = shell_state.clone().or_else(now).unwrap_or_default();
            let folder = state.folder().unwrap_or(session.workspace_at()).to_string_lossy();
            fields.extend(cwd.is_none().then(|| ("cwd", Field::Plain(printable(&folder).into()))));
            fields.extend(Field::of_shell(state.context(&self.as_script())));
        }
        if !env.is_empty() {
            let pairs =
                env.iter().map(|(name, value)| (name.as_bytes().into(), value.as_bytes().into()));
            fields.push(("env", Field::Variables(pairs.collect())));
        }
        if !removed.is_empty() {
            let names = removed.iter().map(|name| (name.as_bytes().into(), Default::default()));
            fields.push(("without_env", Field::Variables(names.collect())));
        }
        match stdin {
            Input::Empty | Input::Open => {}
            Input::Bytes(bytes) => fields.push(("stdin", Field::Text(bytes))),
            Input::Inherited => fields.push(("inherit_stdin", Field::Plain(true.into()))),
        }
        let plain = [
            ("timeout_ms", timeout.map(|timeout| json!(timeout.as_millis() as u64))),
            ("mode", mode.map(|mode| json!(mode))),
            ("tty", tty.map(|(rows, columns)| json!({ "rows": rows, "columns": columns }))),
        ];
        fields.extend(
            plain.into_iter().filter_map(|(name, value)| Some((name, Field::Plain(value?)))),
        );

        let mode = mode.unwrap_or(session.mode());
        let (need, purpose) = match mode {
            _ if mode <= session.mode() => (Need::Acts, "run a command"),
            Mode::FullAccess => (Need::Widens, "run a command in full-access mode"),
            _ => (Need::Widens, "run a command in a wider mode than the session's"),
        };
        ToolCall { name: "exec", fields, need, mode: Some(mode), purpose }.check_nul()
    }
}

impl Tool for Command {
    type Output = Report;

    fn pin(&mut self, session: &Session, shells: &ShellStates) -> bool {
        let now = self.taken_from(session, shells);
        let before = std::mem::replace(&mut self.shell_state, now.clone());
        before.zip(now).filter(|(before, now)| before != now).is_some_and(|(before, now)| {
            let script = self.as_script();
            before.context(&script) != now.context(&script)
        })
    }

    fn execute(self, session: &Session, permit: Permit) -> Result<Report, Error> {
        session.exec(self, permit)
    }
}

impl Reviewable for Background {
    fn describe(&self, session: &Session) -> Result<ToolCall<'_>, Error> {
        let mut call = self.0.describe(session)?;
        call.fields.push(("background", Field::Plain(true.into())));
        Ok(call)
    }
}

impl Tool for Background {
    type Output = Job;

    fn pin(&mut self, session: &Session, shells: &ShellStates) -> bool {
        self.0.pin(session, shells)
    }

    fn execute(self, session: &Session, permit: Permit) -> Result<Job, Error> {
        session.spawn(self.0, permit)
    }
}
