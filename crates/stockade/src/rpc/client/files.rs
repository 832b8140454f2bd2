//! The file methods of a remote session.

use std::io::{Read, Write};
use std::path::Path;

use base64::prelude::{BASE64_STANDARD, Engine};
use serde_json::Value;

use super::caller::{malformed, parse};
use super::tools::{OutgoingRequest, request, text};
use super::{RemoteSession, RemoteTool};
use crate::rpc::protocol::files::*;
use crate::rpc::protocol::results::Empty;
use crate::{
    Chunk, Download, Downloaded, Error, ErrorCode, Glob, Lines, MakeFolder, Matches, Metadata,
    MovePath, Patch, Patched, Paths, ReadLines, RemovePath, Search, Upload, Uploaded,
};

impl RemoteSession {
    /// Reads lines of a text file of any size.
    pub fn read_lines(&self, wanted: &ReadLines) -> Result<Lines, Error> {
        let ReadLines { ref path, offset, limit, max_line_bytes, max_bytes } = *wanted;
        let (session, path, offset) = (self.id().into(), text(path)?, Some(offset));
        self.request(
            "fs.read_lines",
            ReadLinesParams { session, path, offset, limit, max_line_bytes, max_bytes },
        )
    }

    /// What a path leads to.
    pub fn stat(&self, path: impl AsRef<Path>) -> Result<Metadata, Error> {
        self.metadata(path.as_ref(), true)
    }

    /// The same, but of a symlink itself.
    pub fn lstat(&self, path: impl AsRef<Path>) -> Result<Metadata, Error> {
        self.metadata(path.as_ref(), false)
    }

    fn metadata(&self, path: &Path, follow: bool) -> Result<Metadata, Error> {
        let (session, path, follow) = (self.id().into(), text(path)?, Some(follow));
        self.request("fs.stat", StatParams { session, path, follow })
    }

    /// Finds the lines that match, in the files that commands can read.
    pub fn search(&self, search: &Search) -> Result<Matches, Error> {
        let params = SearchParams {
            session: self.id().into(),
            pattern: search.pattern.clone(),
            path: search.path.as_ref().map(text).transpose()?,
            glob: search.glob.clone(),
            limit: search.limit,
            literal: Some(search.literal),
            ignore_case: Some(search.ignore_case),
            context: Some(search.context),
            files_only: Some(search.files_only),
            dotfiles: Some(search.dotfiles),
            ignored: Some(search.ignored),
        };
        self.request("fs.search", params)
    }

    /// Finds the files whose paths match, among those that commands can read.
    pub fn glob(&self, glob: &Glob) -> Result<Paths, Error> {
        let params = GlobParams {
            session: self.id().into(),
            pattern: glob.pattern.clone(),
            path: glob.path.as_ref().map(text).transpose()?,
            limit: glob.limit,
            dotfiles: Some(glob.dotfiles),
            ignored: Some(glob.ignored),
        };
        self.request("fs.glob", params)
    }

    /// Sends all of `content`, gets approval, and writes it as one step of undo.
    pub fn upload(&self, upload: &Upload, content: impl Read) -> Result<Uploaded, Error> {
        let (session, path) = (self.id().into(), text(&upload.path)?);
        let (transfer, archive, mode) = (self.send(content)?, Some(upload.archive), upload.mode);
        self.request(
            "fs.upload",
            UploadParams { session, path, transfer, archive, mode, call: None },
        )
    }

    fn send(&self, mut content: impl Read) -> Result<String, Error> {
        let (mut begun, mut chunk) = (None::<String>, Vec::new());
        loop {
            chunk.clear();
            if let Err(cause) = content.by_ref().take(CHUNK_BYTES).read_to_end(&mut chunk) {
                begun.into_iter().for_each(|transfer| self.close_transfer(transfer));
                return Err(Error::new(ErrorCode::Io, format!("cannot take the upload: {cause}")));
            }
            let (session, data) = (self.id().into(), BASE64_STANDARD.encode(&chunk));
            let params = TransferWriteParams { session, transfer: begun, data };
            let Transfer { transfer, .. } = self.request("transfer.write", params)?;
            if (chunk.len() as u64) < CHUNK_BYTES {
                return Ok(transfer);
            }
            begun = Some(transfer);
        }
    }

    /// Writes a file or an archive to `sink`. It needs no approval.
    pub fn download(&self, download: &Download, sink: impl Write) -> Result<Downloaded, Error> {
        let (session, path) = (self.id().into(), text(&download.path)?);
        let (archive, exclude) = (Some(download.archive), Some(download.exclude.clone()));
        let StartedDownload { transfer, size, skipped } =
            self.request("fs.download", DownloadParams { session, path, archive, exclude })?;
        let received = self.receive(&transfer, sink);
        self.close_transfer(transfer);
        received.map(|()| Downloaded { size, skipped })
    }

    fn receive(&self, transfer: &str, mut sink: impl Write) -> Result<(), Error> {
        let mut offset = Some(0);
        while offset.is_some() {
            let (session, transfer) = (self.id().into(), transfer.into());
            let params = TransferReadParams { session, transfer, offset, max_bytes: None };
            let chunk: Chunk<String> = self.request("transfer.read", params)?;
            sink.write_all(&BASE64_STANDARD.decode(chunk.content).map_err(malformed)?).map_err(
                |cause| Error::new(ErrorCode::Io, format!("cannot keep the download: {cause}")),
            )?;
            offset = chunk.next_offset;
        }
        Ok(())
    }

    fn close_transfer(&self, transfer: String) {
        // If this fails the session has ended, and its transfers with it.
        let params = TransferParams { session: self.id().into(), transfer };
        let _ = self.request::<Empty>("transfer.close", params);
    }
}

impl RemoteTool for MakeFolder {
    type Output = ();

    fn request(&self, session: String, call: Option<String>) -> Result<OutgoingRequest, Error> {
        request("fs.mkdir", MkdirParams { session, path: text(&self.path)?, mode: self.mode, call })
    }

    fn output(_: Value, _: &RemoteSession) -> Result<(), Error> {
        Ok(())
    }
}

impl RemoteTool for MovePath {
    type Output = ();

    fn request(&self, session: String, call: Option<String>) -> Result<OutgoingRequest, Error> {
        let (path, to, overwrite) = (text(&self.path)?, text(&self.to)?, Some(self.overwrite));
        request("fs.move", MoveParams { session, path, to, overwrite, call })
    }

    fn output(_: Value, _: &RemoteSession) -> Result<(), Error> {
        Ok(())
    }
}

impl RemoteTool for RemovePath {
    type Output = ();

    fn request(&self, session: String, call: Option<String>) -> Result<OutgoingRequest, Error> {
        let (path, recursive) = (text(&self.path)?, Some(self.recursive));
        request("fs.remove", RemoveParams { session, path, recursive, call })
    }

    fn output(_: Value, _: &RemoteSession) -> Result<(), Error> {
        Ok(())
    }
}

impl RemoteTool for Patch {
    type Output = Patched;

    fn request(&self, session: String, call: Option<String>) -> Result<OutgoingRequest, Error> {
        let patch = String::from_utf8(self.patch.clone())
            .map_err(|_| Error::invalid("a remote session's patch must be UTF-8"))?;
        let path = self.path.as_ref().map(text).transpose()?;
        request("fs.patch", PatchParams { session, patch, path, call })
    }

    fn output(result: Value, _: &RemoteSession) -> Result<Patched, Error> {
        parse(result)
    }
}
