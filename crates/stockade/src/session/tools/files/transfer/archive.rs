//! Lists a tar archive, and refuses one that would reach outside its folder.

use std::cell::Cell;
use std::collections::HashMap;
use std::fs::File;
use std::io::{self, Read, Seek, SeekFrom};
use std::path::{Component, Path, PathBuf};

use tar::{Archive, EntryType};

use super::{MAX_BYTES, too_large};
use crate::{Error, ErrorCode};

const MAX_MEMBERS: usize = 500_000;
/// Of all their names.
const MAX_NAME_BYTES: usize = 128 << 20;
/// Of one member. They are read into memory.
const MAX_HEADER_BYTES: u64 = 1 << 20;

pub struct Member {
    /// From the archive's folder. It has no `..`.
    pub path: PathBuf,
    pub content: Content,
    pub mode: u32,
    /// In seconds since 1970.
    pub modified: u64,
}

#[derive(Clone)]
pub enum Content {
    Folder,
    /// Where its bytes are in the archive. A hard link has those of its original.
    File {
        start: u64,
        length: u64,
    },
    Symlink(PathBuf),
}

impl Member {
    pub fn bytes(&self) -> u64 {
        if let Content::File { length, .. } = self.content { length } else { 0 }
    }
}

/// Reads headers, of which it has `room` for only so many bytes. Content is skipped by seeking.
struct Headers<'a> {
    file: &'a File,
    room: &'a Cell<u64>,
}

impl Read for Headers<'_> {
    fn read(&mut self, buffer: &mut [u8]) -> io::Result<usize> {
        let count = self.file.read(buffer)?;
        let left = self.room.get().checked_sub(count as u64);
        self.room.set(left.ok_or_else(|| io::Error::other("a header is over 1 MiB"))?);
        Ok(count)
    }
}

impl Seek for Headers<'_> {
    fn seek(&mut self, to: SeekFrom) -> io::Result<u64> {
        self.file.seek(to)
    }
}

fn malformed(cause: impl ToString) -> Error {
    let cause = crate::printable(&cause.to_string().chars().take(100).collect::<String>());
    Error::invalid(format!("the upload is not a whole, uncompressed tar archive: {cause}"))
}

fn inside(path: &Path) -> Option<PathBuf> {
    let names = path.components().filter(|part| *part != Component::CurDir);
    names.map(|part| matches!(part, Component::Normal(_)).then_some(part)).collect()
}

/// In the archive's order. Of two with one path, the later counts.
pub fn members(mut file: &File, size: u64) -> Result<Vec<Member>, Error> {
    file.rewind().map_err(malformed)?;
    let room = Cell::new(MAX_HEADER_BYTES);
    let mut archive = Archive::new(Headers { file, room: &room });
    let (mut members, mut by_path) = (Vec::<Member>::new(), HashMap::<PathBuf, usize>::new());
    let (mut name_bytes, mut bytes, mut end) = (0, 0, 0);
    for entry in archive.entries_with_seek().map_err(malformed)? {
        let entry = entry.map_err(malformed)?;
        room.set(MAX_HEADER_BYTES);
        let (header, name) = (entry.header(), entry.path().map_err(malformed)?);
        let refused = |cause| Error::invalid(format!("cannot unpack {name:?}: {cause}"));
        let path = inside(&name).ok_or_else(|| refused("it is absolute, or has `..`"))?;
        let link = entry.link_name().map_err(malformed)?.unwrap_or_default();
        let (start, length) = (entry.raw_file_position(), entry.size());
        end = start.saturating_add(length);
        let content = match header.entry_type() {
            // `git archive` notes the commit in one.
            EntryType::XGlobalHeader => continue,
            EntryType::Directory if path.as_os_str().is_empty() => continue,
            _ if path.as_os_str().is_empty() => return Err(refused("it has no name")),
            EntryType::Directory => Content::Folder,
            EntryType::Regular | EntryType::Continuous => Content::File { start, length },
            EntryType::Symlink => Content::Symlink(link.to_path_buf()),
            EntryType::Link => match inside(&link).and_then(|it| by_path.get(&it)) {
                Some(&at) if !matches!(members[at].content, Content::Folder) => {
                    members[at].content.clone()
                }
                _ => return Err(refused("it is a hard link to no earlier file of the archive")),
            },
            _ => return Err(refused("it is a device, a FIFO or a sparse file")),
        };
        name_bytes += path.as_os_str().len() + link.as_os_str().len();
        if members.len() == MAX_MEMBERS || name_bytes > MAX_NAME_BYTES {
            let cause = format!("an archive has at most {MAX_MEMBERS} entries; split it");
            return Err(Error::new(ErrorCode::TooLarge, cause));
        }
        let mode = header.mode().map_err(malformed)? & 0o777;
        let member = Member { path, content, mode, modified: header.mtime().unwrap_or(0) };
        bytes = member.bytes().saturating_add(bytes);
        match by_path.get(&member.path) {
            Some(&at) => members[at] = member,
            None => {
                by_path.insert(member.path.clone(), members.len());
                members.push(member);
            }
        }
    }
    // A whole one ends with blocks of zeros.
    if end.saturating_add(512) > size {
        return Err(malformed("it ends too early"));
    }
    let is_folder =
        |path| by_path.get(path).is_none_or(|&at| matches!(members[at].content, Content::Folder));
    if let Some(Member { path, .. }) =
        members.iter().find(|it| !it.path.ancestors().skip(1).all(is_folder))
    {
        return Err(Error::invalid(format!(
            "cannot unpack {path:?}: it lies under a symlink or a file"
        )));
    }
    if bytes > MAX_BYTES { Err(too_large()) } else { Ok(members) }
}
