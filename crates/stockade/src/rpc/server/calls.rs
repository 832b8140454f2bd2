//! Turns parameters into the library's calls.

use std::time::Duration;

use super::handlers::Server;
use crate::rpc::protocol::params::{
    self, AllowParams, CheckpointParams, DiffParams, EditParams, ExecParams, GitParams,
    GrantParams, ListParams, ProposedCall, ReadParams, RunParams, SessionParams, SwitchParams, Tty,
    UndoParams, WhichParams, WriteParams, decode,
};
use crate::session::approval::{Need, ToolCall};
use crate::{
    Allow, Background, Command, Compare, EditFile, Error, Git, Grant, GrantScope, Reviewable,
    Session, Undo, WriteFile,
};

/// The size of a terminal that is asked for with `true`.
const DEFAULT_TTY: (u16, u16) = (24, 80);

/// A call, where it is to run, and the id under which it was authorized.
pub struct Addressed<T> {
    pub session: String,
    pub call: Option<String>,
    pub tool: T,
}

impl ExecParams {
    pub fn tool(self) -> Result<Addressed<Command>, Error> {
        let command = match (self.script, self.argv) {
            (Some(script), None) => Command::shell(script),
            (None, Some(argv)) => Command::new(argv),
            _ => return Err(Error::invalid("give either `script` or `argv`")),
        };
        let variables = self.env.into_iter().flatten();
        let command = variables.fold(command, |command, (name, value)| command.env(name, value));
        let command = self.cwd.into_iter().fold(command, Command::cwd);
        let command = self.stdin.into_iter().fold(command, Command::stdin);
        let command = self.mode.into_iter().fold(command, Command::mode);
        let command =
            self.timeout_ms.map(Duration::from_millis).into_iter().fold(command, Command::timeout);
        let command = self.shell.into_iter().fold(command, Command::in_shell);
        let command = if self.interleave == Some(true) { command.interleave() } else { command };
        let tool = match self.tty {
            Some(Tty::Default(true)) => command.tty(DEFAULT_TTY.0, DEFAULT_TTY.1),
            Some(Tty::Sized { rows, columns }) => command.tty(rows, columns),
            _ => command,
        };
        Ok(Addressed { session: self.session, call: self.call, tool })
    }
}

impl WriteParams {
    pub fn tool(self) -> Result<Addressed<WriteFile>, Error> {
        let tool = WriteFile::new(self.path, decode(self.content, self.encoding)?);
        let tool = WriteFile { mode: self.mode, overwrite: self.overwrite != Some(false), ..tool };
        Ok(Addressed { session: self.session, call: self.call, tool })
    }
}

impl EditParams {
    pub fn tool(self) -> Addressed<EditFile> {
        let edit = EditFile::new(self.path, self.old, self.new);
        let tool = if self.all == Some(true) { edit.all() } else { edit };
        Addressed { session: self.session, call: self.call, tool }
    }
}

impl GitParams {
    pub fn tool(self) -> Result<Addressed<Git>, Error> {
        let tool = self.stdin.into_iter().fold(Git::new(self.args)?, Git::stdin);
        Ok(Addressed { tool, session: self.session, call: self.call })
    }
}

impl SwitchParams {
    pub fn tool(self) -> Result<Addressed<Git>, Error> {
        let switch = if self.create == Some(true) { Git::switch_to_new } else { Git::switch };
        Ok(Addressed { tool: switch(&self.branch)?, session: self.session, call: self.call })
    }
}

impl GrantParams {
    pub fn tool(self) -> Result<Addressed<Grant>, Error> {
        Ok(Addressed { tool: Grant::new(&self.grant)?, session: self.session, call: self.call })
    }
}

impl AllowParams {
    pub fn tool(self, change: fn(Grant, GrantScope) -> Allow) -> Result<Addressed<Allow>, Error> {
        let tool = change(Grant::new(&self.grant)?, self.scope.unwrap_or(GrantScope::Repository));
        Ok(Addressed { tool, session: self.session, call: self.call })
    }
}

