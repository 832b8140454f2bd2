//! Turns the library's calls into parameters.

use std::ffi::OsStr;

use base64::prelude::{BASE64_STANDARD, Engine};
use serde::Serialize;
use serde_json::{Value, json};

use super::caller::parse;
use super::{RemoteJob, RemoteSession};
use crate::calls::Runs;
use crate::command::{Input, Program};
use crate::rpc::protocol::params::{
    AllowParams, EditParams, Encoding, ExecParams, GitParams, GrantParams, Tty, UndoParams,
    WriteParams,
};
use crate::rpc::protocol::results::Replaced;
use crate::{
    Allow, Background, Command, EditFile, Error, Git, Grant, GrantChange, Report, Undo, Undone,
    WriteFile,
};

/// A [`Tool`](crate::Tool) as a [`RemoteSession`] runs it. Only Stockade's own types implement it.
pub trait RemoteTool: Send + Sync + 'static {
    /// What running it gives: the same as in a local session, but for a [`RemoteJob`].
    type Output: Send + 'static
    where
        Self: Sized;

    #[doc(hidden)]
    fn request(&self, session: String, call: Option<String>) -> Result<OutgoingRequest, Error>;

    #[doc(hidden)]
    fn output(result: Value, session: &RemoteSession) -> Result<Self::Output, Error>
    where
        Self: Sized;
}

pub struct OutgoingRequest {
    pub method: &'static str,
    pub params: Value,
}

pub fn request(method: &'static str, params: impl Serialize) -> Result<OutgoingRequest, Error> {
    Ok(OutgoingRequest { method, params: json!(params) })
}

/// JSON has no way to spell other bytes, and a guess at them could name another file.
pub fn text(text: impl AsRef<OsStr>) -> Result<String, Error> {
    let text = text.as_ref();
    let refusal = || Error::invalid(format!("{text:?} is not UTF-8, so it can't be sent"));
    text.to_str().map(Into::into).ok_or_else(refusal)
}

fn exec(command: &Command, session: String, call: Option<String>) -> Result<ExecParams, Error> {
    // No `..`: whatever is added to a command must be sent or refused.
    let Command {
        program,
        cwd,
        env,
        stdin,
        captures,
        foreground,
        has_new_home: _,
        removed,
        mode,
        tty,
        timeout,
        interleaves,
        shell,
        start: _,
        #[cfg(unix)]
            shell_state: _,
    } = command;
    let local_only = [
        ("inherit_stdin", matches!(stdin, Input::Inherited)),
        ("inherit_output", !captures),
        ("foreground", *foreground),
        ("without_env", !removed.is_empty()),
    ];
    if let Some((option, _)) = local_only.iter().find(|(_, is_set)| *is_set) {
        return Err(Error::invalid(format!("a remote command can't have `{option}`")));
    }
    let (script, argv) = match program {
        Program::Script(script) => (Some(text(script)?), None),
        Program::Argv(argv) => (None, Some(argv.iter().map(text).collect::<Result<_, _>>()?)),
    };
    let stdin = match stdin {
        Input::Bytes(bytes) => Some(String::from_utf8(bytes.to_vec()).map_err(|_| {
            Error::invalid("a remote command's stdin must be UTF-8; write other bytes to a job")
        })?),
        _ => None,
    };
    let env = env.iter().map(|(name, value)| Ok((text(name)?, text(value)?)));
    Ok(ExecParams {
        session,
        script,
        argv,
        cwd: cwd.as_ref().map(text).transpose()?,
        env: Some(env.collect::<Result<_, Error>>()?),
        stdin,
        timeout_ms: timeout.map(|timeout| timeout.as_millis().try_into().unwrap_or(u64::MAX)),
        mode: *mode,
        tty: tty.map(|(rows, columns)| Tty::Sized { rows, columns }),
        shell: shell.clone(),
        interleave: interleaves.then_some(true),
        background: None,
        call,
    })
}

impl RemoteTool for Command {
    type Output = Report;

