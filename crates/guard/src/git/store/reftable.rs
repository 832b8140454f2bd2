//! One reftable file, in version 1 or 2. Git jumps about in it by stored positions, so each must
//! lead to something read here too. Otherwise git could find a ref hidden inside another record.

use std::collections::BTreeMap;

use miniz_oxide::inflate::TINFLStatus;
use miniz_oxide::inflate::core::{DecompressorOxide, decompress, inflate_flags};

use super::{Oid, take_offset, take_u32};

/// Shared prefixes and deflate let a small file stand for far more. Room for a million refs.
const LIMIT: usize = 256 << 20;

#[derive(Debug, PartialEq, Eq)]
pub(crate) struct RefRecord {
    pub name: Vec<u8>,
    pub value: RefValue,
}

/// An annotated tag has two records: its own id, then the id it peels to.
#[derive(Debug, PartialEq, Eq)]
pub(crate) enum RefValue {
    Deleted,
    Id(Oid),
    Symbolic(Vec<u8>),
}

/// Every ref, then the new id of each entry in the stash's log, named `logs/refs/stash`.
/// `None` if the table is malformed or too large.
pub(crate) fn records(table: &[u8]) -> Option<Vec<RefRecord>> {
    let (header, width) = match (table.get(..5)?, table.get(24..28)?) {
        (b"REFT\x01", _) => (24, 20),
        (b"REFT\x02", b"sha1") => (28, 20),
        (b"REFT\x02", b"s256") => (28, 32),
        _ => return None,
    };
    let (body, footer) = table.split_at(table.len().checked_sub(header + 44)?);
    let (footer, mut checksum) = footer.split_at(header + 40);
    let positions = footer.strip_prefix(body.get(..header)?)?;
    (take_u32(&mut checksum)? == crc32(footer)).then_some(())?;

    let mut reader = Reader { width, budget: LIMIT, ..Reader::default() };
    let (input, block_size) = (&mut &body[header..], number(&body[5..8]));
    let (mut sections, mut previous) = (b"rog".iter(), 0);
    while let Some(&kind) = input.first() {
        // The first block counts the file's header as part of itself.
        let start = if reader.blocks.is_empty() { 0 } else { body.len() - input.len() };
        let length = number(&input.split_off(..4)?[1..]);
        let size = length.checked_sub(body.len() - input.len() - start)?;
        if kind != previous {
            (kind == b'i' || sections.any(|&next| next == kind)).then_some(())?;
            (previous, reader.key) = (kind, Vec::new());
        }
        if kind == b'g' {
            reader.spend(size)?;
            reader.block(kind, &inflate(input, size)?, length)?;
        } else {
            reader.block(kind, input.split_off(..size)?, length)?;
            if input.first() == Some(&0) {
                let padding = input.split_off(..block_size.checked_sub(length)?)?;
                padding.iter().all(|&byte| byte == 0).then_some(())?;
            }
        }
        reader.blocks.insert(start, kind);
    }
    // The low bits of the second position hold a length.
    let mut positions = positions
        .chunks(8)
        .zip(b"ioigi")
        .map(|(bytes, kind)| (number(bytes) >> if *kind == b'o' { 5 } else { 0 }, kind));
    positions
        .all(|(at, kind)| at == 0 || reader.blocks.get(&at) == Some(kind))
        .then_some(reader.found)
}

#[derive(Default)]
struct Reader {
    width: usize,
    budget: usize,
    /// The kind of each block read so far, by where it starts.
    blocks: BTreeMap<usize, u8>,
    key: Vec<u8>,
    found: Vec<RefRecord>,
}

impl Reader {
    /// `length` counts the headers before `bytes` too, as the offsets of restarts do.
    fn block(&mut self, kind: u8, mut bytes: &[u8], length: usize) -> Option<()> {
        let input = &mut bytes;
        let count = number(input.split_off(input.len().checked_sub(2)?..)?);
        let restarts = input.split_off(input.len().checked_sub(3 * count)?..)?;
        let end = length - 2 - restarts.len();
        let mut restarts = restarts.chunks(3).map(number).peekable();
        (*restarts.peek()? == end - input.len()).then_some(())?;
        while !input.is_empty() {
            let is_restart = restarts.next_if_eq(&(end - input.len())).is_some();
            let shared = take_size(input).filter(|&shared| shared == 0 || !is_restart)?;
            let tagged = take_size(input)?;
            let key = [self.key.get(..shared)?, input.split_off(..tagged >> 3)?].concat();
            // Each level of an index starts again from the lowest key.
            (key > self.key || kind == b'i' && is_restart).then_some(())?;
            self.spend(key.len() + size_of::<RefRecord>())?;
            self.value(kind, tagged & 7, &key, input)?;
            self.key = key;
        }
        restarts.next().is_none().then_some(())
    }

