//! The file methods, in terms of the library.

use serde_json::Value;

use super::calls::{Addressed, ReadOnlyCall};
use super::handlers::Server;
use crate::rpc::protocol::files::*;
use crate::rpc::protocol::params::parse;
use crate::rpc::protocol::results::Empty;
use crate::{
    Error, Glob, Lines, MakeFolder, Matches, Metadata, MovePath, Patch, Patched, Paths, ReadLines,
    RemovePath, Reviewable, Search,
};

impl MkdirParams {
    fn tool(self) -> Addressed<MakeFolder> {
        let tool = MakeFolder { path: self.path.into(), mode: self.mode };
        Addressed { session: self.session, call: self.call, tool }
    }
}

impl MoveParams {
    fn tool(self) -> Addressed<MovePath> {
        let tool = MovePath::new(self.path, self.to).overwrite(self.overwrite == Some(true));
        Addressed { session: self.session, call: self.call, tool }
    }
}

impl RemoveParams {
    fn tool(self) -> Addressed<RemovePath> {
        let tool = RemovePath::new(self.path).recursive(self.recursive == Some(true));
        Addressed { session: self.session, call: self.call, tool }
    }
}

impl PatchParams {
    fn tool(self) -> Addressed<Patch> {
        let tool = Patch { patch: self.patch.into(), path: self.path.map(Into::into) };
        Addressed { session: self.session, call: self.call, tool }
    }
}

impl Server {
    /// One of these methods as a call in a batch.
    pub fn file_call(&self, name: &str, arguments: Value) -> Result<Box<dyn Reviewable>, Error> {
        Ok(match name {
            "fs.mkdir" => Box::new(parse::<MkdirParams>(arguments)?.tool().tool),
            "fs.move" => Box::new(parse::<MoveParams>(arguments)?.tool().tool),
            "fs.remove" => Box::new(parse::<RemoveParams>(arguments)?.tool().tool),
            "fs.patch" => Box::new(parse::<PatchParams>(arguments)?.tool().tool),
            "fs.upload" => Box::new(self.spooled_upload(&parse(arguments)?)?),
            "fs.read_lines" => parse(arguments).map(|_: ReadLinesParams| Box::new(ReadOnlyCall))?,
            "fs.stat" => parse(arguments).map(|_: StatParams| Box::new(ReadOnlyCall))?,
            "fs.search" => parse(arguments).map(|_: SearchParams| Box::new(ReadOnlyCall))?,
            "fs.glob" => parse(arguments).map(|_: GlobParams| Box::new(ReadOnlyCall))?,
            "fs.download" => parse(arguments).map(|_: DownloadParams| Box::new(ReadOnlyCall))?,
            name => return Err(Error::invalid(format!("{name:?} is not a tool"))),
        })
    }

    pub fn read_lines(&self, params: ReadLinesParams) -> Result<Lines, Error> {
        let ReadLinesParams { session, path, offset, limit, max_line_bytes, max_bytes } = params;
        let (path, offset) = (path.into(), offset.unwrap_or(0));
        self.session(&session)?.read_lines(&ReadLines {
            path,
            offset,
            limit,
            max_line_bytes,
            max_bytes,
        })
    }

    pub fn stat(
        &self,
        StatParams { session, path, follow }: StatParams,
    ) -> Result<Metadata, Error> {
        let session = self.session(&session)?;
        if follow == Some(false) { session.lstat(path) } else { session.stat(path) }
    }

    pub fn search(&self, params: SearchParams) -> Result<Matches, Error> {
        self.session(&params.session)?.search(&Search {
            pattern: params.pattern,
            path: params.path.map(Into::into),
            glob: params.glob,
            limit: params.limit,
            literal: params.literal == Some(true),
            ignore_case: params.ignore_case == Some(true),
            context: params.context.unwrap_or(0),
            files_only: params.files_only == Some(true),
            dotfiles: params.dotfiles == Some(true),
            ignored: params.ignored == Some(true),
        })
    }

    pub fn glob(&self, params: GlobParams) -> Result<Paths, Error> {
        self.session(&params.session)?.glob(&Glob {
            pattern: params.pattern,
            path: params.path.map(Into::into),
            limit: params.limit,
            dotfiles: params.dotfiles == Some(true),
            ignored: params.ignored == Some(true),
        })
    }

    pub fn mkdir(&self, params: MkdirParams) -> Result<Empty, Error> {
        self.call(params.tool()).map(|()| Empty {})
    }

    pub fn move_path(&self, params: MoveParams) -> Result<Empty, Error> {
        self.call(params.tool()).map(|()| Empty {})
    }

    pub fn remove(&self, params: RemoveParams) -> Result<Empty, Error> {
        self.call(params.tool()).map(|()| Empty {})
    }

    pub fn patch(&self, params: PatchParams) -> Result<Patched, Error> {
        self.call(params.tool())
    }
}
