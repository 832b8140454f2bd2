//! Reads out a file, or a folder as a tar archive.

use std::fs::File;
use std::io::{self, BufWriter, Read, Write};
use std::path::Path;

use stockade_fs::{FileInfo, FileKind};
use tar::{Builder, EntryType, Header};

use super::{MAX_BYTES, too_large};
use crate::session::tools::files::search::NameFilter;
use crate::session::tools::files::search::walk::{Entry, Walk, WalkOptions};
use crate::session::tools::files::{OpenFile, failed, path_argument};
use crate::{Download, Downloaded, Error, Session};

impl Session {
    /// Writes a file or an archive to `sink`. It needs no approval.
    pub fn download(&self, download: &Download, mut sink: impl Write) -> Result<Downloaded, Error> {
        let (file, skipped) = self.begin_download(download)?;
        let size = file.size;
        let copied = io::copy(&mut file.take(size), &mut sink);
        Ok(Downloaded { size: copied.map_err(failed("download", &download.path))?, skipped })
    }

    pub(crate) fn begin_download(
        &self,
        download: &Download,
    ) -> Result<(OpenFile, Vec<String>), Error> {
        self.audited("fs.download", path_argument(&download.path), || match download.archive {
            true => self.pack(download),
            false => Ok((self.open_file(&download.path)?, Vec::new())),
        })
    }

    /// The archive is made on disk, so that a slow reader doesn't prolong the walk.
    fn pack(&self, download: &Download) -> Result<(OpenFile, Vec<String>), Error> {
        let path = &download.path;
        let patterns = download.exclude.iter().map(|it| NameFilter::new(it.trim_end_matches('/')));
        let excluded = patterns.collect::<Result<Vec<_>, _>>()?;
        let (walk, file) = (
            Walk::begin(self, &WalkOptions::everything(path))?,
            self.files(|it| it.unnamed_file())?,
        );
        let mut packer =
            Packer { walk: &walk, archive: Builder::new(BufWriter::new(file)), bytes: 0 };
        let (mut pending, mut skipped) =
            (Vec::from_iter(walk.top()?.into_iter().rev()), Vec::new());
        while let Some(entry) = pending.pop() {
            if excluded.iter().any(|it| it.selects_file(walk.relative(&entry.real))) {
                continue;
            }
            match packer.add(&entry)? {
                Some(inner) => pending.extend(inner.into_iter().rev()),
                None => skipped.push(walk.shown(&entry)),
            }
        }
        Ok((packer.finish().map_err(failed("download", path))?, skipped))
    }
}

struct Packer<'a> {
    walk: &'a Walk<'a>,
    archive: Builder<BufWriter<File>>,
    bytes: u64,
}

impl Packer<'_> {
    fn finish(self) -> io::Result<OpenFile> {
        let file = self.archive.into_inner()?.into_inner()?;
        let size = file.metadata()?.len();
        Ok(OpenFile::on_disk(file, size))
    }

    /// Gives what is in it, or `None` if it is left out.
    fn add(&mut self, entry: &Entry) -> Result<Option<Vec<Entry>>, Error> {
        let Some(info) = entry.info().ok().filter(|_| !entry.is_hidden()) else { return Ok(None) };
        let (name, mut inner): (&Path, _) = (self.walk.relative(&entry.real), Vec::new());
        let added = match entry.kind {
            FileKind::Folder => {
                let Some(entries) = self.walk.try_enter(entry)? else { return Ok(None) };
                inner = entries;
                self.archive.append_data(
                    &mut header(EntryType::Directory, &info, 0),
                    name,
                    io::empty(),
                )
            }
            FileKind::Symlink => {
                let Ok(target) = entry.read_link() else { return Ok(None) };
                self.archive.append_link(&mut header(EntryType::Symlink, &info, 0), name, target)
            }
            FileKind::File => {
                let Some(file) = self.walk.open(entry)? else { return Ok(None) };
                let size = file.size;
                self.bytes += size;
                if self.bytes > MAX_BYTES {
                    return Err(too_large());
                }
                // As with `tar`, a file that shrinks meanwhile is filled up with zeros.
                let content = file.chain(io::repeat(0)).take(size);
                self.archive.append_data(
                    &mut header(EntryType::Regular, &info, size),
                    name,
                    content,
                )
            }
            FileKind::Socket | FileKind::Other => return Ok(None),
        };
        added.map(|()| Some(inner)).map_err(failed("download", &entry.real))
    }
}

fn header(kind: EntryType, info: &FileInfo, size: u64) -> Header {
    let mut header = Header::new_gnu();
    header.set_entry_type(kind);
    header.set_size(size);
    header.set_mode(info.mode & 0o777);
    header.set_mtime((info.modified_ms / 1000).try_into().unwrap_or(0));
    header.set_uid(0);
    header.set_gid(0);
    header
}