    fn value(&mut self, kind: u8, form: usize, key: &[u8], input: &mut &[u8]) -> Option<()> {
        // Git ends a name at its first NUL. In a log, eight bytes that number the entry follow.
        let name = key.split(|&byte| byte == 0).next()?;
        match (kind, form, key.len() - name.len()) {
            (b'r', _, 0) => {
                take_offset(input)?;
                match form {
                    0 => self.keep(name, RefValue::Deleted)?,
                    1 | 2 => {
                        for id in input.split_off(..form * self.width)?.chunks(self.width) {
                            self.keep(name, RefValue::Id(id.into()))?;
                        }
                    }
                    3 => {
                        let target = take_text(input).filter(|target| !target.contains(&0))?;
                        self.keep(name, RefValue::Symbolic(target.into()))?;
                    }
                    _ => return None,
                }
            }
            (b'g', 0, 9) => {}
            (b'g', 1, 9) => {
                let new = &input.split_off(..2 * self.width)?[self.width..];
                let (_who, _email) = (take_text(input)?, take_text(input)?);
                let (_time, _zone) = (take_offset(input)?, input.split_off(..2)?);
                let _message = take_text(input)?;
                // An id of zeros only marks that an emptied log still exists.
                if name == b"refs/stash" && new.iter().any(|&byte| byte != 0) {
                    self.keep(b"logs/refs/stash", RefValue::Id(new.into()))?;
                }
            }
            (b'i', 0, _) => _ = self.blocks.get(&take_size(input)?)?,
            (b'o', ..) => {
                let mut at = 0usize;
                for _ in 0..if form == 0 { take_size(input)? } else { form } {
                    at = at.checked_add(take_size(input)?)?;
                    self.blocks.get(&at).filter(|&&kind| kind == b'r')?;
                }
            }
            _ => return None,
        }
        Some(())
    }

    fn keep(&mut self, name: &[u8], value: RefValue) -> Option<()> {
        self.spend(name.len() + self.width)?;
        self.found.push(RefRecord { name: name.into(), value });
        Some(())
    }

    fn spend(&mut self, size: usize) -> Option<()> {
        self.budget.checked_sub(size).map(|left| self.budget = left)
    }
}

/// Only the end of the stream says where the next block starts.
fn inflate(input: &mut &[u8], size: usize) -> Option<Vec<u8>> {
    let flags = inflate_flags::TINFL_FLAG_PARSE_ZLIB_HEADER
        | inflate_flags::TINFL_FLAG_USING_NON_WRAPPING_OUTPUT_BUF;
    let mut out = vec![0; size];
    let (status, read, written) =
        decompress(&mut DecompressorOxide::new(), input, &mut out, 0, flags);
    input.split_off(..read)?;
    (status == TINFLStatus::Done && written == size).then_some(out)
}

fn take_size(input: &mut &[u8]) -> Option<usize> {
    take_offset(input)?.try_into().ok()
}

fn take_text<'a>(input: &mut &'a [u8]) -> Option<&'a [u8]> {
    take_size(input).and_then(|length| input.split_off(..length))
}

fn number(bytes: &[u8]) -> usize {
    bytes.iter().fold(0, |high, &byte| high.saturating_mul(256) | usize::from(byte))
}

pub(super) fn crc32(bytes: &[u8]) -> u32 {
    let step = |crc: u32, _| (crc >> 1) ^ ((crc & 1) * 0xedb8_8320);
    !bytes.iter().fold(!0, |crc, &byte| (0..8).fold(crc ^ u32::from(byte), step))
}

#[cfg(test)]
mod tests {
    use super::super::from_hex;
    use super::*;

    /// From git 2.47, after `pack-refs`. Blocks of 256 bytes give it every kind of block.
    const SHA1: &[u8] = include_bytes!("reftable/sha1.ref");

    /// From git 2.47: one `update-ref --stdin` that deletes 2,000 refs and sets the stash.
    const SHA256: &[u8] = include_bytes!("reftable/sha256.ref");

    fn id(name: &str, hex: &str) -> RefRecord {
        RefRecord { name: name.into(), value: RefValue::Id(from_hex(hex.as_bytes()).unwrap()) }
    }

    fn table(blocks: &[u8], positions: [u64; 5]) -> Vec<u8> {
        let footer = [&SHA1[..24], positions.map(u64::to_be_bytes).as_flattened()].concat();
        [&SHA1[..24], blocks, &footer, &crc32(&footer).to_be_bytes()].concat()
    }

