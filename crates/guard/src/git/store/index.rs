//! The index, in versions 2 to 4, split or not.

use std::ffi::{CStr, OsString};
use std::ops::Range;
use std::os::unix::ffi::OsStrExt;
use std::os::unix::fs::FileExt;
use std::path::Path;

use rustix::fs::OFlags;

use super::{GitEntry, HashKind, take_offset, take_u32, take_until, to_hex};

/// Room for a few million entries.
const LIMIT: usize = 512 << 20;

/// Most questions are about names such as `.env`, which sort first. This much answers them.
const START: usize = 128 << 10;

/// The `stat` fields before an entry's object id.
const STAT_BYTES: usize = 40;

/// Where the inode and the mode are among them.
const INODE: Range<usize> = 20..24;
const MODE: Range<usize> = 24..28;

pub(crate) struct Index {
    /// The file, followed by the names that version 4 stores only in part.
    bytes: Vec<u8>,
    /// Each entry's name and where its object id starts, sorted by name.
    entries: Vec<(Range<u32>, u32)>,
    /// Where the last of them ends.
    end: usize,
    width: usize,
    is_partial: bool,
    shared: Option<Box<Self>>,
}

impl Index {
    /// Reads the start of the index, or with `whole` all of it.
    pub fn read(git_folder: &Path, hash: HashKind, whole: bool) -> Option<Self> {
        let (index, link) = Self::load(&git_folder.join("index"), hash, whole)?;
        // A split index names the shared one at its end.
        let is_shared = |(name, _): &(OsString, _)| name.as_bytes().starts_with(b"sharedindex.");
        if index.is_partial
            && stockade_fs::list(git_folder).is_ok_and(|all| all.iter().any(is_shared))
        {
            return Self::read(git_folder, hash, true);
        }
        index.joined(link, git_folder, hash)
    }

    /// The index that `git_folder` would have if these were its file's bytes.
    pub fn of(bytes: Vec<u8>, git_folder: &Path, hash: HashKind) -> Option<Self> {
        let (index, link) = Self::parse(bytes, hash.width(), false)?;
        index.joined(link, git_folder, hash)
    }

    fn load(path: &Path, hash: HashKind, whole: bool) -> Option<(Self, Option<Vec<u8>>)> {
        let limit = if whole { LIMIT } else { START } as u64;
        let (file, size) = stockade_fs::open(path, OFlags::RDONLY).ok()?;
        let mut bytes = vec![0; size.min(limit) as usize];
        file.read_exact_at(&mut bytes, 0).ok()?;
        Self::parse(bytes, hash.width(), !whole && size > limit)
    }

    fn joined(mut self, link: Option<Vec<u8>>, git_folder: &Path, hash: HashKind) -> Option<Self> {
        let Some(link) = link else { return Some(self) };
        let (id, bitmaps) = link.split_at_checked(hash.width())?;
        if id.iter().any(|&byte| byte != 0) {
            let name = format!("sharedindex.{}", to_hex(id));
            let (shared, _) = Self::load(&git_folder.join(name), hash, true)?;
            self.shared = Some(Box::new(self.amend(shared, bitmaps)?));
        }
        Some(self)
    }

    /// Two bitmaps mark the shared entries that are deleted, and those that this index's first
    /// entries replace.
    fn amend(&self, mut shared: Self, mut bitmaps: &[u8]) -> Option<Self> {
        if bitmaps.is_empty() {
            return Some(shared);
        }
        let mut next = || take_bitmap(&mut bitmaps, shared.entries.len());
        let (mut deleted, replaced) = (next()?.into_iter(), next()?);
        let replaced = shared.entries.iter().zip(replaced).filter(|(_, is_marked)| *is_marked);
        for ((&(_, old), _), &(_, new)) in replaced.zip(&self.entries) {
            let fields = |oid: u32| oid as usize - STAT_BYTES..oid as usize + self.width;
            shared.bytes[fields(old)].copy_from_slice(&self.bytes[fields(new)]);
        }
        shared.entries.retain(|_| deleted.next() == Some(false));
        Some(shared)
    }

    /// Whether enough was read to answer for `name` and for what is below it.
    pub fn covers(&self, name: &[u8]) -> bool {
        !self.is_partial || self.first_from(&[name, b"/"].concat()).is_some()
    }