impl UndoParams {
    pub fn tool(self) -> Result<Addressed<Undo>, Error> {
        let undo = match (self.id, self.to, self.previous == Some(true)) {
            (None, None, false) => Undo::latest(),
            (Some(id), None, false) => Undo::run(id),
            (None, Some(name), false) => Undo::to(name),
            (None, None, true) => Undo::previous(),
            _ => return Err(Error::invalid("give at most one of `id`, `to` and `previous`")),
        };
        if self.paths.as_ref().is_some_and(Vec::is_empty) {
            return Err(Error::invalid("`paths` is empty; leave it out to undo every path"));
        }
        let undo = self.paths.into_iter().flatten().fold(undo, Undo::path);
        let undo = undo.force(self.force == Some(true)).partial(self.partial == Some(true));
        let tool = undo.dry_run(self.dry_run == Some(true));
        Ok(Addressed { session: self.session, call: self.call, tool })
    }
}

impl DiffParams {
    pub fn compare(self) -> Result<Compare, Error> {
        let compare = match (self.id, self.since) {
            (id, None) => id.map_or_else(Compare::latest, Compare::run),
            (None, Some(name)) => Compare::since(name),
            _ => return Err(Error::invalid("give either `id` or `since`")),
        };
        Ok(compare.patch(self.patch == Some(true)))
    }
}

/// A tool that only reads. A batch may hold one, and it always passes.
pub struct ReadOnlyCall;

impl Reviewable for ReadOnlyCall {
    fn describe(&self, _: &Session) -> Result<ToolCall<'_>, Error> {
        Ok(ToolCall {
            name: "fs",
            fields: Vec::new(),
            need: Need::Reads,
            mode: None,
            purpose: "read",
        })
    }
}

impl ProposedCall {
    pub fn tool(mut self, server: &Server, session: &str) -> Result<Box<dyn Reviewable>, Error> {
        use params::parse;
        if self.arguments.entry("session").or_insert(session.into()) != session {
            return Err(Error::invalid("its arguments name another session"));
        }
        let arguments = self.arguments.into();
        Ok(match self.name.as_str() {
            "exec" => match parse::<ExecParams>(arguments)? {
                exec if exec.background == Some(true) => Box::new(Background(exec.tool()?.tool)),
                exec => Box::new(exec.tool()?.tool),
            },
            "git" => Box::new(parse::<GitParams>(arguments)?.tool()?.tool),
            "git.switch" => Box::new(parse::<SwitchParams>(arguments)?.tool()?.tool),
            "session.grant" => Box::new(parse::<GrantParams>(arguments)?.tool()?.tool),
            "grants.remember" => {
                Box::new(parse::<AllowParams>(arguments)?.tool(Allow::remember)?.tool)
            }
            "grants.forget" => Box::new(parse::<AllowParams>(arguments)?.tool(Allow::forget)?.tool),
            "fs.write" => Box::new(parse::<WriteParams>(arguments)?.tool()?.tool),
            "fs.edit" => Box::new(parse::<EditParams>(arguments)?.tool().tool),
            "undo" => Box::new(parse::<UndoParams>(arguments)?.tool()?.tool),
            "log" | "checkpoints" | "grants.list" => {
                parse(arguments).map(|_: SessionParams| Box::new(ReadOnlyCall))?
            }
            "show" => parse(arguments).map(|_: RunParams| Box::new(ReadOnlyCall))?,
            "diff" => parse(arguments).map(|_: DiffParams| Box::new(ReadOnlyCall))?,
            "checkpoint" => parse(arguments).map(|_: CheckpointParams| Box::new(ReadOnlyCall))?,
            "fs.read" => parse(arguments).map(|_: ReadParams| Box::new(ReadOnlyCall))?,
            "fs.list" => parse(arguments).map(|_: ListParams| Box::new(ReadOnlyCall))?,
            "fs.which" => parse(arguments).map(|_: WhichParams| Box::new(ReadOnlyCall))?,
            name => server.file_call(name, arguments)?,
        })
    }
}