    /// `before` is 24 for the first block, and 0 for the others.
    fn block(kind: u8, before: usize, rows: &[u8], later_restarts: &[u8]) -> Vec<u8> {
        let first = [0, 0, before as u8 + 4];
        let count = [0, 1 + later_restarts.len() as u8 / 3];
        let rest = [rows, &first, later_restarts, &count].concat();
        [&[kind], &((before + 4 + rest.len()) as u32).to_be_bytes()[1..], &rest].concat()
    }

    #[test]
    fn reads_branches_tags_and_stashes() {
        let commit = "ab00e18a4c464ce3fbfe60c52a8560d44aecc20e";
        let stashes = [
            "53a42bbcbd0fc915db3f4bf61fc0aac011b18e97",
            "49441a5a1b281b45fe2d915e6bbf4d4e7a559dff",
            "d4fe7bbbbc663b36eea399d2ae62e2f2cddfcf92",
        ];
        let head = RefValue::Symbolic(b"refs/heads/main".into());
        let mut expected = vec![RefRecord { name: b"HEAD".into(), value: head }];
        expected.push(id("ORIG_HEAD", commit));
        expected.extend((0..250).map(|n| id(&format!("refs/heads/branch-{n:03}"), commit)));
        expected.extend([id("refs/heads/main", commit), id("refs/stash", stashes[0])]);
        expected.extend(
            ["e9087dc3d0be18be633e7997a6fcb4f86a9d69e2", commit].map(|hex| id("refs/tags/v1", hex)),
        );
        expected.extend(stashes.map(|hex| id("logs/refs/stash", hex)));
        assert_eq!(records(SHA1), Some(expected));
    }

    #[test]
    fn reads_deletions_and_long_ids() {
        let stash = "d402c12417b27e52231e0f139b5e316f6c0582f15e08b238e064bb31c7fd16ff";
        let gone =
            |n| RefRecord { name: format!("refs/gone/{n:04}").into(), value: RefValue::Deleted };
        let mut expected: Vec<_> = (0..2000).map(gone).collect();
        expected.extend([id("refs/stash", stash), id("logs/refs/stash", stash)]);
        assert_eq!(records(SHA256), Some(expected));
    }

    #[test]
    fn refuses_cut_tables_and_survives_damage() {
        for sample in [SHA1, SHA256] {
            assert!((0..sample.len()).all(|end| records(&sample[..end]).is_none()));
            for at in (0..sample.len()).step_by(13) {
                let mut damaged = sample.to_vec();
                damaged[at] ^= 1 << (at % 8);
                let is_checked = at < 24 || at >= sample.len() - 68;
                assert!(records(&damaged).is_none() || !is_checked);
            }
        }
    }

    #[test]
    fn refuses_stray_bytes_and_positions() {
        let rows = b"\0\x08a\0\0\x08b\0";
        let refs = block(b'r', 24, rows, &[0, 0, 32]);
        let count = |after: &[u8], positions| {
            records(&table(&[&refs, after].concat(), positions)).map(|all| all.len())
        };
        assert_eq!(records(&table(b"", [0; 5])), Some(Vec::new()));
        assert_eq!(count(&[0; 212], [0; 5]), Some(2));
        assert_eq!(count(&[&[0; 211][..], b"x"].concat(), [0; 5]), None);
        assert_eq!(count(b"x", [0; 5]), None);
        let index = |to| block(b'i', 0, &[0, 8, b'b', to], &[]);
        assert_eq!(count(&index(0), [44, 0, 0, 0, 0]), Some(2));
        assert_eq!(count(&index(0), [30, 0, 0, 0, 0]), None);
        assert_eq!(count(&index(30), [44, 0, 0, 0, 0]), None);
        assert_eq!(count(&block(b'r', 0, b"\0\x08a\0", &[]), [0; 5]), None);
        assert_eq!(records(&table(&block(b'r', 24, rows, &[0, 0, 31]), [0; 5])), None);
    }

    #[test]
    fn refuses_names_that_expand_past_the_limit() {
        let growing = |count: usize| {
            let mut rows = Vec::new();
            for shared in 0..count {
                let (mut digits, mut rest) = (vec![shared as u8 & 0x7f], shared >> 7);
                while rest > 0 {
                    digits.insert(0, (rest - 1) as u8 | 0x80);
                    rest = (rest - 1) >> 7;
                }
                rows.extend([&digits[..], b"\x08a\0"].concat());
            }
            records(&table(&block(b'r', 24, &rows, &[]), [0; 5])).map(|all| all.len())
        };
        assert_eq!((growing(1000), growing(20_000)), (Some(1000), None));
    }
}
