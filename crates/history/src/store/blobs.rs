//! File contents, each in a file named after its hash.

use std::fs::{self, File, OpenOptions};
use std::io::{self, ErrorKind, Read, Seek, Write};
use std::os::unix::fs::OpenOptionsExt;
use std::path::{Path, PathBuf};

use stockade_fs::{Context, Error, Result, unique};

use super::Store;
use crate::tree::Hash;

impl Store {
    pub(super) fn blob_path(&self, hash: &Hash) -> PathBuf {
        let hex = blake3::Hash::from(*hash).to_hex();
        self.path.join(format!("blobs/{}/{}", &hex[..2], &hex[2..]))
    }

    /// A power failure can leave a blob short, so its size is checked.
    pub fn has_blob(&self, hash: &Hash, size: u64) -> bool {
        fs::metadata(self.blob_path(hash)).is_ok_and(|found| found.len() == size)
    }

    pub fn add_bytes(&self, hash: &Hash, bytes: &[u8]) -> Result<()> {
        if self.has_blob(hash, bytes.len() as u64) {
            return Ok(());
        }
        // Under the final name, a reader could take a half-written blob for a damaged one.
        let beside = self.blob_path(hash).with_extension(unique());
        self.add(&beside, |blob| blob.write_all(bytes).map(|()| (*hash, bytes.len() as u64)))
            .map(drop)
    }

    /// Stores the first `size` bytes of a file. The copy is hashed, since the file may be changing.
    pub fn add_file(&self, file: &File, size: u64) -> Result<(Hash, u64)> {
        self.add(&self.path.join("blobs").join(unique()), |blob| {
            copy(file, blob, size)?;
            Ok((hash_of(blob)?, blob.metadata()?.len()))
        })
    }

    fn add(
        &self,
        temporary: &Path,
        fill: impl FnOnce(&mut File) -> io::Result<(Hash, u64)>,
    ) -> Result<(Hash, u64)> {
        let create = || {
            OpenOptions::new().read(true).write(true).create_new(true).mode(0o600).open(temporary)
        };
        let added = in_new_folder(temporary, create).and_then(|mut blob| {
            let (hash, size) = fill(&mut blob)?;
            let path = self.blob_path(&hash);
            // Renaming onto a file makes ext4 write the new one out at once.
            if self.has_blob(&hash, size) {
                fs::remove_file(temporary)?;
            } else {
                in_new_folder(&path, || fs::rename(temporary, &path))?;
            }
            Ok((hash, size))
        });
        added.inspect_err(|_| drop(fs::remove_file(temporary))).doing("store a copy in", &self.path)
    }

    /// Opens a blob, and checks it against its hash.
    pub fn open_blob(&self, hash: &Hash) -> Result<File> {
        let path = self.blob_path(hash);
        let mut file = File::open(&path).doing("open the stored copy", &path)?;
        let is_whole = hash_of(&mut file).doing("read", &path)? == *hash;
        if is_whole { Ok(file) } else { Err(Error::Format(path)) }
    }

    pub fn copy_blob(&self, hash: &Hash, to: &mut File) -> io::Result<()> {
        copy(&File::open(self.blob_path(hash))?, to, u64::MAX)
    }
}

fn in_new_folder<T>(path: &Path, act: impl Fn() -> io::Result<T>) -> io::Result<T> {
    act().or_else(|error| match (error.kind(), path.parent()) {
        (ErrorKind::NotFound, Some(folder)) => fs::create_dir_all(folder).and_then(|()| act()),
        _ => Err(error),
    })
}

/// Shares the blocks where the file system can.
fn copy(mut from: &File, to: &mut File, most: u64) -> io::Result<()> {
    #[cfg(target_os = "linux")]
    if rustix::fs::ioctl_ficlone(&*to, from).is_ok() {
        return Ok(());
    }
    from.rewind()?;
    io::copy(&mut from.take(most), to).map(drop)
}

/// Leaves the file at its start.
fn hash_of(file: &mut File) -> io::Result<Hash> {
    file.rewind()?;
    let hash = blake3::Hasher::new().update_reader(&*file)?.finalize();
    file.rewind()?;
    Ok(hash.into())
}