    /// The entries whose names are `wanted`. In a split index, those that replace another have none.
    pub fn entries(&self, wanted: &dyn Fn(&[u8], u32) -> bool) -> Vec<GitEntry> {
        let own = self.rows().filter_map(|(name, row)| {
            let mode = take_u32(&mut &row[MODE]).unwrap_or(0);
            let entry =
                || GitEntry { path: name.into(), mode, id: row[STAT_BYTES..][..self.width].into() };
            (!name.is_empty() && wanted(name, mode)).then(entry)
        });
        own.chain(self.shared.iter().flat_map(|shared| shared.entries(wanted))).collect()
    }

    /// Each entry's name, and its `stat` fields.
    pub fn cached(&self) -> impl Iterator<Item = (&[u8], [u32; 10])> {
        let fields =
            |row: &[u8]| std::array::from_fn(|at| take_u32(&mut &row[4 * at..]).unwrap_or(0));
        self.rows().map(move |(name, row)| (name, fields(row)))
    }

    /// The file with other `stat` fields for the entries whose inode `changed` gives some for.
    pub fn restated(
        &self,
        length: usize,
        hash: HashKind,
        changed: impl Fn(&[u8], u32) -> Option<[u32; 10]>,
    ) -> Option<Vec<u8>> {
        let mut file = None;
        for ((name, row), (_, oid)) in self.rows().zip(&self.entries) {
            let Some(fields) = changed(name, take_u32(&mut &row[INODE])?) else { continue };
            let file = file.get_or_insert_with(|| self.bytes[..length].to_vec());
            let mut fields = fields.map(u32::to_be_bytes);
            fields[MODE.start / 4].copy_from_slice(&row[MODE]);
            file[*oid as usize - STAT_BYTES..*oid as usize].copy_from_slice(fields.as_flattened());
        }
        let mut file = file?;
        // In a file that is cut short, the checksum would take the last entry's place.
        let checksum_start = length.checked_sub(self.width).filter(|&it| it >= self.end)?;
        let (body, checksum) = file.split_at_mut(checksum_start);
        // With `index.skipHash` there is none.
        if checksum.iter().any(|&byte| byte != 0) {
            checksum.copy_from_slice(&hash.digest(&[], body));
        }
        Some(file)
    }

    /// The file as it was, which had this length.
    pub fn into_file(mut self, length: usize) -> Vec<u8> {
        self.bytes.truncate(length);
        self.bytes
    }

    /// Each entry's name, and the fields before it.
    fn rows(&self) -> impl Iterator<Item = (&[u8], &[u8])> {
        self.entries.iter().map(|(name, oid)| {
            let flags = *oid as usize + self.width;
            let end = flags + if self.bytes[flags] & 0x40 == 0 { 2 } else { 4 };
            let name = &self.bytes[name.start as usize..name.end as usize];
            (name, &self.bytes[*oid as usize - STAT_BYTES..end])
        })
    }

    /// The object id listed for `name`.
    pub fn get(&self, name: &[u8]) -> Option<&[u8]> {
        let own = self.first_from(name).filter(|(found, _)| *found == name).map(|(_, oid)| oid);
        own.or_else(|| self.shared.as_ref()?.get(name))
    }

    /// The seconds and nanoseconds of the ctime that is cached for `name`, and its size.
    pub fn ctime_and_size(&self, name: &[u8]) -> Option<[u32; 3]> {
        let (_, oid) = self.entry_from(name).filter(|(found, _)| *found == name)?;
        let fields = self.bytes[oid - STAT_BYTES..oid].as_chunks().0;
        Some([0, 1, 9].map(|at| u32::from_be_bytes(fields[at])))
    }

    pub fn has_below(&self, folder: &[u8]) -> bool {
        let prefix = [folder, b"/"].concat();
        self.first_from(&prefix).is_some_and(|(found, _)| found.starts_with(&prefix))
            || self.shared.as_ref().is_some_and(|shared| shared.has_below(folder))
    }

    fn first_from(&self, wanted: &[u8]) -> Option<(&[u8], &[u8])> {
        self.entry_from(wanted).map(|(name, oid)| (name, &self.bytes[oid..][..self.width]))
    }

    fn entry_from(&self, wanted: &[u8]) -> Option<(&[u8], usize)> {
        let name = |range: &Range<u32>| &self.bytes[range.start as usize..range.end as usize];
        let (range, oid) =
            self.entries.get(self.entries.partition_point(|(range, _)| name(range) < wanted))?;
        Some((name(range), *oid as usize))
    }

