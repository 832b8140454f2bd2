//! Content that waits on disk, out of every command's reach, until it is approved.

use std::fs::File;
use std::io::{self, Read, Seek, SeekFrom, Write};

use sha2::{Digest, Sha256};

use super::{MAX_BYTES, too_large};
use crate::{Error, ErrorCode, Session};

pub struct Spool {
    pub(super) file: File,
    pub(super) hash: Sha256,
    pub size: u64,
}

impl Spool {
    pub fn new(session: &Session) -> Result<Self, Error> {
        Ok(Self {
            file: session.files(|files| files.unnamed_file())?,
            hash: Sha256::new(),
            size: 0,
        })
    }

    /// After an error it is of no use.
    pub fn append(&mut self, content: impl Read) -> Result<(), Error> {
        let room = MAX_BYTES + 1 - self.size;
        io::copy(&mut content.take(room), self).map_err(|cause| {
            Error::new(ErrorCode::Io, format!("cannot take the upload: {cause}"))
        })?;
        if self.size > MAX_BYTES { Err(too_large()) } else { Ok(()) }
    }

    /// Writes out `length` bytes from `start`.
    pub(super) fn copy(&self, start: u64, length: u64, to: &mut impl Write) -> io::Result<()> {
        (&self.file).seek(SeekFrom::Start(start))?;
        io::copy(&mut (&self.file).take(length), to).map(drop)
    }
}

impl Write for Spool {
    fn write(&mut self, bytes: &[u8]) -> io::Result<usize> {
        let count = self.file.write(bytes)?;
        self.hash.update(&bytes[..count]);
        self.size += count as u64;
        Ok(count)
    }

    fn flush(&mut self) -> io::Result<()> {
        Ok(())
    }
}
