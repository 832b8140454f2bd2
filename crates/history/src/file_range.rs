//! A file's bytes, in the store or in the workspace.

use std::fs::File;
use std::io::{self, Read, Seek, SeekFrom};
use std::os::unix::fs::FileExt;

use crate::node::Digest;

/// A range of an open file.
pub(crate) struct FileRange {
    file: File,
    /// `None` if it is the whole file.
    offset: Option<u64>,
    pub size: u64,
}

impl FileRange {
    pub fn whole(file: File, size: u64) -> Self {
        Self { file, offset: None, size }
    }

    pub fn part(file: File, offset: u64, size: u64) -> Self {
        Self { file, offset: Some(offset), size }
    }

    pub fn bytes(&self) -> io::Result<Vec<u8>> {
        let mut bytes = vec![0; self.size as usize];
        self.file.read_exact_at(&mut bytes, self.offset.unwrap_or(0)).map(|()| bytes)
    }

    pub fn digest(&self) -> io::Result<Digest> {
        (&self.file).seek(SeekFrom::Start(self.offset.unwrap_or(0)))?;
        Ok(blake3::Hasher::new().update_reader((&self.file).take(self.size))?.finalize().into())
    }

    pub fn holds_same(&self, other: &Self) -> io::Result<bool> {
        let mut chunks = [(); 2].map(|()| vec![0; self.size.min(1 << 16) as usize]);
        let mut done = 0;
        while self.size == other.size && done < self.size {
            let length = (self.size - done).min(1 << 16) as usize;
            for (reader, chunk) in [self, other].into_iter().zip(&mut chunks) {
                reader
                    .file
                    .read_exact_at(&mut chunk[..length], reader.offset.unwrap_or(0) + done)?;
            }
            if chunks[0][..length] != chunks[1][..length] {
                return Ok(false);
            }
            done += length as u64;
        }
        Ok(self.size == other.size)
    }

    /// Fills an empty file. It shares the blocks where the file system can, and keeps the holes.
    pub fn copy_to(&self, to: &File) -> io::Result<()> {
        if self.offset.is_some() {
            return to.write_all_at(&self.bytes()?, 0);
        }
        stockade_fs::copy::content(&self.file, to, self.size)
    }

    /// The whole file, if that is what it reads.
    pub fn into_file(mut self) -> Result<File, Self> {
        match self.offset.is_none() && self.file.rewind().is_ok() {
            true => Ok(self.file),
            false => Err(self),
        }
    }
}