    /// Gives the link to the shared index too.
    pub(super) fn parse(
        mut bytes: Vec<u8>,
        width: usize,
        is_partial: bool,
    ) -> Option<(Self, Option<Vec<u8>>)> {
        let input = &mut bytes.strip_prefix(b"DIRC")?;
        let (version, count) =
            (take_u32(input).filter(|version| (2..=4).contains(version))?, take_u32(input)?);
        let (mut entries, mut expanded, mut previous) = (Vec::new(), Vec::<u8>::new(), 0);
        // Stopping well before the cut leaves no entry half read.
        let margin = if is_partial { START / 8 } else { 0 };
        for _ in 0..count {
            if input.len() < margin {
                break;
            }
            let start = bytes.len() - input.len();
            let &[.., high, low] = input.split_off(..STAT_BYTES + width + 2)? else { return None };
            if high & 0x40 != 0 {
                input.split_off(..2)?;
            }
            // Git believes the stated length in some places, and the first NUL in others.
            let stated = usize::from(high & 0x0f) << 8 | usize::from(low);
            let name = if version == 4 {
                let (kept_end, from) =
                    (expanded.len().checked_sub(take_offset(input)? as usize)?, expanded.len());
                expanded.extend_from_within(
                    (previous <= kept_end && from < LIMIT).then_some(previous..kept_end)?,
                );
                expanded.extend(take_until(input, 0)?);
                previous = from;
                bytes.len() + from..bytes.len() + expanded.len()
            } else {
                let from = bytes.len() - input.len();
                let length = CStr::from_bytes_until_nul(input).ok()?.count_bytes();
                // One to eight NULs pad the entry to a multiple of eight bytes.
                input.split_off(..length + 8 - (from + length - start) % 8)?;
                from..from + length
            };
            if stated != name.len().min(0xfff) {
                return None;
            }
            entries.push((name.start as u32..name.end as u32, (start + STAT_BYTES) as u32));
        }
        let end = bytes.len() - input.len();
        let link = if is_partial { None } else { link(input) };
        bytes.extend(expanded);
        Some((Self { bytes, entries, end, width, is_partial, shared: None }, link))
    }
}

/// Whether two index files differ only in what they cache, as after a `git status`.
pub fn is_same_index(one: Vec<u8>, other: Vec<u8>) -> bool {
    fn entry<'a>((name, row): (&'a [u8], &'a [u8])) -> [&'a [u8]; 3] {
        [name, &row[MODE], &row[STAT_BYTES..]]
    }
    let fits = |hash: &HashKind| {
        Index::parse(one[..one.len().min(START)].into(), hash.width(), one.len() > START).is_some()
    };
    let Some(hash) = [HashKind::Sha1, HashKind::Sha256].into_iter().find(fits) else {
        return false;
    };
    let [one, other] = [one, other].map(|bytes| Index::parse(bytes, hash.width(), false));
    one.zip(other).is_some_and(|((one, link), (other, other_link))| {
        link == other_link && one.rows().map(entry).eq(other.rows().map(entry))
    })
}

fn link(extensions: &mut &[u8]) -> Option<Vec<u8>> {
    loop {
        let (name, length) = (extensions.split_off(..4)?, take_u32(extensions)?);
        let body = extensions.split_off(..length as usize)?;
        if name == b"link" {
            return Some(body.into());
        }
    }
}

/// The first `length` bits of the compressed bitmap that `input` starts with.
fn take_bitmap(input: &mut &[u8], length: usize) -> Option<Vec<bool>> {
    let (_, count) = (take_u32(input)?, take_u32(input)? as usize);
    let (words, _) = input.split_off(..count.checked_mul(8)?)?.as_chunks();
    take_u32(input)?;
    let (mut words, mut bits) = (words.iter().map(|&word| u64::from_be_bytes(word)), Vec::new());
    // A marker holds a bit, how many words repeat it, and how many literal words follow.
    while let Some(marker) = words.next().filter(|_| bits.len() < length) {
        let run = ((marker >> 1) as u32 as usize).saturating_mul(64).min(length);
        bits.resize(bits.len() + run, marker & 1 == 1);
        for word in words.by_ref().take((marker >> 33) as usize).take(length.div_ceil(64)) {
            bits.extend((0..64).map(|bit| word >> bit & 1 == 1));
        }
    }
    bits.resize(length, false);
    Some(bits)
}
