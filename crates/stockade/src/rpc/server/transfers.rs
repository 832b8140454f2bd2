//! Uploads and downloads, which take several requests each.

use std::collections::HashMap;
use std::sync::{Arc, Mutex};

use base64::prelude::{BASE64_STANDARD, Engine};
use stockade_fs::lock;

use super::calls::Addressed;
use super::handlers::Server;
use crate::rpc::protocol::files::*;
use crate::rpc::protocol::params::{Encoding, decode};
use crate::rpc::protocol::results::Empty;
use crate::session::tools::files::{MAX_BYTES, OpenFile, Spool, SpooledUpload};
use crate::{Chunk, Download, Error, ErrorCode, Upload, Uploaded};

/// In one session. Each holds a descriptor.
const MAX_OPEN: usize = 256;

/// By session and id. One that a request is using is taken out meanwhile.
#[derive(Default)]
pub struct Transfers(Mutex<HashMap<String, HashMap<String, Content>>>);

enum Content {
    /// It is shared while a batch that names it is reviewed.
    Incoming(Arc<Spool>),
    Outgoing(Arc<OpenFile>),
}

fn unknown(id: &str) -> Error {
    let cause = "it is closed, is in use by another request, or goes the other way";
    Error::new(ErrorCode::NotFound, format!("there is no transfer {id:?}: {cause}"))
}

impl Transfers {
    pub fn close_all(&self, session: &str) {
        lock(&self.0).remove(session);
    }

    fn put(&self, session: &str, id: Option<String>, content: Content) -> Result<String, Error> {
        let mut sessions = lock(&self.0);
        let open = sessions.entry(session.into()).or_default();
        if id.is_none() && open.len() >= MAX_OPEN {
            let cause = format!("{MAX_OPEN} transfers are open; end some with transfer.close");
            return Err(Error::new(ErrorCode::Busy, cause));
        }
        let id = match id {
            Some(id) => id,
            None => crate::state::id::new(),
        };
        open.insert(id.clone(), content);
        Ok(id)
    }

    fn take(&self, session: &str, id: &str) -> Result<Content, Error> {
        lock(&self.0).get_mut(session).and_then(|open| open.remove(id)).ok_or_else(|| unknown(id))
    }

    fn get<T>(&self, session: &str, id: &str, part: fn(&Content) -> Option<T>) -> Result<T, Error> {
        lock(&self.0).get(session).and_then(|open| part(open.get(id)?)).ok_or_else(|| unknown(id))
    }
}

impl Server {
    /// A failure closes the transfer, so that no upload lacks a part.
    pub fn write_transfer(&self, params: TransferWriteParams) -> Result<Transfer, Error> {
        let TransferWriteParams { session, transfer, data } = params;
        let opened = self.session(&session)?;
        let mut spool = match &transfer {
            None => Spool::new(&opened)?,
            Some(id) => match self.transfers.take(&session, id)? {
                Content::Incoming(spool) => Arc::into_inner(spool).ok_or_else(|| unknown(id))?,
                Content::Outgoing(_) => return Err(unknown(id)),
            },
        };
        spool.append(&decode(data, Some(Encoding::Base64))?[..])?;
        let size = spool.size;
        let transfer = self.transfers.put(&session, transfer, Content::Incoming(spool.into()))?;
        Ok(Transfer { transfer, size })
    }

    pub fn spooled_upload(&self, params: &UploadParams) -> Result<SpooledUpload, Error> {
        let spool = self.transfers.get(&params.session, &params.transfer, |it| match it {
            Content::Incoming(spool) => Some(spool.clone()),
            Content::Outgoing(_) => None,
        })?;
        let (path, archive) = (params.path.clone().into(), params.archive == Some(true));
        SpooledUpload::new(Upload { path, archive, mode: params.mode }, spool)
    }

    pub fn upload(&self, params: UploadParams) -> Result<Uploaded, Error> {
        let tool = self.spooled_upload(&params);
        self.transfers.take(&params.session, &params.transfer)?;
        self.call(Addressed { session: params.session, call: params.call, tool: tool? })
    }

    pub fn download(&self, params: DownloadParams) -> Result<StartedDownload, Error> {
        let DownloadParams { session, path, archive, exclude } = params;
        let (path, archive, exclude) =
            (path.into(), archive == Some(true), exclude.unwrap_or_default());
        let (file, skipped) =
            self.session(&session)?.begin_download(&Download { path, archive, exclude })?;
        let size = file.size;
        let transfer = self.transfers.put(&session, None, Content::Outgoing(file.into()))?;
        Ok(StartedDownload { transfer, size, skipped })
    }

    pub fn read_transfer(&self, params: TransferReadParams) -> Result<Chunk<String>, Error> {
        let file = self.transfers.get(&params.session, &params.transfer, |it| match it {
            Content::Outgoing(file) => Some(file.clone()),
            Content::Incoming(_) => None,
        })?;
        let (offset, size) = (params.offset.unwrap_or(0), file.size);
        let length =
            params.max_bytes.unwrap_or(CHUNK_BYTES).min(MAX_BYTES).min(size.saturating_sub(offset));
        let failed = |cause: &dyn std::fmt::Display| {
            Error::new(ErrorCode::Io, format!("cannot read the download: {cause}"))
        };
        let bytes = file.part(offset, length).map_err(|cause| failed(&cause))?;
        if (bytes.len() as u64) < length {
            return Err(failed(&"the file has shrunk"));
        }
        let next_offset = Some(offset + length).filter(|next| *next < size);
        Ok(Chunk { content: BASE64_STANDARD.encode(bytes), next_offset, size })
    }

    pub fn close_transfer(&self, params: TransferParams) -> Result<Empty, Error> {
        self.transfers.take(&params.session, &params.transfer).map(|_| Empty {})
    }
}
