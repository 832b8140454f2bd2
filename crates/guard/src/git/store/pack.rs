//! One pack and its index, in version 2.

use std::fs::File;
use std::ops::Range;
use std::os::unix::fs::FileExt;
use std::path::Path;

use rustix::fs::OFlags;

use super::{MAX_OBJECT, Oid, take_offset};

/// The index starts with a magic number, a version, and 256 counts of ids by their first byte.
const COUNTS: u64 = 8;
pub(super) const IDS: u64 = COUNTS + 256 * 4;

/// Git's own limit on a chain of deltas.
const MAX_CHAIN: usize = 4095;

pub(super) struct Pack {
    index: File,
    data: File,
}

impl Pack {
    pub fn open(index: &Path) -> Option<Self> {
        let open = |path: &Path| stockade_fs::open(path, OFlags::RDONLY).ok().map(|(file, _)| file);
        Some(Self { index: open(index)?, data: open(&index.with_extension("pack"))? })
    }

    pub fn read(&self, oid: &[u8], budget: &mut usize) -> Option<(&'static str, Vec<u8>)> {
        let (mut offset, mut deltas) = (self.find(oid)?, Vec::new());
        let floor = budget.saturating_sub(4 * MAX_OBJECT);
        while deltas.len() <= MAX_CHAIN && *budget > floor {
            let mut header = [0; 64];
            let length = self.data.read_at(&mut header, offset).ok()?;
            let input = &mut &header[..length];
            let first = *input.split_off_first()?;
            let high = if first < 0x80 { 0 } else { take_size(input)? };
            let size = high.checked_mul(16)? | u64::from(first & 0x0f);
            let (kind, base) = match first >> 4 & 7 {
                kind @ 1..=4 => (["commit", "tree", "blob", "tag"][usize::from(kind) - 1], None),
                6 => ("", Some(offset.checked_sub(take_offset(input)?)?)),
                7 => ("", Some(self.find(input.split_off(..oid.len())?)?)),
                _ => return None,
            };
            let start = offset.checked_add((length - input.len()) as u64)?;
            let bytes = self.inflate(start, spend(size, budget)?)?;
            let Some(base) = base else {
                let apply = |base: Vec<u8>, delta: &Vec<u8>| apply(&base, delta, budget);
                return Some((kind, deltas.iter().rev().try_fold(bytes, apply)?));
            };
            deltas.push(bytes);
            offset = base;
        }
        None
    }

    fn inflate(&self, offset: u64, size: usize) -> Option<Vec<u8>> {
        // Deflate never makes its input much longer.
        let mut packed = vec![0; size + size / 8 + 128];
        let length = self.data.read_at(&mut packed, offset).ok()?;
        miniz_oxide::inflate::decompress_to_vec_zlib_with_limit(&packed[..length], size + 1).ok()
    }

    fn number(&self, at: u64) -> Option<u64> {
        let mut bytes = [0; 4];
        self.index.read_exact_at(&mut bytes, at).ok()?;
        Some(u32::from_be_bytes(bytes).into())
    }

    fn id(&self, place: u64, width: usize) -> Option<Oid> {
        let mut id = vec![0; width];
        self.index.read_exact_at(&mut id, IDS + place * width as u64).ok().map(|()| id)
    }

    /// The places of the ids that are no less than `oid` and have its first byte.
    fn places_from(&self, oid: &[u8]) -> Option<Range<u64>> {
        let first = u64::from(*oid.first()?);
        let mut low = if first == 0 { 0 } else { self.number(COUNTS + (first - 1) * 4)? };
        let end = self.number(COUNTS + first * 4)?;
        let mut high = end;
        while low < high {
            let middle = (low + high) / 2;
            if *self.id(middle, oid.len())? < *oid { low = middle + 1 } else { high = middle }
        }
        Some(low..end)
    }

    /// Those ids, in order.
    pub fn ids_from(&self, oid: &[u8]) -> impl Iterator<Item = Oid> {
        self.places_from(oid).unwrap_or_default().map_while(|place| self.id(place, oid.len()))
    }

    /// The object's offset in the pack.
    fn find(&self, oid: &[u8]) -> Option<u64> {
        let place = self.places_from(oid)?.next()?;
        self.id(place, oid.len()).filter(|id| id == oid)?;
        // After the ids come their checksums, their offsets, and the offsets over 2 GiB.
        let total = self.number(IDS - 4)?;
        let offsets = IDS + total * (oid.len() as u64 + 4);
        let offset = self.number(offsets + place * 4)?;
        let Some(large) = offset.checked_sub(1 << 31) else { return Some(offset) };
        let at = offsets + total * 4 + large * 8;
        Some(self.number(at)? << 32 | self.number(at + 4)?)
    }
}

/// Seven bits to a byte, the lowest first.
fn take_size(input: &mut &[u8]) -> Option<u64> {
    let mut value = 0;
    for shift in (0..64).step_by(7) {
        let byte = *input.split_off_first()?;
        value |= u64::from(byte & 0x7f) << shift;
        if byte < 0x80 {
            return Some(value);
        }
    }
    None
}

fn spend(size: u64, budget: &mut usize) -> Option<usize> {
    let size = usize::try_from(size).ok().filter(|&size| size <= MAX_OBJECT)?;
    *budget = budget.checked_sub(size + 256)?;
    Some(size)
}

pub(super) fn apply(base: &[u8], mut delta: &[u8], budget: &mut usize) -> Option<Vec<u8>> {
    let (_base_size, size) = (take_size(&mut delta)?, take_size(&mut delta)?);
    let size = spend(size, budget)?;
    let mut out = Vec::with_capacity(size);
    while let Some(&operation) = delta.split_off_first() {
        if operation < 0x80 {
            out.extend(delta.split_off(..usize::from(operation))?);
        } else {
            // Each set bit says that one byte of the offset (four) or the length (three) follows.
            let mut fields = 0u64;
            for bit in (0..7).filter(|bit| operation & 1 << bit != 0) {
                fields |= u64::from(*delta.split_off_first()?) << (bit * 8);
            }
            let length =
                Some((fields >> 32) as usize).filter(|&length| length > 0).unwrap_or(0x10000);
            out.extend(base.get(fields as u32 as usize..)?.get(..length)?);
        }
        if out.len() > size {
            return None;
        }
    }
    Some(out)
}