    fn request(&self, session: String, call: Option<String>) -> Result<OutgoingRequest, Error> {
        request("exec", exec(self, session, call)?)
    }

    fn output(result: Value, _: &RemoteSession) -> Result<Report, Error> {
        parse(result)
    }
}

impl RemoteTool for Background {
    type Output = RemoteJob;

    fn request(&self, session: String, call: Option<String>) -> Result<OutgoingRequest, Error> {
        request("exec", ExecParams { background: Some(true), ..exec(&self.0, session, call)? })
    }

    fn output(result: Value, session: &RemoteSession) -> Result<RemoteJob, Error> {
        Ok(RemoteJob { id: parse(result["job"].clone())?, caller: session.0.caller.clone() })
    }
}

impl RemoteTool for WriteFile {
    type Output = ();

    fn request(&self, session: String, call: Option<String>) -> Result<OutgoingRequest, Error> {
        let (path, content) = (text(&self.path)?, BASE64_STANDARD.encode(&self.content));
        let (encoding, mode) = (Some(Encoding::Base64), self.mode);
        let overwrite = (!self.overwrite).then_some(false);
        request("fs.write", WriteParams { session, path, content, encoding, mode, overwrite, call })
    }

    fn output(_: Value, _: &RemoteSession) -> Result<(), Error> {
        Ok(())
    }
}

impl RemoteTool for EditFile {
    type Output = usize;

    fn request(&self, session: String, call: Option<String>) -> Result<OutgoingRequest, Error> {
        let Self { path, old, new, all } = self.clone();
        request(
            "fs.edit",
            EditParams { session, path: text(path)?, old, new, all: Some(all), call },
        )
    }

    fn output(result: Value, _: &RemoteSession) -> Result<usize, Error> {
        parse(result).map(|Replaced { replaced }| replaced)
    }
}

impl RemoteTool for Git {
    type Output = Report;

    fn request(&self, session: String, call: Option<String>) -> Result<OutgoingRequest, Error> {
        request(
            "git",
            GitParams { session, args: self.arguments.clone(), stdin: self.stdin.clone(), call },
        )
    }

    fn output(result: Value, _: &RemoteSession) -> Result<Report, Error> {
        parse(result)
    }
}

impl RemoteTool for Grant {
    type Output = ();

    fn request(&self, session: String, call: Option<String>) -> Result<OutgoingRequest, Error> {
        let grant = self.words().map(Into::into).collect();
        request("session.grant", GrantParams { session, grant, call })
    }

    fn output(_: Value, _: &RemoteSession) -> Result<(), Error> {
        Ok(())
    }
}

impl RemoteTool for Allow {
    type Output = GrantChange;

    fn request(&self, session: String, call: Option<String>) -> Result<OutgoingRequest, Error> {
        let (grant, scope) = (self.grant.words().map(Into::into).collect(), Some(self.scope));
        request(self.method(), AllowParams { session, grant, scope, call })
    }

    fn output(result: Value, _: &RemoteSession) -> Result<GrantChange, Error> {
        parse(result)
    }
}

impl RemoteTool for Undo {
    type Output = Undone;

    fn request(&self, session: String, call: Option<String>) -> Result<OutgoingRequest, Error> {
        let (id, to, previous) = match self.runs.clone() {
            Runs::Latest => (None, None, None),
            Runs::Previous => (None, None, Some(true)),
            Runs::One(id) => (Some(id), None, None),
            Runs::Since(name) => (None, Some(name), None),
        };
        let paths = self.paths.iter().map(text).collect::<Result<Vec<_>, _>>()?;
        let (paths, partial) =
            (Some(paths).filter(|it| !it.is_empty()), self.partial.then_some(true));
        let (force, dry_run) = (Some(self.force), Some(self.dry_run));
        request(
            "undo",
            UndoParams { session, id, to, previous, paths, force, partial, dry_run, call },
        )
    }

    fn output(result: Value, _: &RemoteSession) -> Result<Undone, Error> {
        parse(result)
    }
}
